"""Verdicts, and how they are put to the caller."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from memory.gatekeeper.kinds import DAY, HOUR, MINUTE
from memory.gatekeeper.records import Failure, Ruling
from memory.scope import Scope


class Rule(StrEnum):
    """Why a call is stopped. Each value opens the sentence that says so."""

    SAME = "the same call"
    SERVICE = "another call to this service"
    WHOLE_SERVICE = "more than one call to this service"
    NEAR = "a nearly identical call"
    SIMILAR = "a call that seems to mean the same"


class Grant(StrEnum):
    """What came of "Try anyway"."""

    GRANTED = "granted"
    TOO_EARLY = "too early"  # the service stated a retry time
    NOT_BLOCKED = "not blocked"  # the block has ended or was lifted

    def __bool__(self) -> bool:
        return self is Grant.GRANTED


@dataclass(frozen=True)
class Verdict:
    ruling: Ruling = "allow"
    id: str = ""
    reason: str | None = None
    log_line: str = ""  # the reason without anybody's text
    can_try: bool = False
    probes: tuple[str, ...] = ()  # the failures that this caller is now testing


ALLOW = Verdict()


def stop(ruling: Ruling, rule: Rule, failure: Failure, scope: Scope, now: float) -> Verdict:
    what = (
        f"{'Blocked' if ruling == 'block' else 'Held'}: {rule} failed {span(now - failure.at)} ago,"
        f" at {moment(failure.at)} ({failure.kind})."
    )
    details = []
    if failure.note and failure.note.is_for(scope):
        details.append(f"It was {failure.note.call}, and the error was: {failure.note.error or 'not given'}")
    if failure.worked and failure.worked.is_for(scope):
        details.append(f"What worked then: {failure.worked.call}")
    advice = _advice(ruling, failure, now)
    reason = "\n".join([what, *details, advice])
    return Verdict(ruling, failure.id, reason, f"{what} {advice}", can_try=failure.stated_until <= now)


def _advice(ruling: Ruling, failure: Failure, now: float) -> str:
    when = f"in {span(failure.until - now)}, at {moment(failure.until)}"
    if ruling == "hold":
        repeat = "If you have reason to think that this call will work, repeat it and it will run."
        return f"{repeat} Otherwise try again {when}." if now < failure.until else repeat
    if now < failure.until:
        return (
            f"The service said to try again {when}." if now < failure.stated_until else f"Try again {when}."
        )
    return f"It is being tried again right now. Try again within {span(failure.probe_until - now)}."


def moment(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M:%S} UTC"


def span(seconds: float) -> str:
    for size, unit in ((DAY, "days"), (HOUR, "h"), (MINUTE, "min")):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{max(0, math.ceil(seconds))} s"
