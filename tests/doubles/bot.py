"""The installed `twiceshy` command, run as an operator would run it."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.doubles.server import PATIENCE_SECONDS, eventually

COMMAND = Path(sys.executable).with_name("twiceshy")


class Bot:
    """`async with` starts it and waits for "Ready". `run` also works without. A setting of None is unset."""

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
        return subprocess.Popen([COMMAND, *args], cwd=self.directory, env=env, **streams)

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        self.kill()
        print(self.output)  # pytest shows it if the test fails

    async def start(self, patience=PATIENCE_SECONDS):
        with tempfile.NamedTemporaryFile(
            dir=self.directory, prefix="bot-", suffix=".log", delete=False
        ) as file:
            self.process = self._spawn(self.args, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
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
        process = self._spawn(args, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        given = stdin.encode() if isinstance(stdin, str) else stdin
        try:
            stdout, stderr = await asyncio.to_thread(process.communicate, given, 2 * PATIENCE_SECONDS)
        finally:
            process.kill()
        return subprocess.CompletedProcess(args, process.returncode, stdout.decode(), stderr.decode())
