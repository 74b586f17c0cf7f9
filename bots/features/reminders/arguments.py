"""Reads the arguments of `schedule`. What cannot be set as it was meant raises a `ValueError`."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time
from typing import cast

from pydantic import Field, ValidationError, model_validator
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import InitErrorDetails

from bots import clock
from bots.features.reminders.records import Reminder
from bots.features.reminders.schedule import (
    LONGEST_SECONDS,
    OFFSET_PATTERN,
    Interval,
    Unit,
    local_time,
    timestamp,
    zone_of,
)
from bots.tools.context import ToolArguments
from bots.tools.zones import find_zone

MAX_COUNT = 1000
HORIZON_SECONDS = 10 * 365 * clock.DAY
INTERVAL_PATTERN = re.compile(r"(?:every )?([1-9]\d{0,5})? ?(minute|hour|day|week|month|year)s?")
ADVERBS = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "yearly": "year"}
# Python would read the offset of a day such as 2030-01-31+01:00 as its time of day.
DAY_WITH_OFFSET_PATTERN = re.compile(r"(\d{4}-\d\d-\d\d)(?:Z|[-+]\d\d:?\d\d)")
# In the IANA database these ignore daylight saving, or have the opposite sign of the usual one.
MISLEADING_ZONE_PATTERN = re.compile(r"EST|MST|Etc/GMT[+-][1-9]\d?")
CRON_CYCLES = (60, 24, 1, 12, 7)  # A field's step is even only if it divides this. Months differ in length.
# This matches a step over a field's whole range, however that range is written.
CRON_STEP_PATTERN = re.compile(r"(?:\*|\w+|0-59|0-23|[1-3]-(?:2[89]|3[01])|1-12|0-[67]|1-7)/0*([1-9]\d*)")


class StrictArguments(ToolArguments):
    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: object) -> object:
        """Pydantic's `extra="forbid"` would also refuse `runtime`, which LangChain adds."""
        known = {*cls.model_fields, "runtime"}
        errors = [
            InitErrorDetails(type="extra_forbidden", loc=(name,), input=value)
            for name, value in (given.items() if isinstance(given, dict) else ())
            if name not in known and value is not None
        ]
        if errors:  # LangGraph shows the model only errors that name an argument.
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return given


class ScheduleArguments(StrictArguments):
    task: str
    in_minutes: float = 0
    at: str = ""
    every: str = ""
    cron: str = ""
    until: str = ""
    count: int = 0
    timezone: str = ""
    top_level: bool = Field(False, description="post outside the thread")
    ping: bool | SkipJsonSchema[None] = Field(None, description="false for a digest")


def zone_name(asked: str, speakers_own: str) -> str:
    if not (asked := asked.strip()):
        return speakers_own
    if OFFSET_PATTERN.fullmatch(asked):
        return str(zone_of(asked))
    name = find_zone(asked)
    if not name or MISLEADING_ZONE_PATTERN.fullmatch(name):
        raise ValueError(f"{asked!r} is no clear time zone. Give one such as America/New_York, or UTC+2.")
    return name


def with_times(reminder: Reminder, asked: ScheduleArguments, now: float) -> Reminder:
    """Returns the reminder with its first time, its repeat and its end."""
    at, every, cron = asked.at.strip(), asked.every.strip(), asked.cron.strip()
    if (asked.in_minutes and at) or not (asked.in_minutes or at or every or cron):
        raise ValueError("give exactly one of in_minutes and at, or a repeat in every or cron.")
    if every and cron:
        raise ValueError("give either every or cron.")
    zone = zone_of(reminder.timezone)
    start: datetime | None = None
    if at:
        # A cron line has its own time of day, so a day is enough to start it.
        start = _parse_moment("at", at, time.min if cron else None)
        _check_offset(start, reminder.timezone, now, is_zone_named=bool(asked.timezone.strip()))
    elif asked.in_minutes:
        _check_is_ahead(now + asked.in_minutes * 60, now, reminder.timezone)
        start = datetime.fromtimestamp(now + asked.in_minutes * 60, zone)

    reminder = replace(
        reminder, cron=cron and _checked_cron(cron), interval=_interval(every, start, now) if every else None
    )
    first = timestamp(start, zone) if start else now
    if start and reminder.repeats:
        _check_repeats_in_zone(start, reminder)
    if reminder.repeats:
        first = reminder.time_after(max(now, first - 1)) or 0
    _check_is_ahead(first, now, reminder.timezone)
    reminder = replace(reminder, next_at=first)
    return replace(reminder, until=_end(reminder, asked.until.strip(), asked.count))


