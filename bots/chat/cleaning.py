"""Makes text from outside fit to store and to send on."""

from collections.abc import Iterable

from memory.secrets import MARK


def clean(text: str, credentials: Iterable[str]) -> str:
    """Without the bot's credentials, or half characters, which JSON allows and UTF-8 does not."""
    for value in credentials:
        text = text.replace(value, MARK)
    return text.encode("utf-8", "replace").decode()
