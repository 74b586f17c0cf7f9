"""Rows as people lay them out, to a table that code can read. Whatever is changed gets a note."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest

from bots.documents import values
from bots.documents.contents import Table, Unreadable

MAX_CELLS = 5_000_000
HEADER_WITHIN = 30  # rows
SAMPLE_ROWS = 5
SAMPLE_CELL_CHARS = 40
MAX_NOTE_CHARS = 300
TOTAL = re.compile(
    r"(?:grand |sub-? ?)?total[es]?|sum|summe|gesamt|totaal|итого|[合总總小][计計]", re.IGNORECASE
)
VALUE = re.compile(r"[-+(−$€£¥]*\d[\d\s.,:'’/%$€£¥)-]*")  # a number or a date
YEAR = re.compile(r"(?:19|20)\d\d(?:-\d\d(?:-01)?)?")

Row = list[str]


def make_table(name: str, rows: list[Row], notes: list[str], *, decimal_mark: str) -> Table | None:
    """`decimal_mark` settles a number such as 1.234, where nothing else in the table does."""
    is_filled = [bool("".join(row).strip()) for row in rows]
    if not any(is_filled):
        return None
    first = is_filled.index(True)
    start, has_header = _find_header([_trimmed(row) for row in rows[first : first + HEADER_WITHIN + 200]])
    start += first
    header = _trimmed(rows[start]) if has_header else []
    if not has_header:
        notes.append("It has no header row, so its columns are numbered.")
    end = _find_end(rows, is_filled, start)
    for where, outside in (("Above the header", rows[:start]), ("Below the table", rows[end:])):
        if text := " / ".join(filter(None, (" ".join(filter(None, _trimmed(row))) for row in outside))):
            notes.append(f"{where}, and not among its rows: {text[:MAX_NOTE_CHARS]}")
    repeated = rows[start] if has_header else None
    body = [rows[i] for i in range(start + has_header, end) if is_filled[i] and rows[i] != repeated]
    if len(body) * max(map(len, body), default=0) > MAX_CELLS:
        raise Unreadable(f"it has more than {MAX_CELLS:,} cells")
    cells = (list(map(str.strip, column)) for column in zip_longest(*body, fillvalue=""))
    kept = [(title or "", column or [""] * len(body)) for title, column in zip_longest(header, cells)]
    kept = [(title, column) for title, column in kept if title or any(column)]
    if wide := header and sum(len(row) > len(rows[start]) and any(row[len(rows[start]) :]) for row in body):
        notes.append(f"{wide:,} rows have more cells than the header, so their values may have shifted.")
    names, columns = _unique([title for title, _ in kept]), [column for _, column in kept]
    if totals := [label for label in set(columns[0]) if len(label) < 12 and TOTAL.fullmatch(label)]:
        notes.append(f"Rows whose {names[0]} is {min(totals)} may repeat the sum of other rows.")
    notes += values.standardise(names, columns, decimal_mark)
    sample = [names, *islice(zip(*columns, strict=True), SAMPLE_ROWS)]
    sample[1:] = [[_shortened(cell) for cell in row] for row in sample[1:]]
    return Table(name, _csv([names], zip(*columns, strict=True)).encode(), len(body), _csv(sample), notes)


def _find_header(rows: list[Row]) -> tuple[int, bool]:
    """The row at which the table starts, and whether that is a header."""
    filled = [sum(map(bool, row)) for row in rows]
    widths = Counter(count for count in filled if count > 1)
    usual = max(widths, key=lambda count: (widths[count], count), default=1)
    if widths.total() * 4 < filled.count(1):  # a list, with a stray second cell
        usual = 1
    full = [index for index, count in enumerate(filled[:HEADER_WITHIN]) if count >= usual] or [0]
    start = full[0]
    if usual == 1:
        start = 2 if filled[1:3] == [0, 1] and not _has_values(rows[2]) and 0 not in filled[3:6] else 0
    elif start and filled[start - 1] >= max(usual - 1, usual // 2 + 1) - (not any(rows[start - 1][:1])):
        above = rows[start - 1]
        # A header with a cell left blank, as over a column of row labels.
        if above and ((_has_values(rows[start]) and not _has_values(above)) or not above[0]):
            return start - 1, True
    if _has_values(rows[start]) or (any(rows[start][:1]) and rows[start][0].endswith(":")):
        # Lines such as "Exported, 2026-03-01" may stand before the header.
        later = [i for i in full if i > start and not _has_values(rows[i]) and (not filled[i - 1] or i <= 3)]
        if later and any(map(_has_values, rows[later[0] + 1 :][:2])):
            return later[0], True
    # Numbers can head columns too, but then no row below looks just like that one.
    below = next((row for row in rows[start + 1 :] if row), [])
    shapes = [[bool(VALUE.fullmatch(cell)) for cell in row] for row in (rows[start], below)]
    return start, not (_has_values(rows[start]) and shapes[0] == shapes[1])


def _find_end(rows: list[Row], is_filled: list[bool], start: int) -> int:
    """Leaves out a last row of totals, and remarks that stand apart below the table."""
    end = len(rows)
    is_wide = sum(map(bool, _trimmed(rows[start]))) > 1
    for index in range(len(rows) - 1, start + 1, -1):
        cells = [cell for cell in _trimmed(rows[index]) if cell]
        if len(cells) > 1 or (cells and not is_wide):
            return index if is_wide and TOTAL.fullmatch(cells[0].rstrip(":")) else end
        if not is_filled[index] or cells[0].startswith("#"):
            end = index
    return end


def _has_values(row: Row) -> bool:
    return any(VALUE.fullmatch(cell) and not YEAR.fullmatch(cell) for cell in row)


def _trimmed(row: Row) -> Row:
    cells = [" ".join(cell.split()) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _unique(titles: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, title in enumerate(titles, 1):
        names[f"{title or 'column'}_{number}" if not title or title in names else title] = None
    return list(names)


def _shortened(cell: str) -> str:
    return cell if len(cell) <= SAMPLE_CELL_CHARS else cell[:SAMPLE_CELL_CHARS] + "…"


def _csv(*parts: Iterable[Sequence[str]]) -> str:
    output = io.StringIO()
    for rows in parts:
        csv.writer(output, lineterminator="\n").writerows(rows)
    return output.getvalue()
