"""Runs a function in a process with capped time and memory. A thread could be neither capped nor ended."""

import asyncio
import logging
import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TypeVar, cast
from weakref import WeakValueDictionary

from bots.documents.contents import ReaderBroken, Unreadable
from bots.documents.room import room
from bots.i18n import phrase

log = logging.getLogger(__name__)

A = TypeVar("A")
R = TypeVar("R")

MAX_SECONDS = 90  # This is wall time, which also passes while other processes have the CPU.
MAX_BACKGROUND_SECONDS = 600
PIPE_CHUNK_BYTES = 2**18
INHERITED_VARIABLES = (
    "PATH",
    "HOME",
    "LANG",
    "TMPDIR",
    "SYSTEMROOT",
    "LD_LIBRARY_PATH",
    "XDG_CACHE_HOME",
    "MPLCONFIGDIR",
)

_queues: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()


async def run_in_child(
    function: Callable[[A], R], argument: A, *, person: str | None, is_large: bool = False
) -> R:
    """Each person has one child at a time. Work with no person is background work, and takes no slot."""
    queue = _queues.setdefault(person, asyncio.Lock())
    background = person is None
    async with queue, nullcontext() if background else room.for_child(is_large):
        output = await _spawn_and_call(function, argument, background)
    answer = pickle.loads(output)  # This is safe, since the child is our own code and has our rights.
    if isinstance(answer, ReaderBroken):
        log_broken(answer)
    if isinstance(answer, Unreadable):
        raise answer
    return cast(R, answer)


def log_broken(error: ReaderBroken) -> None:
    log.error("a library for files is broken; install twiceshy again. %s", error.details)


async def _spawn_and_call(function: Callable[[A], R], argument: A, background: bool) -> bytearray:
    environment = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.child_main"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        process_group=0,  # Killing the group also ends the sandbox's worker, which the child starts.
        # NumPy would reserve memory for a thread on every core, and that counts against the cap.
        env=environment | {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "OPENBLAS_NUM_THREADS": "1"},
    )
    too_slow = Unreadable(phrase("it takes too long to read"))
    try:
        async with asyncio.timeout(MAX_BACKGROUND_SECONDS if background else MAX_SECONDS):
            output = await _exchange(child, (function, argument, background))
    except TimeoutError:
        raise too_slow from None
    finally:
        if child.returncode is None:
            with suppress(OSError):  # The child may have just ended by itself.
                os.killpg(child.pid, signal.SIGKILL)
            await child.wait()
    if child.returncode == -signal.SIGXCPU:
        raise too_slow
    if child.returncode in (-signal.SIGABRT, -signal.SIGKILL):  # This is how a lack of memory ends a process.
        log.warning("the process that reads a file ran out of memory, or was killed")
        raise Unreadable(phrase("it is too complex to read"))
    if child.returncode:
        log.error("the process that reads a file crashed with status %s", child.returncode)
        raise Unreadable(phrase("my software for reading it crashed"))
    return output


async def _exchange(child: asyncio.subprocess.Process, request: object) -> bytearray:
    """Sends the request and reads the answer in chunks. `communicate` would copy a large file many times."""
    assert child.stdin and child.stdout
    pieces: list[bytes] = []
    pickle.dump(request, SimpleNamespace(write=pieces.append))  # Pickle passes large bytes on uncopied.
    with suppress(ConnectionError):  # If the child has died, its exit status reports that.
        for piece in pieces:
            for start in range(0, len(piece), PIPE_CHUNK_BYTES):
                child.stdin.write(piece[start : start + PIPE_CHUNK_BYTES])
                await child.stdin.drain()
    child.stdin.close()
    output = bytearray()
    while piece := await child.stdout.read(PIPE_CHUNK_BYTES):
        output += piece
    await child.wait()
    return output
