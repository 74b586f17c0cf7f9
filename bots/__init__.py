"""The bot: platform adapters, turns, the agent and its tools."""
