"""The index's tables, in SQL that both SQLite and PostgreSQL take. A subclass for each adds the rest."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from typing import Any

import numpy as np

from memory.search.passages import IndexedSource, Passage, SearchUnavailable
from memory.search.terms import terms_of
from memory.search.vectors import SOURCE_BITS, Ids, Quantised

# An index in an older format is emptied, and read again from its sources. Format 1 may hold secrets.
FORMAT = 3
BATCH_ROWS = 500
MIN_BACKLOG = 50  # A few new messages are always waiting for their vectors, and do not count as one.

Sql = Callable[..., list[Any]]  # It runs a statement with its `?` values, and returns the rows.

TABLES = ("search_meta", "search_sources", "search_passages", "search_terms", "search_vectors")
CREATE_META_SQL = "CREATE TABLE IF NOT EXISTS search_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)"
SCHEMA = """
CREATE TABLE search_sources (
    name TEXT PRIMARY KEY, number INTEGER NOT NULL UNIQUE, size INTEGER NOT NULL, state TEXT NOT NULL
);
CREATE TABLE search_passages (
    id {id} PRIMARY KEY, source INTEGER NOT NULL, item TEXT NOT NULL, text TEXT NOT NULL, title TEXT NOT NULL,
    thread TEXT NOT NULL, at DOUBLE PRECISION NOT NULL, author TEXT NOT NULL, name TEXT NOT NULL,
    address TEXT NOT NULL, version TEXT NOT NULL, page_title TEXT NOT NULL, anchor TEXT NOT NULL,
    part INTEGER NOT NULL, parts INTEGER NOT NULL, before TEXT NOT NULL, repeated INTEGER NOT NULL,
    embedded INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX search_by_item ON search_passages (item, source);
CREATE INDEX search_by_thread ON search_passages (source, thread, at, id);
CREATE INDEX search_by_time ON search_passages (source, at, id);
CREATE INDEX search_by_author ON search_passages (author);
CREATE INDEX search_unembedded ON search_passages (at) WHERE embedded = 0
"""
PASSAGE_FIELDS = tuple(each.name for each in fields(Passage) if each.name not in ("source", "id"))
SELECT_SQL = (
    f"SELECT (SELECT name FROM search_sources WHERE number = p.source), {', '.join(PASSAGE_FIELDS)}, id"
    " FROM search_passages p"
)


class Database(ABC):
    """Every method blocks, is thread-safe, and may raise `SearchUnavailable`."""

    location: str  # This is shown to people, and never holds a password.
    schema: str
    was_damaged = False  # It could not be read when it was opened, so it was emptied.

    @abstractmethod
    def reading(self) -> AbstractContextManager[Sql]: ...

    @abstractmethod
    def writing(self) -> AbstractContextManager[Sql]:
        """Open a transaction that excludes all other writers. Nested reads and writes join it."""

    @abstractmethod
    def with_term(self, term: str) -> Ids:
        """The passages that have the term, in all sources."""

    @abstractmethod
    def nearest(self, vector: Quantised, sources: Ids, among: Ids | None, limit: int) -> Ids:
        """The passages whose vectors have the opposite sign to this one in the fewest dimensions."""

    @abstractmethod
    def _scrub(self) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _has_tables(self) -> bool: ...

    @abstractmethod
    def _ids(self, query: str) -> Ids: ...

    @abstractmethod
    def _insert(self, rows: Sequence[tuple[object, ...]], terms: Mapping[int, list[str]]) -> None: ...

    @abstractmethod
    def _insert_vectors(self, vectors: Mapping[int, Quantised]) -> None: ...

    @abstractmethod
    def _delete_terms(self, ids: Sequence[int]) -> None: ...

    def _vectors_changed(self) -> None:  # noqa: B027
        """A subclass that caches vectors drops them here, after they were deleted."""

    def _slowly(self) -> AbstractContextManager[object]:
        """Inside a write, allow for statements that change every row."""
        return nullcontext()

    def verify(self) -> None:  # noqa: B027
        """Read the whole index, and raise `IndexLost` if it is damaged. A server checks its own files."""

    def _prepare(self) -> None:
        # An index that is ready is opened without the write lock, which another process may hold for long.
        if not (self._has_tables() and self._meta("format") == str(FORMAT)):
            self._create_tables()
        if self._meta("upgraded") and self.scrub():
            self._meta("upgraded", "")

    def _create_tables(self) -> None:
        with self.writing() as sql:
            sql(CREATE_META_SQL)
            found = int(self._meta("format") or 0)
            if found > FORMAT:
                raise SearchUnavailable(f"{self.location} was written by a newer twiceshy. Upgrade this one")
            if found < FORMAT:
                for table in TABLES:
                    sql(f"DROP TABLE IF EXISTS {table}")
                for statement in (CREATE_META_SQL, *self.schema.split(";")):
                    sql(statement)
                self._meta("format", str(FORMAT))
                if found:  # These marks make sure that the old data is scrubbed, even after a crash.
                    self._meta("removals", "1")
                    self._meta("upgraded", "1")

    def sources(self) -> dict[str, IndexedSource]:
        with self.reading() as sql:
            rows = sql("SELECT name, number, size, state FROM search_sources")
        return {name: IndexedSource(*rest) for name, *rest in rows}

    def source(self, name: str) -> IndexedSource | None:
        with self.reading() as sql:
            rows = sql("SELECT number, size, state FROM search_sources WHERE name = ?", name)
        return IndexedSource(*rows[0]) if rows else None

    def note(self, source: str, state: str) -> None:
        with self.writing() as sql:
            sql("UPDATE search_sources SET state = ? WHERE number = ?", state, self._source_number(source))

    def put(self, passages: Iterable[Passage]) -> None:
        """Replace each item's passages. An item whose version is unchanged is left alone."""
        given = list(passages)
        with self.writing() as sql:
            numbers = {source: self._source_number(source) for source in {each.source for each in given}}
            versions = {(each.item, numbers[each.source]): each.version for each in given}
            stale = []
            for items in _batches(list({item for item, _ in versions})):
                marks = ",".join("?" * len(items))
                query = f"SELECT id, item, source, version FROM search_passages WHERE item IN ({marks})"
                for id, item, number, version in sql(query, *items):
                    if version and versions.get((item, number)) == version:
                        del versions[item, number]
                    elif (item, number) in versions:
                        stale.append(id)
            self._delete(stale)
            new = [each for each in given if (each.item, numbers[each.source]) in versions]
            # Ids are never reused. The low bits name the source, so ids alone can be filtered by source.
            last = int(self._meta("passages") or 0)
            self._meta("passages", str(last + len(new)))
            by_id = {n << SOURCE_BITS | numbers[each.source]: each for n, each in enumerate(new, last + 1)}
            rows = [
                (id, numbers[each.source], *(_storable(getattr(each, name)) for name in PASSAGE_FIELDS))
                for id, each in by_id.items()
            ]
            for batch in _batches(rows):  # The terms of a whole document would take many times its size.
                self._insert(batch, {id: terms_of(by_id[id]) for id, *_ in batch})
            self._adjust_sizes(by_id, +1)

    def set_version(self, source: str, item: str, version: str) -> None:
        """Note that the item has a new version with the same text. Its passages keep their vectors."""
        where, values = _where(source, math.inf, {"item": item})
        with self.writing() as sql:
            sql(f"UPDATE search_passages SET version = ? WHERE {where}", version, *values)

    def remove(self, source: str | None = None, *, before: float = math.inf, **equal: str) -> int:
        """Remove the passages whose fields have these values, and return how many."""
        where, values = _where(source, before, equal)
        with self.writing() as sql:
            ids = [id for (id,) in sql(f"SELECT id FROM search_passages WHERE {where}", *values)]
            self._delete(ids)
        return len(ids)

    def drop(self, source: str) -> None:
        with self.writing() as sql:
            self.remove(source)
            sql("DELETE FROM search_sources WHERE name = ?", source)

    def scrub(self) -> bool:
        """Wipe removed passages from the files on disk too. Return False if some may remain for now."""
        if (removals := self._meta("removals")) == self._meta("scrubbed"):
            return True
        if is_clean := self._scrub():
            self._meta("scrubbed", removals)
        return is_clean

    def find(self, source: str | None = None, **equal: str) -> list[Passage]:
        where, values = _where(source, math.inf, equal)
        with self.reading() as sql:
            return [Passage(*row) for row in sql(f"{SELECT_SQL} WHERE {where} ORDER BY at, id", *values)]

    def last_id(self) -> int:
        """An id that is below that of every passage added later, and not below any present one."""
        return (int(self._meta("passages") or 0) + 1 << SOURCE_BITS) - 1

    def authors(self) -> set[str]:
        with self.reading() as sql:
            return {each for (each,) in sql("SELECT DISTINCT author FROM search_passages WHERE author <> ''")}

    def versions(self, source: str) -> dict[str, str]:
        """Map each item of the source to its version."""
        where, values = _where(source, math.inf, {})
        with self.reading() as sql:
            return dict(sql(f"SELECT DISTINCT item, version FROM search_passages WHERE {where}", *values))

    def passages(self, ids: Collection[int]) -> dict[int, Passage]:
        with self.reading() as sql:
            return {row[-1]: Passage(*row) for row in sql(f"{SELECT_SQL} WHERE id IN {sql_list(ids)}")}

    def between(self, sources: Ids, since: float, until: float) -> Ids:
        period = f"at >= {max(since, -1e18):f} AND at < {min(until, 1e18):f}"
        return self._ids(f"SELECT id FROM search_passages WHERE source IN {sql_list(sources)} AND {period}")

    def unembedded(self, embedder: str, limit: int) -> list[Passage]:
        """The newest passages that have no vector. A change of embedder first drops all vectors."""
        if self.embedder() != embedder:
            with self.writing() as sql, self._slowly():
                sql("DELETE FROM search_vectors")
                sql("UPDATE search_passages SET embedded = 0 WHERE embedded = 1")
                self._meta("embedder", embedder)
                self._vectors_changed()
        with self.reading() as sql:
            rows = sql(f"{SELECT_SQL} WHERE embedded = 0 ORDER BY at DESC LIMIT ?", limit)
        return [Passage(*row) for row in rows]

    def count_unembedded(self) -> dict[str, int]:
        """Map each source that has passages without a vector to their number."""
        name = "(SELECT name FROM search_sources WHERE number = p.source)"
        with self.reading() as sql:
            return dict(
                sql(f"SELECT {name}, count(*) FROM search_passages p WHERE embedded = 0 GROUP BY source")
            )

    def lack_vectors(self, ids: Collection[int]) -> bool:
        """Whether any of these passages is still to be embedded."""
        with self.reading() as sql:
            return bool(sql(f"SELECT 1 FROM search_passages WHERE id IN {sql_list(ids)} AND embedded = 0"))

    def has_backlog(self, sources: Ids) -> bool:
        """Whether many of the passages that are next to be embedded are in these sources."""
        waiting = f"SELECT source FROM search_passages WHERE embedded = 0 ORDER BY at DESC LIMIT {BATCH_ROWS}"
        with self.reading() as sql:
            [(count,)] = sql(
                f"SELECT count(*) FROM ({waiting}) AS waiting WHERE source IN {sql_list(sources)}"
            )
        return bool(count >= MIN_BACKLOG)

    def embedder(self) -> str:
        """The name of the embedder that made the stored vectors."""
        return self._meta("embedder")

    def put_vectors(self, embedder: str, vectors: Mapping[int, Quantised]) -> None:
        with self.writing() as sql:
            if self._meta("embedder") == embedder:
                # Only passages that still exist get a vector. One may have been erased while it was embedded.
                ids = sql_list(vectors)
                mark = f"UPDATE search_passages SET embedded = 1 WHERE id IN {ids} AND embedded = 0"
                self._insert_vectors({id: vectors[id] for (id,) in sql(f"{mark} RETURNING id")})

    def vectors(self, ids: Ids) -> dict[int, Quantised]:
        with self.reading() as sql:
            rows = sql(f"SELECT id, vector FROM search_vectors WHERE id IN {sql_list(ids)}")
        return {id: np.frombuffer(vector, np.int8) for id, vector in rows}

    def _delete(self, ids: Sequence[int]) -> None:
        if not ids:
            return
        with self.writing() as sql:
            self._delete_terms(ids)
            for batch in _batches(ids):
                sql(f"DELETE FROM search_passages WHERE id IN {sql_list(batch)}")
                sql(f"DELETE FROM search_vectors WHERE id IN {sql_list(batch)}")
            self._adjust_sizes(ids, -1)
            self._meta("removals", str(int(self._meta("removals") or 0) + 1))

    def _adjust_sizes(self, ids: Iterable[int], sign: int) -> None:
        with self.writing() as sql:
            for number, count in Counter(id % (1 << SOURCE_BITS) for id in ids).items():
                sql("UPDATE search_sources SET size = size + ? WHERE number = ?", sign * count, number)

    def _source_number(self, source: str) -> int:
        with self.writing() as sql:
            if rows := sql("SELECT number FROM search_sources WHERE name = ?", source):
                return int(rows[0][0])
            # A dropped source's number is not reused, since a running search may still have access to it.
            number = int(self._meta("sources") or 0) + 1
            if number >> SOURCE_BITS:
                raise SearchUnavailable(f"{self.location} has run out of source numbers. Delete it")
            self._meta("sources", str(number))
            sql("INSERT INTO search_sources VALUES (?, ?, 0, '')", source, number)
            return number

    def _meta(self, key: str, value: str | None = None) -> str:
        """Read a value, or set it."""
        if value is None:
            with self.reading() as sql:
                return "".join(value for (value,) in sql("SELECT value FROM search_meta WHERE key = ?", key))
        with self.writing() as sql:
            upsert = "INSERT INTO search_meta VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = ?"
            sql(upsert, key, value, value)
            return value


def sql_list(numbers: Iterable[int | np.int64]) -> str:
    """Write numbers out as an SQL list, since the two databases bind lists differently."""
    return f"({','.join(str(int(each)) for each in numbers) or 'NULL'})"


def _batches(values: Sequence[Any]) -> list[Sequence[Any]]:
    return [values[start : start + BATCH_ROWS] for start in range(0, len(values), BATCH_ROWS)]


def _where(source: str | None, before: float, equal: Mapping[str, str]) -> tuple[str, list[object]]:
    if not equal.keys() <= set(PASSAGE_FIELDS):
        raise TypeError(f"a passage has only these fields: {PASSAGE_FIELDS}")
    tests: dict[str, object] = {f"{name} = ?": value for name, value in equal.items()}
    if source is not None:
        tests["source = (SELECT number FROM search_sources WHERE name = ?)"] = source
    if before < math.inf:
        tests["at < ?"] = before
    return " AND ".join(tests), list(tests.values())


def _storable(value: object) -> object:
    """Replace NUL, which PostgreSQL refuses, and lone surrogates, which both databases refuse."""
    if not isinstance(value, str) or value.isprintable():
        return value
    return value.replace("\0", " ").encode(errors="replace").decode()
