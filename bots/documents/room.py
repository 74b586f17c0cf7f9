"""Decides which work on files may run at once, so that a small host has the memory for it.

Large work is what may take 100 MB, such as a chart or a file of megabytes.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import TypeVar

from bots.heap import return_freed_memory

R = TypeVar("R")

LARGE_INPUT_BYTES = 2**20
MAX_CHILDREN = 3  # Background work has one more child of its own.
QUIET_SECONDS = 3  # A turn's large work comes in several steps, and background work waits out the gaps.
MAX_GIVE_WAY_SECONDS = 300


class Room:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(MAX_CHILDREN)
        self._large_work = asyncio.Lock()
        self._large_download = asyncio.Lock()
        self._in_use = 0  # This counts people's large work, running or waiting.
        self._used_at = -math.inf
        self._background: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def for_child(self, is_large: bool) -> AsyncIterator[None]:
        """One large child runs at a time, with at most one small child beside it."""
        async with self.for_work(is_large), self._slots, self._slots if is_large else nullcontext():
            yield

    @asynccontextmanager
    async def for_work(self, is_large: bool) -> AsyncIterator[None]:
        """This is for work in the bot's own process. It must start no child, which would wait for it."""
        async with self._holding(self._large_work) if is_large else nullcontext():
            yield

    @asynccontextmanager
    async def for_download(self, size: int) -> AsyncIterator[None]:
        """One large file at a time waits in memory for its reader. A slow download delays no other work."""
        async with self._holding(self._large_download) if size > LARGE_INPUT_BYTES else nullcontext():
            yield

    async def in_background(self, size: int, work: Callable[[], Awaitable[R]]) -> R:
        """Work on a large input gives way to people's large work, and starts over after it.

        On a bot that is never quiet, it stops giving way after some minutes.
        """
        until = time.monotonic() + MAX_GIVE_WAY_SECONDS
        while size > LARGE_INPUT_BYTES and time.monotonic() < until:
            if self._in_use or time.monotonic() < self._used_at + QUIET_SECONDS:
                await asyncio.sleep(QUIET_SECONDS)
                continue
            attempt = asyncio.timeout(None)
            try:
                async with attempt:
                    self._background.add(attempt)
                    return await work()
            except TimeoutError:
                if not attempt.expired():
                    raise
            finally:
                self._background.discard(attempt)
        return await work()

    @asynccontextmanager
    async def _holding(self, lock: asyncio.Lock) -> AsyncIterator[None]:
        while self._background:
            self._background.pop().reschedule(0)
        self._in_use += 1
        try:
            async with lock:
                return_freed_memory()
                yield
        finally:
            return_freed_memory()
            self._in_use -= 1
            self._used_at = time.monotonic()


room = Room()
