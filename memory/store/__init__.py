"""The only source of truth: records in buckets, in SQLite or Redis."""

from pathlib import Path

from platformdirs import user_data_path

from memory.store.base import Bucket, Record, Store, StoreUnavailable, Transaction
from memory.store.sqlite import SqliteStore

__all__ = [
    "FORMAT_VERSION",
    "Bucket",
    "NewerFormat",
    "Record",
    "Store",
    "StoreUnavailable",
    "Transaction",
    "default_data_dir",
    "open_store",
]

FORMAT_VERSION = 1
META = Bucket("meta", int)


class NewerFormat(Exception):
    """The data was written by a later release."""


def default_data_dir() -> Path:
    return user_data_path("twiceshy", appauthor=False)


def open_store(
    data_dir: str | Path | None = None, redis_url: str | None = None, *, verify_tls: bool = True
) -> Store:
    store: Store
    if redis_url:
        from memory.store.redis import RedisStore  # its client is slow to import

        store = RedisStore(redis_url, verify_tls=verify_tls)
    else:
        store = SqliteStore(Path(data_dir or default_data_dir()).expanduser() / "twiceshy.db")
    try:
        store.transact(_check_format)
    except Exception:
        store.close()
        raise
    return store


def _check_format(tx: Transaction) -> None:
    version = tx.get(META, "format")
    if version is None:
        tx.put(META, "format", FORMAT_VERSION)
    elif version > FORMAT_VERSION:
        raise NewerFormat(
            f"The data in {tx.store.location} has format {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Nothing was changed. Upgrade twiceshy, or point it at other data."
        )
