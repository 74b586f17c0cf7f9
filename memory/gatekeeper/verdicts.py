"""Verdicts, and the text that explains each to the caller."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from enum import StrEnum
from zoneinfo import ZoneInfo

from memory.gatekeeper.calls import Call
from memory.gatekeeper.kinds import DAY, HOUR, MINUTE
from memory.gatekeeper.lesson_records import Lesson
from memory.gatekeeper.lessons import describe_lesson
from memory.gatekeeper.notices import BlockNotice, notice
from memory.gatekeeper.records import Failure, Ruling

MAX_LESSONS_SHOWN = 5
REPEAT_ADVICE = "If you have reason to think that this call will work, repeat it and it will run."


class Rule(StrEnum):
    """Why a call is stopped. Each value opens the sentence that says so."""

    SAME = "the same call"
    SERVICE = "another call to this service"
    WHOLE_SERVICE = "more than one call to this service"
    NEAR = "a nearly identical call"
    SIMILAR = "a call that seems to mean the same"
    LESSON = "a call written this way"


class Grant(StrEnum):
    """The result of pressing "Try anyway"."""

    GRANTED = "granted"
    TOO_EARLY = "too early"  # The service stated a retry time, which has not come yet.
    NOT_BLOCKED = "not blocked"  # The block has ended or was lifted.

    def __bool__(self) -> bool:
        return self is Grant.GRANTED


@dataclass(frozen=True)
class Verdict:
    ruling: Ruling = "allow"
    id: str = ""
    reason: str | None = None  # This text is written for the model.
    log_line: str = ""  # This is the reason without anybody's text.
    can_try: bool = False
    probes: tuple[str, ...] = ()  # This call is the one permitted retry of the failures with these keys.
    notice: BlockNotice | None = None  # Only a block has one.


ALLOW = Verdict()


def stop_verdict(
    ruling: Ruling, rule: Rule, failure: Failure, lessons: list[Lesson], call: Call, now: float
) -> Verdict:
    scope = call.scope
    if failure.tool != call.tool and failure.note and failure.note.person != scope.person:
        failure = replace(failure, note=None, worked=None)  # This caller may have no right to that tool.
    what = (
        f"{'Blocked' if ruling == 'block' else 'Held'}: {rule} failed {duration_text(now - failure.at)} ago,"
        f" at {moment(failure.at, scope.timezone)} ({failure.kind})."
    )
    details = []
    if failure.note and failure.note.is_for(scope):
        details.append(f"It was {failure.note.call}, and the error was: {failure.note.error or 'not given'}")
    if failure.worked and failure.worked.is_for(scope):
        details.append(f"What worked then: {failure.worked.call}")
    advice = _advice(ruling, failure, now, scope.timezone)
    return Verdict(
        ruling,
        failure.id,
        "\n".join([what, *details, *_sentences(lessons), advice]),
        f"{what} {advice}",
        can_try=failure.stated_until <= now,
        notice=notice(call.tool, failure, scope, now) if ruling == "block" else None,
    )


def hold_for_lessons(lessons: list[Lesson]) -> Verdict:
    what = f"Held: {Rule.LESSON} failed before, and worked once it was rewritten."
    return Verdict(
        "hold", lessons[0].id, "\n".join([what, *_sentences(lessons), REPEAT_ADVICE]), what, can_try=True
    )


def _sentences(lessons: list[Lesson]) -> list[str]:
    return list(dict.fromkeys(map(describe_lesson, lessons)))[:MAX_LESSONS_SHOWN]


def _advice(ruling: Ruling, failure: Failure, now: float, timezone: str) -> str:
    when = f"in {duration_text(failure.until - now)}, at {moment(failure.until, timezone)}"
    if ruling == "hold":
        return f"{REPEAT_ADVICE} Otherwise try again {when}." if now < failure.until else REPEAT_ADVICE
    if now < failure.until:
        advice = "The service said to try again" if now < failure.stated_until else "Try again"
        return f"{advice} {when}."
    return f"It is being tried again right now. Try again within {duration_text(failure.probe_until - now)}."


def zone_of(name: str) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (KeyError, ValueError, OSError):  # An unknown zone must not make the verdict fail.
        return UTC


def moment(timestamp: float, timezone: str = "") -> str:
    return f"{datetime.fromtimestamp(timestamp, zone_of(timezone)):%Y-%m-%d %H:%M:%S %Z}"


def duration_text(seconds: float) -> str:
    for size, unit in ((DAY, "days"), (HOUR, "h"), (MINUTE, "min")):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{max(0, math.ceil(seconds))} s"
