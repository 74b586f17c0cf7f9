"""CSV, with whichever separator it was saved with."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from bots.documents import text as plain_text
from bots.documents.contents import Contents, InputFile
from bots.documents.grid import Grid
from bots.documents.tables import make_tables
from bots.i18n import phrase

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = "\t;|,"  # a comma is also found in numbers and prose, so it loses a tie
SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;]*\n')  # Excel may write such a first line.
MAX_SHOWN_CHARS = 500_000
SAMPLE_CHARS = 100_000


def read(source: InputFile) -> Contents:
    contents = plain_text.read(source)
    text = contents.text
    body, separator = unwrap(text)
    separator = separator or separator_of(body)
    if '"' in body and (line := unclosed_quote(body, separator)):
        contents.gaps.append(
            phrase("it is no table to compute on, as a quote near line {line} is never closed", line=line)
        )
        return contents
    grid = Grid.of_rows(rows_of(body, separator))
    tables = make_tables("", grid, [], decimal_mark="." if separator == "," else "")
    if tables and len(text) > MAX_SHOWN_CHARS:
        return replace(contents, text="", tables=[replace(table, is_in_text=False) for table in tables])
    return replace(contents, tables=tables)


def unwrap(text: str) -> tuple[str, str]:
    """Returns the table's own lines, and the separator if a first line names it."""
    hint = SEPARATOR_HINT.match(text)
    body = text[hint.end() :] if hint else text
    if body.startswith("```"):  # The table was copied from a chat's code block.
        body = body.partition("\n")[2].rstrip().removesuffix("```")
    return body, hint[1] if hint else ""


def rows_of(text: str, separator: str, strict: bool = False) -> "Reader":
    csv.field_size_limit(2**30)
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # a StringIO takes four bytes a character
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def separator_of(text: str) -> str:
    """Returns the separator that gives the most lines the same number of cells.

    `csv.Sniffer` gives up on a title above the header, and on a single column.
    """
    sample = text[:SAMPLE_CHARS]

    def agreeing(separator: str) -> int:
        rows = islice(rows_of(sample, separator), 200)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    best = max(SEPARATORS, key=agreeing)
    first, *others = sample.strip().split("\n")
    is_one_column = (
        best == ","
        and "," not in first
        and all(re.fullmatch(r"(-?[\d.]+(,\d+)?)?", line) for line in others[:200])
    )
    return ";" if is_one_column else best if agreeing(best) else ","


def unclosed_quote(text: str, separator: str) -> int | None:
    """The line from which a stray quote would swallow the rows below it."""
    # With empty lines added, a quote that is left open in the last row also spans several lines.
    reader, line = rows_of(text + "\n\n", separator, strict=True), 0
    while True:
        try:
            for _ in reader:
                line = reader.line_num
            return None
        except csv.Error:
            # Within one line, as in "Big" Joe, a misplaced quote loses nothing.
            if reader.line_num > line + 1:
                return line + 1
            line = reader.line_num
