"""Converts between a cell's reference, such as B7, and its row and column, which count from 0."""

import re
from string import ascii_uppercase

REFERENCE = re.compile(r"\$?([A-Z]{1,3})\$?(\d+)")


def position_of(reference: str) -> tuple[int, int] | None:
    """Of a range such as B7:C9, this gives the first cell."""
    if not (found := REFERENCE.match(reference)):
        return None
    column = 0
    for letter in found[1]:
        column = 26 * column + ascii_uppercase.index(letter) + 1
    return int(found[2]) - 1, column - 1


def column_letters(column: int) -> str:
    before, letter = divmod(column, 26)
    return (column_letters(before - 1) if before else "") + ascii_uppercase[letter]
