"""How the bot's text and buttons look on Discord."""

import re
from collections.abc import Sequence

from bots.chat import Button, Card
from bots.chat.markdown import outside_code, tables_to_code
from bots.chat.splitting import split_markdown
from bots.discord.rest import Json
from bots.i18n import tr

MAX_CHARACTERS = 2000
SUPPRESS_EMBEDS, EPHEMERAL = 4, 64
BUTTON_STYLES = {"primary": 1, "plain": 2, "danger": 4}

# These rewrite Markdown that Discord would show raw. They use `(?<=\n)` because `^` would also match right
# after inline code.
MARKDOWN_REWRITES = [
    (re.compile(r"(?<=\n)#{4,6}(?= )"), "###"),
    (re.compile(r"(?<=\n)(?:-{3,}|\*{3,}|_{3,})(?=\n)"), "─" * 12),
    (re.compile(r"(?<=\n)( {0,12}[-*] )\[ \](?= )"), r"\1☐"),
    (re.compile(r"(?<=\n)( {0,12}[-*] )\[[xX]\](?= )"), r"\1☑"),
    # Discord shows a link raw if its label is empty or is itself a URL.
    (re.compile(r"!?\[(?:https?://[^\s\[\]]*)?\]\((https?://[^\s()]+)\)"), r"\1"),
    (re.compile(r"!(\[[^\[\]\n]+\]\(https?://)"), r"\1"),
]


def render(markdown: str) -> list[str]:
    text = outside_code("\n" + tables_to_code(markdown) + "\n", _rewrite)
    return split_markdown(text.strip("\n"), MAX_CHARACTERS)


def _rewrite(prose: str) -> str:
    for pattern, replacement in MARKDOWN_REWRITES:
        prose = pattern.sub(replacement, prose)
    return prose


def message_body(part: str, buttons: Sequence[Button] = (), tag: str = "") -> Json:
    """Build the body of a post or an edit. Both must turn pings off, as an edit parses mentions again.

    A button's id is `tag`, a letter that makes the id unique, a colon and the button's command.
    """
    components = [
        {
            "type": 2,
            "style": BUTTON_STYLES[button.style],
            "label": button.label[:80],
            "custom_id": f"{tag}{chr(ord('a') + index)}:{button.command}",
        }
        for index, button in enumerate(buttons)
    ]
    rows = [{"type": 1, "components": components[start : start + 5]} for start in range(0, len(buttons), 5)]
    quiet = {"parse": [], "replied_user": False}
    return {"content": part, "components": rows, "allowed_mentions": quiet, "flags": SUPPRESS_EMBEDS}


def with_mentions(body: Json, users: Sequence[str], roles: Sequence[str]) -> Json:
    """Put mentions at the start of the body, and allow only those to notify anyone."""
    mentions = " ".join([*(f"<@{user}>" for user in users), *(f"<@&{role}>" for role in roles)])
    allowed = body["allowed_mentions"] | {"users": list(users), "roles": list(roles)}
    return body | {"content": f"{mentions}\n{body['content']}".strip(), "allowed_mentions": allowed}


def card_bodies(card: Card) -> list[Json]:
    *earlier, last = render(card.text) or ["\u200b"]  # Discord takes no empty message
    return [*map(message_body, earlier), message_body(last, card.buttons)]


def button_ids(message: Json) -> list[str]:
    rows = message.get("components", ())
    return [button.get("custom_id", "") for row in rows for button in row.get("components", ())]


def command_of(button_id: str) -> str:
    return button_id.partition(":")[2]


def thread_name(text: str) -> str:
    words = " ".join(re.sub(r"https?://|[`*~|]", "", text[:400]).split())
    # Translators: This names a thread whose first message has no text.
    return (words if len(words) <= 60 else words[:60].rsplit(" ", 1)[0] + "…") or tr("Conversation")