def _check_is_ahead(at: float, now: float, zone: str) -> None:
    if not now < at < now + HORIZON_SECONDS:
        raise ValueError(f"the time must lie in the next ten years. It is now {local_time(now, zone)}.")


def _parse_moment(argument: str, text: str, time_of_day: time | None) -> datetime:
    """A day alone gets `time_of_day`. If that is None, it is refused."""
    day = None
    with suppress(ValueError):
        day = date.fromisoformat(found[1] if (found := DAY_WITH_OFFSET_PATTERN.fullmatch(text)) else text)
    if day and time_of_day is None:
        raise ValueError(f"{argument} has no time of day. Ask the person which time they want.")
    try:
        return datetime.combine(day, time_of_day or time.min) if day else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{argument} must be a real day and time, such as 2030-01-31T09:00.") from None


def _check_offset(moment: datetime, name: str, now: float, *, is_zone_named: bool) -> None:
    """Models write today's offset for a day after the clocks have changed, which is an hour off."""
    zone, given = zone_of(name), moment.utcoffset()
    if given is None or given == moment.astimezone(zone).utcoffset():
        return
    if is_zone_named or given == datetime.fromtimestamp(now, zone).utcoffset():
        raise ValueError(f"{name} has another offset on that day. Give at with no offset, and a timezone.")


def _check_repeats_in_zone(start: datetime, reminder: Reminder) -> None:
    """Repeats follow the reminder's zone, so a start in another zone would repeat at other hours."""
    follows_wall_clock = not reminder.interval or reminder.interval.unit not in ("minute", "hour")
    own_offset = start.astimezone(zone_of(reminder.timezone)).utcoffset()
    if follows_wall_clock and start.utcoffset() not in (None, own_offset):
        raise ValueError("for a repeat, give at with no offset, and the timezone whose clock it follows.")


def _interval(every: str, start: datetime | None, now: float) -> Interval:
    words = " ".join(every.lower().split())
    if not (found := INTERVAL_PATTERN.fullmatch(ADVERBS.get(words, words))):
        raise ValueError(
            'every takes a number of minutes, hours, days, weeks or months, such as "2 weeks". '
            "For certain weekdays, use cron."
        )
    length, unit = int(found[1] or 1), cast(Unit, found[2])
    if found[2] == "year":
        length, unit = 12 * length, "month"
    seconds = length * LONGEST_SECONDS[unit]
    if seconds > HORIZON_SECONDS:
        raise ValueError("every must be less than ten years.")
    if not start and unit not in ("minute", "hour"):
        raise ValueError("give the first day and time in at. If the person named no time, ask them.")
    return Interval(
        length, unit, (start or datetime.fromtimestamp(now + seconds, zone_of("UTC"))).isoformat()
    )


def _checked_cron(cron: str) -> str:
    cron = cron.replace("?", "*")  # Quartz and AWS write "any day" this way.
    fields = cron.split()
    if len(fields) != len(CRON_CYCLES):  # A sixth field would mean seconds.
        raise ValueError("cron takes five fields, such as 0 9 * * 1-5.")
    for field, cycle in zip(fields, CRON_CYCLES, strict=True):
        step = CRON_STEP_PATTERN.fullmatch(field)
        if step and (cycle % int(step[1]) or (cycle == 7 and step[1] != "1")):
            raise ValueError(
                f'in cron, {field} does not repeat evenly. Use at with every, such as "14 days".'
            )
    if fields[2] in ("29", "30", "31") and fields[3] == "*":
        raise ValueError(
            f"cron would skip the months that have no day {fields[2]}. "
            'Use at with every "1 month", or L for the last day.'
        )
    if "*" not in fields[2] + fields[4]:
        raise ValueError(
            "cron would fire on that day of the month and also on that weekday. "
            "For a month's second Tuesday, write 0 9 * * 2#2."
        )
    return cron


def _end(reminder: Reminder, until: str, count: int) -> float | None:
    """Returns the time after which the reminder no longer fires. The earlier of the two limits holds."""
    if not 0 <= count <= MAX_COUNT:
        raise ValueError(f"count must be from 1 to {MAX_COUNT}.")
    if not reminder.repeats:
        if until or count > 1:
            raise ValueError("until and count need a repeat, in every or cron.")
        return None
    end = timestamp(_parse_moment("until", until, time.max), zone_of(reminder.timezone)) if until else None
    if end is not None and end < reminder.next_at:
        raise ValueError(
            f"until is before the first time, {local_time(reminder.next_at, reminder.timezone)}."
        )
    if not count:
        return end
    limited, last = replace(reminder, until=end), reminder.next_at
    for _ in range(count - 1):
        last = limited.time_after(last) or last
    return last
