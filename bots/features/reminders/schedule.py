"""When a reminder fires, and how that is put into words."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo
from itertools import count, islice
from typing import Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim

from bots import clock
from bots.i18n import current_language, tr, tr_plural
from bots.i18n.formats import format_list, format_moment, format_weekday
from bots.i18n.languages import ENGLISH

Unit = Literal["minute", "hour", "day", "week", "month"]

LONGEST_SECONDS: dict[Unit, int] = {
    "minute": 60,
    "hour": 3600,
    "day": clock.DAY,
    "week": 7 * clock.DAY,
    "month": 31 * clock.DAY,
}
OFFSET_PATTERN = re.compile(r"(?:UTC|GMT)? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", re.IGNORECASE)


@dataclass(frozen=True)
class Interval:
    """A repeat such as "every 2 weeks". Days and longer follow the wall clock, and shorter units do not."""

    length: int
    unit: Unit
    start: str  # This is the first time, in ISO format. Without an offset, it is in the reminder's zone.

    def next_time(self, zone: tzinfo, after: float) -> float:
        start = datetime.fromisoformat(self.start)
        passed = (after - timestamp(start, zone)) // (self.length * LONGEST_SECONDS[self.unit])
        times = (self._time(start, zone, repeat) for repeat in count(max(int(passed) - 1, 0)))
        return next(time for time in times if time > after)

    def _time(self, start: datetime, zone: tzinfo, repeat: int) -> float:
        """Each time counts from the start, so that the 31st comes back after a short month."""
        units = repeat * self.length
        if self.unit in ("minute", "hour"):
            return timestamp(start, zone) + units * LONGEST_SECONDS[self.unit]
        local = start.astimezone(zone).replace(tzinfo=None) if start.tzinfo else start
        if self.unit != "month":
            return timestamp(local + timedelta(seconds=units * LONGEST_SECONDS[self.unit]), zone)
        year, month = divmod(12 * local.year + local.month - 1 + units, 12)
        day = min(local.day, monthrange(year, month + 1)[1])
        return timestamp(local.replace(year, month + 1, day), zone)

    def in_words(self) -> str:
        match self.unit:
            case "minute":
                return tr_plural("Every minute", "Every {count} minutes", self.length)
            case "hour":
                return tr_plural("Every hour", "Every {count} hours", self.length)
            case "day":
                return tr_plural("Every day", "Every {count} days", self.length)
            case "week":
                return tr_plural("Every week", "Every {count} weeks", self.length)
            case "month":
                return tr_plural("Every month", "Every {count} months", self.length)


def next_time(cron: str, zone_name: str, after: float) -> float | None:
    """Follows local time. A time that daylight saving skips fires just after, and a repeated one once."""
    times = CronSim(cron, datetime.fromtimestamp(after, zone_of(zone_name)))
    # In the repeated hour, the first match can lie in the past.
    return next((time.timestamp() for time in times if time.timestamp() > after), None)


def zone_of(name: str) -> tzinfo:
    """The name is an IANA zone, or a fixed offset such as UTC+05:30."""
    if not (offset := OFFSET_PATTERN.fullmatch(name)):
        return ZoneInfo(name)
    ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
    return timezone(ahead if offset[1] == "+" else -ahead)


def timestamp(moment: datetime, zone: tzinfo) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


def local_time(at: float, zone_name: str) -> str:
    return f"{datetime.fromtimestamp(at, zone_of(zone_name)):%a %Y-%m-%d %H:%M} {zone_name}"


def time_for_chat(at: float, zone_name: str) -> str:
    return f"{format_moment(datetime.fromtimestamp(at, zone_of(zone_name)))} {zone_name}"


def cron_in_words(cron: str) -> str:
    """The library explains any schedule, but only in English. Other languages get the common ones."""
    now = datetime.now()
    if current_language() == ENGLISH:
        return CronSim(cron, now).explain()
    fields = re.fullmatch(r"(\d+) (\d+) \* \* [^#L ]+", " ".join(cron.upper().split()))
    if not fields:
        return tr("On the cron schedule {cron}", cron=cron)
    time = f"{int(fields[2]):02}:{int(fields[1]):02}"
    weekdays = sorted({moment.weekday() for moment in islice(CronSim(cron, now), 7)})
    if len(weekdays) == 7:
        return tr("At {time} every day", time=time)
    return tr("At {time} every {weekdays}", time=time, weekdays=format_list(map(format_weekday, weekdays)))
