"""Decides what a Python value becomes in a workbook: a text, or a number with a format.

Code that reads a CSV file has its numbers and dates as texts, so those are converted too.
"""

import datetime
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from wcwidth import width as display_width

MAX_DIGITS = 15  # A spreadsheet rounds a longer number, which would damage an id.
MAX_GENERAL_DIGITS = 11  # With no format, Excel shows a longer number as 1.23E+11.
# A long fraction may be rounded, but not 1712345678.123456, which is how Slack writes a message's id.
NUMBER = re.compile(r"(?!\d{10,}\.\d{6})-?(?:0|[1-9]\d{0,14})(?:\.(\d{1,20}))?(%?)", re.ASCII)
# Python and spreadsheets write an exponent with its sign, which tells it from a code such as 1E5.
SCIENTIFIC = re.compile(r"-?\d(?:\.\d{1,20})?[eE][-+]\d\d?", re.ASCII)
DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?)?", re.ASCII)
# One postcode such as 00501, phone number or long id shows that its whole column holds codes.
CODE = re.compile(r"0\d+|\+\d+|\d{16,}")
DAY_ZERO = datetime.datetime(1899, 12, 30)
FIRST_DAY = datetime.datetime(1900, 3, 1)  # Excel counts earlier days wrongly, or not at all.
ONE_DAY = datetime.timedelta(days=1)
WIDTH_BY_TYPE = {datetime.date: 10, datetime.datetime: 23, datetime.time: 8, datetime.timedelta: 10, bool: 5}

Cell = None | bool | str | tuple[int | float | str, str]  # A tuple is a number and its format.


class ColumnKind:
    """Learns from a column's cells how wide it is, and whether its texts are numbers and dates."""

    def __init__(self) -> None:
        self.width = 0
        self._texts = self._values = 0
        self._has_codes = False

    @property
    def holds_values(self) -> bool:
        return not self._has_codes and 2 * self._values >= self._texts

    def observe(self, cells: Sequence[Any]) -> None:
        distinct = set(cells)
        texts = [each for each in distinct if type(each) is str and each]
        others = [each for each in texts if not _is_value(each)]
        self._texts += len(texts)
        self._values += len(texts) - len(others)
        self._has_codes = self._has_codes or any(map(CODE.fullmatch, others))
        measure = len if "".join(texts).isascii() else display_width
        widths = [self.width, *map(measure, texts), *map(_width_of, distinct.difference(texts))]
        self.width = max(widths)


def to_cell(value: Any, holds_values: bool) -> Cell:
    if isinstance(value, str):
        return (_parse(value) if holds_values else value) or None
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return _parse(str(value))
    if isinstance(value, float):
        if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return value, "0.00" if 10**MAX_GENERAL_DIGITS <= abs(value) < 10**MAX_DIGITS else ""
    if isinstance(value, Decimal):
        cell = _parse(str(value))
        is_fraction = not value.is_finite() or value != value.to_integral_value() or "E" in str(value)
        return to_cell(float(value), False) if isinstance(cell, str) and is_fraction else cell
    return _time_cell(value)


def _is_value(text: str) -> bool:
    return bool(NUMBER.fullmatch(text) or DATE.fullmatch(text) or SCIENTIFIC.fullmatch(text))


def _parse(text: str) -> Cell:
    if number := NUMBER.fullmatch(text):
        decimals, percent = number[1] or "", number[2]
        # A format keeps the zeros at the end, so that 1.10 does not show as 1.1.
        needs_format = percent or decimals.endswith("0") or (len(text) > MAX_GENERAL_DIGITS and not decimals)
        number_format = f"0.{'0' * len(decimals)}".rstrip(".") + percent if needs_format else ""
        return str(Decimal(text[:-1]) / 100) if percent else text, number_format
    if SCIENTIFIC.fullmatch(text):
        return text, ""
    if DATE.fullmatch(text):
        with suppress(ValueError):
            kind = datetime.date if len(text) == len("2026-03-14") else datetime.datetime
            return _time_cell(kind.fromisoformat(text))
    return text


def _time_cell(value: datetime.date | datetime.time | datetime.timedelta) -> Cell:
    if isinstance(value, datetime.timedelta):  # Excel cannot show a negative time.
        return (value / ONE_DAY, "[h]:mm:ss") if value.days >= 0 else f"-{-value}"
    if isinstance(value, datetime.time):
        return (datetime.datetime.combine(DAY_ZERO, value, None) - DAY_ZERO) / ONE_DAY, "hh:mm:ss"
    if value.toordinal() < FIRST_DAY.toordinal():
        return str(value)
    if not isinstance(value, datetime.datetime):
        return value.toordinal() - DAY_ZERO.toordinal(), "yyyy-mm-dd"
    days = (value.replace(tzinfo=None) - DAY_ZERO) / ONE_DAY
    if (offset := value.utcoffset()) is None:
        return days, "yyyy-mm-dd hh:mm:ss"
    return days - offset / ONE_DAY, 'yyyy-mm-dd hh:mm:ss "UTC"'  # A workbook has no time zones.


def _width_of(value: Any) -> int:
    if isinstance(value, float):
        return len(f"{value:.2f}" if abs(value) >= 10**MAX_GENERAL_DIGITS else f"{value:.10g}")
    return WIDTH_BY_TYPE.get(type(value)) or len(str(value))
