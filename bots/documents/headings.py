"""Finds the headings of Markdown, reStructuredText and AsciiDoc, with the ids that generators give them."""

import re
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from unicodedata import normalize

import regex

from memory.search.cutting import Heading, heading_and_id, markdown_headings

MAX_LEVEL = 6
MAX_ANCHOR_CHARS = 240
_ADORNMENT = re.compile(r"([!-/:-@\[-`{-~])\1{2,}")
_ASCIIDOC_HEADING = re.compile(r"(={1,6}) +(\S.*)")
_ASCIIDOC_BLOCK = re.compile(r"-{4,}|\.{4,}|/{4,}")
_ASCIIDOC_ID = re.compile(r"\[(?:\[|#)([\w:.-]+)[^\]]*\]\]?")
_AS_SPACES = str.maketrans(".-", "  ")
_CODE_SPAN = re.compile("`[^`]*`")
# Generators differ in what they make of tags, entities, templates, pictures, emoji codes, _emphasis_ and --.
_UNSURE_MARKUP = re.compile(r"<\S|&#?\w+;|\{[{%]|\[picture|:[\w+-]+:|(?<!\w)_|--|\s\s")


class AnchorStyle(StrEnum):
    GITHUB = "github"  # Jekyll does the same.
    DOCUSAURUS = "docusaurus"  # It is GitHub's, but a heading of level 1 gets no id.
    MKDOCS = "mkdocs"
    COMMON = "common"  # A heading gets an id only if the usual generators all agree on it.


def markdown_headings_with_ids(lines: list[str], style: AnchorStyle) -> Iterator[Heading]:
    """A heading whose id is not certain gets none, so that its link leads to the top of the page."""
    uses = Counter[str]()
    for heading in markdown_headings(lines):
        text, given = heading_and_id(heading.text)
        if given or len(text) > MAX_ANCHOR_CHARS:
            yield heading
            continue
        slug = _mkdocs_slug(text) if style is AnchorStyle.MKDOCS else _github_slug(text)
        earlier = uses[slug]
        uses[slug] += 1
        if style is AnchorStyle.COMMON:
            has_id = not earlier and slug == _mkdocs_slug(text) == _sphinx_slug(text)
        else:
            has_id = bool(slug) and not (style is AnchorStyle.DOCUSAURUS and heading.level == 1)
        if earlier:
            slug += f"_{earlier}" if style is AnchorStyle.MKDOCS else f"-{earlier}"
        is_sure = not _UNSURE_MARKUP.search(_CODE_SPAN.sub("code", heading.text))
        yield heading._replace(anchor=slug if has_id and is_sure else "")


def _github_slug(text: str) -> str:
    kept: str = regex.sub(r"[^\w -]", "", text.lower())  # Unlike in `re`, \w includes combining marks.
    return kept.replace(" ", "-")


def _mkdocs_slug(text: str) -> str:
    return re.sub(r"[-\s]+", "-", re.sub(r"[^\w\s-]", "", _as_ascii(text)).strip().lower())


def _sphinx_slug(text: str) -> str:
    plain = _as_ascii(text.lower().replace("ß", "sz"))
    return re.sub("[^a-z0-9]+", "-", plain).lstrip("-0123456789").rstrip("-")


def _as_ascii(text: str) -> str:
    return normalize("NFKD", text).encode("ascii", "ignore").decode()


def restructured_text_headings(lines: list[str]) -> Iterator[Heading]:
    """A heading is underlined with any sign. Each style gets its level in the order of first use."""
    lines = ["", "", *(each.rstrip() for each in lines)]
    levels: dict[tuple[str, bool], int] = {}
    ids: set[str] = set()
    done = 0
    for number, (above, text, below) in enumerate(zip(lines, lines[1:], lines[2:], strict=False)):
        if not (text and _ADORNMENT.fullmatch(below)) or _ADORNMENT.fullmatch(text):
            continue
        has_overline = above == below and number - 2 >= done
        if not has_overline and (text[0].isspace() or (above and number - 1 > done)):
            continue
        level = levels.setdefault((below[0], has_overline), len(levels) + 1)
        anchor = _sphinx_slug(text)
        done = number + 1
        title = text.replace("``", "`")
        # Sphinx numbers a repeated heading's id in a way that cannot be told from here.
        yield Heading(
            number - 1 - has_overline, done, min(level, MAX_LEVEL), title, "" if anchor in ids else anchor
        )
        ids.add(anchor)


def asciidoc_headings(lines: list[str]) -> Iterator[Heading]:
    block = ""
    for number, line in enumerate(each.rstrip() for each in lines):
        if _ASCIIDOC_BLOCK.fullmatch(line) and block in ("", line):
            block = "" if block else line
        elif not block and (found := _ASCIIDOC_HEADING.fullmatch(line)):
            level, text = len(found[1]), found[2]
            if given := number and _ASCIIDOC_ID.fullmatch(lines[number - 1].rstrip()):
                yield Heading(number - 1, number + 1, level, text, given[1])
            else:
                anchor = "_" + "_".join(re.sub(r"[^\w .-]|_", "", text.lower()).translate(_AS_SPACES).split())
                yield Heading(number, number + 1, level, text, anchor if level > 1 else "")
