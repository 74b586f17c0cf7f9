"""What `doctor` and `setup` say about search. They read a little of each source."""

import asyncio
from contextlib import closing
from typing import NamedTuple

from bots.chat.cleaning import escape_invisible
from bots.features.search.library import Library
from bots.features.search.sources.base import DocumentSource, SourceAway
from bots.features.search.sources.configured import configured_sources
from bots.features.search.startup import out_of_reach, require_folders, require_shared_index
from bots.findings import Doubt
from bots.settings import Settings, SetupError
from bots.turns.feature import Core
from memory.search import Engine, IndexLost, SearchUnavailable

CHECK_SECONDS = 45


class Checked(NamedTuple):
    problem: str = ""
    doubt: str = ""
    found: str = ""


def check_search(settings: Settings) -> str:
    core = Core(settings)
    library = Library(core)
    with closing(core.store):
        sources = configured_sources(settings, core.rules)
        require_folders(sources)
        require_shared_index(settings)
        try:
            library.require_known_server()
            index = library.use(_check_index)
        except IndexLost as error:
            raise Doubt(f"{error}. The bot does that by itself, from the sources.") from None
        except SearchUnavailable as error:
            raise out_of_reach(settings, error) from None
        finally:
            asyncio.run(library.close())
    checked = asyncio.run(_check_sources(settings, sources))
    lines = [line for each in checked for line in (each.problem, each.doubt, each.found) if line]
    if any(each.problem for each in checked):
        raise SetupError("\n".join(lines))
    if any(each.doubt for each in checked):
        raise Doubt("\n".join(lines))
    return "\n".join([*lines, index])


async def _check_sources(settings: Settings, sources: list[DocumentSource]) -> list[Checked]:
    """What fails comes first, since the first line stands beside the verdict."""
    checked = await asyncio.gather(*(_check_source(settings, each) for each in sources))
    return sorted(checked, key=lambda each: (not each.problem, not each.doubt))


async def _check_source(settings: Settings, source: DocumentSource) -> Checked:
    try:
        finding = escape_invisible(await asyncio.wait_for(source.check(), CHECK_SECONDS))
    except SourceAway as error:
        return Checked(problem=f"BOT_DOCS names {source.address}, but {escape_invisible(str(error))}.")
    except TimeoutError:
        return Checked(doubt=f"{source.address} gave no document within {CHECK_SECONDS} seconds.")
    return Checked(found=finding and f"{source.address}: {finding}", doubt=_doubt(settings, source, finding))


def _doubt(settings: Settings, source: DocumentSource, finding: str) -> str:
    if not finding:
        return f"{source.address} holds no document. Hidden files, and links that leave it, are skipped."
    if settings.discord_token and source.is_off_on("discord"):
        return source.off_on_discord_warning
    is_unplaced = source.rules.servers is None and source.rules.channels is None
    if settings.slack_bot_token and settings.discord_token and is_unplaced:
        return source.missing_servers_warning
    return ""


def _check_index(engine: Engine) -> str:
    database = engine.database
    if database.was_damaged:
        raise IndexLost(f"{database.location} has another key or is damaged, so it is built again")
    database.verify()
    return f"{sum(source.size for source in database.sources().values()):,} passages in {database.location}"
