"""The installed `twiceshy` command, run as an operator would run it."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile

from tests.doubles.server import PATIENCE_SECONDS, eventually

COMMAND = Path(sys.executable).with_name("twiceshy")


class Bot:
    """`async with` starts it and waits for "Ready". `run` also works without. A setting of None is unset."""

    Process = subprocess.Popen  # tests/conftest.py puts a quicker one here

    def __init__(self, tmp_dir, *doubles, args=(), **env):
        self.directory = Path(tmp_dir)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.args = args
        self.env = {"BOT_DATA_DIR": self.directory / "data"}
        for settings in (*(double.env for double in doubles), env):
            self.env.update(settings)
        self.process = None
        self._logs = []

    @property
    def data_dir(self):
        return Path(self.env["BOT_DATA_DIR"])

    @property
    def pid(self):
        return self.process.pid

    @property
    def output(self):
        """Stdout and stderr so far, over all restarts."""
        return "".join(log.read_text("utf-8", "replace") for log in self._logs)

    @property
    def is_ready(self):
        return self.process.poll() is None and b"Ready" in self._logs[-1].read_bytes()

    def _spawn(self, args, **streams):
        env = {**os.environ, "PYTHONUNBUFFERED": 1, **self.env}
        env = {name: str(value) for name, value in env.items() if value is not None}
        return self.Process([COMMAND, *args], cwd=self.directory, env=env, **streams)

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        self.kill()
        print(self.output)  # pytest shows it if the test fails

    async def start(self, patience=PATIENCE_SECONDS):
        with (
            NamedTemporaryFile(dir=self.directory, prefix="bot-", suffix=".log", delete=False) as file,
            TemporaryFile() as nothing,
        ):
            self.process = self._spawn(self.args, stdin=nothing, stdout=file, stderr=file)
        self._logs.append(Path(file.name))

        def is_ready():
            assert self.process.poll() is None, f"twiceshy exited with {self.process.returncode}"
            return self.is_ready

        try:
            await eventually(is_ready, "twiceshy to be ready", patience)
        except BaseException as error:
            self.kill()
            error.add_note(self.output)
            raise

    async def stop(self, how=signal.SIGTERM):
        """Ask it to stop, and return its exit code."""
        self.process.send_signal(how)
        await eventually(lambda: self.process.poll() is not None, "twiceshy to exit")
        return self.process.returncode

    def kill(self):
        self.process.kill()
        self.process.wait()

    async def restart(self, kill=False, **env):
        self.kill() if kill else await self.stop()
        self.env.update(env)
        await self.start()

    async def run(self, *args, stdin=""):
        """Run another command on the same data, and return its `returncode`, `stdout` and `stderr`."""
        with TemporaryFile() as given, TemporaryFile() as stdout, TemporaryFile() as stderr:
            given.write(stdin.encode() if isinstance(stdin, str) else stdin)
            given.seek(0)
            process = self._spawn(args, stdin=given, stdout=stdout, stderr=stderr)
            try:
                await eventually(
                    lambda: process.poll() is not None, "the command's end", 2 * PATIENCE_SECONDS
                )
            finally:
                process.kill()
            return subprocess.CompletedProcess(args, process.returncode, _text(stdout), _text(stderr))


def _text(file):
    file.seek(0)
    return file.read().decode()
