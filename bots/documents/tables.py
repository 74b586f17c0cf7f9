"""Turns rows as people lay them out into a table that code can read. Every change gets a note."""

import math
import re
from contextlib import suppress
from itertools import chain, compress, islice, product, repeat

from bots.documents import links, values
from bots.documents.areas import find_areas
from bots.documents.columns import Column, csv_line, to_csv
from bots.documents.contents import DataTable
from bots.documents.grid import Area, Grid, Row
from bots.documents.headers import HEADER_SEARCH_ROWS, find_header, trim_row, with_units
from bots.documents.references import column_letters

MAX_TABLES = 20  # on one sheet
FOOTER_SEARCH_ROWS = 600
MAX_ADDED_ROWS = 10_000  # In a longer table, a total row is recognised only by its label.
SAMPLE_ROWS = 5
SAMPLE_CELL_CHARS = 40
MAX_NOTE_CHARS = 300
# The sample and the notes are read in every turn, so a very wide table must not make them long.
MAX_SAMPLE_CHARS = 50_000
MAX_NOTES = 100
TOTAL_LABEL = re.compile(
    r"(?:grand |sub-? ?)?total[es]?|sum|summe|gesamt|totaal|итого|[合总總小][计計]", re.IGNORECASE
)
TOTAL_PREFIX = re.compile(rf"(?:{TOTAL_LABEL.pattern})\b", re.IGNORECASE)  # as in "Total 2026"


def make_tables(
    sheet: str, grid: Grid, notes: list[str], *, decimal_mark: str, origin: tuple[int, int] = (0, 0)
) -> list[DataTable]:
    """`decimal_mark` decides how to read a number such as 1.234, if the table's other numbers do not.

    `origin` is the row and column of the sheet at which the grid starts.
    """

    def name_of(area: Area) -> str:
        corners = (
            f"{column_letters(area.columns[i] + origin[1])}{area.rows[i] + origin[0] + 1}" for i in (0, -1)
        )
        return f"{sheet} {':'.join(corners)}".strip()

    areas = find_areas(grid, grid.area)
    if len(areas) > MAX_TABLES:
        notes = [
            *notes,
            f"It seems to hold {len(areas):,} tables, which are given as one. Look before you add up.",
        ]
        areas = [grid.area]
    tables = (
        _make_table(name_of(area) if areas[1:] else sheet, grid, area, list(notes), decimal_mark)
        for area in areas
    )
    return [each for each in tables if each]


