"""The Slack adapter. `bots.slack.platform` is its entry; nothing here imports the SDK before that."""
