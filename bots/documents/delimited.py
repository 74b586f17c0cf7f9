"""CSV, with whichever separator it was saved with."""

import csv
import io
import re
from collections import Counter
from itertools import islice

from bots.documents.contents import Contents, Source, Unreadable
from bots.documents.tables import MAX_CELLS, make_table
from bots.documents.text import decode

SEPARATORS = "\t;|,"  # a comma is also found in numbers and prose, so it loses a tie
SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;]*\n')  # Excel's
MAX_SHOWN_CHARS = 500_000
SAMPLE_CHARS = 100_000


def read(source: Source) -> Contents:
    text = decode(source)
    hint = SEPARATOR_HINT.match(text)
    body = text[hint.end() :] if hint else text
    if body.startswith("```"):  # copied from a chat
        body = body.partition("\n")[2].rstrip().removesuffix("```")
    separator = hint[1] if hint else _separator(body[:SAMPLE_CHARS])
    if body.count(separator) + body.count("\n") > MAX_CELLS:
        raise Unreadable(f"it has more than {MAX_CELLS:,} cells")
    csv.field_size_limit(2**30)
    rows = list(csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True))
    if len(rows) < body.count("\n") and (line := _unclosed_quote(body, separator)):
        return Contents(
            text, gaps=[f"it is no table to compute on, as a quote near line {line} is never closed"]
        )
    table = make_table("", rows, [], decimal_mark="." if separator == "," else "")
    if table is None:
        return Contents(text)
    table.is_in_text = len(text) <= MAX_SHOWN_CHARS
    return Contents(text if table.is_in_text else "", [table])


def _separator(sample: str) -> str:
    """The one that gives the most lines the same number of cells."""

    def agreeing(separator: str) -> int:
        rows = islice(csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True), 200)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    best = max(SEPARATORS, key=agreeing)
    first, *others = sample.strip().split("\n")
    is_one_column = (
        best == ","
        and "," not in first
        and all(re.fullmatch(r"(-?[\d.]+(,\d+)?)?", line) for line in others[:200])
    )
    return ";" if is_one_column else best if agreeing(best) else ","


def _unclosed_quote(text: str, separator: str) -> int | None:
    """The line from which a stray quote would swallow the rows below it."""
    reader, line = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True), 0
    try:
        for _ in reader:
            line = reader.line_num
    except csv.Error:
        return line + 1
    return None
