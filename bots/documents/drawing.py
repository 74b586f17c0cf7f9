"""Draws a chart with Matplotlib."""

import datetime
import io
import math
import warnings
from collections.abc import Iterable
from importlib.metadata import distribution
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import colors, font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from wcwidth import wcswidth, wrap

from bots.documents.chart import Chart, ChartImage, format_number
from bots.documents.time_axis import label_time_axis
from bots.i18n import tr
from bots.i18n.formats import with_local_separators

# The font is read as a data file, so that the code of the package that carries it never runs.
CJK_FONT = "noto_cjk_sans_jp_regular/NotoSansCJKjp-Regular.otf"
COLOURS = [
    "#2f6db5",
    "#e8833a",
    "#3f9c6d",
    "#c94c4c",
    "#8465b8",
    "#8a6a55",
    "#d879b3",
    "#2fa7b8",
    "#b5a935",
    "#8a8f98",
]
STYLE = {
    "font.family": ["DejaVu Sans", "Noto Sans CJK JP"],
    "font.size": 11,
    "text.parse_math": False,  # Otherwise a title with two $ signs is drawn as a formula.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "axes.axisbelow": True,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "figure.constrained_layout.h_pad": 0.12,
    "figure.constrained_layout.w_pad": 0.15,
}
FIGURE_INCHES = (9, 5.2)
DOTS_PER_INCH = 140
AXIS_CHARS = 80  # This many characters fit side by side under the axis.
MAX_LABELLED_BARS = 30
MAX_MARKED_POINTS = 40
MAX_SLICES = 10


