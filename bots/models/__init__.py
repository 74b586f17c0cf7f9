"""Calls to an OpenAI-compatible model: streaming, queueing, retries, and what went wrong."""
