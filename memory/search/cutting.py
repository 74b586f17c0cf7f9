"""Cuts a document into pieces at its headings and paragraphs, and puts it back together."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from memory.search.leads import Leads
from memory.search.passages import Passage

PIECE_CHARS = 1000
MAX_HEADING_CHARS = 120
BREAKS = ("\n\n", "\n", ". ", "。", " ")

_MARKDOWN_PARSER = MarkdownIt()
# These match `{#id}`, and MkDocs' `{: #id .class }`, at the end of a heading.
_HEADING_ID = re.compile(r"\{:? ?#([^\s{}]{1,300})[^{}\n]{0,100}\}$")
_HEADING_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")
_HEADING_STYLE = re.compile(r"(`|\*\*)(.{1,120}?)\1")


class Piece(NamedTuple):
    headings: tuple[str, ...]  # The outermost heading comes first.
    text: str
    anchor: str = ""  # The nearest heading's id, if the text gives one.
    before: str = ""  # The headings and white space between the previous piece and this one.
    repeated: int = 0  # This many characters at the start of `text` repeat earlier lines.


class Heading(NamedTuple):
    first: int  # It starts on this line, counted from 0.
    end: int  # The text under it starts on this line.
    level: int
    text: str
    anchor: str = ""


FindHeadings = Callable[[list[str]], Iterable[Heading]]


class _Section(NamedTuple):
    headings: tuple[str, ...] = ()
    anchor: str = ""
    opening: str = ""  # This is its heading as a line of Markdown.
    body: str = ""


class _Headings(list[Token]):
    """A token list that keeps only headings. Keeping every token of a long document would fill the memory."""

    def append(self, token: Token) -> None:
        follows_opening = bool(self) and self[-1].type == "heading_open"
        if follows_opening or (token.type == "heading_open" and token.level == 0):
            super().append(token)


def cut(
    text: str,
    *,
    is_markdown: bool = True,
    header: str = "",
    find_headings: FindHeadings | None = None,
) -> list[Piece]:
    """`header` names the columns of a CSV file. `find_headings` defaults to Markdown's rules."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    pieces: list[Piece] = []
    skipped = ""
    find_headings = find_headings or (markdown_headings if is_markdown else None)
    for section in _sections(text.split("\n"), find_headings) if find_headings else [_Section(body=text)]:
        if section.opening:
            skipped += f"\n\n{section.opening}"
        body, leads, done = section.body, Leads(section.body, header), 0
        for start, end in _spans(body):
            lead = leads.at(start)
            before = body[done:start] if done else f"{skipped}\n\n"
            pieces.append(Piece(section.headings, lead + body[start:end], section.anchor, before, len(lead)))
            skipped, done = "", end
    return pieces


def join(passages: Iterable[Passage]) -> str:
    """Puts consecutive passages of a document back together, with its headings and without repeats."""
    ordered = sorted(passages, key=lambda each: (each.part, each.id))
    if not ordered:
        return ""
    first, *others = ordered  # The first keeps its repeated lines, since what they repeat is not given.
    rest = "".join((each.before or _gap(each)) + each.text[each.repeated :] for each in others)
    return (first.before + first.text + rest).lstrip("\n")


def _gap(passage: Passage) -> str:
    """A message's pieces are not numbered, and do not know what was between them."""
    return "" if passage.parts else "\n"


def markdown_headings(lines: list[str]) -> Iterator[Heading]:
    tokens = _Headings()
    _MARKDOWN_PARSER.block.parse("\n".join(lines), _MARKDOWN_PARSER, {}, tokens)
    for token, content in zip(tokens[::2], tokens[1::2], strict=True):
        first, end = token.map or (0, 0)
        yield Heading(first, end, int(token.tag[1]), content.content)


def _sections(lines: list[str], find_headings: FindHeadings) -> Iterator[_Section]:
    path: dict[int, str] = {}  # These are the enclosing headings, by level from 1 to 6.
    section, start = _Section(), 0
    for first, end, level, written, given_anchor in find_headings(lines):
        yield _with_body(section, lines[start:first], has_subsection=level > max(path, default=0))
        heading, anchor = heading_and_id(written)
        anchor = anchor or given_anchor
        path = {above: each for above, each in path.items() if above < level}
        path[level] = heading[:MAX_HEADING_CHARS]
        is_long = len(heading) > MAX_HEADING_CHARS  # Such a heading stays in the text, so that none is lost.
        section = _Section(tuple(path.values()), anchor, "" if is_long else f"{'#' * level} {heading}")
        start = first if is_long else end
    yield _with_body(section, lines[start:], has_subsection=False)


def _with_body(section: _Section, lines: list[str], has_subsection: bool) -> _Section:
    body = "\n".join(lines)
    if body.strip() or has_subsection:
        return section._replace(body=body)
    return section._replace(body=section.opening, opening="")  # A heading with nothing under it is a piece.


def heading_and_id(markdown: str) -> tuple[str, str]:
    text, anchor = " ".join(markdown.split()), ""
    if given := _HEADING_ID.search(text):
        text, anchor = text[: given.start()].rstrip(), given[1]
    return _HEADING_STYLE.sub(r"\2", _HEADING_LINK.sub(r"\1", text)), anchor


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each piece starts and ends. A piece keeps its first line's indentation, which code depends on."""
    end = 0
    for piece in _cut_to_fit(text, BREAKS):
        start, end = end, end + len(piece)
        if piece.strip():
            blank = len(piece) - len(piece.lstrip())
            yield start + piece.rfind("\n", 0, blank) + 1, start + len(piece.rstrip())


def _cut_to_fit(text: str, breaks: tuple[str, ...]) -> Iterator[str]:
    """Cuts text into pieces as large as fit: at paragraphs if possible, else at lines, sentences or words."""
    if not breaks:
        yield from (text[start : start + PIECE_CHARS] for start in range(0, len(text), PIECE_CHARS))
        return
    *parts, last = text.split(breaks[0])
    piece = ""
    for part in [*(each + breaks[0] for each in parts), last]:
        if len(piece) + len(part.rstrip()) > PIECE_CHARS:
            yield piece
            piece = ""
        if len(part.rstrip()) > PIECE_CHARS:
            yield from _cut_to_fit(part, breaks[1:])
        else:
            piece += part
    yield piece
