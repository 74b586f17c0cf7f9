"""How each kind of stored record is exported, erased and expired. A test fails for a bucket that has none."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol, TypeVar

from bots.chat import Place
from bots.sessions.removals import Area
from memory.store import Bucket, Store, Transaction

R = TypeVar("R")

# Given a record's place, this returns the same place to keep it, another to move it, or None to delete it.
Relocation = Callable[[Place], Place | None]


@dataclass(frozen=True, kw_only=True)
class RecordKind:
    """`export` and `erase` take a person's key. They are None only where nobody's words are held."""

    buckets: tuple[Bucket[Any], ...]
    holds: str  # This and `lasts` become a row of docs/reference.md.
    lasts: str
    export: Callable[[str], Awaitable[Mapping[str, object]]] | None  # It returns sections of the export.
    erase: Callable[[str], Awaitable[object]] | None  # It returns a true value if it removed any text.
    expire: Callable[[float], Awaitable[object]] | None = None  # Use it where `expires=` is not enough.
    people: Callable[[], Collection[str]] | None = None  # It lists people who may never have used the bot.
    # The next two are for records that belong to a place. Both run in a thread, may scan, and may run twice.
    relocate: Callable[[Relocation], object] | None = None  # It moves or deletes each record, as told.
    hide: Callable[[Area], object] | None = None  # It is called when `is_removed` may have changed there.


def bookkeeping(*buckets: Bucket[Any], holds: str, lasts: str) -> RecordKind:
    """Declare records that hold ids, counts and times, but nobody's name or words."""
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
    """`Authored` records in `bucket.of(session)`. Each is deleted with its message, author or session."""

    bucket: Bucket[Any]
    holds: str
    export_as: str  # The export lists the records under this name, in each conversation.
    exported: Callable[[Transaction, str, str, Any], object] = lambda tx, session, key, record: asdict(record)
    bodies: tuple[Bucket[Any], ...] = ()  # These hold a record's large parts, under the same session and key.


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
        """Delete the session's records that match, and return whether there were any."""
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
