"""One search, from who is asking to passages that the platform has just confirmed."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from bots.chat import Message, Place, Platform, PlatformRefused, PlatformUnavailable
from bots.chat.abilities import DescribesPlaces, ReadsHistory
from bots.features.search.audience import Sources
from bots.features.search.consent import permitted
from bots.features.search.indexer import Address, Indexer, Post
from bots.features.search.library import Library
from bots.turns.feature import Core
from memory.search import Database, Engine, Passage, Query
from memory.words import one_line

log = logging.getLogger(__name__)

MAX_HITS = 8
MAX_OF_ONE_ITEM = 3  # so that one long document does not crowd out the rest
WITH_NEIGHBOURS = 3  # the best hits are shown with the messages around them
CONFIRM_SECONDS = 8
MAX_ROUNDS = 3

Item = tuple[str, str]  # a source and a message's id


@dataclass
class Found:
    passages: list[Passage]  # the best first; neighbours follow their hit
    is_incomplete: bool = False  # the platform did not answer for some, which are left out


class Finder:
    def __init__(self, core: Core, library: Library, indexer: Indexer) -> None:
        self._core = core
        self._library = library
        self._indexer = indexer

    async def find(
        self, platform: Platform, sources: Sources, query: Query, asked: Sequence[Message]
    ) -> Found:
        """Edits and deletions go unheard while the bot is down, so the index is not trusted."""
        own = {(each.place.audience, each.id) for each in asked}
        current: dict[Item, Post | None] = {}  # None: deleted, or no longer to be kept
        tried: set[Item] = set()
        until = time.monotonic() + CONFIRM_SECONDS
        for rounds_left in reversed(range(MAX_ROUNDS)):
            passages = await self._library.read(
                partial(_search, query, {*sources.folders, *sources.places}, own)
            )
            messages = [each for each in passages if each.source in sources.places]
            if new := [each for each in messages if _item(each) not in tried]:
                tried.update(map(_item, new))
                await self._look_up(platform, sources, new, current, until)
            stale = {_item(each) for each in messages if _item(each) in current and not _holds(each, current)}
            if not stale or not await self._correct(stale, current, wait=bool(rounds_left)):
                break
        kept = [each for each in passages if each.source in sources.folders or _holds(each, current)]
        return Found(kept, is_incomplete=len(kept) < len(passages))

    async def _look_up(
        self,
        platform: Platform,
        sources: Sources,
        passages: list[Passage],
        current: dict[Item, Post | None],
        until: float,
    ) -> None:
        ids: defaultdict[Place, set[str]] = defaultdict(set)
        for each in passages:
            ids[Address.of(each).within(sources.places[each.source].place)].add(each.item)

        async def read(history: ReadsHistory, place: Place) -> None:
            try:
                async with asyncio.timeout(until - time.monotonic()):
                    messages = await history.read_messages(place, sorted(ids[place]))
                    messages = await asyncio.to_thread(permitted, self._core, messages)
                    posts = {each.message.id: each for each in await self._indexer.posts(messages)}
                current.update({(place.audience, id): posts.get(id) for id in ids[place]})
            except (PlatformRefused, PlatformUnavailable, TimeoutError) as error:
                log.warning("could not confirm a hit in %s: %r", place.audience, error)

        if isinstance(platform, ReadsHistory):
            await asyncio.gather(*(read(platform, place) for place in ids))

    async def _correct(self, stale: set[Item], current: dict[Item, Post | None], *, wait: bool) -> bool:
        """Whether the index was put right in time for another round."""

        def correct(database: Database) -> None:
            for source, item in stale:
                if current[source, item] is None:
                    database.remove(source, item=item)
            self._indexer.put(database, [post for each in stale if (post := current[each])])

        with suppress(TimeoutError):  # the file may be being rewritten after an erase
            await asyncio.wait_for(self._library.write(correct), 2)
            return wait
        return False


async def place_names(platform: Platform, sources: Sources, audiences: Collection[str]) -> dict[str, str]:
    async def name(place: Place) -> str:
        if place.kind == "dm":
            return "this DM"
        with suppress(PlatformRefused, PlatformUnavailable):
            if isinstance(platform, DescribesPlaces) and (info := await platform.describe(place)).name:
                return one_line(f"#{info.name}" + f" › {info.title}" * bool(place.thread and info.title))
        return f"#{place.channel}"

    names = await asyncio.gather(*(name(sources.places[each].place) for each in audiences))
    return dict(zip(audiences, names, strict=True))


def _search(query: Query, sources: set[str], own: set[Item], engine: Engine) -> list[Passage]:
    without = frozenset(each.id for source, item in own for each in engine.database.find(source, item=item))
    hits: list[Passage] = []
    shown = Counter[Item]()
    for hit in engine.search(replace(query, without=without), sources, 10 * MAX_HITS):
        shown[_item(hit.passage)] += 1
        if shown[_item(hit.passage)] <= MAX_OF_ONE_ITEM and len(hits) < MAX_HITS:
            hits.append(hit.passage)
    # Asked for one author or period, the model would take a neighbour for theirs too.
    near = engine.around([each for each in hits[:WITH_NEIGHBOURS] if each.author and not query.is_narrowed])
    passages = {each.id: each for hit in hits for each in (hit, *near.get(hit.id, ()))}
    return [each for each in passages.values() if _item(each) not in own]


def _item(passage: Passage) -> Item:
    return passage.source, passage.item


def _holds(passage: Passage, current: dict[Item, Post | None]) -> bool:
    post = current.get(_item(passage))
    return post is not None and post.matches(passage)
