"""Collects the rows that code gives to `save_table`, and writes them as a workbook or as CSV."""

import datetime
import io
import math
import pickle
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, zip_longest
from typing import Any

import zstandard

from bots.documents import suffixes, workbook
from bots.documents.columns import MAX_CELLS, MAX_COLUMNS, Column, csv_line, to_csv
from bots.documents.contents import TableFile
from bots.documents.file_names import safe_name
from bots.documents.formulas import as_text_cells

MAX_ROWS = 1_048_575  # Excel's limit is one more, for the header.
MAX_BYTES = 25 * 2**20
CELL_TYPES = {type(None), str, int, float, bool, Decimal}
CELL_TYPES |= {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
ROWS_HINT = "rows must be lists with the header first, or dicts"


class SavedTable:
    """The text of a `ValueError` tells the model what to change."""

    def __init__(self, name: object) -> None:
        self._name = safe_name(str(name))
        if not suffixes.suffix_of(self._name):
            self._name += ".xlsx"
        if suffixes.suffix_of(self._name) not in (".xlsx", ".csv"):
            raise ValueError("the name must end in .xlsx or .csv")
        self._header: list[Any] = []
        self._has_dicts: bool | None = None
        self._count = 0
        self._blocks: list[bytes] = []  # As objects, the cells would take twenty times the memory.

    def add(self, rows: list[Any]) -> None:
        if self._has_dicts is None:
            self._has_dicts = isinstance(rows[0], dict)
            if isinstance(rows[0], list | tuple):
                self._header, rows = list(rows[0]), rows[1:]
        if not all(isinstance(row, dict if self._has_dicts else list | tuple) for row in rows):
            raise ValueError(ROWS_HINT)
        if self._has_dicts:
            self._header = list(dict.fromkeys(chain(self._header, *rows)))
            rows = [list(map(row.get, self._header)) for row in rows]
        self._count += len(rows)
        self._check(rows)
        if rows:
            columns = list(zip_longest(*rows)) or [(None,) * len(rows)]
            self._blocks.append(zstandard.compress(pickle.dumps(columns), 1))

    def finish(self) -> TableFile:
        if not self._header:
            raise ValueError(f"the table has no header: {ROWS_HINT}")
        header = list(map(_csv_text, self._header))
        if suffixes.suffix_of(self._name) == ".csv":
            data = self._as_csv(header)
        else:
            data = workbook.write(self._name.rpartition(".")[0], header, self._columns, self._count)
        if len(data) > MAX_BYTES:
            raise ValueError(f"the file would be over {MAX_BYTES // 2**20} MB; filter or split the rows")
        return TableFile(self._name, data, f"{self._count:,} rows under the header {', '.join(header)[:300]}")

    def _check(self, rows: list[Sequence[Any]]) -> None:
        width = len(self._header)
        if self._count > MAX_ROWS or width > MAX_COLUMNS or self._count * width > MAX_CELLS:
            raise ValueError(
                f"a table takes {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells at most"
            )
        if (longest := max(map(len, rows), default=0)) > width:
            raise ValueError(f"a row has {longest} values, but the header has {width}")
        if others := set(map(type, chain(self._header, *rows))) - CELL_TYPES:
            raise ValueError(
                f"a cell must be a text, a number, a date or None, not a {others.pop().__name__}"
            )

    def _columns(self) -> Iterator[list[tuple[Any, ...]]]:
        """Yields a block of rows at a time, as one tuple of cells for each column."""
        for block in self._blocks:
            columns = pickle.loads(zstandard.decompress(block))
            yield columns + [(None,) * len(columns[0])] * (len(self._header) - len(columns))

    def _as_csv(self, header: list[str]) -> bytes:
        output = io.BytesIO()
        output.write(csv_line(as_text_cells(header)).encode())
        for columns in self._columns():
            output.write(to_csv([Column.of(as_text_cells(map(_csv_text, cells))) for cells in columns]))
        data = output.getvalue()
        # Without a byte order mark, Excel reads the file in a local encoding.
        return data if data.isascii() else "\ufeff".encode() + data


def _csv_text(value: object) -> str:
    if isinstance(value, float):
        # Fifteen digits, as in a spreadsheet, turn 0.30000000000000004 into 0.3.
        return "" if math.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value)
