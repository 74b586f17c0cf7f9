"""How every reader spells out what plain text cannot show."""

import re
from typing import Literal

Shift = Literal["^", "_"]  # raised, lowered

SIMPLE = re.compile(r"[-+−]?\d+|.|\[.*\]|\(.*\)")


def shifted(shift: Shift, text: str) -> str:
    """10^6, H_2O, x^(n+1)."""
    core = text.strip()
    if not core:
        return text
    return text.replace(core, shift + (core if SIMPLE.fullmatch(core) else f"({core})"))


def checkbox(checked: bool) -> str:
    return "[x]" if checked else "[ ]"


def aside(kind: str, text: str = "", author: str | None = None) -> str:
    """[comment by Ann: is this right?]"""
    text = " ".join(text.split())
    return f"[{kind}{f' by {author}' if author else ''}{f': {text}' if text else ''}]"
