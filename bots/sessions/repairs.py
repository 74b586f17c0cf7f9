"""What takes the place of a damaged record, so that answers, erases and expiry still reach the sound ones."""

from bots import clock
from bots.chat import Person, Place
from bots.jobs.queue import JOBS, JobQueue, JobState
from bots.sessions.forgetting import CHANGED_NOTICE
from bots.sessions.inbox import INBOX
from bots.sessions.journal import ATTEMPTS, Outcome
from bots.sessions.session import ERASED, OLDEST, SESSIONS, SPOKE_IN, Session, turn_job
from memory.history import SUMMARIES, read_turns
from memory.store import Transaction
from memory.store.damage import Damaged, repairs


@repairs(SESSIONS)
def _rebuild_session(tx: Transaction, damaged: Damaged) -> None:
    now, turns = clock.now(), read_turns(tx, damaged.key)
    waiting = [entry.message for entry in tx.read(INBOX.of(damaged.key)).values()]
    summary = tx.get(SUMMARIES, damaged.key)
    said = [each for turn in turns.values() for each in turn.said]
    session = Session(
        waiting[-1].place if waiting else _guess_place(damaged.key),
        joined_at=0,
        active_at=-damaged.due if damaged.due else now,
        people={each.person for each in said if not each.by_bot} | (summary.people if summary else set()),
        turns=max(turns, default=-1) + 1,
        backfilled=True,  # It may have been cleared, so its thread must not be read again.
        synced_at=now,
        kept_until=None,
        edition=int(now),  # A summary that is being written is void.
        is_place_guessed=not waiting,
    )
    session.people |= {each.author.key for each in waiting if each.author.standing != "bot"}
    session.set_oldest(tx, 0)  # Expiry then visits the session, and finds its true age.
    session.save(tx)


def _guess_place(session: str) -> Place:
    """Read a place from its session's id, and give it the narrowest audience that it can have."""
    platform, _, rest = session.partition(":")
    if platform == "terminal":
        return Place(platform, session, "", "chat", kind="dm")
    workspace, room, thread = [*rest.split(":"), "", ""][:3]
    if workspace == "dm":
        return Place(platform, session, "", room, kind="dm")
    return Place(platform, session, workspace, room, thread, outsiders=True)


@repairs(OLDEST)
def _keep_age(tx: Transaction, damaged: Damaged) -> None:
    tx.put(OLDEST, damaged.key, True, due=damaged.due)


@repairs(SPOKE_IN)
def _keep_speaker(tx: Transaction, damaged: Damaged) -> None:
    """An erase finds a person's conversations by these records. Their next message restores their rights."""
    person = Person(damaged.owner.rpartition(":")[2], damaged.owner, "", "outsider")
    tx.put(SPOKE_IN.of(person.key), damaged.key, person)


@repairs(ERASED)
def _keep_erased(tx: Transaction, damaged: Damaged) -> None:
    tx.put(ERASED, damaged.key, clock.now())


@repairs(JOBS)
def _keep_due(tx: Transaction, damaged: Damaged) -> None:
    at = clock.now() if damaged.due is None else damaged.due
    tx.put(JOBS.of(damaged.owner), damaged.key, JobState(at), due=at)


@repairs(ATTEMPTS)
def _start_turn_again(tx: Transaction, damaged: Damaged) -> None:
    if tx.get(SESSIONS, damaged.key):
        JobQueue().schedule(tx, turn_job(damaged.key))


@repairs(INBOX)
def _stop_its_turn(tx: Transaction, damaged: Damaged) -> None:
    attempt = tx.get(ATTEMPTS, damaged.owner)
    if attempt and damaged.key in attempt.entries:
        attempt.entries = []  # Its other messages stay in the inbox, for the next turn.
        attempt.end(tx, JobQueue(), Outcome("stopped", CHANGED_NOTICE, keep=False))
