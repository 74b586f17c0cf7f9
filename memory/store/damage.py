"""A record that cannot be read is set aside, so that everything else keeps working."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from memory.store.base import Bucket, Record, Transaction


@dataclass(frozen=True)
class Damaged:
    bucket: str
    key: str
    stored: str  # This is the value as it was found.
    found_at: float
    due: float | None = None

    @property
    def name(self) -> str:
        return f"{self.bucket} {self.key}".strip()

    @property
    def owner(self) -> str:
        """What was given to `Bucket.of`."""
        return self.bucket.partition("/")[2]


DAMAGED = Bucket("damaged", Damaged)

Repair = Callable[[Transaction, Damaged], None]
_repairs: dict[str, Repair] = {}


def repairs(*buckets: Bucket[Any]) -> Callable[[Repair], Repair]:
    """Declare how to do without a damaged record that others depend on, or that holds a restriction.

    The function runs in the commit that sets the record aside. A record without a repair is simply absent.
    """

    def declare(repair: Repair) -> Repair:
        _repairs.update((bucket.name, repair) for bucket in buckets)
        return repair

    return declare


def is_json(text: str) -> bool:
    try:
        from_json(text, cache_strings=False)
    except (ValueError, TypeError):  # The latter is for bytes that were not UTF-8.
        return False
    return True


def as_damaged(record: Record) -> Record:
    """The record that keeps a damaged one. It expires when that would have."""
    stored = (record.value or "").encode(errors="surrogateescape").decode(errors="backslashreplace")
    damaged = Damaged(record.bucket, record.key, stored, time.time(), record.due)
    key = f"{damaged.name} {hashlib.sha256(stored.encode()).hexdigest()[:8]}"
    return Record(DAMAGED.name, key, DAMAGED.codec.dump_json(damaged).decode(), expires=record.expires)


def set_aside(tx: Transaction, record: Record) -> None:
    """Move a record to DAMAGED and repair what depends on it, unless it has changed since it was read."""
    kept = as_damaged(record)
    tx.write(record._replace(value=None), expected=record.value)
    tx.write(kept, expected=tx.store.get(*kept[:2]))
    if repair := _repairs.get(record.bucket.partition("/")[0]):
        repair(tx, DAMAGED.codec.validate_json(kept.value or ""))
