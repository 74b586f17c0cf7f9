"""Runs the command in a process of its own, forked from one that has already imported its modules.

Importing them is most of a start, and the tests start the command hundreds of times. The order of imports is
tested by the modules that are marked `cold_starts`, or by all with `--cold-starts`.
"""

import multiprocessing
import os
import signal
import sys
from importlib.metadata import entry_points
from multiprocessing.connection import Connection

# Not Mem0 or the embedder's libraries, which read on import whether to send telemetry.
LIBRARIES = [
    "aiohttp.web",
    "discord",
    "docket",
    "genai_prices",
    "httpx2",
    "langchain.agents",
    "langsmith.client",
    "markdown_it",
    "mcp",
    "pydantic_settings",
    "qdrant_client",
    "prometheus_client",
    "redis",
    "regex",
    "slack_bolt.async_app",
    "wcwidth",
]
OUR_MODULES = [
    "bots.cli",
    "bots.process",
    "bots.discord.platform",
    "bots.slack.platform",
    "bots.features.mcp.configured",
    "bots.features.search.wiring",
]

_forks = multiprocessing.get_context("forkserver")
# The settings first, as in the command: pydantic looks for their source among all modules that are loaded.
_forks.set_forkserver_preload([__name__, "bots.settings", *LIBRARIES, *OUR_MODULES])


class WarmProcess:
    """As much of `subprocess.Popen` as the tests use. Each stream is an open file."""

    def __init__(self, args, *, cwd, env, stdin, stdout, stderr):
        # A `Connection` is how multiprocessing hands a file descriptor to a child.
        streams = [Connection(os.dup(each.fileno())) for each in (stdin, stdout, stderr)]
        self._process = _forks.Process(
            target=_run, args=(list(map(str, args)), cwd, env, streams), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self):
        self._process.join()
        return self.returncode


def _run(args, cwd, env, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.stdin = open(0, closefd=False)  # noqa: SIM115  # multiprocessing has put /dev/null in its place
    sys.stdout.reconfigure(line_buffering=True)
    sys.argv = args
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    [command] = entry_points(group="console_scripts", name="twiceshy")
    command.load()()
