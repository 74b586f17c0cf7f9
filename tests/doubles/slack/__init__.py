"""A strict Slack on loopback: `workspace` holds the state, `web_api` serves it, `events` delivers."""

from tests.doubles.slack.double import SlackDouble
from tests.doubles.slack.workspace import APP_TOKEN, BOT, BOT_TOKEN, SIGNING_SECRET, TEAM

__all__ = ["APP_TOKEN", "BOT", "BOT_TOKEN", "SIGNING_SECRET", "TEAM", "SlackDouble"]