def _make_table(name: str, grid: Grid, area: Area, notes: list[str], decimal_mark: str) -> DataTable | None:
    """Returns None if the area holds only white space."""
    first = list(grid.rows(area._replace(rows=area.rows[: HEADER_SEARCH_ROWS + 200])))
    start, has_header = find_header([trim_row(row) for row in first])
    header = first[start] if has_header else ()
    titles, body = header, area.rows[start + has_header :]
    if has_header and body and (joined := with_units(header, first[start + 1], first[start + 2 :][:20])):
        titles, body = joined, body[1:]
        notes.append("The row of units under the header is part of the columns' names.")

    last = list(grid.rows(area._replace(rows=body[-FOOTER_SEARCH_ROWS:])))
    total_at, end = _find_end(last) if len(trim_row(first[start])) > 1 else (len(last), len(last))
    from_total, below = [row for row in last[total_at:end] if any(row) and row != header], last[end:]
    columns, count = grid.columns(area._replace(rows=body[: len(body) - len(below)]), without=header)
    if from_total and _is_total(from_total[0], columns, count - len(from_total)):
        below, count = from_total + below, count - len(from_total)
        for column, _ in product(columns, from_total):
            column.drop_last()
    elif from_total:
        label = next(filter(None, from_total[0]))
        notes.append(f"The last row, {label}, is kept: not all its numbers are totals of the rows above.")

    if not has_header:
        notes.append("It has no header row, so its columns are numbered.")
    for where, outside in (("Above the header", first[:start]), ("Below the table", below)):
        if text := " / ".join(filter(None, (" ".join(filter(None, trim_row(row))) for row in outside))):
            notes.append(f"{where}, and not among its rows: {text[:MAX_NOTE_CHARS]}")
    untitled = columns[len(trim_row(header)) :] if has_header and grid.is_ragged else []
    if wide := sum(map(any, zip(*untitled, strict=True))):
        notes.append(f"{wide:,} rows have more cells than the header, so their values may have shifted.")
    titled = zip(chain(trim_row(titles), repeat("")), columns, strict=False)
    kept = [
        each
        for title, column in titled
        if title or not column.is_empty()
        for each in links.without_links(title, column)
    ]
    if not kept:
        return None
    names, columns = _unique_titles([title for title, _ in kept]), [column for _, column in kept]
    # Blocks that hold only ids or dates cannot have a "Total" label, so they are skipped.
    labels = Column([block for block in columns[0].blocks if block.strip("\0 0123456789-")])
    if total := next(filter(TOTAL_PREFIX.match, labels), None):
        notes.append(f"Rows whose {names[0]} is {_shorten_cell(total)} may repeat the sum of other rows.")
    notes += values.standardise(names, columns, decimal_mark)
    if not total and count <= MAX_ADDED_ROWS and any(map(_ends_in_its_sum, columns[1:])):
        notes.append("The last row may be a total: a number in it is the sum of those above.")
    sample = [names, *(map(_shorten_cell, row) for row in islice(zip(*columns, strict=True), SAMPLE_ROWS))]
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"{len(notes) - MAX_NOTES:,} more notes on its columns are left out."]
    return DataTable(
        name[:MAX_NOTE_CHARS],
        to_csv(columns, header=names),
        count,
        "".join(map(csv_line, sample))[:MAX_SAMPLE_CHARS],
        [note[: 2 * MAX_NOTE_CHARS] for note in notes],
    )


def _find_end(rows: list[Row]) -> tuple[int, int]:
    """Returns the index of a final row labelled as a total, and the index where the remarks below start.

    If there is no such row, both are the same.
    """
    end = len(rows)
    for index in range(len(rows) - 1, -1, -1):
        cells = [cell for cell in trim_row(rows[index]) if cell]
        if len(cells) > 1:
            return index if index and TOTAL_LABEL.fullmatch(cells[0].rstrip(":")) else end, end
        if not cells or cells[0].startswith("#"):
            end = index
    return len(rows), len(rows)


def _is_total(row: Row, columns: list[Column], above: int) -> bool:
    """Whether the row's numbers sum the `above` rows before it. The label "Total" could also be a company."""
    cells = trim_row(row)
    label = next(index for index, cell in enumerate(cells) if cell)
    if any(cell.upper().startswith(("=SUM(", "=SUBTOTAL(")) for cell in cells):  # It has no saved result.
        return True
    numeric = [bool(values.NUMBER.fullmatch(cell)) for cell in cells]
    totals, summed = list(compress(cells, numeric)), list(compress(columns, numeric))
    # A grand total does not count the subtotals above it.
    is_no_subtotal = [not TOTAL_PREFIX.match(cell) for cell in islice(columns[label], above)]
    return any(
        values.are_totals(totals, [list(compress(column, counted)) for column in summed], mark)
        for counted, mark in product({(True,) * above, tuple(is_no_subtotal)}, values.DIGITS)
    )


def _ends_in_its_sum(column: Column) -> bool:
    with suppress(ValueError):
        *above, last = (float(cell or 0) for cell in column)
        return sum(map(bool, above)) > 1 and last != 0 and math.isclose(sum(above), last, abs_tol=0.005)
    return False


def _unique_titles(titles: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, title in enumerate(titles, 1):
        names[f"{title or 'column'}_{number}" if not title or title in names else title] = None
    return list(names)


def _shorten_cell(cell: str) -> str:
    return cell if len(cell) <= SAMPLE_CELL_CHARS else cell[:SAMPLE_CELL_CHARS] + "…"
