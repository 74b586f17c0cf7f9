"""A view of a store that reads its records as they are now, and keeps every write in memory."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from memory.store.base import Address, Record, Store


class OverlayStore(Store):
    """Nothing reaches the store below. Its buckets named in `hidden` look empty, for every owner."""

    def __init__(self, below: Store, hidden: Sequence[str] = ()) -> None:
        super().__init__(below.threads)
        self.location, self.is_embedded = below.location, below.is_embedded
        self._below = below
        self._hidden = tuple(f"{name}/" for name in hidden)
        self._written: defaultdict[str, dict[str, Record]] = defaultdict(dict)  # This has deletions too.
        self._lock = threading.RLock()

    def get(self, bucket: str, key: str) -> str | None:
        with self._lock:
            if record := self._written[bucket].get(key):
                return record.value
        return self._below.get(bucket, key) if self._shows(bucket) else None

    def read(self, bucket: str) -> dict[str, str]:
        below = self._below.read(bucket) if self._shows(bucket) else {}
        values = below | {key: each.value for key, each in self._written_in(bucket).items()}
        return {key: value for key, value in sorted(values.items()) if value is not None}

    def count(self, bucket: str) -> int:
        return len(self.read(bucket))

    def due(self, bucket: str, until: float, limit: int) -> list[str]:
        records = (each for each in self.dump(bucket) if each.bucket == bucket)
        times = sorted((each.due, each.key) for each in records if each.due is not None)
        return [key for at, key in times if at <= until][:limit]

    def commit(self, writes: Sequence[Record], expected: Mapping[Address, str | None]) -> bool:
        with self._lock:
            if any(self.get(*address) != value for address, value in expected.items()):
                return False
            for record in writes:
                self._written[record.bucket][record.key] = record
            return True

    def replace_all(self, records: Iterable[Record]) -> None:
        raise NotImplementedError("A backup cannot be restored into a view.")

    def purge(self, now: float, limit: int = 1000) -> int:
        return 0

    def dump(self, prefix: str = "") -> Iterator[Record]:
        with self._lock:
            written = {name: dict(each) for name, each in self._written.items() if name.startswith(prefix)}
        for record in self._below.dump(prefix):
            if self._shows(record.bucket) and record.key not in written.get(record.bucket, ()):
                yield record
        for records in written.values():
            yield from (each for each in records.values() if each.value is not None)

    def scrub(self) -> bool:
        return True

    def close(self) -> None:
        super().close()
        self._below.close()

    def _written_in(self, bucket: str) -> dict[str, Record]:
        with self._lock:
            return dict(self._written[bucket])

    def _shows(self, bucket: str) -> bool:
        return not f"{bucket}/".startswith(self._hidden)
