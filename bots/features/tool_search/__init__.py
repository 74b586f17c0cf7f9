"""Past a budget, the model finds the tools that it needs, in place of being told of them all."""
