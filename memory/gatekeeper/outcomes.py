"""What a failure or a success changes."""

from memory.gatekeeper.calls import Call, digest
from memory.gatekeeper.diagnosis import Diagnosis
from memory.gatekeeper.kinds import DAY, MINUTE, WEEK, Kind
from memory.gatekeeper.ledger import (
    DECISIONS,
    FAILURES,
    PENDING,
    SOMETHING_MISSING,
    TURNS,
    Failure,
    Kin,
    Ledger,
    Note,
    service_flag,
)

MAX_FAILURES_PER_TURN = 50
# A second call that times out can take longer to do so than the first one's window lasts.
CORROBORATION = 15 * MINUTE


def note_failure(ledger: Ledger, call: Call, found: Diagnosis, note: Note) -> None:
    previous = ledger.get(FAILURES, call.key)
    failure = _next_failure(call.key, previous, call, found, note, ledger.now)
    failure.lasting = found.lasting
    failure.expires = failure.until + (WEEK if found.lasting else DAY)
    ledger.add_failure(
        failure, [call.tool, SOMETHING_MISSING] if found.kind is Kind.NOT_FOUND else [call.tool]
    )
    ledger.add_kin(call.near_key, call.key, Kin(failure.expires if found.lasting else failure.until))
    is_about_target = found.kind in (Kind.NOT_FOUND, Kind.FORBIDDEN)
    if call.words and (is_about_target or (found.kind is Kind.UNKNOWN and found.lasting)):
        ledger.add_kin(call.shape_key, call.key, Kin(failure.until, call.turn, note.person, call.words))
    _note_for_service(ledger, call, found, note)
    _settle(ledger, call, succeeded=False)
    if call.turn:
        turn = ledger.turn(call.turn)
        turn.failed_since = [*turn.failed_since, call.key][-MAX_FAILURES_PER_TURN:]
        turn.unfixed = dict([*turn.unfixed.items(), (call.key, call.tool)][-MAX_FAILURES_PER_TURN:])
        ledger.put(TURNS, call.turn, turn)


def note_success(ledger: Ledger, call: Call) -> None:
    ledger.clear_failure(call.key)
    ledger.clear_failure(call.service_key)
    ledger.add_success(call.key)
    _settle(ledger, call, succeeded=True)
    note_progress(ledger, call)


def note_progress(ledger: Ledger, call: Call) -> None:
    """A success in a turn may have fixed that tool's failed calls, or created what another found missing."""
    if not call.turn:
        return
    turn = ledger.turn(call.turn)
    for key in [key for key, tool in turn.unfixed.items() if tool == call.tool]:
        del turn.unfixed[key]
        if failure := ledger.get(FAILURES, key):
            failure.worked = Note.of(call)
            ledger.put(FAILURES, key, failure)
    turn.succeeded_at, turn.failed_since = ledger.now, []
    ledger.put(TURNS, call.turn, turn)


def release_probes(ledger: Ledger, keys: tuple[str, ...]) -> None:
    for key in keys:
        if failure := ledger.get(FAILURES, key):
            failure.probe_until = 0
            ledger.put(FAILURES, key, failure)


def _note_for_service(ledger: Ledger, call: Call, found: Diagnosis, note: Note) -> None:
    previous = ledger.get(FAILURES, call.service_key)
    if not found.kind.is_of_service:
        if previous and previous.until <= ledger.now and found.kind in (Kind.NOT_FOUND, Kind.FORBIDDEN):
            ledger.clear_failure(previous.key)  # it answers again
        elif previous and previous.probe_until:
            release_probes(ledger, (previous.key,))
        return
    failure = _next_failure(call.service_key, previous, call, found, note, ledger.now)
    failure.first_call = call.near_key
    if previous and previous.kind is found.kind:
        failure.whole_service = previous.whole_service or previous.first_call != call.near_key
    elif previous and previous.until > failure.until:
        return  # a stray timeout does not end an hour's rate limit
    failure.expires = failure.until + (DAY if failure.whole_service else CORROBORATION)
    ledger.add_failure(failure, [service_flag(call.service)])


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


def _settle(ledger: Ledger, call: Call, *, succeeded: bool) -> None:
    key = digest(call.key, call.caller)
    if pending := ledger.get(PENDING, key):
        ledger.delete(PENDING, key)
        if decision := ledger.get(DECISIONS, pending.decision):
            decision.ran, decision.succeeded = True, succeeded
            ledger.put(DECISIONS, pending.decision, decision)
