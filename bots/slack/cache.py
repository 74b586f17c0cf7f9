"""Look-ups that callers share, and that are kept for as long as each caller allows."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from bots.chat import PlatformRefused, PlatformUnavailable

T = TypeVar("T")
log = logging.getLogger(__name__)

CACHE_SECONDS = 300
CACHE_SIZE = 5000
PATIENCE_SECONDS = 2  # Slack waits 3 s for an acknowledgement


async def or_else(look_up: Awaitable[T], default: T, seconds: float = PATIENCE_SECONDS) -> T:
    """For look-ups that must neither hold a message up nor lose it."""
    try:
        async with asyncio.timeout(seconds):
            return await look_up
    except (PlatformRefused, PlatformUnavailable, TimeoutError) as error:
        log.warning("A Slack look-up failed: %s", str(error) or "it took too long")
        return default


@dataclass(frozen=True)
class _Outcome(Generic[T]):
    at: float
    value: T | PlatformRefused | PlatformUnavailable


class Cache(Generic[T]):
    """Answers and refusals are kept. Transient faults are retried twice, and not kept."""

    def __init__(self, fetch: Callable[[str], Awaitable[T]], size: int = CACHE_SIZE) -> None:
        self._fetch, self._size = fetch, size
        self._tasks: OrderedDict[str, asyncio.Task[_Outcome[T]]] = OrderedDict()

    async def get(self, key: str = "", max_age: float | None = None) -> T:
        task = self._tasks.get(key)
        if not task or (task.done() and not self._kept(key, max_age)):
            task = self._tasks[key] = asyncio.create_task(self._try(key))
        self._tasks.move_to_end(key)
        if len(self._tasks) > self._size:
            self._tasks.popitem(last=False)
        value = (await asyncio.shield(task)).value
        if isinstance(value, Exception):
            raise value.with_traceback(None)
        return value

    def peek(self, key: str = "", max_age: float | None = None) -> T | None:
        """The answer, if it takes no call."""
        outcome = self._kept(key, max_age)
        return None if not outcome or isinstance(outcome.value, Exception) else outcome.value

    def forget(self, key: str = "") -> None:
        self._tasks.pop(key, None)

    def _kept(self, key: str, max_age: float | None) -> _Outcome[T] | None:
        task = self._tasks.get(key)
        if not task or not task.done() or task.cancelled() or task.exception():
            return None
        outcome = task.result()
        is_young = time.monotonic() - outcome.at < (CACHE_SECONDS if max_age is None else max_age)
        return outcome if is_young and not isinstance(outcome.value, PlatformUnavailable) else None

    async def _try(self, key: str) -> _Outcome[T]:
        # Errors are returned, since everyone who was waiting may have given up.
        value: T | PlatformRefused | PlatformUnavailable
        for pause in (0, 0.1, 0.5):
            await asyncio.sleep(pause)
            try:
                value = await self._fetch(key)
            except (PlatformRefused, PlatformUnavailable) as error:
                value = error
            if not isinstance(value, PlatformUnavailable):
                break
        return _Outcome(time.monotonic(), value)
