"""Builds the Block Kit blocks of one message from rendered text, buttons and mentions."""

import html
import re
from collections.abc import Sequence

from bots.chat import Button, Place
from bots.chat.platform import MAX_MENTIONS
from bots.slack import mrkdwn
from bots.slack.api import Json
from bots.slack.directory import Directory
from bots.slack.markdown_block import MarkdownPart
from bots.slack.mrkdwn import ZERO_WIDTH

NO_PREVIEWS = {"unfurl_links": False, "unfurl_media": False}
DISABLED_MENTION = re.compile(f"@{ZERO_WIDTH}([UWS][A-Z0-9]{{2,}})\\b")


def message_body(
    parts: Sequence[str], buttons: Sequence[Button], place: Place, pinged: Sequence[str] = ()
) -> Json:
    if mentions := " ".join(filter(None, map(_mention, list(dict.fromkeys(pinged))[:MAX_MENTIONS]))):
        parts = [mentions, *parts]
    blocks = [text_block(part) for part in parts if part]
    if buttons:
        # A press on an ephemeral message does not name its thread, so the block's id records it.
        blocks.append(actions_block(buttons, f"{place.channel}:{place.thread}"))
    # Notifications and screen readers use `text`. Edits reportedly count its limit in bytes.
    text = "\n".join(map(_notification_text, parts)).encode()[:4000].decode(errors="ignore").strip()
    return {"text": text or "…", "blocks": blocks, "parse": "none"}


async def with_names(part: str, directory: Directory) -> str:
    """Replace the ids in disabled mentions with names, which rendering could not look up."""
    ids = DISABLED_MENTION.findall(part)
    if not ids or isinstance(part, MarkdownPart):
        return part
    found = await directory.names(ids)
    names = {id: html.escape(name, quote=False).replace("@", f"@{ZERO_WIDTH}") for id, name in found.items()}
    named = DISABLED_MENTION.sub(lambda mention: f"@{ZERO_WIDTH}{names.get(mention[1], mention[1])}", part)
    return named if len(named.encode("utf-16-le")) // 2 <= mrkdwn.PART_LIMIT else part


def _mention(id: str) -> str:
    if not re.fullmatch(r"[UWS][A-Z0-9]+", id):
        return ""
    return f"<!subteam^{id}>" if id.startswith("S") else f"<@{id}>"


def actions_block(buttons: Sequence[Button], block_id: str) -> Json:
    elements = [
        {
            "type": "button",
            "action_id": str(number),
            "text": {"type": "plain_text", "text": button.label[:75]},
            "value": button.command,
        }
        | ({} if button.style == "plain" else {"style": button.style})
        for number, button in enumerate(buttons)
    ]
    return {"type": "actions", "block_id": block_id, "elements": elements}


def text_block(part: str) -> Json:
    if isinstance(part, MarkdownPart):
        return {"type": "markdown", "text": part}
    # Without `verbatim`, Slack turns a plain "@here" into a ping. Without `expand`, it folds long text.
    return {"type": "section", "expand": True, "text": {"type": "mrkdwn", "text": part, "verbatim": True}}


def _notification_text(part: str) -> str:
    return "".join(mrkdwn.render(part[:500])[:1]) if isinstance(part, MarkdownPart) else part
