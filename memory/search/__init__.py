"""Searches passages of text, by words and by meaning. The caller decides who may see which source."""

from pathlib import Path

from memory.search.database import Database
from memory.search.engine import Engine
from memory.search.passages import Hit, IndexLost, Passage, Query, SearchUnavailable, ServerAway

__all__ = [
    "Database",
    "Engine",
    "Hit",
    "IndexLost",
    "Passage",
    "Query",
    "SearchUnavailable",
    "ServerAway",
    "open_database",
]


def open_database(where: Path | str, key: str = "") -> Database:
    """Open a SQLite file, which `key` encrypts, or the PostgreSQL server at a URL."""
    if isinstance(where, Path):
        from memory.search.sqlite import SqliteDatabase

        return SqliteDatabase(where, key)
    from memory.search.postgres import PostgresDatabase

    return PostgresDatabase(where)
