"""Labels an axis of dates and times.

Matplotlib's concise labels put the year and month of the last tick in a corner. On a chart of March whose
last tick is 1 April, that corner says April. Here the larger unit stands under the tick where it starts.
"""

import datetime
from itertools import pairwise
from typing import Any

from matplotlib import dates
from matplotlib.axes import Axes

from bots.i18n.formats import format_month

MAX_TICKS = 12
# Each pair is a tick's label and the line under it, for years, months, days, minutes, seconds and less.
FORMS = [
    ("%Y", ""),
    ("%b", "%Y"),
    ("%-d", "%b %Y"),
    ("%H:%M", "%-d %b\n%Y"),
    ("%H:%M:%S", "%-d %b\n%Y"),
    ("%S.%f", "%H:%M\n%-d %b\n%Y"),
]


def label_time_axis(axes: Axes, times: list[datetime.datetime]) -> None:
    distinct = sorted(set(times))
    locator: Any = dates.AutoDateLocator(minticks=min(len(distinct) - 1, 4), maxticks=MAX_TICKS)  # type: ignore[no-untyped-call]
    located = dates.num2date(locator.tick_values(distinct[0], distinct[-1]))  # type: ignore[no-untyped-call]
    ticks = [each.replace(tzinfo=None) for each in located]
    ticks = [each for each in ticks if distinct[0] <= each <= distinct[-1]]
    # Daily values get no ticks at noon, and monthly values none in the middle of a month.
    if len(ticks) < 2 or _smallest_unit(ticks) > _smallest_unit(distinct):
        ticks = distinct[:: -(-len(distinct) // MAX_TICKS)]
    # Steps of days start again with each month, which can put the 31st right beside the 1st.
    least = (ticks[-1] - ticks[0]) / (2 * MAX_TICKS)
    ticks = [each for each, following in pairwise(ticks) if following - each > least] + ticks[-1:]
    form, larger_form = FORMS[_smallest_unit(ticks)]
    labels, last_larger = [], ""
    for tick in ticks:
        label, larger = (
            tick.strftime(each.replace("%b", format_month(tick))) for each in (form, larger_form)
        )
        labels.append(label + ("" if larger == last_larger else f"\n{larger}"))
        last_larger = larger
    axes.set_xticks(dates.date2num(ticks), labels)  # type: ignore[no-untyped-call]


def _smallest_unit(times: list[datetime.datetime]) -> int:
    """Returns the index in `FORMS` of the smallest unit that these times use."""
    units = [
        (1, each.month - 1, each.day - 1, each.hour + each.minute, each.second, each.microsecond)
        for each in times
    ]
    return max(index for each in units for index, value in enumerate(each) if value)