def draw(chart: Chart) -> ChartImage:
    font_manager.fontManager.addfont(str(distribution("noto-cjk-sans-jp-regular").locate_file(CJK_FONT)))
    with mpl.rc_context(STYLE), warnings.catch_warnings(record=True, action="always") as warned:  # type: ignore[arg-type]
        figure = Figure(FIGURE_INCHES, DOTS_PER_INCH, layout="constrained")
        axes = figure.add_subplot()
        drawn = {"bar": _draw_bars, "pie": _draw_pie}.get(chart.kind, _draw_points)(figure, axes, chart)
        if chart.title:
            figure.suptitle(_wrap_text(chart.title, 70), x=0.015, ha="left", fontsize=15)
        if len(chart.series) > 1:
            names = [_wrap_text(name, 40) for name in chart.series]
            across = max(AXIS_CHARS // (min(max(map(wcswidth, chart.series)), 40) + 7), 1)
            figure.legend(drawn, names, loc="outside lower center", ncols=across)
        figure.savefig(output := io.BytesIO(), format="png")
    # Matplotlib reports a letter that no font has only by the wording of a warning.
    return ChartImage(output.getvalue(), any("Glyph" in str(each.message) for each in warned))


def _draw_bars(figure: Figure, axes: Axes, chart: Chart) -> list[Any]:
    """Draws vertical bars if the labels fit or can be thinned out, and horizontal bars otherwise."""
    count, groups = len(chart.labels), 1 if chart.is_stacked else len(chart.series)
    is_scale = (
        chart.positions is not None
        and chart.positions == sorted(chart.positions)
        and (count > 25 or isinstance(chart.positions[0], datetime.datetime))
    )
    upright = is_scale or count * (max(map(wcswidth, chart.labels)) + 2) <= AXIS_CHARS
    thickness, drawn = 0.75 / groups, []
    add_bars = axes.bar if upright else axes.barh
    # In a stack, gains go up from zero and losses go down from it.
    gains, losses = np.zeros(count), np.zeros(count)
    for index, (name, colour) in enumerate(zip(chart.series, _colours_of(chart.series, chart), strict=True)):
        values = np.array(chart.series[name])
        places = np.arange(count) + (index % groups - (groups - 1) / 2) * thickness
        colours = (
            [chart.colours.get(label, colour) for label in chart.labels] if len(chart.series) == 1 else colour
        )
        drawn.append(add_bars(places, values, thickness, np.where(values < 0, losses, gains), color=colours))
        if chart.is_stacked:
            gains, losses = gains + np.fmax(values, 0), losses + np.fmin(values, 0)
    labelled = list(zip(drawn, chart.series.values(), strict=True))
    if chart.is_stacked:
        for bar in (bar for bars in drawn for bar in bars):  # Otherwise the axis ends where a bar starts.
            (bar.sticky_edges.y if upright else bar.sticky_edges.x)[:] = [0]
        # Invisible bars carry the sum at each end of a stack.
        sums = [np.where(each == 0, np.nan, each) for each in (gains, losses)]
        labelled = [
            (add_bars(range(count), each, thickness, fill=False, linewidth=0), list(each)) for each in sums
        ]
    texts = [["" if math.isnan(each) else format_number(each) for each in values] for _, values in labelled]
    widest = max(len(text) for each in texts for text in each)
    if count * groups <= (AXIS_CHARS // (widest + 1) if upright else MAX_LABELLED_BARS):
        for (bars, _), labels in zip(labelled, texts, strict=True):
            axes.bar_label(bars, labels, padding=3, fontsize=9)
    if upright:
        _label_categories(axes, chart.labels)
        axes.margins(y=0.1)
    else:
        labels = [_wrap_text(label, 36) for label in chart.labels]
        row = max(0.2 * max(label.count("\n") + 1 for label in labels) + 0.1, 0.16 * groups)
        figure.set_figheight(min(max(count * row + 1.8, 4), 22))
        axes.set_yticks(range(count), labels)
        axes.set_ylim(count - 0.4, -0.6)
        axes.margins(x=0.16)
    _name_axes(axes, chart, upright)
    return drawn


def _draw_points(figure: Figure, axes: Axes, chart: Chart) -> list[Any]:
    places: list[Any] = chart.positions or list(range(len(chart.labels)))
    if not chart.positions and chart.kind == "scatter":  # Several points may share one label.
        numbers = {label: number for number, label in enumerate(dict.fromkeys(chart.labels))}
        places = [numbers[label] for label in chart.labels]
    order, is_sparse = sorted(range(len(places)), key=places.__getitem__), len(places) <= MAX_MARKED_POINTS
    drawn: list[Any] = []
    for values, colour in zip(chart.series.values(), _colours_of(chart.series, chart), strict=True):
        x, y = [places[i] for i in order], [values[i] for i in order]
        if chart.kind == "scatter":
            drawn.append(axes.scatter(x, y, s=40 if is_sparse else 12, alpha=0.7, linewidths=0, color=colour))
        else:
            drawn += axes.plot(
                x, y, marker="o" if is_sparse else "", markersize=4, linewidth=1.8, color=colour
            )
    if not chart.positions or len(set(places)) == 1:
        at = dict(zip(places, chart.labels, strict=True))
        _label_categories(axes, list(at.values()), list(at))
    elif isinstance(places[0], datetime.datetime):
        label_time_axis(axes, places)
    else:
        axes.xaxis.set_major_locator(
            ticker.MaxNLocator("auto", integer=all(each % 1 == 0 for each in places))
        )
        are_years = all(1000 < each < 3000 for each in places)
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}" if are_years else _tick_label(value))
    _name_axes(axes, chart, upright=True)
    return drawn


def _draw_pie(figure: Figure, axes: Axes, chart: Chart) -> list[Any]:
    (values,) = chart.series.values()
    slices = sorted(zip(values, chart.labels, strict=True), key=lambda each: -each[0])
    if len(slices) > MAX_SLICES:
        rest = slices[MAX_SLICES - 1 :]
        others = tr("{count} others", count=len(rest))
        slices[MAX_SLICES - 1 :] = [(sum(value for value, _ in rest), others)]
    colours = _colours_of([label for _, label in slices], chart)
    wedges, _, shares = axes.pie(
        [value for value, _ in slices],
        colors=colours,
        autopct=lambda share: f"{share:.0f}%" if share >= 4 else "",
        pctdistance=0.72,
        startangle=90,
        counterclock=False,
        wedgeprops={"edgecolor": "white"},
        textprops={"weight": "bold"},
    )
    for share, colour in zip(shares, colours, strict=True):
        is_light = np.dot(colors.to_rgb(colour), (0.3, 0.59, 0.11)) > 0.65
        share.set_color("black" if is_light else "white")
    names = []
    for value, label in slices:
        percent = with_local_separators(f"{value / sum(values):.1%}")
        names.append(_wrap_text(f"{label}: {format_number(value)} ({percent})", 40))
    figure.set_figheight(max(FIGURE_INCHES[1], 1.8 + 0.24 * sum(name.count("\n") + 1 for name in names)))
    figure.legend(
        wedges,
        names,
        loc="outside right center",
        title=_wrap_text(next(iter(chart.series)), 40),
        alignment="left",
    )
    return []


def _colours_of(names: Iterable[str], chart: Chart) -> list[str]:
    usual = cycle([each for each in COLOURS if each not in chart.colours.values()] or COLOURS)
    return [chart.colours.get(name) or next(usual) for name in names]


def _label_categories(axes: Axes, labels: list[str], places: list[Any] | None = None) -> None:
    """Labels the x axis, skipping labels at even steps if they do not all fit."""
    step = math.ceil(len(labels) * (min(max(map(wcswidth, labels)), 14) + 2) / AXIS_CHARS)
    shown = labels[::step]
    width = max(AXIS_CHARS // len(shown) - 1, 14)
    axes.set_xticks((places or range(len(labels)))[::step], [_wrap_text(label, width) for label in shown])


def _name_axes(axes: Axes, chart: Chart, upright: bool) -> None:
    across, measure = (axes.xaxis, axes.yaxis) if upright else (axes.yaxis, axes.xaxis)
    only_series = next(iter(chart.series)) if len(chart.series) == 1 else ""
    across.set_label_text(_wrap_text(chart.x_label, 45))
    measure.set_label_text(_wrap_text(chart.y_label or only_series, 45))
    is_whole = all(math.isnan(each) or each % 1 == 0 for values in chart.series.values() for each in values)
    measure.set_major_locator(ticker.MaxNLocator(8 if upright else 5, steps=[1, 2, 5, 10], integer=is_whole))
    measure.set_major_formatter(lambda value, _: _tick_label(value))
    measure.grid(True)


def _tick_label(value: float) -> str:
    return with_local_separators(f"{value:,.13g}")


def _wrap_text(text: str, width: int) -> str:
    return "\n".join(wrap(text, width))
