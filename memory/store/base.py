"""The narrow interface that SQLite and Redis implement, and typed transactions on top of it."""

from __future__ import annotations

import asyncio
import json
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")
R = TypeVar("R")

Address = tuple[str, str]  # An address is a bucket's name and a key.

MAX_CONFLICTS = 200
BATCH_RECORDS, BATCH_CHARACTERS = 500, 2_000_000
ENCRYPTED_PREFIX = "~aes:"  # Every encrypted value starts with this, and no JSON does.


class StoreUnavailable(Exception):
    """The store cannot be read or written for now: it is away, locked or full. Try again later."""

    is_transient = True  # Callers that do not import the store check this attribute.


class StoreFull(StoreUnavailable):
    """Redis has reached its memory limit, or SQLite's disk has no space left. Reads still work."""


class NewerFormat(Exception):
    """The data was written by a later release."""


class WrongKey(Exception):
    """The data is encrypted, and the key is missing or is another one."""


class Record(NamedTuple):
    bucket: str
    key: str
    value: str | None  # None deletes the record.
    due: float | None = None
    expires: float | None = None


def batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record.value or "")
        if len(batch) == BATCH_RECORDS or size > BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Space(NamedTuple):
    """The store's size in bytes. `free` is None if the server has no limit, or does not tell it."""

    used: int
    free: int | None


class Bucket(Generic[T]):
    """A named set of records of one type, stored as JSON."""

    def __init__(self, name: str, shape: type[T]) -> None:
        self.name = name
        self._codec = cache(lambda: TypeAdapter(shape))  # Adapters are slow to build, and many go unused.

    @property
    def codec(self) -> TypeAdapter[T]:
        return self._codec()

    def of(self, owner: str) -> Bucket[T]:
        """The bucket of this kind that belongs to one session, person or audience."""
        owned: Bucket[T] = object.__new__(Bucket)
        owned.name, owned._codec = f"{self.name}/{owner}", self._codec
        return owned

    def scan(self, store: Store, first_owner: str = "") -> Iterator[tuple[str, str, T]]:
        """Yield each record's owner, key and value, for all owners. This is too slow for use in a turn."""
        for record in store.dump_json(self.name):
            owner = record.bucket[len(self.name) + 1 :]
            if f"{record.bucket}/".startswith(f"{self.name}/") and owner >= first_owner:
                yield owner, record.key, self.codec.validate_json(record.value or "")


META = Bucket("meta", int)  # It describes the store itself, and is never encrypted.
# With this key in META, only the bot purges expired records, since only it checks the machine's clock.
PURGED_BY_BOT = "purged-by-bot"


class Store(ABC):
    """Text records in buckets. Every method is thread-safe and may raise `StoreUnavailable`."""

    location: str  # This is shown to people, and never holds a password.
    is_embedded = False  # An embedded store is in files on this machine, not on a server.
    is_encrypted = False  # If true, new values are encrypted. Bucket names and keys never are.

    def __init__(self, threads: int) -> None:
        self.threads = threads
        # The store has its own threads, so that slow tools in the default pool cannot hold up a commit.
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="store")

    @abstractmethod
    def get(self, bucket: str, key: str) -> str | None: ...

    @abstractmethod
    def read(self, bucket: str) -> dict[str, str]:
        """A whole bucket, in key order."""

    @abstractmethod
    def count(self, bucket: str) -> int: ...

    @abstractmethod
    def due(self, bucket: str, until: float, limit: int) -> list[str]:
        """The keys whose due time is at most `until`, earliest first."""

    @abstractmethod
    def commit(self, writes: Sequence[Record], expected: Mapping[Address, str | None]) -> bool:
        """Write everything if each record has its expected value (None for absent). Else write nothing."""

    @abstractmethod
    def replace_all(self, records: Iterable[Record]) -> None:
        """Replace all that the store holds, holding few records in memory. On an error, nothing changes."""

    @abstractmethod
    def purge(self, now: float, limit: int = 1000) -> int:
        """Delete expired records and return how many. Until then, they can still be read."""

    @abstractmethod
    def dump(self, prefix: str = "") -> Iterator[Record]:
        """Yield every record whose bucket starts with `prefix`. This is too slow for use in a turn."""

    @abstractmethod
    def scrub(self) -> bool:
        """Remove deleted text from the store's files. Return False if some may remain for now.

        It can take long, while other work goes on. Give it a thread of its own, not `offload`.
        """

    def get_json(self, bucket: str, key: str) -> str | None:
        """Like `get`, but a value that is not JSON counts as damaged. Only so does plain data show damage."""
        return self.get(bucket, key)

    def dump_json(self, prefix: str = "") -> Iterator[Record]:
        """Like `dump`, with the check of `get_json`."""
        return self.dump(prefix)

    def space(self) -> Space:
        return Space(0, None)

    def empty_log(self) -> bool:
        """Empty the write-ahead log, which holds most deleted text. Return False if that failed."""
        return False

    def sync(self) -> None:  # noqa: B027
        """Wait until past commits would survive a power cut. A server handles that itself."""

    def needs_encrypting(self) -> bool:
        """Whether the store has a key, but some values are still plain or under an earlier key."""
        return False

    def verify(self) -> None:  # noqa: B027
        """Read the whole file, and raise `StoreUnavailable` if it is damaged. A server checks its own."""

    def check_writes(self) -> None:
        """Raise `StoreUnavailable` if the store is full or read-only, which only a real write shows."""
        self.commit([Record(META.name, "checked", str(time.time_ns()))], {})

    def close(self) -> None:
        self._threads.shutdown()

    def transact(self, work: Callable[[Transaction], R]) -> R:
        """Run `work` and commit its writes. It runs again if another writer got in between."""
        for conflicts in range(MAX_CONFLICTS):
            tx = Transaction(self)
            result = work(tx)
            if tx.commit():
                return result
            time.sleep(random.uniform(0, min(conflicts, 20) / 1000))
        raise StoreUnavailable("too many writers are changing the same record")

    async def atransact(self, work: Callable[[Transaction], R]) -> R:
        return await self.offload(lambda: self.transact(work))

    async def offload(self, call: Callable[[], R]) -> R:
        """Run a short piece of store work off the event loop."""
        # The thread gets the caller's context variables, as it would with `asyncio.to_thread`.
        return await asyncio.get_running_loop().run_in_executor(self._threads, copy_context().run, call)


