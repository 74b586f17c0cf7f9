"""The default index: a SQLite file of its own, encrypted if it is given a key."""

import hashlib
import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import sqlcipher3  # Python's own SQLite may be too old to take deleted words out of FTS5.
from filelock import FileLock

from memory.search.database import SCHEMA, Database, Sql
from memory.search.passages import IndexLost, SearchUnavailable
from memory.search.vectors import Ids, Quantised, Signs

log = logging.getLogger(__name__)

UNREADABLE_CODES = ("SQLITE_NOTADB", "SQLITE_CORRUPT")
# Some kinds of damage have no code of their own.
DAMAGE_TEXTS = ("Could not decode to UTF-8", "unsupported file format", "invalid fts5 file format")

WRITER_CACHE_KILOBYTES = 2000  # This is SQLite's default. SQLCipher's is four times as much.
SETUP_SQL = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
LOCK_WAIT_SECONDS = 60  # Another process may be rewriting the file after an erase.
READER_WAIT_MS = 2000
# FTS5 takes milliseconds to wipe one row's words. For more rows than this, rewriting them all is quicker.
MAX_WIPED_SINGLY = 300
SECURE_DELETE_SQL = "INSERT INTO search_terms (search_terms, rank) VALUES ('secure-delete', {})"
OPTIMIZE_SQL = "INSERT INTO search_terms (search_terms) VALUES ('optimize')"
REBUILD_SQL = "INSERT INTO search_terms (search_terms) VALUES ('rebuild')"


