"""Validates a chart's values, and writes its alt text."""

import datetime
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from bots.i18n import tr, translatable
from bots.i18n.formats import with_local_separators

KIND_NAMES = {
    "bar": translatable("Bar chart"),
    "line": translatable("Line chart"),
    "scatter": translatable("Scatter chart"),
    "pie": translatable("Pie chart"),
}
STACKED_NAME = translatable("Stacked bar chart")
MAX_POINTS = {"bar": 60, "line": 20_000, "scatter": 20_000, "pie": 1000}
MAX_SERIES = 10
MAX_LABEL_CHARS = 80
MAX_TITLE_CHARS = 200
MAX_ALT_CHARS = 1000  # Discord takes 1,024
ALT_TEXT_POINTS = 12
# This matches a month or a day without hyphens, such as 202603 or 20260314.
COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)?")


@dataclass(frozen=True)
class Chart:
    kind: str
    labels: list[str]
    # These are the labels as numbers or dates, if all of them can be read that way.
    positions: list[float] | list[datetime.datetime] | None
    series: dict[str, list[float]]  # a missing value is NaN
    title: str
    x_label: str
    y_label: str
    is_stacked: bool = False
    colours: dict[str, str] = field(default_factory=dict)  # The keys are series' names, or labels.

    def alt_text(self) -> str:
        kind = tr(STACKED_NAME if self.is_stacked else KIND_NAMES[self.kind])
        parts = [kind + (f": {self.title}" if self.title else "")]
        for name, values in self.series.items():
            points = [
                (value, x) for value, x in zip(values, self.labels, strict=True) if not math.isnan(value)
            ]
            if len(points) <= ALT_TEXT_POINTS:
                parts.append(f"{name}: " + "; ".join(f"{x} {format_number(value)}" for value, x in points))
            else:
                (low, at_low), (high, at_high) = min(points), max(points)
                parts.append(
                    tr(
                        "{name}: {count:,} values from {first} to {last}, "
                        "lowest {low} at {at_low}, highest {high} at {at_high}",
                        name=name,
                        count=len(points),
                        first=points[0][1],
                        last=points[-1][1],
                        low=format_number(low),
                        at_low=at_low,
                        high=format_number(high),
                        at_high=at_high,
                    )
                )
        return _clip(". ".join(parts) + ".", MAX_ALT_CHARS)


class ChartImage(NamedTuple):
    png: bytes
    lacks_glyphs: bool  # Some characters are in none of our fonts, and show as boxes.


def make_chart(
    kind: object,
    x: object,
    series: object,
    title: object = "",
    x_label: object = "",
    y_label: object = "",
    stacked: object = False,
    colors: object = None,
) -> Chart:
    """Validates the model's arguments. The text of a `ValueError` tells the model what to change."""
    kind = _clean_text(kind, 20).lower()
    if kind.startswith("stacked"):
        kind, stacked = kind.removeprefix("stacked").strip(" _-") or "bar", True
    if stacked and kind != "bar":
        raise ValueError("only a bar chart can be stacked")
    if kind not in MAX_POINTS:
        raise ValueError(f"kind must be one of {', '.join(MAX_POINTS)}")
    if not isinstance(series, Mapping) or not 0 < len(series) <= MAX_SERIES:
        raise ValueError(
            f"series must map 1 to {MAX_SERIES} names to their values, as in {{'Sales': [1, 2]}}"
        )
    labels = [_clean_text(each, MAX_LABEL_CHARS) for each in _require_list(x, "x")]
    if not 0 < len(labels) <= MAX_POINTS[kind]:
        raise ValueError(f"a {kind} chart takes 1 to {MAX_POINTS[kind]:,} values of x; group or filter them")
    named = {_clean_text(name, MAX_LABEL_CHARS): _to_floats(name, values) for name, values in series.items()}
    for name, values in named.items():
        if len(values) != len(labels):
            raise ValueError(f"x has {len(labels)} values, but {name} has {len(values)}")
    first, *others = named.values()
    if kind == "pie" and (others or not all(value >= 0 for value in first) or not sum(first)):
        raise ValueError("a pie chart takes one series, with no negative or missing value; try a bar chart")
    title, x_label, y_label = (_clean_text(each or "", MAX_TITLE_CHARS) for each in (title, x_label, y_label))
    has_parts = kind == "pie" or (kind == "bar" and not others)
    colours = _colours(colors, list(named), labels if has_parts else [], is_pie=kind == "pie")
    positions = _as_times(labels) or _as_numbers(labels, is_line=kind == "line")
    return Chart(kind, labels, positions, named, title, x_label, y_label, bool(stacked), colours)


