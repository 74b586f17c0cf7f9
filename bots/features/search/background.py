"""Loops that keep the index up to date, and carry on after any failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from tenacity import RetryCallState, retry, wait_exponential

from bots.backoff import wait_for
from bots.chat import PlatformRefused, PlatformUnavailable
from bots.features.search.library import Library
from bots.heap import return_freed_memory
from memory.index import RETRY_SECONDS, IndexUnavailable
from memory.search import Engine, SearchUnavailable
from memory.store import StoreUnavailable

log = logging.getLogger(__name__)

EXPECTED_ERRORS = (SearchUnavailable, StoreUnavailable, PlatformUnavailable, PlatformRefused)
MAX_PAUSE_SECONDS = 60
EMBED_AFTER_SECONDS = 1  # The wait lets several messages be embedded together.


async def repeat_forever(what: str, step: Callable[[], Awaitable[object]]) -> None:
    """Runs `step` for ever. It must wait for work by itself, since only a failure is followed by a pause."""

    def warn(state: RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        cause, trace = (error, None) if isinstance(error, EXPECTED_ERRORS) else (type(error).__name__, error)
        log.warning("could not %s, retrying in %d s: %s", what, state.upcoming_sleep, cause, exc_info=trace)

    @retry(wait=wait_exponential(max=MAX_PAUSE_SECONDS), before_sleep=warn)
    async def step_until_done() -> None:
        await step()

    while True:
        await step_until_done()


async def verify_index(library: Library) -> None:
    """Reads the whole index once, so that damage is found before somebody's search meets it."""
    with suppress(SearchUnavailable):  # Damage is logged where it is found, and an outage by every loop.
        await asyncio.to_thread(library.use, lambda engine: engine.database.verify())


async def embed_new_passages(library: Library) -> None:
    """Embeds the passages that have no vector yet. Until then, keyword search finds them."""
    await wait_for(library.was_written, MAX_PAUSE_SECONDS)
    await asyncio.sleep(EMBED_AFTER_SECONDS)
    library.was_written.clear()
    try:
        await asyncio.to_thread(library.use, Engine.warm_up)
        while await asyncio.to_thread(library.use, Engine.embed_more):
            pass
    except IndexUnavailable:  # The embedder has logged the cause.
        await asyncio.sleep(RETRY_SECONDS)
    return_freed_memory()
