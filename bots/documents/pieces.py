"""Splits a document into passages to search, with secrets redacted. Each is titled with its headings."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from bots.documents import suffixes
from bots.documents.contents import DataTable
from bots.documents.front_matter import FrontMatter, split_front_matter
from bots.documents.headings import (
    AnchorStyle,
    asciidoc_headings,
    markdown_headings_with_ids,
    restructured_text_headings,
)
from bots.documents.markdown_page import visible_text
from bots.documents.separators import separator_of
from bots.i18n import phrase
from memory.search.cutting import MAX_HEADING_CHARS, Piece, cut
from memory.search.passages import Passage
from memory.search.redaction import redact_passages

SEPARATOR = " › "
MARKDOWN_SUFFIXES = {".md", ".mdx", ".markdown", ".ipynb"}
HEADING_FINDERS = {".rst": restructured_text_headings, ".adoc": asciidoc_headings}
PDF_PAGE = re.compile(r"^\[PDF page (\d+)\]$", re.MULTILINE)
HTML_TITLE = re.compile(r"\[title: (.*)\]$", re.MULTILINE)
HEADER_SEARCH_LINES = 30
# Each piece repeats the headings above it, so a file of nothing but headings could grow a hundredfold.
MAX_TOTAL_CHARS = 9_000_000
OVERHEAD_CHARS = 200  # Each passage counts this much towards the total, on top of its title and text.


class Text(NamedTuple):
    name: str
    text: str
    is_html: bool = False  # The text was converted from a web page.
    has_address: bool = False
    anchors: AnchorStyle = AnchorStyle.COMMON


@dataclass
class Pieces:
    name: str
    pieces: list[Piece]
    gaps: list[str] = field(default_factory=list)  # Each is a clause, for chat, about what was not read.
    front: FrontMatter = field(default_factory=FrontMatter)  # Without a title there, it has the page's own.

    def passages(self, template: Passage) -> list[Passage]:
        """Each is a copy of `template`, with one piece's text, title and place in the document."""
        return [
            replace(
                template,
                text=piece.text,
                title=SEPARATOR.join(filter(None, [self.name, *piece.headings])),
                page_title=self.front.title,
                anchor=piece.anchor,
                part=number,
                parts=len(self.pieces),
                before=piece.before,
                repeated=piece.repeated,
            )
            for number, piece in enumerate(self.pieces, 1)
        ]


def split_document(file: Text) -> Pieces:
    """This blocks, and has no cap on time or memory."""
    suffix = suffixes.suffix_of(file.name)
    front = FrontMatter()
    if file.is_html or suffix in MARKDOWN_SUFFIXES:
        front, pieces = _split_page(file)
    elif suffix in HEADING_FINDERS:
        pieces = cut(redact_passages(file.text), find_headings=HEADING_FINDERS[suffix])
        front = FrontMatter(_top_heading(pieces))
    elif suffix in suffixes.CSV:
        separator = separator_of(file.text)
        text = redact_passages(file.text, separator)
        pieces = cut(text, is_markdown=False, header=_csv_header(text, separator))
    else:
        text = PDF_PAGE.sub(r"\n# page \1 {#page=\1}\n", redact_passages(file.text))
        pieces = cut(text, is_markdown=suffix in suffixes.DOCUMENTS)
    whole = Pieces(file.name, pieces, [], front)
    room = MAX_TOTAL_CHARS
    for count, piece in enumerate(pieces):
        room -= sum(map(len, (file.name, *piece.headings, piece.text))) + OVERHEAD_CHARS
        if room < 0:
            return replace(
                whole,
                pieces=pieces[:count],
                gaps=[phrase("it was cut short after {count:,} passages", count=count)],
            )
    return whole


def _split_page(file: Text) -> tuple[FrontMatter, list[Piece]]:
    if not file.is_html:
        front, text = split_front_matter(file.text)
    elif given := HTML_TITLE.match(file.text):
        front, text = FrontMatter(given[1]), file.text[given.end() :]
    else:
        front, text = FrontMatter(), file.text
    text = visible_text(text, has_address=file.has_address, has_escapes=not file.is_html)
    with_ids = partial(markdown_headings_with_ids, style=file.anchors)
    pieces = cut(redact_passages(text), find_headings=None if file.is_html else with_ids)
    title = redact_passages(front.title)[:MAX_HEADING_CHARS]
    top = _top_heading(pieces)
    if top and (file.is_html or not title):  # A web page's <title> also names its site.
        title = top
    elif title and title != top:
        pieces = [each._replace(headings=(title, *each.headings)) for each in pieces or [Piece((), title)]]
    return front._replace(title=title, address=redact_passages(front.address)), pieces


def _top_heading(pieces: list[Piece]) -> str:
    """Returns the first heading of level 1."""
    opening = (each for each in pieces if "\n# " in each.before or each.text.startswith("# "))
    return next((each.headings[0] for each in opening if each.headings), "")


def _csv_header(text: str, separator: str) -> str:
    """The first line that has about as many cells as any. A title or a date may stand above it."""
    lines = text.split("\n", HEADER_SEARCH_LINES)[:HEADER_SEARCH_LINES]
    filled = [
        sum(bool(cell.strip()) for cell in re.sub('"[^"]*"', "x", line).split(separator)) for line in lines
    ]
    return next(
        line for line, count in zip(lines, filled, strict=True) if 2 * count > max(filled) or not any(filled)
    )


def table_lines(table: DataTable) -> Iterator[str]:
    """Writes a sheet as a Markdown table, under its name."""
    csv.field_size_limit(2**30)
    yield f"\n## {' '.join(table.name.split())}\n" if table.name else ""
    for number, row in enumerate(csv.reader(io.TextIOWrapper(io.BytesIO(table.csv), "utf-8", newline=""))):
        yield "| " + " | ".join(" ".join(cell.split()).replace("|", "¦") for cell in row) + " |"
        if not number:
            yield "|" + " --- |" * len(row)