def format_number(value: float) -> str:
    return with_local_separators(f"{value:,.2f}".removesuffix(".00") if abs(value) >= 1 else f"{value:.3g}")


def _colours(colors: object, series: list[str], labels: list[str], is_pie: bool) -> dict[str, str]:
    """Takes one colour, a list or a dict. They are for the series, or for the slices or bars of only one."""
    if not colors:
        return {}
    from PIL.ImageColor import colormap  # It has CSS's names, as Matplotlib does, and loads much faster.

    if not isinstance(colors, Mapping):
        given = [colors] if isinstance(colors, str) else _require_list(colors, "colors")
        is_by_label = is_pie or (len(given) > 1 and len(given) == len(labels))
        colors = dict(zip(labels if is_by_label else series, given, strict=False))
    chosen = {}
    for key, value in colors.items():
        name, colour = _clean_text(key, MAX_LABEL_CHARS), _clean_text(value, 40).lower().replace(" ", "")
        if name not in (labels if is_pie else series + labels):
            raise ValueError(f"colors names {name!r}, which is not in the chart")
        if colour not in colormap and not re.fullmatch(r"#(?:[0-9a-f]{3}){1,2}", colour):
            raise ValueError(f"{colour!r} is no colour; use a CSS name such as 'teal', or '#1a9c5b'")
        chosen[name] = colour
    return chosen


def _require_list(values: object, name: object) -> list[object]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a list")
    return list(values)


def _to_floats(name: object, values: object) -> list[float]:
    numbers = []
    for value in _require_list(values, _clean_text(name, MAX_LABEL_CHARS)):
        try:
            numbers.append(math.nan if value in (None, "") else float(_clean_text(value, 400)))
        except ValueError:
            raise ValueError(
                f"{name} has {_clean_text(value, 40)!r}, which is no number; use None for a gap"
            ) from None
    if any(abs(each) > 1e100 for each in numbers) or all(map(math.isnan, numbers)):
        raise ValueError(f"{name} must have at least one value, and none that is infinite")
    return numbers


def _as_times(labels: list[str]) -> list[datetime.datetime] | None:
    if all(compact := [COMPACT_DATE.fullmatch(each) for each in labels]):
        labels = ["-".join(filter(None, each.groups())) for each in compact if each]
    if not all(re.match(r"\d{4}-\d\d(-|$)", each) for each in labels):
        return None
    try:
        times = [datetime.datetime.fromisoformat(f"{each}-01" if len(each) == 7 else each) for each in labels]
        # The axis follows the first time's clock, so that times with other offsets stay in order.
        zone = times[0].tzinfo
        return [
            (each.astimezone(zone) if zone and each.tzinfo else each).replace(tzinfo=None) for each in times
        ]
    except (ValueError, OverflowError):
        return None


def _as_numbers(labels: list[str], is_line: bool) -> list[float] | None:
    try:
        numbers = [float(each) for each in labels]
    except ValueError:
        return None
    # Weeks 51, 52, 1, 2 and versions 1.9, 1.10 are in order already, and a scale would sort them wrongly.
    falls = sum(after < before for before, after in pairwise(numbers))
    starts_again = is_line and 0 < falls <= len(numbers) // 4
    return numbers if not starts_again and all(abs(each) < 1e100 for each in numbers) else None


def _clean_text(value: object, max_chars: int) -> str:
    # Containers are refused, because a small list that repeats one nested list has an enormous `str`.
    if not (value is None or isinstance(value, str | int | float | Decimal | datetime.date | datetime.time)):
        raise ValueError(f"a label or value must be a text, a number or a date, not a {type(value).__name__}")
    value = f"{value:.12g}" if isinstance(value, float) else value
    return _clip(" ".join(str(value)[: 2 * max_chars].encode(errors="replace").decode().split()), max_chars)


def _clip(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"
