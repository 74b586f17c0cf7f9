"""Finds the headings of reStructuredText and AsciiDoc, with the ids that Sphinx and Asciidoctor give them."""

import re
from collections.abc import Iterator
from unicodedata import normalize

from memory.search.cutting import Heading

MAX_LEVEL = 6
_ADORNMENT = re.compile(r"([!-/:-@\[-`{-~])\1{2,}")
_ASCIIDOC_HEADING = re.compile(r"(={1,6}) +(\S.*)")
_ASCIIDOC_BLOCK = re.compile(r"-{4,}|\.{4,}|/{4,}")
_ASCIIDOC_ID = re.compile(r"\[(?:\[|#)([\w:.-]+)[^\]]*\]\]?")
_AS_SPACES = str.maketrans(".-", "  ")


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
        plain = normalize("NFKD", text.lower().replace("ß", "sz")).encode("ascii", "ignore").decode()
        anchor = re.sub("[^a-z0-9]+", "-", plain).lstrip("-0123456789").rstrip("-")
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