class SqliteDatabase(Database):
    # The terms arrive already split, so the tokenizer only has to cut at spaces.
    schema = f"""{SCHEMA.format(id="INTEGER")};
        CREATE VIRTUAL TABLE search_terms USING fts5(
            terms, tokenize = "ascii tokenchars '_+#@*'", detail = none, columnsize = 0
        );
        {SECURE_DELETE_SQL.format(1)};
        CREATE TABLE search_vectors (id INTEGER PRIMARY KEY, vector BLOB NOT NULL)"""

    def __init__(self, path: Path, key: str = "") -> None:
        self.location = str(path)
        self._write_lock, self._read_lock, self._signs_lock = (threading.RLock() for _ in range(3))
        self._signs: Signs | None = None
        self._data_version = 0
        self._writing_thread: int | None = None
        self._path, self._key = path, key
        self._inode: int | None = None
        self._checker: Any = None
        # Only one process at a time may create the file, or delete it.
        self._file_lock = FileLock(f"{path}.lock", timeout=LOCK_WAIT_SECONDS)
        try:
            self._open()
        except IndexLost:
            self.was_damaged = True
            self._open()

    def _open(self) -> None:
        self._inode = None
        with self._translating_errors(), ExitStack() as on_failure:
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with self._file_lock:
                if not self._path.exists():
                    self._delete_files()  # An earlier file's log must not be applied to the new one.
                    self._path.touch(mode=0o600)
                self._inode = self._path.stat().st_ino
                self._writer = on_failure.enter_context(closing(_connect(self._path, self._key)))
                self._writer.execute(f"PRAGMA cache_size = -{WRITER_CACHE_KILOBYTES}")
                # With its own connection, a search waits for no write.
                self._reader = on_failure.enter_context(closing(_connect(self._path, self._key)))
                self._prepare()
            on_failure.pop_all()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            if self._is_replaced():
                raise IndexLost(f"{self.location} was deleted, so it is built again")
            try:
                yield
            except (sqlcipher3.Error, UnicodeDecodeError, MemoryError) as error:
                if _is_damage(error, is_encrypted=bool(self._key)):
                    self._discard()
                raise
        except (sqlcipher3.Error, OSError) as error:
            raise SearchUnavailable(f"cannot use {self.location}: {error}") from error

    def _is_replaced(self) -> bool:
        """Another process may have found damage. An open file keeps its inode, so a new file has another."""
        try:
            return self._inode is not None and self._path.stat().st_ino != self._inode
        except FileNotFoundError:
            return True

    def _discard(self) -> NoReturn:
        problem = f"{self.location} has another key or is damaged, so it is built again"
        with self._file_lock:
            if not self._is_replaced():
                log.warning("%s.", problem)
                self._delete_files()
        raise IndexLost(problem) from None  # The database's own message may quote a row.

    def _delete_files(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def verify(self) -> None:
        with self._translating_errors():
            with self._file_lock:  # It has its own connection, so that neither searches nor writes wait.
                checker = self._checker = _connect(self._path, self._key)
            with closing(checker):
                if _run_query(checker, "PRAGMA integrity_check(1)") != [("ok",)]:
                    self._discard()

    @contextmanager
    def reading(self) -> Iterator[Sql]:
        if self._writing_thread == threading.get_ident():
            yield partial(_run_query, self._writer)
            return
        with self._translating_errors(), self._read_lock:
            yield partial(_run_query, self._reader)

    @contextmanager
    def writing(self) -> Iterator[Sql]:
        sql = partial(_run_query, self._writer)
        with self._translating_errors(), self._write_lock:
            if self._writing_thread:
                yield sql
                return
            sql("BEGIN IMMEDIATE")
            self._writing_thread = threading.get_ident()
            try:
                # data_version changes only when another process writes, which outdates the cached signs.
                if (version := sql("PRAGMA data_version")[0][0]) != self._data_version:
                    self._data_version, self._signs = version, None
                yield sql
                sql("COMMIT")
            except BaseException:
                self._writer.rollback()
                self._signs = None
                raise
            finally:
                self._writing_thread = None

    def with_term(self, term: str) -> Ids:
        return self._ids("SELECT rowid AS id FROM search_terms WHERE search_terms MATCH ?", f'"{term}"')

    def nearest(self, vector: Quantised, sources: Ids, among: Ids | None, limit: int) -> Ids:
        signs = self._signs or self._load_signs()
        with self._signs_lock:
            return signs.nearest(vector, sources, among, limit)

    def _scrub(self) -> bool:
        with self._translating_errors(), self._write_lock:
            # FTS5's optimize is quicker, but it can keep the marks of deleted rows, which hold their words.
            self._writer.execute(REBUILD_SQL)
            # Rebalancing leaves stale copies of rows inside pages, where secure_delete does not reach.
            self._writer.executescript("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY")
            self._writer.execute(f"PRAGMA busy_timeout = {READER_WAIT_MS}")
            try:
                [(busy, _, _)] = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self._writer.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")
        return not busy

    def close(self) -> None:
        if self._checker:
            with suppress(sqlcipher3.ProgrammingError):  # The check has ended already.
                self._checker.interrupt()
        with self._write_lock, self._read_lock:
            self._reader.close()
            self._writer.close()

    def _has_tables(self) -> bool:
        with self.reading() as sql:
            return bool(sql("SELECT 1 FROM sqlite_schema WHERE name = 'search_meta'"))

    def _ids(self, query: str, *values: object) -> Ids:
        with self.reading() as sql:  # Fetching one string is several times quicker than a row per id.
            [(ids,)] = sql(f"SELECT group_concat(id) FROM ({query})", *values)
        return np.fromstring(ids or "", np.int64, sep=",")

    def _insert(self, rows: Sequence[tuple[object, ...]], terms: Mapping[int, list[str]]) -> None:
        marks = ",".join("?" * len(rows[0]))
        self._writer.executemany(f"INSERT INTO search_passages VALUES ({marks},0)", rows)
        joined = [(id, " ".join(each)) for id, each in terms.items()]
        self._writer.executemany("INSERT INTO search_terms (rowid, terms) VALUES (?, ?)", joined)

    def _insert_vectors(self, vectors: Mapping[int, Quantised]) -> None:
        rows = [(id, vector.tobytes()) for id, vector in vectors.items()]
        self._writer.executemany("INSERT INTO search_vectors VALUES (?, ?)", rows)
        with self._signs_lock:
            if self._signs:
                self._signs.add(vectors)

    def _delete_terms(self, ids: Sequence[int]) -> None:
        is_many = len(ids) > MAX_WIPED_SINGLY
        if is_many:
            self._writer.execute(SECURE_DELETE_SQL.format(0))
        self._writer.executemany("DELETE FROM search_terms WHERE rowid = ?", [(id,) for id in sorted(ids)])
        if is_many:
            self._writer.execute(OPTIMIZE_SQL)
            self._writer.execute(SECURE_DELETE_SQL.format(1))
        with self._signs_lock:
            if self._signs:
                self._signs.remove(np.array(ids, np.int64))

    def _vectors_changed(self) -> None:
        self._signs = None

    def _load_signs(self) -> Signs:
        with self.writing():  # The write lock keeps vectors from being added during the load.
            if self._signs is None:
                signs, rows = Signs(), self._writer.execute("SELECT id, vector FROM search_vectors")
                while batch := rows.fetchmany(8192):
                    signs.add({id: np.frombuffer(vector, np.int8) for id, vector in batch})
                self._signs = signs
            return self._signs


def _run_query(connection: Any, query: str, *values: object) -> list[Any]:
    return list(connection.execute(query, values).fetchall())


def _is_damage(error: Exception, *, is_encrypted: bool) -> bool:
    if isinstance(error, MemoryError):  # SQLCipher reports some pages that fail their checksum this way.
        return is_encrypted
    has_code = getattr(error, "sqlite_errorname", "").startswith(UNREADABLE_CODES)
    return has_code or isinstance(error, UnicodeDecodeError) or str(error).startswith(DAMAGE_TEXTS)


def _connect(path: Path, key: str) -> Any:
    uri = f"{path.absolute().as_uri()}?mode=rw"  # SQLite would create a missing file that others can read.
    connection = sqlcipher3.connect(
        uri, LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    try:
        connection.execute("PRAGMA cipher_log_level = NONE")  # SQLCipher would report a wrong key on stderr.
        if key:  # The key is hashed to be safe in SQL, because a pragma takes no bound value.
            connection.execute(f"PRAGMA key = '{hashlib.sha256(key.encode()).hexdigest()}'")
        connection.executescript(SETUP_SQL)
    except BaseException:
        connection.close()
        raise
    return connection
