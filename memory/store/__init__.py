"""The only source of truth: records in buckets, in SQLite or Redis."""

import os
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_data_path

from memory.store.base import (
    META,
    Bucket,
    NewerFormat,
    Record,
    Space,
    Store,
    StoreFull,
    StoreUnavailable,
    Transaction,
    WrongKey,
)
from memory.store.guarded import GuardedStore
from memory.store.migrations import FORMAT_VERSION, migrate
from memory.store.sqlite import SqliteStore

__all__ = [
    "FORMAT_VERSION",
    "META",
    "Bucket",
    "NewerFormat",
    "Record",
    "Space",
    "Store",
    "StoreFull",
    "StoreUnavailable",
    "Transaction",
    "WrongKey",
    "default_data_dir",
    "open_backend",
    "open_store",
]

DATABASE_FILE = "twiceshy.db"


def default_data_dir() -> Path:
    return user_data_path("twiceshy", appauthor=False)


def open_backend(data_dir: str | Path | None, redis_url: str | None, *, verify_tls: bool) -> Store:
    """Open SQLite or Redis directly, without decrypting or migrating the records."""
    if not redis_url:
        return SqliteStore(Path(data_dir or default_data_dir()).expanduser() / DATABASE_FILE)
    from memory.store.redis import RedisStore  # The Redis client is slow to import.

    store = RedisStore(redis_url, verify_tls=verify_tls)
    try:
        store.refuse_cluster()
    except StoreUnavailable:
        store.close()
        raise
    return store


def open_store(
    data_dir: str | Path | None = None,
    redis_url: str | None = None,
    *,
    verify_tls: bool = True,
    key: str | None = None,
    old_key: str = "",
    wrap: Callable[[Store], Store] = lambda backend: backend,
) -> GuardedStore:
    """Open and migrate the store. `key` defaults to BOT_ENCRYPTION_KEY, and takes over from `old_key`.

    All that is read or written, even by a migration, passes through what `wrap` makes of the backend.
    """
    backend = wrap(open_backend(data_dir, redis_url, verify_tls=verify_tls))
    try:
        key = os.environ.get("BOT_ENCRYPTION_KEY", "") if key is None else key
        store = GuardedStore(backend, key.strip(), old_key.strip())
        migrate(store)
    except Exception:
        backend.close()
        raise
    return store
