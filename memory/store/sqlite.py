"""The default store: one SQLite file, shared safely by threads and processes."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from memory.store.base import META, Address, Record, Space, Store, StoreFull, StoreUnavailable

# secure_delete zeroes deleted text. NORMAL survives a killed process; a power cut can undo the last commits.
# A record is in exactly one of the two tables. `unscrubbed` is empty except during a scrub, which swaps them.
SETUP_SQL = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
""" + "".join(
    f"""
    CREATE TABLE IF NOT EXISTS {table} (
        bucket TEXT NOT NULL, key TEXT NOT NULL, due REAL, expires REAL, value TEXT NOT NULL,
        PRIMARY KEY (bucket, key)
    );
    CREATE INDEX IF NOT EXISTS by_due{suffix} ON {table} (bucket, due) WHERE due IS NOT NULL;
    CREATE INDEX IF NOT EXISTS by_expiry{suffix} ON {table} (expires) WHERE expires IS NOT NULL;
    """
    for table, suffix in (("records", ""), ("unscrubbed", "_2"))
)
DAMAGE_CODES = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
DAMAGED_ERROR = (
    "{file} is damaged. Stop the bot, move that file away together with its -wal and -shm files, "
    "and run `twiceshy memory restore` with your last backup"
)
LOCK_WAIT_SECONDS = 5
SCRUB_STEP_ROWS, SCRUB_STEP_CHARACTERS = 200, 500_000


def _select(columns: str, condition: str) -> str:
    return " UNION ALL ".join(
        f"SELECT {columns} FROM {table} WHERE {condition}" for table in ("records", "unscrubbed")
    )


VALUE = "CAST(value AS TEXT)"  # Damage can turn a text into a blob.
GET_SQL = _select(VALUE, "bucket = ?1 AND key = ?2")
READ_SQL = _select(f"key, {VALUE}", "bucket = ?1") + " ORDER BY key"
COUNT_SQL = _select("count(*)", "bucket = ?1")
DUE_SQL = _select("key, due", "bucket = ?1 AND due <= ?2") + " ORDER BY due LIMIT ?3"
DUMP = _select(f"bucket, key, {VALUE}, due, expires", "bucket >= ?1 AND bucket < ?2") + " ORDER BY 1, 2"
PUT_SQL = (
    "INSERT INTO records (bucket, key, value, due, expires) VALUES (?, ?, ?, ?, ?)"
    " ON CONFLICT (bucket, key) DO UPDATE"
    " SET value = excluded.value, due = excluded.due, expires = excluded.expires"
)


