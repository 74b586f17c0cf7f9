"""Finds the tables on a sheet, which may stand side by side or one under another.

An empty row or column alone does not start a new table, because people also use them as spacing.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from bots.documents.grid import Area, Grid, Row
from bots.documents.headers import (
    HEADER_SEARCH_ROWS,
    NUMERIC_CELL,
    PLACEHOLDER,
    find_header,
    has_values,
    trim_row,
)

MAX_DEPTH = 4
MAX_TITLE_ROWS = 3
# Under such a header, numbers and dates name the rows.
KEY_HEADER = re.compile(r"(?:.+[ _])?id|#|n[or]\.?|sku|code|year|quarter|month|week|day|date", re.IGNORECASE)


def find_areas(grid: Grid, area: Area, depth: int = 0) -> list[Area]:
    """Returns each table's area, without empty rows or columns around it."""
    if not (columns := grid.filled_columns(area)):
        return []
    rows = grid.filled_rows(area)
    area = Area(range(rows[0], rows[-1] + 1), range(columns[0], columns[-1] + 1))
    if depth < MAX_DEPTH:
        for split, filled in ((_side_by_side, columns), (_stacked, rows)):
            if len(filled) <= filled[-1] - filled[0] and len(parts := split(grid, area, _runs(filled))) > 1:
                return [each for part in parts for each in find_areas(grid, part, depth + 1)]
    return [area]


def _runs(numbers: list[int]) -> list[range]:
    starts = [0, *(index for index, (a, b) in enumerate(pairwise(numbers), 1) if b > a + 1), len(numbers)]
    return [range(numbers[start], numbers[end - 1] + 1) for start, end in pairwise(starts)]


def _side_by_side(grid: Grid, area: Area, strips: list[range]) -> list[Area]:
    groups = strips[:1]
    for before, strip in pairwise(strips):
        left = groups[-1] if len(before) == 1 else before
        if (
            len(left) > 1
            and len(strip) > 1
            and _are_two_tables(grid, Area(area.rows, left), Area(area.rows, strip))
        ):
            groups.append(strip)
        else:
            groups[-1] = range(groups[-1].start, strip.stop)
    return [Area(area.rows, columns) for columns in groups]


def _are_two_tables(grid: Grid, left: Area, right: Area) -> bool:
    (left_rows, left_start), (right_rows, right_start) = _extent(grid, left), _extent(grid, right)
    if left_rows.start != right_rows.start:
        return True
    # Columns that continue a table do not outlast it, and have no labels of their own for its rows.
    if right_rows.stop > left_rows.stop + 1:
        return True
    if not (labels := _row_labels(right_start)):
        return False
    if right_rows.stop != left_rows.stop or left_start[0][:1] == right_start[0][:1]:
        return True
    # Both have the same rows, so the right one must also look like a whole table.
    has_wide_gap = right.columns.start - left.columns.stop > 1
    have_titles = all(grid.filled_rows(each)[0] < left_rows.start for each in (left, right))
    have_numbers = all(any(has_values(row[1:]) for row in rows[1:]) for rows in (left_start, right_start))
    return len(set(labels)) == len(labels) > 1 and (has_wide_gap or have_titles or have_numbers)


def _row_labels(rows: list[Row]) -> list[str]:
    """Returns the first column's cells under the header, if they name the rows and are no measures."""
    header, *labels = (row[0] if row else "" for row in rows)
    first = labels[:3]
    are_names = KEY_HEADER.fullmatch(header) or not any(map(NUMERIC_CELL.fullmatch, first))
    return list(filter(None, labels)) if all(first) and are_names else []


def _extent(grid: Grid, area: Area) -> tuple[range, list[Row]]:
    """Returns the rows from the header on, and the first of them."""
    filled = grid.filled_rows(area)
    rows = range(filled[0], filled[-1] + 1)
    first: list[Row] = [
        trim_row(row) for row in grid.rows(Area(rows[: 2 * HEADER_SEARCH_ROWS], area.columns))
    ]
    start, _ = find_header(first)
    return rows[start:], first[start:]


def _stacked(grid: Grid, area: Area, bands: list[range]) -> list[Area]:
    starts: list[int] = []
    header: Row = []
    titles_from = None  # A title may have an empty row under it.
    for band in bands:
        rows = [trim_row(row) for row in grid.rows(Area(band[: MAX_TITLE_ROWS + 3], area.columns))]
        start = band.start if titles_from is None else titles_from
        wide = [row for row in rows if sum(map(bool, row)) > 1]
        titles_from = None if wide else start
        if not header:
            if _starts_a_table(wide, []):
                header, starts = wide[0], [area.rows.start]
        elif _starts_a_table(wide, header):
            header = wide[0]
            starts.append(start)
    return [Area(range(*ends), area.columns) for ends in pairwise([*starts, area.rows.stop])]


def _starts_a_table(rows: Sequence[Row], header_above: Row) -> bool:
    if len(rows) < 2 or rows[0] == header_above or has_values(rows[0]):
        return False
    header, *below = rows
    if not header_above:  # Pairs such as "Exported by, Ann" above the first table are no table.
        is_regular = len(below) > 1 and all(map(has_values, below))
        return len(header) > 2 or (is_regular and not header[0].endswith(":"))
    if any(map(PLACEHOLDER.fullmatch, header)) or NUMERIC_CELL.fullmatch(header[0]):
        return False
    numeric = [index for row in below[:2] for index, cell in enumerate(row) if NUMERIC_CELL.fullmatch(cell)]
    if numeric:
        return all(index < len(header) and header[index] for index in numeric)
    # Among texts alone, only another width shows that a new table starts.
    is_even = all(header) and all(len(row) == len(header) for row in below)
    return is_even and len(below) > 1 and len(header) != len(header_above)
