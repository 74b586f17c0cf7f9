"""Makes text from outside fit to store and to send on."""

import json
import re
from collections.abc import Iterable

from memory.secrets import MARK

# The end of the address where a sign-in lands. It holds a one-time code, and people paste it into the chat.
CALLBACK = re.compile(r"/oauth/[0-9a-f]{32}/callback\?[\w!#$%&'(*+,./:;=?@\[~-]+", re.ASCII)


def clean(text: str, credentials: Iterable[str]) -> str:
    """Without credentials or sign-in codes, or half characters, which JSON allows and UTF-8 does not."""
    for value in credentials:
        text = text.replace(value, MARK)
    return CALLBACK.sub(f"/{MARK}", text).encode("utf-8", "replace").decode()


def callback_in(text: str) -> str:
    """The path and query of a sign-in's address, or nothing. A link's label may have a shortened copy."""
    return max(CALLBACK.findall(text), key=len, default="").replace("&amp;", "&").rstrip(".,!*'")


def escape_unseen(text: str) -> str:
    """Characters that do not show, or that reorder the text, are spelled out as in JSON."""
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
