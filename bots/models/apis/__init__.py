"""One file per model API. Each is imported only when a model uses it."""
