"""Search over passages of text, by words and by meaning. Who may see which source is the caller's to say."""

from pathlib import Path

from memory.search.database import Database
from memory.search.engine import Engine
from memory.search.passages import Hit, Passage, Query, SearchUnavailable

__all__ = ["Database", "Engine", "Hit", "Passage", "Query", "SearchUnavailable", "open_database"]


def open_database(where: Path | str, key: str = "") -> Database:
    """A SQLite file, which `key` encrypts, or the PostgreSQL server at a URL."""
    if isinstance(where, Path):
        from memory.search.sqlite import SqliteDatabase

        return SqliteDatabase(where, key)
    from memory.search.postgres import PostgresDatabase

    return PostgresDatabase(where)
