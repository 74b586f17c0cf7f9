"""Keeps the text in a CSV file from running as a formula when a spreadsheet opens it."""

import re
from collections.abc import Iterable

from bots.documents.separators import SEPARATOR_HINT, separator_of

# A sign does not start a formula if only more signs, or a number, follow it.
HARMLESS_CELL_PATTERN = r"""(?:[-+]*+|[$€£¥]?[\d.,' ]*+(?:[eE][-+]?\d+)?\s?[%$€£¥]?)"?\s*$"""
# This matches just before a cell's first character, if a spreadsheet would compute the cell.
FORMULA_START = re.compile(rf'^(["\s\ufeff]*+)(?=[=@＝＠]|[-+＋－](?!{HARMLESS_CELL_PATTERN}))')
# A spreadsheet splits at its own locale's separator, so it may see a new cell inside one of ours.
INNER_FORMULA_START = re.compile(r"""([,;\t\r\n]"*+)(?=[=＝]|[-+@][\w+*.-]{1,40}[(|])""")
# This finds a sign that follows no letter or digit. It is quick, and spares most cells the other two.
FORMULA_SIGN = re.compile(r"[-+=@＝＠＋－](?<!\w.)")
ADDED_APOSTROPHE = re.compile(r"""(^["\s]*+|[,;\t\r\n]"*+)'(?=[-+=@＝＠＋－])""")


def without_formulas(text: str) -> str:
    """Puts an apostrophe before each cell that would be computed, and changes nothing else."""
    hint = SEPARATOR_HINT.match(text.replace("\r\n", "\n"))
    separator = re.escape(hint[1] if hint else separator_of(text))
    cells = re.compile(rf'(?:"(?:[^"]++|"")*+"|[^{separator}\r\n])[^{separator}\r\n]*')
    return cells.sub(lambda cell: _as_text(cell[0]), text)


def as_text_cells(cells: Iterable[str]) -> list[str]:
    """Does the same for cells that are not yet joined into lines."""
    cells = list(cells)
    if not FORMULA_SIGN.search("\n".join(cells)):
        return cells
    return [_as_text(cell) if FORMULA_SIGN.search(cell) else cell for cell in cells]


def without_apostrophes(cell: str) -> str:
    """Gives a cell's text back as it was before `without_formulas`."""
    return ADDED_APOSTROPHE.sub(r"\1", cell)


def _as_text(cell: str) -> str:
    return INNER_FORMULA_START.sub(r"\1'", FORMULA_START.sub(r"\1'", cell))
