"""Checks the search settings at start, and removes sources that are no longer configured."""

import asyncio
import logging
import os
import shutil
from collections.abc import Iterable
from contextlib import closing, suppress

from bots.chat.cleaning import escape_invisible
from bots.features.search.library import Library
from bots.features.search.location import forget_server, is_configured, local_file
from bots.features.search.places import ChannelSelection, states
from bots.features.search.sources.base import DocumentSource, SourceAway
from bots.features.search.sources.configured import configured_sources, copies_folder
from bots.findings import Doubt
from bots.settings import Settings, SetupError
from bots.turns.feature import Core
from memory.search import Database, Engine, IndexLost, SearchUnavailable, ServerAway
from memory.store import StoreUnavailable

log = logging.getLogger(__name__)

CHECK_SECONDS = 45


def start(core: Core, library: Library, sources: list[DocumentSource], listens: bool, works: bool) -> None:
    settings = core.settings
    if not settings.bot_search_url and settings.bot_docs and not (listens and works):
        raise SetupError("Workers share the search index through PostgreSQL. Set BOT_SEARCH_URL.")
    _require_shared_index(settings)
    try:
        library.require_known_server()
        known = library.use(lambda engine: engine.database.sources())
    except (ServerAway, IndexLost) as error:
        log.warning("Starting without search, which is tried again meanwhile: %s", error)
        return
    except SearchUnavailable as error:
        raise _out_of_reach(settings, error) from None
    if listens and not library.engine.database.was_damaged:
        # A folder that was read before is only away. One that was never read is probably mistyped.
        _require_folders(each for each in sources if each.source not in known)
    library.note_server()


def check_search(settings: Settings) -> str:
    core = Core(settings)
    library = Library(core)
    with closing(core.store):
        sources = configured_sources(settings, core.rules)
        _require_folders(sources)
        _require_shared_index(settings)
        try:
            library.require_known_server()
            index = library.use(_check_index)
        except IndexLost as error:
            raise Doubt(f"{error}. The bot does that by itself, from the sources.") from None
        except SearchUnavailable as error:
            raise _out_of_reach(settings, error) from None
        finally:
            asyncio.run(library.close())
    findings = {source: asyncio.run(_check_source(source)) for source in sources}
    lines = [f"{source.address}: {finding}" for source, finding in findings.items() if finding]
    doubts = [_doubt(settings, source, finding) for source, finding in findings.items()]
    if any(doubts):
        raise Doubt("\n".join(filter(None, [*doubts, *lines])))
    return "\n".join([*lines, index])


def _doubt(settings: Settings, source: DocumentSource, finding: str) -> str:
    if not finding:
        return f"{source.address} holds no document. Hidden files, and links that leave it, are skipped."
    if settings.discord_token and source.is_off_on("discord"):
        return source.off_on_discord_warning
    is_unplaced = source.rules.servers is None and source.rules.channels is None
    if settings.slack_bot_token and settings.discord_token and is_unplaced:
        return source.missing_servers_warning
    return ""


async def _check_source(source: DocumentSource) -> str:
    try:
        return escape_invisible(await asyncio.wait_for(source.check(), CHECK_SECONDS))
    except SourceAway as error:
        raise SetupError(f"BOT_DOCS names {source.address}, but {error}.") from None
    except TimeoutError:
        raise Doubt(f"{source.address} gave no document within {CHECK_SECONDS} seconds.") from None


def _require_folders(sources: Iterable[DocumentSource]) -> None:
    for source in sources:
        if source.kind == "folder" and not os.path.isdir(source.address):  # noqa: PTH112
            raise SetupError(
                f"BOT_DOCS names {source.address}, which is not a folder. Check the path. "
                "For a site or a repository, start with https://."
            )


def _require_shared_index(settings: Settings) -> None:
    if settings.bot_search_channels and settings.redis_url and not settings.bot_search_url:
        raise SetupError(
            "With Redis, BOT_SEARCH_CHANNELS needs BOT_SEARCH_URL: an erase in one process could not reach "
            "another's index. Set it to a PostgreSQL URL."
        )


def _out_of_reach(settings: Settings, error: SearchUnavailable) -> SetupError:
    setting = "BOT_SEARCH_URL" if settings.bot_search_url else "BOT_DATA_DIR"
    return SetupError(f"The search index is out of reach: {error}. Check {setting}.")


def _check_index(engine: Engine) -> str:
    database = engine.database
    if database.was_damaged:
        raise IndexLost(f"{database.location} has another key or is damaged, so it is built again")
    database.verify()
    return f"{sum(source.size for source in database.sources().values()):,} passages in {database.location}"


async def drop_unwanted_sources(core: Core, library: Library, documents: list[DocumentSource]) -> None:
    """Removes the sources that the settings no longer name, since nothing would keep them up to date."""
    settings, selection = core.settings, ChannelSelection(core.settings)
    if "terminal" in core.platforms:  # The terminal may have been started with other settings than the bot.
        return

    await asyncio.to_thread(_delete_unwanted_copies, settings, documents)

    def drop(database: Database) -> bool:
        sources = database.sources()
        wanted = {name for name, state in states(sources).items() if selection.covers(state.place)}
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
