"""Search over the team's documents and channels, with sources."""

import asyncio
from dataclasses import replace

from bots.chat import Person, Place, Platform
from bots.features.search.location import index_exists, is_configured
from bots.features.search.saved_only import SavedOnlySearch
from bots.settings import Settings
from bots.tools.toolbox import Reserved
from bots.turns.feature import Core, Feature
from bots.turns.saved_answer import SavedAnswers

__all__ = ["check", "feature", "is_configured", "source_names"]


def feature(core: Core, saved: SavedAnswers) -> Feature:
    """With no sources set, it searches saved answers, and erases people from an index that exists already."""
    built = Feature(tools=[Reserved("search"), Reserved("read_source")])
    if is_configured(core.settings) or index_exists(core.settings, core.store):
        from bots.features.search.wiring import build_feature

        built = build_feature(core, saved)
    if is_configured(core.settings):
        return built
    saved_only = SavedOnlySearch(core, saved)
    return replace(built, prepare=saved_only.prepare, finish=saved_only.finish)


async def source_names(core: Core, platform: Platform, place: Place, person: Person) -> list[str]:
    """Names the documents and channels that can be searched from a place, before `sources` narrow them."""
    if not is_configured(core.settings):
        return []
    from bots.features.search.wiring import list_sources

    return await list_sources(core, platform, place, person)


async def check(settings: Settings) -> str:
    """`doctor` and `setup` call this. Unlike a `Feature`'s check, it needs the real store."""
    if not is_configured(settings):
        return "off"
    from bots.features.search.doctor import check_search

    return await asyncio.to_thread(check_search, settings)
