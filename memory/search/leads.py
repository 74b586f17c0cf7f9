"""Finds the earlier lines that a piece of text cannot be read without, such as its table's header."""

import re

MAX_LINE_CHARS = 200
MAX_HEADER_CHARS = 2000
MAX_DEPTH = 4  # Only this many of the innermost enclosing lines are repeated.

_TABLE_RULE = re.compile(r"(?=[^|]*\|)(?=[^-]*-)[|:\s-]+")
# This underlines the columns' names in reStructuredText, and in what database shells print.
_COLUMNS_RULE = re.compile(r"\+?[-=]{2,}+(?:[ +]++[-=]{2,}+)++\+?")
_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}")
_LIST_ITEM = re.compile(r"(?:[-+*]|\d{1,9}[.)])\s")
# A short line that is no sentence labels the paragraph below it, as "Warning" or a glossary's term does.
_LABEL = re.compile(r"[^.!?。`~]{1,50}")
# These open and close a tab or a boxed warning, as our HTML reader, Docusaurus and VitePress write them.
_BOX_START = re.compile(r"\[tab: |<(?:TabItem|Tab|details)\b|:{3,} ?[\w{]")
_BOX_END = re.compile(r"\[end of tab\]|</(?:TabItem|Tab|details)>|:{3,}$")

Line = tuple[int, str]  # This is a line's position in the text, and what is repeated of it.


class Leads:
    """Reads a section from top to bottom, and remembers what encloses the line that it has reached."""

    def __init__(self, text: str, csv_header: str = "") -> None:
        self._text = text
        self._next = 0  # The next line starts here.
        self._csv_header = [(text.find(csv_header), csv_header[:MAX_HEADER_CHARS])] if csv_header else []
        self._previous: Line = (0, "")  # This is the last line that was not blank.
        self._boxes: list[Line] = []
        self._parents: list[tuple[int, Line]] = []  # Each is indented less than the next, by this much.
        self._introduction: list[Line] = []  # This is the line above the list, table, code or paragraph.
        self._table: list[Line] = []
        self._ruled_header: list[Line] = []
        self._fence: list[Line] = []
        self._closing_fence = ""
        self._in_block = False

    def at(self, start: int) -> str:
        """The lines to put in front of a piece that starts here. Pieces must be asked for in order."""
        if not start:
            return ""
        while self._next <= start:
            end = self._text.find("\n", self._next)
            end = len(self._text) if end < 0 else end
            self._read(self._next, self._text[self._next : end])
            self._next = end + 1
        parents = [line for _, line in self._parents[:-1][-MAX_DEPTH:]]
        lines = [*self._boxes[-MAX_DEPTH:], *parents, *self._introduction, *self._fence, *self._table]
        lines += self._ruled_header
        needed = dict(self._csv_header or lines)
        return "".join(f"{needed[position]}\n" for position in sorted(needed) if position < start)

    def _read(self, position: int, text: str) -> None:
        if not (bare := text.strip()):
            self._table, self._ruled_header = [], []
            return
        line, indent = (position, _shorten(text)), len(text) - len(text.lstrip())
        while self._parents and self._parents[-1][0] >= indent:
            self._parents.pop()
        self._parents.append((indent, line))
        if not self._ruled_header and _COLUMNS_RULE.fullmatch(bare):
            start, above = self._previous
            if start + len(above) + 1 == position and ("|" in above or "  " in above.strip()):
                self._ruled_header = [(start, above[:MAX_HEADER_CHARS]), line]
        if self._fence:
            if bare.startswith(self._closing_fence) and not bare.strip("`~"):
                self._fence = []
        else:
            self._read_prose(line, bare, indent)
        self._previous = (position, text)

    def _read_prose(self, line: Line, bare: str, indent: int) -> None:
        if _BOX_END.match(bare):
            del self._boxes[-1:]
        elif _BOX_START.match(bare) and not _BOX_END.search(bare):
            self._boxes.append(line)
        if fence := _FENCE.match(bare):
            self._fence, self._closing_fence = [line], fence[0]
        if "|" not in bare:
            self._table = []
        elif not self._table and _TABLE_RULE.fullmatch(bare):
            position, header = self._previous
            rule = re.sub("-{4,}", "---", bare)
            self._table = [(position, header[:MAX_HEADER_CHARS]), (line[0], rule[:MAX_HEADER_CHARS])]
        elif len(self._table) == 2 and _is_title_row(self._table[0][1]) and not _is_title_row(bare):
            self._table.append((line[0], bare[:MAX_HEADER_CHARS]))  # A sheet's header may be below a title.
        in_block = bool(fence or self._table or indent or bare.startswith("|") or _LIST_ITEM.match(bare))
        above = "" if self._in_block or _BOX_END.match(self._previous[1]) else self._previous[1].strip()
        if not (in_block and self._in_block):
            self._introduction = []
        if above and (in_block or _LABEL.fullmatch(above)):
            if len(above) <= MAX_LINE_CHARS:
                self._introduction = [(self._previous[0], above)]
            elif above.endswith((":", "：")):
                self._introduction = [(self._previous[0], _shorten(above.rpartition(". ")[2]))]
        self._in_block = in_block


def _is_title_row(row: str) -> bool:
    cells = [cell.strip() for cell in row.strip().removeprefix("|").removesuffix("|").split("|")]
    filled = set(cells) - {""}
    return not filled or (len(filled) == 1 and len(cells) > 1 and bool(cells[0]))


def _shorten(line: str) -> str:
    return line if len(line) <= MAX_LINE_CHARS else f"{line[:MAX_LINE_CHARS].rpartition(' ')[0]} …"