class Transaction:
    """Buffers writes, and commits them only if every record fetched with `get` is unchanged."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._expected: dict[Address, str | None] = {}
        self._writes: dict[Address, Record] = {}
        self._callbacks: list[Callable[[], object]] = []

    def get(self, bucket: Bucket[T], key: str) -> T | None:
        address = (bucket.name, key)
        if address in self._writes:
            text = self._writes[address].value
        elif address in self._expected:
            text = self._expected[address]
        else:
            text = self._expected[address] = self.store.get(*address)
        return None if text is None else self._parse(bucket, key, text)

    def read(self, bucket: Bucket[T]) -> dict[str, T]:
        """Read a bucket in key order. To detect conflicts, also `get` a record that its writers change."""
        pending = {key: write.value for (name, key), write in self._writes.items() if name == bucket.name}
        texts = sorted({**self.store.read(bucket.name), **pending}.items())
        values = ((key, self._parse(bucket, key, text)) for key, text in texts if text is not None)
        return {key: value for key, value in values if value is not None}

    def _parse(self, bucket: Bucket[T], key: str, text: str) -> T | None:
        try:
            return bucket.codec.validate_json(text)
        except ValueError:
            # The store sets a damaged record aside. Sound JSON of the wrong shape is a bug, and fails again.
            checked = self._expected[bucket.name, key] = self.store.get_json(bucket.name, key)
            if (bucket.name, key) in self._writes:
                raise
            return None if checked is None else bucket.codec.validate_json(checked)

    def put(
        self, bucket: Bucket[T], key: str, value: T, *, due: float | None = None, expires: float | None = None
    ) -> None:
        try:
            data = bucket.codec.dump_json(value)
        except ValueError:  # JSON from a platform or a model can hold a lone surrogate, but UTF-8 cannot.
            plain = bucket.codec.dump_python(value, mode="json")
            data = json.dumps(plain, ensure_ascii=False).encode(errors="replace")
        self._writes[bucket.name, key] = Record(bucket.name, key, data.decode(), due, expires)

    def write(self, record: Record, *, expected: str | None) -> None:
        """Write a record's text as it is, provided that the store still has the expected text."""
        self._writes[record[:2]], self._expected[record[:2]] = record, expected

    def delete(self, bucket: Bucket[T], key: str) -> None:
        self._writes[bucket.name, key] = Record(bucket.name, key, None)

    def empty(self, bucket: Bucket[T]) -> None:
        for key in self.read(bucket):
            self.delete(bucket, key)

    def on_commit(self, callback: Callable[[], object]) -> None:
        """Call back, in the committing thread, once the writes have landed."""
        self._callbacks.append(callback)

    def commit(self) -> bool:
        if self._writes and not self.store.commit(list(self._writes.values()), self._expected):
            return False
        for callback in self._callbacks:
            callback()
        return True
