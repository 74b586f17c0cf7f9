"""Where facts are stored. Each audience has a bucket of copies, so recall reads no other audience's."""

from memory.facts.audience import Fact
from memory.scope import Scope
from memory.store import Bucket, Transaction

FACTS = Bucket("facts", Fact)  # Each person and each audience has one, keyed by fact id.
OWNERS = Bucket("fact-owners", str)  # It maps a fact's id to its owner. The due time is the fact's date.
SESSIONS = Bucket("fact-sessions", str)  # Each session has one, which maps fact ids to owners.
REVISIONS = Bucket("fact-revisions", int)  # It counts the calls of `read_for_update` on each bucket.

FactBucket = Bucket[Fact]


def all_owners() -> FactBucket:
    """The parent of every person's own bucket. A scan of it meets each fact exactly once."""
    return FACTS.of("person")


def own(person: str) -> FactBucket:
    return all_owners().of(person)


def of_audience(audience: str) -> FactBucket:
    return FACTS.of(f"place/{audience}")


def pins(workspace: str) -> FactBucket:
    return FACTS.of(f"pinned/{workspace}")


def all_shared() -> FactBucket:
    return FACTS.of("shared")


def shared(workspace: str, person: str) -> FactBucket:
    return all_shared().of(f"{workspace}/{person}")


def for_scope(scope: Scope) -> list[FactBucket]:
    if scope.is_dm:
        return [own(scope.person), pins(scope.workspace)]
    return [of_audience(scope.audience), shared(scope.workspace, scope.person), pins(scope.workspace)]


def holding_fact(fact: Fact) -> list[FactBucket]:
    buckets = [own(fact.owner), *(shared(workspace, fact.owner) for workspace in fact.shared_with)]
    if fact.pinned:
        return [*buckets, pins(fact.workspace)]
    return buckets if fact.in_dm else [*buckets, of_audience(fact.place)]


def read_for_update(tx: Transaction, bucket: FactBucket) -> dict[str, Fact]:
    """Read a bucket. If two transactions do so at once, one of them conflicts and runs again."""
    tx.put(REVISIONS, bucket.name, (tx.get(REVISIONS, bucket.name) or 0) + 1)
    return tx.read(bucket)


def get(tx: Transaction, fact_id: str) -> Fact | None:
    """Fetch a fact. The transaction runs again if the fact changes before the commit."""
    owner = tx.get(OWNERS, fact_id)
    return None if owner is None else tx.get(own(owner), fact_id)


def put(tx: Transaction, fact: Fact) -> None:
    for bucket in holding_fact(fact):
        tx.put(bucket, fact.id, fact)
    tx.put(OWNERS, fact.id, fact.owner, due=fact.at)
    if fact.session:
        tx.put(SESSIONS.of(fact.session), fact.id, fact.owner)


def remove(tx: Transaction, fact_id: str) -> Fact | None:
    if fact := get(tx, fact_id):
        for bucket in holding_fact(fact):
            tx.delete(bucket, fact_id)
        tx.delete(SESSIONS.of(fact.session), fact_id)
    tx.delete(OWNERS, fact_id)
    return fact
