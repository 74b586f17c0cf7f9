"""A connection to PostgreSQL that never waits for ever, neither for the server nor for the write lock."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

R = TypeVar("R")

PING_SECONDS, STATEMENT_SECONDS = 5, 15
WRITE_LOCK_ID = int.from_bytes(b"twiceshy")
LOCK_TRIES, LOCK_TRY_SECONDS = 4, 4
ABANDONED_SECONDS = 10  # A writer that has sent the server nothing for this long is taken for dead.
# The server's own timeouts would miss a writer that stopped in the middle of a COPY.
END_DEAD_WRITER_SQL = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = {WRITE_LOCK_ID}
    AND datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
    AND state_change < clock_timestamp() - make_interval(secs => %s)"""


class NoAnswer(psycopg.OperationalError):
    pass


class Connection(psycopg.Connection[Any]):
    """The client keeps the deadline, since a frozen server enforces no timeout and still acknowledges TCP."""

    seconds: float | None = None  # This replaces the usual deadline for a statement.
    closing = threading.Event()  # Its owner replaces this, and sets it to end every wait at once.

    def wait(self, gen: PQGen[R], *args: Any, **kwargs: Any) -> R:
        """psycopg passes every exchange with the server through this method."""
        try:
            return super().wait(self._until_deadline(gen), *args, **kwargs)
        except NoAnswer:
            self.pgconn.finish()  # The answer may still come, so the connection is of no more use.
            raise

    def _until_deadline(self, exchange: PQGen[R]) -> PQGen[R]:
        seconds, began = self.seconds or STATEMENT_SECONDS, time.monotonic()
        try:
            waits_for = next(exchange)
            while True:
                ready = yield waits_for  # If the socket is not ready, this returns ten times a second.
                if not ready and (self.closing.is_set() or time.monotonic() > began + seconds):
                    raise NoAnswer(f"it gave no answer in {time.monotonic() - began:.0f} s")
                waits_for = exchange.send(ready)
        except StopIteration as end:
            result: R = end.value
            return result

    @contextmanager
    def allowing(self, seconds: float) -> Iterator[None]:
        self.seconds = seconds
        try:
            yield
        finally:
            self.seconds = None

    def ping(self) -> None:
        with self.allowing(PING_SECONDS):
            self.execute("")

    def take_write_lock(self) -> bool:
        """Take the lock until the transaction ends. A dead holder is disconnected, which undoes its work."""
        if self.execute("SELECT pg_try_advisory_xact_lock(%s)", [WRITE_LOCK_ID]).fetchall() == [(True,)]:
            return True
        for _ in range(LOCK_TRIES):
            self.execute("SELECT pg_stat_clear_snapshot()")
            with suppress(psycopg.errors.InsufficientPrivilege), self.transaction():
                self.execute(END_DEAD_WRITER_SQL, [ABANDONED_SECONDS])
            with suppress(psycopg.errors.LockNotAvailable), self.transaction():
                self.execute(f"SET LOCAL lock_timeout = '{LOCK_TRY_SECONDS}s'")
                self.execute("SELECT pg_advisory_xact_lock(%s)", [WRITE_LOCK_ID])
                return True
        return False
