"""A real redis-server on loopback, with an append-only file so that its data survives a restart."""

import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.doubles.server import PATIENCE_SECONDS


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    """Use `with`. `options` are further arguments; `tls` serves rediss:// with a self-signed certificate."""

    def __init__(self, directory, *options, password="", tls=False):
        for program in ("redis-server", "openssl") if tls else ("redis-server",):
            if not shutil.which(program):
                pytest.skip(f"{program} is not installed")
        self.directory = directory
        self.port = free_port()
        login = f":{password}@" if password else ""
        self.url = f"{'rediss' if tls else 'redis'}://{login}127.0.0.1:{self.port}/0"
        self.env = {"REDIS_URL": self.url}
        self.client = redis.Redis(
            "127.0.0.1",
            self.port,
            password=password or None,
            ssl=tls,
            ssl_cert_reqs="none",
            decode_responses=True,
            retry=Retry(NoBackoff(), 0),
        )
        ports = self._tls_options() if tls else f"--port {self.port}"
        fixed = f"redis-server --bind 127.0.0.1 {ports} --appendonly yes --appendfsync no --logfile redis.log"
        self._command = [*fixed.split(), "--save", "", "--requirepass", password, *options]

    def _tls_options(self):
        make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout tls.key -out tls.crt"
        subprocess.run(make.split(), cwd=self.directory, check=True, capture_output=True)
        files = "--tls-cert-file tls.crt --tls-key-file tls.key"
        return f"--port 0 --tls-port {self.port} --tls-auth-clients no {files}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.stop()

    def start(self):
        self.process = subprocess.Popen(self._command, cwd=self.directory, stdin=subprocess.DEVNULL)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.client.ping()
                return
            except redis.ConnectionError:
                time.sleep(0.01)
        self.stop(kill=True)
        raise AssertionError(f"redis-server did not start: see {self.directory / 'redis.log'}")

    def stop(self, kill=False):
        self.process.kill() if kill else self.process.terminate()
        self.process.wait()

    @contextmanager
    def frozen(self):
        """Connections stay open, and new ones are accepted, but nothing is answered."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def restart(self, kill=False):
        self.stop(kill)
        self.start()
