"""Finds a table's header among the rows at its top."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from bots.documents.grid import Row
from bots.documents.values import NUMBER

HEADER_SEARCH_ROWS = 30  # The header is looked for in this many rows.
NUMERIC_CELL = re.compile(r"[-+(−$€£¥]*\d[\d\s.,:'’/%$€£¥)-]*")  # It matches a number or a date.
YEAR = re.compile(r"(?:19|20)\d\d(?:-\d\d(?:-01)?)?")
PLACEHOLDER = re.compile(
    r"[-–—?]+|n\.?/?a\.?|nan|null|none|tb[acd]|unknown|missing|pending|#.+", re.IGNORECASE
)
IN_BRACKETS = re.compile(r"[(\[（](.+)[)\]）]")
MAX_UNIT_CHARS = 24
# These may stand in a row of units, under a column that holds no measure.
UNITS_LABEL = re.compile(
    r"[-–—]|units?:?|einheit|unités?|unidad|单位|単位|TS|[ymdhs]{2,4}(?:[-/.: ][ymdhs]{2,4})+", re.IGNORECASE
)


def find_header(rows: Sequence[Row]) -> tuple[int, bool]:
    """The row at which the table starts, and whether that is a header."""
    filled = [sum(map(bool, row)) for row in rows]
    widths = Counter(count for count in filled if count > 1)
    usual = max(widths, key=lambda count: (widths[count], count), default=1)
    if widths.total() * 4 < filled.count(1):  # It is one column with a stray second cell.
        usual = 1
    full = [index for index, count in enumerate(filled[:HEADER_SEARCH_ROWS]) if count >= usual] or [0]
    start = full[0]
    if (narrower := _narrower_header(rows, start)) is not None:
        return narrower, True
    if usual == 1:
        start = 2 if filled[1:3] == [0, 1] and not has_values(rows[2]) and 0 not in filled[3:6] else 0
    elif start and filled[start - 1] >= max(usual - 1, usual // 2 + 1) - (not any(rows[start - 1][:1])):
        above = rows[start - 1]
        # The row above may be a header with one blank cell, as over a column of row labels.
        if above and ((has_values(rows[start]) and not has_values(above)) or not above[0]):
            return start - 1, True
    if has_values(rows[start]) or (any(rows[start][:1]) and rows[start][0].endswith(":")):
        # Lines such as "Exported, 2026-03-01" may stand before the header.
        later = [i for i in full if i > start and not has_values(rows[i]) and (not filled[i - 1] or i <= 3)]
        if later and any(map(has_values, rows[later[0] + 1 :][:2])):
            return later[0], True
    # A header can hold numbers too. The row counts as data if the next has values in the same columns.
    below = next((row for row in rows[start + 1 :] if row), [])
    shapes = [[bool(NUMERIC_CELL.fullmatch(cell)) for cell in row] for row in (rows[start], below)]
    return start, not (has_values(rows[start]) and shapes[0] == shapes[1])


def _narrower_header(rows: Sequence[Row], start: int) -> int | None:
    """Cells beside a table's lower rows make those the widest. The table then starts higher up."""
    top = start
    while top and has_values(rows[top - 1]):
        top -= 1
    if not top or top == start or sum(map(bool, header := rows[top - 1])) < 2:
        return None
    shapes = [[bool(NUMERIC_CELL.fullmatch(cell)) for cell in rows[i][: len(header)]] for i in (top, start)]
    return top - 1 if shapes[0] == shapes[1] else None


def with_units(header: Row, row: Row, below: Sequence[Row]) -> Row | None:
    """If `row` gives the columns' units, returns the header with them, as in "Mass (kg)"."""
    titles, has_unit = [], False
    for title, cell, *cells in zip_longest(header, row, *below, fillvalue=""):
        filled = [each for each in cells if each and not PLACEHOLDER.fullmatch(each)]
        is_measure = bool(filled) and all(map(NUMERIC_CELL.fullmatch, filled))
        bracketed = IN_BRACKETS.fullmatch(cell)
        unit = bracketed[1] if bracketed else cell
        if not cell or UNITS_LABEL.fullmatch(unit):
            titles.append(title)
        elif (
            len(unit) > MAX_UNIT_CHARS
            or PLACEHOLDER.fullmatch(unit)
            or NUMBER.fullmatch(unit.strip("<>~≈ "))
            or NUMERIC_CELL.fullmatch(unit)
        ):
            return None
        elif is_measure or bracketed:
            titles.append(f"{title} ({unit})".strip())
            has_unit |= is_measure
        else:
            return None
    return titles if has_unit else None


def has_values(row: Row) -> bool:
    return any(NUMERIC_CELL.fullmatch(cell) and not YEAR.fullmatch(cell) for cell in row)


def trim_row(row: Row) -> list[str]:
    cells = [" ".join(cell.split()) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