class SqliteStore(Store):
    is_embedded = True

    def __init__(self, path: Path) -> None:
        super().__init__(threads=1)
        self.location, self._path = str(path), path.absolute()
        self._lock = threading.RLock()
        self._scrubbing = threading.Lock()  # Without it, one scrub would also wait for the next to finish.
        with self._locked():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            # Switching to WAL ignores the busy timeout, so processes that start together take turns.
            with FileLock(f"{path}.lock"):
                if not path.exists():
                    path.touch(mode=0o600)
                self._db = self._connect()
                self._db.executescript(SETUP_SQL)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        # One value that is not UTF-8 would otherwise fail every query that meets it.
        connection.text_factory = partial(str, encoding="utf-8", errors="surrogateescape")
        return connection

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._translating_errors(), self._lock:
            yield

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise self._translated(error) from error

    def _translated(self, error: Exception) -> StoreUnavailable:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_FULL":
            return StoreFull(f"the disk of {self.location} is full. Free some space on it")
        if code.startswith(DAMAGE_CODES):
            return StoreUnavailable(DAMAGED_ERROR.format(file=self.location))
        return StoreUnavailable(f"cannot use {self.location}: {error}")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._locked(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        try:  # This avoids `_locked`, whose overhead is greater than the query's.
            with self._lock:
                return self._db.execute(query, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._translated(error) from error

    def get(self, bucket: str, key: str) -> str | None:
        rows = self._rows(GET_SQL, bucket, key)
        return rows[0][0] if rows else None

    def read(self, bucket: str) -> dict[str, str]:
        return dict(self._rows(READ_SQL, bucket))

    def count(self, bucket: str) -> int:
        return sum(count for (count,) in self._rows(COUNT_SQL, bucket))

    def due(self, bucket: str, until: float, limit: int) -> list[str]:
        return [key for key, _ in self._rows(DUE_SQL, bucket, until, limit)]

    def commit(self, writes: Sequence[Record], expected: Mapping[Address, str | None]) -> bool:
        with self._writing():
            if any(self.get(*address) != value for address, value in expected.items()):
                return False
            if self._is_scrubbing():
                addresses = (write[:2] for write in writes)
                self._db.executemany("DELETE FROM unscrubbed WHERE bucket = ? AND key = ?", addresses)
            for write in writes:
                if write.value is None:
                    self._db.execute("DELETE FROM records WHERE bucket = ? AND key = ?", write[:2])
                else:
                    self._db.execute(PUT_SQL, write)
            return True

    def replace_all(self, records: Iterable[Record]) -> None:
        with self._writing():  # SQLite spills a large transaction into its log.
            for table in ("records", "unscrubbed"):
                self._db.execute(f"DELETE FROM {table}")
            self._db.executemany(PUT_SQL, records)

    def purge(self, now: float, limit: int = 1000) -> int:
        purged = 0
        with self._locked():
            for table in ("records", "unscrubbed"):
                expired = f"SELECT rowid FROM {table} WHERE expires <= ? LIMIT ?"
                query = f"DELETE FROM {table} WHERE rowid IN ({expired})"
                purged += self._db.execute(query, (now, limit - purged)).rowcount
        return purged

    def dump(self, prefix: str = "") -> Iterator[Record]:
        # A separate connection reads a consistent snapshot row by row, and holds up no commit.
        with self._translating_errors(), closing(self._connect()) as reader:
            yield from map(Record._make, reader.execute(DUMP, (prefix, prefix + "\U0010ffff")))

    def verify(self) -> None:
        with self._translating_errors(), closing(self._connect()) as reader:
            if reader.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                raise StoreUnavailable(DAMAGED_ERROR.format(file=self.location))

    def space(self) -> Space:
        with self._locked():
            [(size, pages, reusable)] = self._rows(
                "SELECT * FROM pragma_page_size, pragma_page_count, pragma_freelist_count"
            )
            return Space((pages - reusable) * size, shutil.disk_usage(self._path).free + reusable * size)

    def scrub(self) -> bool:
        """Move every record into an empty table, a few at a time, so that every old page is freed and zeroed.

        Deleting is not enough: when SQLite rebalances pages, it leaves stale copies of rows in them, where
        secure_delete does not reach. VACUUM would do, but stops all writes for as long as it takes.
        """
        with self._scrubbing:
            while not self._swap_tables():
                self._move_all()  # This finishes an earlier scrub. Rows deleted since then need a new one.
            self._move_all()
        return self.empty_log()

    def sync(self) -> None:
        # Commits are in the write-ahead log. SQLite holds no lock on it, so closing it here releases none.
        with self._translating_errors(), Path(f"{self._path.resolve()}-wal").open("rb") as log:
            os.fsync(log.fileno())

    def empty_log(self) -> bool:
        with self._locked():
            # With a reader open, the checkpoint does not raise: it only reports "busy".
            # It waits only briefly for that reader, because every turn waits with it.
            self._db.execute("PRAGMA busy_timeout = 250")
            try:
                [(busy, _, _)] = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")
        return not busy

    def _is_scrubbing(self) -> bool:
        return bool(self._rows("SELECT 1 FROM unscrubbed LIMIT 1"))

    def _swap_tables(self) -> bool:
        with self._writing():
            if self._is_scrubbing():
                return False
            self._zero_empty_table()
            for old, new in (("unscrubbed", "spare"), ("records", "unscrubbed"), ("spare", "records")):
                self._db.execute(f"ALTER TABLE {old} RENAME TO {new}")
            self._move("bucket = ?", META.name)  # Release 0.1 must find the format there, to refuse the file.
            return True

    def _move_all(self) -> None:
        with self._translating_errors(), closing(self._connect()) as checkpointer:
            while True:
                started = time.monotonic()
                with self._writing():
                    if (last := self._end_of_step()) is None:
                        self._zero_empty_table()
                        return
                    self._move("rowid <= ?", last)
                locked = time.monotonic() - started
                # We checkpoint here, outside the lock. Otherwise some turn's commit would wait for the disk.
                checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                # We pause for as long as we held the lock, since other processes poll for it and need gaps.
                time.sleep(max(started + 2 * locked - time.monotonic(), 0))

    def _end_of_step(self) -> int | None:
        query = "SELECT rowid, length(value) FROM unscrubbed ORDER BY rowid LIMIT ?"
        last, size = None, 0
        with closing(self._db.execute(query, (SCRUB_STEP_ROWS,))) as rows:
            while size < SCRUB_STEP_CHARACTERS and (row := rows.fetchone()):
                last, size = row[0], size + row[1]
        return last

    def _zero_empty_table(self) -> None:
        self._db.execute("DELETE FROM unscrubbed")  # This zeroes the pages that an empty table still keeps.

    def _move(self, condition: str, parameter: object) -> None:
        self._db.execute(f"INSERT INTO records SELECT * FROM unscrubbed WHERE {condition}", (parameter,))
        self._db.execute(f"DELETE FROM unscrubbed WHERE {condition}", (parameter,))

    def close(self) -> None:
        super().close()
        with self._locked():
            self._db.close()
