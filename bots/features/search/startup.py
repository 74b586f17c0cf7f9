"""Checks the search settings at start, and removes sources that are no longer configured."""

import asyncio
import logging
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress

from bots.features.search.library import Library
from bots.features.search.location import forget_server, is_configured, local_file
from bots.features.search.places import ChannelSelection, place_states
from bots.features.search.sources.base import DocumentSource
from bots.features.search.sources.configured import copies_folder
from bots.settings import Settings, SetupError
from bots.turns.feature import Core
from memory.search import Database, IndexLost, SearchUnavailable, ServerAway
from memory.store import StoreUnavailable

log = logging.getLogger(__name__)


def start(core: Core, library: Library, sources: list[DocumentSource], listens: bool, works: bool) -> None:
    settings = core.settings
    if not settings.bot_search_url and settings.bot_docs and not (listens and works):
        raise SetupError("Workers share the search index through PostgreSQL. Set BOT_SEARCH_URL.")
    require_shared_index(settings)
    try:
        library.require_known_server()
        known = library.use(lambda engine: engine.database.sources())
    except (ServerAway, IndexLost) as error:
        log.warning("Starting without search, which is tried again meanwhile: %s", error)
        return
    except SearchUnavailable as error:
        raise out_of_reach(settings, error) from None
    if listens and not library.engine.database.was_damaged:
        # A folder that was read before is only away. One that was never read is probably mistyped.
        require_folders(each for each in sources if each.source not in known)
    library.note_server()


def require_folders(sources: Iterable[DocumentSource]) -> None:
    for source in sources:
        if source.kind == "folder" and not os.path.isdir(source.address):  # noqa: PTH112
            raise SetupError(
                f"BOT_DOCS names {source.address}, which is not a folder. Check the path. "
                "For a site or a repository, start with https://."
            )


def require_shared_index(settings: Settings) -> None:
    if settings.bot_search_channels and settings.redis_url and not settings.bot_search_url:
        raise SetupError(
            "With Redis, BOT_SEARCH_CHANNELS needs BOT_SEARCH_URL: an erase in one process could not reach "
            "another's index. Set it to a PostgreSQL URL."
        )


def out_of_reach(settings: Settings, error: SearchUnavailable) -> SetupError:
    setting = "BOT_SEARCH_URL" if settings.bot_search_url else "BOT_DATA_DIR"
    return SetupError(f"The search index is out of reach: {error}. Check {setting}.")


async def drop_unwanted_sources(core: Core, library: Library, documents: list[DocumentSource]) -> None:
    """Removes the sources that the settings no longer name, since nothing would keep them up to date."""
    settings, selection = core.settings, ChannelSelection(core.settings)
    if "terminal" in core.platforms:  # The terminal may have been started with other settings than the bot.
        return

    await asyncio.to_thread(_delete_unwanted_copies, settings, documents)

    def drop(database: Database) -> bool:
        sources = database.sources()
        wanted = {name for name, state in place_states(sources).items() if selection.covers(state.place)}
        unwanted = sources.keys() - wanted - {each.source for each in documents}
        for name in unwanted:
            log.info("%s is no longer among the sources, and is taken out of the search index.", name)
            database.drop(name)
        return bool(unwanted)

    try:
        if await library.write(drop):
            await asyncio.to_thread(library.use, lambda engine: engine.database.scrub())
        if not settings.bot_search_channels:
            await asyncio.to_thread(forget_server, core.store)
    except (SearchUnavailable, StoreUnavailable) as error:
        log.warning("could not clear the search index of former sources, until the next start: %s", error)
        return
    if settings.bot_search_url or not is_configured(settings):
        file = local_file(settings)
        for each in list(file.parent.glob(f"{file.name}*")):
            with suppress(OSError):  # Windows cannot delete an open file, but this one has just been emptied.
                each.unlink()


def _delete_unwanted_copies(settings: Settings, sources: list[DocumentSource]) -> None:
    wanted = {each.copy for each in sources}
    for copy in set(copies_folder(settings).glob("[0-9a-f]" * 16)) - wanted:
        shutil.rmtree(copy, ignore_errors=True)
