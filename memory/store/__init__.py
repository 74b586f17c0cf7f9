"""The only source of truth: records in buckets, in SQLite or Redis."""

import os
from pathlib import Path

from platformdirs import user_data_path

from memory.store.base import (
    META,
    Bucket,
    NewerFormat,
    Record,
    Store,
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
    "Store",
    "StoreUnavailable",
    "Transaction",
    "WrongKey",
    "default_data_dir",
    "open_store",
]

DATABASE = "twiceshy.db"


def default_data_dir() -> Path:
    return user_data_path("twiceshy", appauthor=False)


def open_store(
    data_dir: str | Path | None = None,
    redis_url: str | None = None,
    *,
    verify_tls: bool = True,
    key: str | None = None,
    old_key: str = "",
) -> GuardedStore:
    """`key` encrypts what is written, and defaults to BOT_ENCRYPTION_KEY. It replaces `old_key`."""
    backend: Store
    if redis_url:
        from memory.store.redis import RedisStore  # its client is slow to import

        backend = RedisStore(redis_url, verify_tls=verify_tls)
    else:
        backend = SqliteStore(Path(data_dir or default_data_dir()).expanduser() / DATABASE)
    try:
        key = os.environ.get("BOT_ENCRYPTION_KEY", "") if key is None else key
        store = GuardedStore(backend, key.strip(), old_key.strip())
        migrate(store)
    except Exception:
        backend.close()
        raise
    return store
