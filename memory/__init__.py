"""History, facts and tool outcomes, over one store. Usable without the bot."""
