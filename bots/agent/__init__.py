"""The LangChain agent: its model, its prompt and its middleware."""
