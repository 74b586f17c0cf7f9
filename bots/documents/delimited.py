"""Reads a CSV file as tables."""

from dataclasses import replace

from bots.documents import text as plain_text
from bots.documents.contents import Contents, InputFile
from bots.documents.grid import Grid
from bots.documents.separators import rows_of, separator_of, unclosed_quote, unwrap
from bots.documents.tables import make_tables
from bots.i18n import phrase

MAX_SHOWN_CHARS = 500_000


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
