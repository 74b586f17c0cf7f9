"""`twiceshy manifest`: the Slack app's manifest, with the operator's names in it."""

import json
import re

from bots.settings import Settings, SetupError
from bots.slack.manifest import manifest_for

MAX_NAME_LENGTH = 35  # Slack sets this limit.


def print_manifest(settings: Settings, url: str) -> int:
    if len(settings.bot_name) > MAX_NAME_LENGTH:
        raise SetupError(f"Slack takes a name of at most {MAX_NAME_LENGTH} characters. Shorten BOT_NAME.")
    made = manifest_for(settings, url and _events_url(url))
    print(json.dumps(made, indent=2, ensure_ascii=False))
    return 0


def _events_url(typed: str) -> str:
    address = re.fullmatch(r"(?:https://)?(\w[\w.-]*(?::\d+)?(?:/[^\s?#]*)?)", typed.strip(), re.IGNORECASE)
    if not address:
        raise SetupError("Slack sends events only over HTTPS. Give an address like https://bot.example.com.")
    return f"https://{address[1].rstrip('/').removesuffix('/slack/events')}/slack/events"
