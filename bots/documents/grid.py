"""Holds a sheet's cells compactly, and gives any part of it as rows or as columns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from bots.documents.columns import (
    BLOCK_ROWS,
    CELL_SEPARATOR,
    MAX_CELLS,
    MAX_COLUMNS,
    Column,
    batches,
    pack_cells,
)
from bots.documents.contents import Unreadable
from bots.i18n import phrase

Row = Sequence[str]


class Area(NamedTuple):
    rows: range
    columns: range


class Grid:
    def __init__(self, blocks: Iterable[list[str]]) -> None:
        """A block has `BLOCK_ROWS` rows, as one packed text for each column. Only the last may have fewer."""
        self._blocks: list[list[str]] = []
        self._unpacked: tuple[int, list[Row]] = (-1, [])
        self.is_ragged = False
        height = width = filled_height = 0
        for block in blocks:
            count = block[0].count(CELL_SEPARATOR) + 1
            height, width = height + count, max(width, len(block))
            is_filled = any(text.strip(CELL_SEPARATOR) for text in block)
            filled_height += count if is_filled else 0
            if filled_height * width > MAX_CELLS:
                raise Unreadable(phrase("it has more than {limit:,} cells", limit=MAX_CELLS))
            self._blocks.append(block if is_filled else block[:1])
        self.area = Area(range(height), range(width))

    @classmethod
    def of_rows(cls, rows: Iterable[Row]) -> "Grid":
        lengths: set[int] = set()

        def pack(block: list[Row]) -> list[str]:
            lengths.update(map(len, block))
            if max(lengths) > MAX_COLUMNS:
                raise Unreadable(phrase("it has more than {limit:,} columns", limit=MAX_COLUMNS))
            return _pack_rows(block)

        grid = cls(map(pack, batches(rows)))
        grid.is_ragged = len(lengths - {0}) > 1
        return grid

    def rows(self, area: Area) -> Iterator[Row]:
        for number, part in self._parts(area):
            if self._unpacked[0] != number:
                cells = (text.split(CELL_SEPARATOR) for text in self._texts(number, self.area.columns))
                self._unpacked = number, list(zip(*cells, strict=True))
            yield from (row[area.columns.start : area.columns.stop] for row in self._unpacked[1][part])

    def columns(self, area: Area, without: Row) -> tuple[list[Column], int]:
        """Leaves out empty rows and those that equal `without`. Also returns the number of rows."""
        columns, count = [Column([]) for _ in area.columns], 0
        for number, part in self._parts(area):
            texts = self._texts(number, area.columns)
            first_cells = texts[0].split(CELL_SEPARATOR)
            size = len(first_cells)
            # Most blocks can be used as they are, and their first column shows that.
            if len(first_cells[part]) < size or "" in first_cells or (without and without[0] in first_cells):
                rows = list(zip(*(text.split(CELL_SEPARATOR) for text in texts), strict=True))[part]
                if not (kept := [row for row in rows if any(row) and row != without]):
                    continue
                texts, size = _pack_rows(kept), len(kept)
            count += size
            for column, text in zip(columns, texts, strict=True):
                column.blocks.append(text)
        return columns, count

    def filled_rows(self, area: Area) -> list[int]:
        filled: list[int] = []
        for number, part in self._parts(area):
            texts = self._texts(number, area.columns)
            first_cells = texts[0].split(CELL_SEPARATOR)
            numbers = range(number * BLOCK_ROWS, number * BLOCK_ROWS + len(first_cells))[part]
            if "" not in first_cells:
                filled += numbers
            elif columns := [
                each.split(CELL_SEPARATOR)[part] for each in texts if each.strip(CELL_SEPARATOR)
            ]:
                filled += [n for n, row in zip(numbers, zip(*columns, strict=True), strict=True) if any(row)]
        return filled

    def filled_columns(self, area: Area) -> list[int]:
        filled: set[int] = set()
        for number, part in self._parts(area):
            for column, text in zip(area.columns, self._blocks[number][area.columns.start :], strict=False):
                if (
                    column not in filled
                    and text.strip(CELL_SEPARATOR)
                    and any(text.split(CELL_SEPARATOR)[part])
                ):
                    filled.add(column)
        return sorted(filled)

    def _parts(self, area: Area) -> Iterator[tuple[int, slice]]:
        """Yields the number of each block that the area touches, and which of its rows are inside."""
        for number in range(area.rows.start // BLOCK_ROWS, (area.rows.stop - 1) // BLOCK_ROWS + 1):
            top = number * BLOCK_ROWS
            yield number, slice(max(area.rows.start - top, 0), area.rows.stop - top)

    def _texts(self, number: int, columns: range) -> list[str]:
        block = self._blocks[number]
        texts = block[columns.start : columns.stop]
        return texts + [CELL_SEPARATOR * block[0].count(CELL_SEPARATOR)] * (len(columns) - len(texts))


def _pack_rows(rows: Sequence[Row]) -> list[str]:
    return list(map(pack_cells, zip_longest(*rows, fillvalue=""))) or [CELL_SEPARATOR * (len(rows) - 1)]
