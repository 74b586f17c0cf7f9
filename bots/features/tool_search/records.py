"""The tools that a conversation has found."""

from dataclasses import dataclass

from bots.agent.context import TurnContext
from memory.store import Bucket, Transaction

MAX_FOUND = 20


@dataclass
class Found:
    person: str
    message_id: str
    at: float
    rank: int  # higher for a later find, and within one for a better match


FOUND = Bucket("found-tools", Found)  # of a session, by the tool's name


def found_names(tx: Transaction, session: str) -> list[str]:
    """Those that are most worth keeping first."""
    found = tx.read(FOUND.of(session))
    return sorted(found, key=lambda name: -found[name].rank)


def keep_found(tx: Transaction, turn: TurnContext, names: list[str]) -> None:
    bucket, to = FOUND.of(turn.place.session), turn.claim.attempt.to
    top = max((each.rank for each in tx.read(bucket).values()), default=0)
    for rank, name in enumerate(reversed(names), start=top + 1):
        tx.put(bucket, name, Found(turn.person.key, to.id, to.sent_at, rank))
    for name in found_names(tx, turn.place.session)[MAX_FOUND:]:
        tx.delete(bucket, name)
