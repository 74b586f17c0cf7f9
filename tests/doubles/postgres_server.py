"""A real PostgreSQL on loopback, in a cluster of its own that is thrown away."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg
import pytest

from tests.doubles.redis_server import free_port
from tests.doubles.server import PATIENCE_SECONDS

PASSWORD = "postgres-password"


def programs():
    """Debian keeps the server's programs off the PATH."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return initdb and Path(initdb).resolve().parent


class PostgresServer:
    """Use `with`. `durable` keeps fsync on, as a benchmark must."""

    def __init__(self, *, durable=False):
        if not programs():
            pytest.skip("PostgreSQL is not installed")
        self.port = free_port()
        self.url = f"postgresql://twiceshy:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self._durable = durable
        self._numbers = count()
        # It refuses to run as root, and another user cannot enter pytest's folders.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="twiceshy-postgres-"))

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        options = "-D data -U twiceshy --pwfile password -A password -E UTF8 --no-locale --no-sync".split()  # noqa: SIM905
        subprocess.run(
            [programs() / "initdb", *options],
            cwd=self._folder,
            user=self._user,
            check=True,
            capture_output=True,
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        """An empty schema, which is much quicker to make than a database."""
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [programs() / "postgres", *options, *([] if self._durable else ["-F"])],
                cwd=self._folder,
                user=self._user,
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return psycopg.connect(self.url).close()
            except psycopg.OperationalError:
                time.sleep(0.02)
        self.stop()
        raise AssertionError(f"PostgreSQL did not start: {(self._folder / 'log').read_text()}")

    @contextmanager
    def frozen(self):
        """Connections stay open, and new ones are accepted, but nothing is answered."""
        with psycopg.connect(self.url) as connection:
            self._process.send_signal(signal.SIGSTOP)
            others = connection.execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
            children = [pid for (pid,) in others]
        try:
            _signal_all(children, signal.SIGSTOP)
            yield
        finally:
            _signal_all([*children, self._process.pid], signal.SIGCONT)

    def stop(self):
        self._process.send_signal(signal.SIGINT)  # which does not wait for clients to leave
        self._process.wait()


def _signal_all(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
