"""Calls to language models: one file per API, behind a queue with retries and a fallback."""
