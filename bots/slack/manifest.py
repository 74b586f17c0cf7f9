"""The Slack app's manifest. `slack-manifest.json` is its default form."""

import json
from typing import Any
from urllib.parse import quote

from bots.i18n import speaking, tr, translatable
from bots.settings import Settings

_CONVERSATIONS = ("channels", "groups", "im", "mpim")

SCOPES = (
    "app_mentions:read",  # A mention that invites the bot to a channel arrives only as app_mention.
    "chat:write",
    "commands",
    "files:read",
    "files:write",
    "im:write",  # a file can only be sent to a DM that has been opened
    "usergroups:read",
    "users:read",
    *(f"{kind}:{right}" for kind in _CONVERSATIONS for right in ("history", "read")),
)
# An app that lacks one of these works without that feature.
OPTIONAL_SCOPES = {"reactions:read": "Ratings by 👍 and 👎"}

MESSAGE_EVENTS = ("app_mention", *(f"message.{kind}" for kind in _CONVERSATIONS))
# Privacy must not depend on these events, because apps made from an older manifest lack them.
_PLACE_EVENTS = (
    "app_uninstalled",
    "channel_deleted",
    "channel_id_changed",
    "channel_left",
    "channel_shared",
    "group_deleted",
    "group_left",
    "member_joined_channel",
    "member_left_channel",
)
# Without these, a change of someone's rights takes up to five minutes to apply.
_RIGHTS_EVENTS = ("subteam_members_changed", "subteam_updated", "user_change")

# Slack runs no slash command in a thread. Each shortcut's id is the command that it runs there.
_SHORTCUTS = (
    # Translators: Slack allows 24 characters for the name of a shortcut.
    ("show", translatable("Show memory"), translatable("See what the bot remembers of this conversation")),
    ("clear", translatable("Clear memory"), translatable("Make the bot forget this conversation")),
)


def manifest_for(settings: Settings, request_url: str = "") -> dict[str, Any]:
    """Build the manifest with the operator's names, in the bot's language."""
    with speaking(settings.bot_language):
        return manifest(settings.bot_name, settings.bot_slash_command, request_url)


def manifest(name: str = "Twiceshy", command: str = "memory", request_url: str = "") -> dict[str, Any]:
    """Build the manifest. It uses HTTP if given the public URL of `/slack/events`, or else Socket Mode."""
    target = {"request_url": request_url} if request_url else {}
    slash_command = {
        "command": f"/{command}",
        "description": tr("See, clear or erase what the bot remembers"),
        "usage_hint": "show | clear | forget | export | erase | help",
        "should_escape": True,
    }
    return {
        "display_information": {"name": name, "description": tr("An AI teammate that remembers")},
        "features": {
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,
            },
            "bot_user": {"display_name": name, "always_online": True},
            "shortcuts": [
                {"type": "message", "callback_id": words, "name": tr(label), "description": tr(description)}
                for words, label, description in _SHORTCUTS
            ],
            "slash_commands": [slash_command | ({"url": request_url} if request_url else {})],
        },
        "oauth_config": {"scopes": {"bot": sorted([*SCOPES, *OPTIONAL_SCOPES])}},
        "settings": {
            "event_subscriptions": {
                "bot_events": [
                    *MESSAGE_EVENTS,
                    *_PLACE_EVENTS,
                    *_RIGHTS_EVENTS,
                    "app_home_opened",
                    "reaction_added",
                    "reaction_removed",
                ],
                **target,
            },
            "interactivity": {"is_enabled": True, **target},
            "socket_mode_enabled": not request_url,
            "org_deploy_enabled": False,
            "token_rotation_enabled": False,
        },
    }


def create_app_link(manifest: dict[str, Any]) -> str:
    compact = json.dumps(manifest, separators=(",", ":"))
    return f"https://api.slack.com/apps?new_app=1&manifest_json={quote(compact, safe='')}"
