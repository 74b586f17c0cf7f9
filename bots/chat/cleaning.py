"""Makes text from outside fit to store and to send on."""

import json
from collections.abc import Iterable

from memory.secrets import MARK


def clean(text: str, credentials: Iterable[str]) -> str:
    """Without the bot's credentials, or half characters, which JSON allows and UTF-8 does not."""
    for value in credentials:
        text = text.replace(value, MARK)
    return text.encode("utf-8", "replace").decode()


def escape_unseen(text: str) -> str:
    """Characters that do not show, or that reorder the text, are spelled out as in JSON."""
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
