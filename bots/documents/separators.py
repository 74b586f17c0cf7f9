"""Splits CSV text into rows, with whichever separator it was saved with."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = "\t;|,"  # a comma is also found in numbers and prose, so it loses a tie
SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;]*\n')  # Excel may write such a first line.
SAMPLE_CHARS = 100_000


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
