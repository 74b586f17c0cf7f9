"""The default store: one SQLite file, shared safely by threads and processes."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from memory.store.base import Address, Record, Store, StoreUnavailable

# secure_delete zeroes deleted text. NORMAL survives a killed process; a power cut can undo the last commits.
SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
CREATE TABLE IF NOT EXISTS records (
    bucket TEXT NOT NULL, key TEXT NOT NULL, due REAL, expires REAL, value TEXT NOT NULL,
    PRIMARY KEY (bucket, key)
);
CREATE INDEX IF NOT EXISTS by_due ON records (bucket, due) WHERE due IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_expiry ON records (expires) WHERE expires IS NOT NULL;
"""
LOCK_WAIT_SECONDS = 5


class SqliteStore(Store):
    is_embedded = True

    def __init__(self, path: Path) -> None:
        super().__init__(threads=1)
        self.location = str(path)
        self._lock = threading.RLock()
        with self._guarded():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            # Switching to WAL ignores the busy timeout, so processes that start together take turns.
            with FileLock(f"{path}.lock"):
                if not path.exists():
                    path.touch(mode=0o600)
                self._db = sqlite3.connect(
                    path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
                )
                self._db.executescript(SETUP)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise StoreUnavailable(f"cannot use {self.location}: {error}") from error

    def get(self, bucket: str, key: str) -> str | None:
        with self._guarded():
            query = "SELECT value FROM records WHERE bucket = ? AND key = ?"
            rows = self._db.execute(query, (bucket, key)).fetchall()
        return rows[0][0] if rows else None

    def read(self, bucket: str) -> dict[str, str]:
        with self._guarded():
            return dict(
                self._db.execute("SELECT key, value FROM records WHERE bucket = ? ORDER BY key", (bucket,))
            )

    def count(self, bucket: str) -> int:
        with self._guarded():
            return int(
                self._db.execute("SELECT count(*) FROM records WHERE bucket = ?", (bucket,)).fetchall()[0][0]
            )

    def due(self, bucket: str, until: float, limit: int) -> list[str]:
        with self._guarded():
            query = "SELECT key FROM records WHERE bucket = ? AND due <= ? ORDER BY due LIMIT ?"
            return [key for (key,) in self._db.execute(query, (bucket, until, limit))]

    def commit(self, writes: Sequence[Record], expected: Mapping[Address, str | None]) -> bool:
        with self._guarded(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if any(self.get(*address) != value for address, value in expected.items()):
                return False
            for write in writes:
                if write.value is None:
                    self._db.execute("DELETE FROM records WHERE bucket = ? AND key = ?", write[:2])
                else:
                    self._db.execute(
                        "INSERT INTO records (bucket, key, value, due, expires) VALUES (?, ?, ?, ?, ?)"
                        " ON CONFLICT (bucket, key) DO UPDATE"
                        " SET value = excluded.value, due = excluded.due, expires = excluded.expires",
                        write,
                    )
            return True

    def purge(self, now: float, limit: int = 1000) -> int:
        with self._guarded():
            query = (
                "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires <= ? LIMIT ?)"
            )
            return self._db.execute(query, (now, limit)).rowcount

    def dump(self, prefix: str = "") -> Iterator[Record]:
        with self._guarded():
            query = "SELECT bucket, key, value, due, expires FROM records WHERE bucket >= ? AND bucket < ?"
            rows = self._db.execute(query, (prefix, prefix + "\U0010ffff")).fetchall()
        return map(Record._make, rows)

    def scrub(self) -> bool:
        with self._guarded():
            # Rebalancing leaves stale copies of live rows inside pages, where secure_delete does not reach.
            self._db.execute("VACUUM")
            # With a reader open, the checkpoint does not raise: it only reports "busy".
            # It waits only briefly for that reader, because every turn waits with it.
            self._db.execute("PRAGMA busy_timeout = 250")
            try:
                [(busy, _, _)] = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")
        return not busy

    def close(self) -> None:
        super().close()
        with self._guarded():
            self._db.close()
