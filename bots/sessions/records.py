"""How each kind of stored record is exported, erased and expired. A test fails for a bucket that has none."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol, TypeVar

from bots.chat import Place
from bots.sessions.removals import Area
from memory.store import Bucket, Store, Transaction

R = TypeVar("R")

# Given a record's place, it says where the record belongs now: there, elsewhere, or (None) nowhere.
Relocation = Callable[[Place], Place | None]


@dataclass(frozen=True, kw_only=True)
class RecordKind:
    """`export` and `erase` take a person's key. They are None only where nobody's words are held."""

    buckets: tuple[Bucket[Any], ...]
    holds: str  # this and `lasts` become a row of docs/architecture.md
    lasts: str
    export: Callable[[str], Awaitable[Mapping[str, object]]] | None  # gives sections of the export
    erase: Callable[[str], Awaitable[object]] | None  # gives something true if it removed words
    expire: Callable[[float], Awaitable[object]] | None = None  # for what `expires=` cannot do
    people: Callable[[], Collection[str]] | None = None  # where it may hold some who never spoke to the bot
    # For records that belong to a place. Both run in a thread, may scan, and may run again.
    relocate: Callable[[Relocation], object] | None = None  # asks about each record, and moves or deletes it
    hide: Callable[[Area], object] | None = None  # `is_removed` may have changed for the places in the area


def bookkeeping(*buckets: Bucket[Any], holds: str, lasts: str) -> RecordKind:
    """Records that hold ids, counts and times, but nobody's name or words."""
    return RecordKind(buckets=buckets, holds=holds, lasts=lasts, export=None, erase=None)


def in_transaction(store: Store, work: Callable[[Transaction, str], R]) -> Callable[[str], Awaitable[R]]:
    return lambda person: store.atransact(lambda tx: work(tx, person))


class Authored(Protocol):
    @property
    def person(self) -> str: ...
    @property
    def message_id(self) -> str: ...
    @property
    def at(self) -> float: ...


@dataclass(frozen=True, kw_only=True)
class SessionRecordKind:
    """`Authored` records in `bucket.of(session)`. Each goes with its message, author and conversation."""

    bucket: Bucket[Any]
    holds: str
    export_as: str  # its list in each conversation of the export
    exported: Callable[[Transaction, str, str, Any], object] = lambda tx, session, key, record: asdict(record)
    bodies: tuple[Bucket[Any], ...] = ()  # large parts, kept apart under the same session and key


@dataclass
class Records:
    """Every kind that the core and the features declare."""

    kinds: list[RecordKind] = field(default_factory=list)
    session_kinds: list[SessionRecordKind] = field(default_factory=list)

    def add(self, kind: RecordKind | SessionRecordKind) -> None:
        if isinstance(kind, RecordKind):
            self.kinds.append(kind)
        else:
            self.session_kinds.append(kind)

    def in_session(self, tx: Transaction, session: str) -> list[Authored]:
        return [each for kind in self.session_kinds for each in tx.read(kind.bucket.of(session)).values()]

    def remove(self, tx: Transaction, session: str, is_gone: Callable[[Authored], bool]) -> bool:
        """Whether any of the session's records went."""
        gone = [
            (kind, key)
            for kind in self.session_kinds
            for key, record in tx.read(kind.bucket.of(session)).items()
            if is_gone(record)
        ]
        for kind, key in gone:
            for bucket in (kind.bucket, *kind.bodies):
                tx.delete(bucket.of(session), key)
        return bool(gone)
