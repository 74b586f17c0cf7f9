"""The Discord adapter. Import `bots.discord.platform` only when it is needed: the SDK is slow to load."""
