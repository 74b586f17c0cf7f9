"""Finds whether there is an index, and where, without importing any database library."""

from pathlib import Path

from bots.settings import Settings
from memory.store import Bucket, Store

# This names the server in which messages were indexed. A process that cannot erase them there may not start.
SERVER_BUCKET = Bucket("search-server", str)
SERVER_KEY = "location"


def is_configured(settings: Settings) -> bool:
    return bool(settings.bot_docs or settings.bot_search_channels)


def local_file(settings: Settings) -> Path:
    return settings.bot_data_dir / "search.db"


def known_server(store: Store) -> str | None:
    return store.transact(lambda tx: tx.get(SERVER_BUCKET, SERVER_KEY))


def note_server(store: Store, location: str) -> None:
    store.transact(lambda tx: tx.put(SERVER_BUCKET, SERVER_KEY, location))


def forget_server(store: Store) -> None:
    store.transact(lambda tx: tx.delete(SERVER_BUCKET, SERVER_KEY))


def index_exists(settings: Settings, store: Store) -> bool:
    return local_file(settings).exists() or known_server(store) is not None
