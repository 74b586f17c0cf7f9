"""Where facts lie in the store. Each audience has a copy on its shelf, so recall reads no one else's."""

from memory.facts.audience import Fact
from memory.scope import Scope
from memory.store import Bucket, Transaction

FACTS = Bucket("facts", Fact)  # of a shelf, by id
OWNERS = Bucket("fact-owners", str)  # by id; due at the fact's date, for retention
SESSIONS = Bucket("fact-sessions", str)  # of a session: owners by id
REVISIONS = Bucket("fact-revisions", int)  # by shelf

FactBucket = Bucket[Fact]


def owned() -> FactBucket:
    """Everyone's own shelves, on which each fact lies exactly once."""
    return FACTS.of("person")


def own(person: str) -> FactBucket:
    return owned().of(person)


def room(place: str) -> FactBucket:
    return FACTS.of(f"place/{place}")


def pins(workspace: str) -> FactBucket:
    return FACTS.of(f"pinned/{workspace}")


def shared(workspace: str, person: str) -> FactBucket:
    return FACTS.of(f"shared/{workspace}/{person}")


def around(scope: Scope) -> list[FactBucket]:
    """The buckets that can hold a fact for this scope."""
    if scope.is_dm:
        return [own(scope.person), pins(scope.workspace)]
    return [room(scope.place), shared(scope.workspace, scope.person), pins(scope.workspace)]


def holding(fact: Fact) -> list[FactBucket]:
    buckets = [own(fact.owner), *(shared(workspace, fact.owner) for workspace in fact.shared_with)]
    if fact.pinned:
        return [*buckets, pins(fact.workspace)]
    return buckets if fact.in_dm else [*buckets, room(fact.place)]


def claim(tx: Transaction, shelf: FactBucket) -> dict[str, Fact]:
    """Read a shelf so that, of two transactions that claim it, one runs again."""
    tx.put(REVISIONS, shelf.name, (tx.get(REVISIONS, shelf.name) or 0) + 1)
    return tx.read(shelf)


def get(tx: Transaction, fact_id: str) -> Fact | None:
    """The fact as it stands. The transaction runs again if it changes."""
    owner = tx.get(OWNERS, fact_id)
    return None if owner is None else tx.get(own(owner), fact_id)


def put(tx: Transaction, fact: Fact) -> None:
    for shelf in holding(fact):
        tx.put(shelf, fact.id, fact)
    tx.put(OWNERS, fact.id, fact.owner, due=fact.at)
    if fact.session:
        tx.put(SESSIONS.of(fact.session), fact.id, fact.owner)


def remove(tx: Transaction, fact_id: str) -> Fact | None:
    if fact := get(tx, fact_id):
        for shelf in holding(fact):
            tx.delete(shelf, fact_id)
        tx.delete(SESSIONS.of(fact.session), fact_id)
    tx.delete(OWNERS, fact_id)
    return fact
