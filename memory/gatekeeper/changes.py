"""Decides whether a later call may have cured a failure, as an edit does between two runs of the tests."""

from typing import Literal

from memory.gatekeeper.calls import Call
from memory.gatekeeper.kinds import Kind
from memory.gatekeeper.records import TURNS, Failure, GateRecords

MAX_FAILURES_PER_TURN = 100


def may_lift_a_block(call: Call) -> bool:
    """Whether this call's success counts. Outside a turn, the tool must declare that it writes."""
    return call.declared.read_only is False or bool(call.turn)


def note_change(records: GateRecords, call: Call) -> None:
    if may_lift_a_block(call):
        turn = records.turn(call.work_key)
        turn.any_success_at, turn.failed_since_any_success = records.now, []
        if not call.declared.read_only:
            turn.succeeded_at, turn.failed_since = records.now, []
        if call.declared.read_only is False:
            turn.changed_at, turn.failed_since_change = records.now, []
        records.put(TURNS, call.work_key, turn)


def note_failed_since(records: GateRecords, call: Call) -> None:
    """Record that this failure came after the last change. Their times may be equal, so times cannot tell."""
    if turn := records.get(TURNS, call.work_key):
        keys = [call.key, call.service_key]
        turn.failed_since = [*turn.failed_since, *keys][-MAX_FAILURES_PER_TURN:]
        turn.failed_since_change = [*turn.failed_since_change, *keys][-MAX_FAILURES_PER_TURN:]
        turn.failed_since_any_success = [*turn.failed_since_any_success, *keys][-MAX_FAILURES_PER_TURN:]
        records.put(TURNS, call.work_key, turn)


def ruling_after_change(
    records: GateRecords, call: Call, failure: Failure
) -> Literal["allow", "hold"] | None:
    """The milder ruling that applies after a change, or None if no change could have cured the failure."""
    if not failure.kind.is_curable or records.now < failure.stated_until:
        return None
    turn = records.turn(call.work_key)

    def is_older(than: float | None, newer: list[str]) -> bool:
        return than is not None and failure.at <= than and failure.key not in newer

    if is_older(turn.changed_at, turn.failed_since_change):
        return "hold" if failure.kind in (Kind.OUTAGE, Kind.CREDENTIALS) else "allow"
    if failure.kind is Kind.CREDENTIALS or records.now < failure.probe_until:
        return None
    if is_older(turn.succeeded_at, turn.failed_since):
        return "hold"
    # Even a read can cure an unknown failure: some editors refuse to change a file that has not been read.
    if failure.kind is Kind.UNKNOWN and is_older(turn.any_success_at, turn.failed_since_any_success):
        return "hold"
    return None
