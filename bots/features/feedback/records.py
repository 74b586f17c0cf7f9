"""What is counted about answers, and the questions that the docs could not answer."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from bots import clock
from bots.figures import OpenQuestion, Ratings, Reason
from bots.sessions.removals import is_removed
from memory.store import Bucket, Store, Transaction

KEPT_DAYS = 90


@dataclass(frozen=True)
class Event:
    kind: Literal["answer", "more_of_answer", "up"] | Reason
    at: float
    workspace: str
    # These two say where the question is.
    session: str = ""
    message_id: str = ""


# An answer's key is its post's handle. Other events are keyed so that a repeat overwrites the first.
EVENTS = Bucket("feedback", Event)
OPEN_QUESTIONS = Bucket("open-questions", OpenQuestion)  # Each session has a bucket, keyed by message id.


def put_event(tx: Transaction, key: str, event: Event) -> None:
    tx.put(EVENTS, key, event, expires=clock.now() + KEPT_DAYS * clock.DAY)


def put_question(tx: Transaction, question: OpenQuestion) -> None:
    bucket = OPEN_QUESTIONS.of(question.place.session)
    if question.reasons:
        tx.put(bucket, question.message_id, question, expires=question.at + KEPT_DAYS * clock.DAY)
    else:
        tx.delete(bucket, question.message_id)


def ratings(store: Store, start: float, workspace: str | None) -> Ratings:
    events = {
        key: each
        for _, key, each in EVENTS.scan(store)
        if each.at >= start and workspace in (None, each.workspace)
    }
    kinds = Counter[str](each.kind for each in events.values())
    counts = {"answers": kinds["answer"]} | {kind: kinds[kind] for kind in ("up", *get_args(Reason))}
    tx = Transaction(store)  # It only reads, so it is never committed.
    recent = (each for _, _, each in OPEN_QUESTIONS.scan(store) if each.at >= start)
    here = (each for each in recent if workspace in (None, each.place.workspace_key))
    questions = [each for each in here if not is_removed(tx, each.place)]
    return Ratings(counts, sorted(questions, key=lambda each: -each.at), _by_day(events))


def _by_day(events: Mapping[str, Event]) -> dict[str, Counter[str]]:
    days: defaultdict[str, Counter[str]] = defaultdict(Counter)
    answered: dict[tuple[str, str], float] = {}
    missed: dict[tuple[str, str], float] = {}
    for key, event in events.items():
        days[event.kind][clock.day_of(event.at)] += 1
        if event.kind == "answer":
            answered[event.session, event.message_id] = event.at
        elif event.kind in get_args(Reason):
            # An event from format 2 names no question, but its key ends in the id of its turn.
            missed[event.session, event.message_id or key.partition(" ")[2]] = event.at
    without_person = Counter(clock.day_of(at) for each, at in answered.items() if each not in missed)
    without_person -= Counter(clock.day_of(at) for (session, _), at in missed.items() if not session)
    days["without_person"] = without_person
    days["missed"] = Counter(clock.day_of(answered.get(each, at)) for each, at in missed.items())
    return dict(days)


def close_questions(store: Store, is_answered: Callable[[OpenQuestion], bool]) -> None:
    """Takes questions off the report. This scans the store, so call it in a thread."""
    closed = [(session, key) for session, key, each in OPEN_QUESTIONS.scan(store) if is_answered(each)]

    def close(tx: Transaction) -> None:
        for session, key in closed:
            tx.delete(OPEN_QUESTIONS.of(session), key)

    store.transact(close)
