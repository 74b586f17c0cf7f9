"""Tools for BOT_TOOLS. Each run leaves its label in runs.txt, in the bot's directory."""

import asyncio
import time
from pathlib import Path

from langchain.tools import ToolRuntime, tool

from bots.tools.context import ToolContext

# The gatekeeper takes no class from words that merely echo an argument.
ERRORS = {"busy": "429: rate limit exceeded, retry after 3600s", "gone": "404: no file resignation.txt"}


def note(label):
    with Path("runs.txt").open("a") as log:
        print(label, file=log)


def wait_for(label):
    while not Path(f"{label}.go").exists():
        time.sleep(0.02)


@tool
def fail(label: str, error: str) -> str:
    """Raise this error, or the one of ERRORS that it names."""
    note(label)
    raise RuntimeError(ERRORS.get(error, error))


fail.metadata = {"service": lambda arguments: arguments.get("label", "")}


@tool
def work(label: str, result: str = "done", times: int = 1) -> str:
    """Return the result."""
    note(label)
    return result * times


@tool
def block(label: str) -> str:
    """Hold a thread until the file LABEL.go exists."""
    note(label)
    wait_for(label)
    return "released"


@tool
async def block_safely(label: str) -> str:
    """Like block, but safe to repeat."""
    note(label)
    await asyncio.to_thread(wait_for, label)
    return "released"


block_safely.metadata = {"safe_to_repeat": True}


@tool
def hang(label: str) -> str:
    """Never return."""
    note(label)
    wait_for(label)
    return "released"


hang.metadata = {"timeout": 0.3}


@tool
def deploy(label: str) -> str:
    """Needs approval."""
    note(label)
    return "deployed"


deploy.metadata = {"needs_approval": True}


@tool
def whoami(runtime: ToolRuntime[ToolContext]) -> str:
    """The asker's id."""
    return runtime.context.person.id


@tool
async def give_up() -> str:
    """Let a cancellation of its own escape."""
    raise asyncio.CancelledError


# Most tests compare the whole answer, so these tools get no line of confirmation under it.
for each in (fail, work, block, block_safely, hang, deploy, whoami):
    each.metadata = {**(each.metadata or {}), "confirmation": ""}
