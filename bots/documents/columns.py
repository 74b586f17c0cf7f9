"""Stores a table's columns as a few long strings. One object per cell takes far more memory and time."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")

MAX_CELLS = 5_000_000
MAX_COLUMNS = 16_384  # as in Excel
BLOCK_ROWS = 500
CELL_SEPARATOR = "\0"
SPACES = " \t\r\n\xa0\u3000"
CHARS_TO_QUOTE = ',"\n\r'
NEEDS_QUOTES = re.compile(f"[{CHARS_TO_QUOTE}]")


class Column:
    def __init__(self, blocks: list[str]) -> None:
        self.blocks = blocks  # Each block joins the cells of up to BLOCK_ROWS rows.

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Column":
        return cls([CELL_SEPARATOR.join(cell.replace(CELL_SEPARATOR, "") for cell in cells)])

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(block.split(CELL_SEPARATOR) for block in self.blocks)

    def is_empty(self) -> bool:
        return not any(block.strip(CELL_SEPARATOR) for block in self.blocks)

    def drop_last(self) -> None:
        rest, found, _ = self.blocks.pop().rpartition(CELL_SEPARATOR)
        if found:
            self.blocks.append(rest)

    def replace(self, new: Mapping[str, str]) -> None:
        split = (block.split(CELL_SEPARATOR) for block in self.blocks)
        self.blocks = [CELL_SEPARATOR.join(map(new.get, cells, cells)) for cells in split]


def to_csv(columns: Sequence[Column], header: Sequence[str] = ()) -> bytes:
    """`csv.writer` takes twice as long, and in Python 3.11 it leaves a carriage return unquoted."""
    blocks = zip(*(column.blocks for column in columns), strict=True)
    lines = (map(",".join, zip(*map(_quote_cells, block), strict=True)) for block in blocks)
    output = io.BytesIO()  # Joining a list of blocks would need twice the memory.
    output.write(csv_line(header).encode() if header else b"")
    output.writelines("\n".join([*each, ""]).encode() for each in lines)
    return output.getvalue()


def csv_line(cells: Iterable[str]) -> str:
    return ",".join(_quote_cells(CELL_SEPARATOR.join(cells))) + "\n"


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, BLOCK_ROWS)), [])


def pack_cells(cells: Sequence[str]) -> str:
    """Joins the cells, without the spaces around each."""
    text = CELL_SEPARATOR.join(cells)
    if text.count(CELL_SEPARATOR) >= len(cells):
        return pack_cells([cell.replace(CELL_SEPARATOR, "") for cell in cells])
    return CELL_SEPARATOR.join(map(str.strip, cells)) if any(map(text.__contains__, SPACES)) else text


def _quote_cells(block: str) -> list[str]:
    cells = block.split(CELL_SEPARATOR)
    if not any(each in block for each in CHARS_TO_QUOTE):
        return cells
    return ['"' + cell.replace('"', '""') + '"' if NEEDS_QUOTES.search(cell) else cell for cell in cells]
