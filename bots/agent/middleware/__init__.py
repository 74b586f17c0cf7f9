"""One policy a file. bots/agent/agent.py puts them in order."""
