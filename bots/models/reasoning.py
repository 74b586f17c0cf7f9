"""Keeps a model's <think> blocks out of what people see and what is stored."""

import re

OPEN, CLOSE = "<think>", "</think>"
_PIECES = re.compile(
    r"(?P<code>```.*?(?:```|\Z)|`[^`\n]*`)"
    r"|^[ \t]*<think>.*?(?:</think>|\Z)"
    r"|(?P<prose><think>)|(?P<unopened>(?<![ \"'])</think>|</think>(?=[^ .,\"']))",
    re.DOTALL | re.MULTILINE,
)


def without_reasoning(text: str) -> str:
    """Tags inside code stay. Some templates write the opening tag, so only the closing one comes."""
    kept: list[str] = []
    position = 0
    opened_at = 0
    for piece in _PIECES.finditer(text) if "think>" in text else ():
        kept.append(text[position : piece.start()])
        position = piece.end()
        if piece["unopened"]:
            del kept[opened_at:]
        elif piece["prose"]:
            # In mid-line it may be talk about the tag, so it hides nothing until it is closed.
            opened_at = len(kept)
        kept.append(piece["code"] or piece["prose"] or "")
    return ("".join(kept) + text[position:]).strip()


def visible_so_far(text: str) -> str:
    """For a stream that may end in the middle of a tag."""
    start = text.rfind("<")
    if start >= 0 and (
        OPEN.startswith(text[start:]) or (CLOSE.startswith(text[start:]) and text[start:] != CLOSE)
    ):
        text = text[:start]
    return without_reasoning(text)
