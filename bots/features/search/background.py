"""Work that goes on for as long as the bot listens, whatever fails on the way."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from bots.chat import PlatformRefused, PlatformUnavailable
from bots.features.search.library import Library
from memory.index import RETRY_SECONDS, IndexUnavailable
from memory.search import SearchUnavailable
from memory.store import StoreUnavailable

log = logging.getLogger(__name__)

EXPECTED = (SearchUnavailable, StoreUnavailable, PlatformUnavailable, PlatformRefused)
MAX_PAUSE_SECONDS = 60
EMBED_AFTER_SECONDS = 1  # so that several messages are embedded together


async def repeat(what: str, step: Callable[[], Awaitable[object]]) -> None:
    """`step` waits for its own work. After a failure it is run again, ever less often."""
    pause = 1
    while True:
        try:
            await step()
            pause = 1
        except Exception as error:
            is_expected = isinstance(error, EXPECTED)
            cause = error if is_expected else type(error).__name__
            log.warning("could not %s, retrying in %d s: %s", what, pause, cause, exc_info=not is_expected)
            await asyncio.sleep(pause)
            pause = min(2 * pause, MAX_PAUSE_SECONDS)


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


async def embed_news(library: Library) -> None:
    """Passages are found by their words meanwhile."""
    await wait_for(library.has_news, MAX_PAUSE_SECONDS)
    await asyncio.sleep(EMBED_AFTER_SECONDS)
    library.has_news.clear()
    engine = await library.read(lambda engine: engine)
    try:
        await asyncio.to_thread(engine.warm_up)
        while await asyncio.to_thread(engine.embed_more):
            pass
    except IndexUnavailable:  # the embedder has logged why
        await asyncio.sleep(RETRY_SECONDS)
