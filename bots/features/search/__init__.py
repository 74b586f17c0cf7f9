"""Search over the team's documents and channels, with sources."""

import asyncio

from bots.chat import Person, Place, Platform
from bots.features.search.location import index_exists, is_configured
from bots.settings import Settings
from bots.tools.toolbox import Reserved
from bots.turns.feature import Core, Feature

__all__ = ["check", "feature", "is_configured", "source_names"]


def feature(core: Core) -> Feature:
    """With no sources set, the feature is only needed to erase people from an index that exists already."""
    if not (is_configured(core.settings) or index_exists(core.settings, core.store)):
        return Feature(tools=[Reserved("search"), Reserved("read_source")])
    from bots.features.search.wiring import build_feature

    return build_feature(core)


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
    from bots.features.search.startup import check_search

    return await asyncio.to_thread(check_search, settings)
