"""What a failure or a success changes."""

from memory.gatekeeper.calls import Call, digest
from memory.gatekeeper.diagnosis import Diagnosis
from memory.gatekeeper.kinds import DAY, MINUTE, WEEK, Kind
from memory.gatekeeper.records import (
    DECISIONS,
    FAILURES,
    PENDING,
    SOMETHING_MISSING,
    TURNS,
    Failure,
    Kin,
    Note,
    Records,
    service_flag,
)

MAX_FAILURES_PER_TURN = 50
# A second call that times out can take longer to do so than the first one's window lasts.
CORROBORATION = 15 * MINUTE


def note_failure(records: Records, call: Call, found: Diagnosis, note: Note) -> None:
    previous = records.get(FAILURES, call.key)
    failure = _next_failure(call.key, previous, call, found, note, records.now)
    failure.lasting = found.lasting
    failure.expires = failure.until + (WEEK if found.lasting else DAY)
    records.add_failure(
        failure, [call.tool, SOMETHING_MISSING] if found.kind is Kind.NOT_FOUND else [call.tool]
    )
    records.add_kin(call.near_key, call.key, Kin(failure.expires if found.lasting else failure.until))
    is_about_target = found.kind in (Kind.NOT_FOUND, Kind.FORBIDDEN)
    if call.words and (is_about_target or (found.kind is Kind.UNKNOWN and found.lasting)):
        records.add_kin(call.shape_key, call.key, Kin(failure.until, call.turn, note.person, call.words))
    _note_for_service(records, call, found, note)
    _settle(records, call, succeeded=False)
    if call.turn:
        turn = records.turn(call.turn)
        turn.failed_since = [*turn.failed_since, call.key][-MAX_FAILURES_PER_TURN:]
        turn.unfixed = dict([*turn.unfixed.items(), (call.key, call.tool)][-MAX_FAILURES_PER_TURN:])
        records.put(TURNS, call.turn, turn)


def note_success(records: Records, call: Call) -> None:
    records.clear_failure(call.key)
    records.clear_failure(call.service_key)
    records.add_success(call.key)
    _settle(records, call, succeeded=True)
    note_progress(records, call)


def note_progress(records: Records, call: Call) -> None:
    """A success in a turn may have fixed that tool's failed calls, or created what another found missing."""
    if not call.turn:
        return
    turn = records.turn(call.turn)
    for key in [key for key, tool in turn.unfixed.items() if tool == call.tool]:
        del turn.unfixed[key]
        if failure := records.get(FAILURES, key):
            failure.worked = Note.of(call)
            records.put(FAILURES, key, failure)
    turn.succeeded_at, turn.failed_since = records.now, []
    records.put(TURNS, call.turn, turn)


def release_probes(records: Records, keys: tuple[str, ...]) -> None:
    for key in keys:
        if failure := records.get(FAILURES, key):
            failure.probe_until = 0
            records.put(FAILURES, key, failure)


def _note_for_service(records: Records, call: Call, found: Diagnosis, note: Note) -> None:
    previous = records.get(FAILURES, call.service_key)
    if not found.kind.is_of_service:
        if previous and previous.until <= records.now and found.kind in (Kind.NOT_FOUND, Kind.FORBIDDEN):
            records.clear_failure(previous.key)  # it answers again
        elif previous and previous.probe_until:
            release_probes(records, (previous.key,))
        return
    failure = _next_failure(call.service_key, previous, call, found, note, records.now)
    failure.first_call = call.near_key
    if previous and previous.kind is found.kind:
        is_corroborated = previous.first_call != call.near_key and not found.ambiguous
        failure.whole_service = previous.whole_service or is_corroborated
    elif previous and previous.until > failure.until:
        return  # a stray timeout does not end an hour's rate limit
    failure.expires = failure.until + (DAY if failure.whole_service else CORROBORATION)
    records.add_failure(failure, [service_flag(call.service)])


def _next_failure(
    key: str, previous: Failure | None, call: Call, found: Diagnosis, note: Note, now: float
) -> Failure:
    failure = Failure(key, call.service_key, call.tool, found.kind, now, now, now, call.scope.workspace, note)
    if previous:
        failure.worked = previous.worked
        failure.grants = {who: until for who, until in previous.grants.items() if now < until}
        failure.stated_until = previous.stated_until
    if previous and previous.kind is found.kind:
        # Calls that were already in flight fail together; only a fresh attempt doubles the window.
        failure.streak = previous.streak + (previous.until <= now or previous.probe_until > 0)
    if found.wait is None:
        failure.until = max(now + found.kind.window(failure.streak), failure.stated_until)
    else:
        failure.until = failure.stated_until = now + found.wait
    return failure


def _settle(records: Records, call: Call, *, succeeded: bool) -> None:
    key = digest(call.key, call.caller)
    if pending := records.get(PENDING, key):
        records.delete(PENDING, key)
        if decision := records.get(DECISIONS, pending.decision):
            decision.ran, decision.succeeded = True, succeeded
            records.put(DECISIONS, pending.decision, decision)
