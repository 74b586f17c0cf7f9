"""Puts the parts of search together."""

import asyncio
from dataclasses import replace
from functools import partial

from langchain_core.tools import BaseTool

from bots.chat import Person, Place, Platform
from bots.features.search.answers import Answers
from bots.features.search.audience import Audience
from bots.features.search.background import embed_new_passages, repeat_forever, verify_index
from bots.features.search.commands import VERBS, SourcesCommand
from bots.features.search.eval_indexer import EvalIndexer
from bots.features.search.events import IndexUpdater
from bots.features.search.finder import Finder
from bots.features.search.freshness import Freshness
from bots.features.search.history_reader import HistoryReader
from bots.features.search.indexer import Indexer
from bots.features.search.library import Library
from bots.features.search.location import is_configured
from bots.features.search.privacy import IndexPrivacy, OptOutListener
from bots.features.search.results import READ_TOOL_NAME, TOOL_NAME
from bots.features.search.shared_files import UnreadFiles
from bots.features.search.source_reader import SourceReader
from bots.features.search.sources.configured import apply_rules, configured_sources
from bots.features.search.startup import drop_unwanted_sources, start
from bots.features.search.tool import read_source_tool, search_tool
from bots.i18n import translatable
from bots.tools.toolbox import Reserved
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature, Role
from bots.turns.saved_answer import SavedAnswers


async def list_sources(core: Core, platform: Platform, place: Place, person: Person) -> list[str]:
    audience = Audience(core, Library(core), configured_sources(core.settings, core.rules))
    return await audience.names(platform, place, person)


def without_index(core: Core, saved: SavedAnswers) -> tuple[Answers, BaseTool]:
    """Saved answers are the only source, so the library is never opened."""
    library = Library(core)
    finder = Finder(core, library, Indexer(core, library), Freshness())
    answers = Answers(core, Audience(core, library, []), finder, [], saved)
    return answers, search_tool(answers)


def build_feature(core: Core, saved: SavedAnswers) -> Feature:
    library = Library(core)
    privacy = IndexPrivacy(core, library)
    documents = configured_sources(core.settings, core.rules)
    core.rules.checks.append(partial(configured_sources, core.settings))
    core.rules.on_reload.append(lambda: apply_rules(documents, core.rules.folders))

    async def clean_up(role: Role) -> None:
        if role.listens:
            await drop_unwanted_sources(core, library, documents)

    without_sources = Feature(
        records=[privacy.records],
        jobs=privacy.jobs,
        tools=[Reserved(TOOL_NAME), Reserved(READ_TOOL_NAME)],
        listener=OptOutListener(privacy),
        start=lambda role: start(core, library, documents, *role),
        run=clean_up,
        close=library.close,
    )
    if not is_configured(core.settings):
        return without_sources

    indexer, freshness, audience = Indexer(core, library), Freshness(), Audience(core, library, documents)
    source_readers = [SourceReader(each, core, library) for each in documents]
    core.rules.on_reload += [each.notice_new_rules for each in source_readers]
    history_readers = {
        name: HistoryReader(core, platform, library, indexer, freshness)
        for name, platform in core.platforms.items()
        if core.settings.bot_search_channels and platform.keeps_history
    }
    updater = IndexUpdater(core, privacy, library, indexer, freshness, history_readers)
    unread_files = UnreadFiles(core, library, indexer)
    answers = Answers(core, audience, Finder(core, library, indexer, freshness), source_readers, saved)

    def read_everything_again() -> None:
        for source_reader in source_readers:
            source_reader.start_over()
        for history_reader in history_readers.values():
            history_reader.list_soon()

    async def keep_sources_indexed() -> None:
        library.on_loss = partial(asyncio.get_running_loop().call_soon_threadsafe, read_everything_again)
        for source_reader in source_readers:  # A turn that resumes may search before the first pass begins.
            source_reader.is_behind = True
        await drop_unwanted_sources(core, library, documents)
        await asyncio.gather(
            verify_index(library),
            *(repeat_forever(f"read {each.source.address}", each.step) for each in source_readers),
            *(repeat_forever(f"read {name}'s history", each.step) for name, each in history_readers.items()),
            *([repeat_forever("read shared files", unread_files.retry)] if history_readers else []),
            repeat_forever("embed passages", partial(embed_new_passages, library)),
        )

    async def run(role: Role) -> None:
        """Only the process that listens reads the sources. A worker indexes the messages that it gets."""
        indexing = (
            repeat_forever("index a message", updater.apply_next),
            repeat_forever("index a file", updater.read_next_files),
        )
        following = (repeat_forever("follow a source", each.follow) for each in source_readers)
        await asyncio.gather(*indexing, *([keep_sources_indexed()] if role.listens else following))

    sources = SourcesCommand(audience, library, core.prefix, source_readers)
    description = translatable("List what I can search from here")
    return replace(
        without_sources,
        commands=[Command("sources", sources.run, description, "action", VERBS)],
        tools=[search_tool(answers), read_source_tool(answers)],
        listener=updater if history_readers else without_sources.listener,
        prepare=answers.search_first,
        finish=answers.add_sources,
        run=run,
        readiness={"search": library.is_usable},
        finish_indexing=EvalIndexer(core, library, source_readers).finish_indexing,
    )
