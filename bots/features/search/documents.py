"""A file's bytes as pieces of text, each with a title that says where it stands."""

import asyncio
import re
from pathlib import PurePosixPath

from bots.chat.cleaning import clean
from bots.documents.contents import Unreadable
from bots.documents.formats import DOCUMENT_SUFFIXES
from bots.documents.reading import read
from memory.search.cutting import MAX_HEADING_CHARS, cut

MAX_CHARS = 3_000_000
SEPARATOR = " › "
PDF_PAGE = re.compile(r"^\[PDF page (\d+)\]$", re.MULTILINE)


async def pieces_of(
    name: str, data: bytes, credentials: list[str]
) -> tuple[list[tuple[str, str]], list[str]]:
    """Titles with their texts, and clauses on what was not read. Raises `Unreadable`."""
    contents = await read(data, name=name, background=True)
    if not contents.text.strip():
        raise Unreadable(next(iter(contents.gaps), "it holds no text, or is too large a table"))
    gaps = contents.gaps + [f"it was cut short after {MAX_CHARS:,} characters"] * (
        len(contents.text) > MAX_CHARS
    )
    return await asyncio.to_thread(_cut, name, contents.text[:MAX_CHARS], credentials), gaps


def _cut(name: str, text: str, credentials: list[str]) -> list[tuple[str, str]]:
    text, suffix = clean(text, credentials), PurePosixPath(name).suffix.lower()
    if suffix in (".csv", ".tsv"):  # rows mean little without their header
        header = text.partition("\n")[0][:MAX_HEADING_CHARS]
        return [(f"{name}{SEPARATOR}{header}", piece.text) for piece in cut(text, is_markdown=False)]
    pieces = cut(PDF_PAGE.sub(r"\n# page \1\n", text), is_markdown=suffix in DOCUMENT_SUFFIXES)
    return [(SEPARATOR.join(filter(None, [name, *piece.headings])), piece.text) for piece in pieces]
