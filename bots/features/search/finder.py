"""Runs a search or opens a hit, and checks that the messages to show have not been edited or deleted."""

import asyncio
import logging
import re
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest
from pathlib import PurePosixPath

from bots.chat import Message, Place, Platform, PlatformRefused, PlatformUnavailable
from bots.chat.citations import Citation
from bots.features.search.audience import Sources
from bots.features.search.excerpts import Excerpt, Item, Page, TokenBudget, excerpts_of, item_of, page_of
from bots.features.search.freshness import Freshness
from bots.features.search.indexer import Address, Indexer, Post
from bots.features.search.library import Library
from bots.features.search.standing import UNKNOWN, Standing
from bots.turns.consent import Consent
from bots.turns.feature import Core
from memory.search import Database, Engine, Hit, Passage, Query
from memory.words import QUESTION_MARK

log = logging.getLogger(__name__)

MAX_HITS = 8
MAX_OF_ONE_ITEM = 3  # This keeps one long document from crowding out the rest.
WITH_NEIGHBOURS = 3  # This many of the best hits are shown with the messages around them.
DOCUMENT_RANK = 3  # At most this many messages come before the best document.
MAX_NAMES = 3  # Each name in camel case may cost one more search.
CAMEL_CASE = re.compile(r"[a-z][A-Z]")
CONFIRM_SECONDS = 8
# An index update may wait this long. After an erase, the index is locked while its file is rewritten.
REINDEX_SECONDS = 2
MAX_ROUNDS = 3

StandingOf = Callable[[Sequence[Passage]], Awaitable[dict[Passage, Standing]]]


@dataclass(frozen=True)
class Search:
    query: Query
    asked: Sequence[Message]  # These are the messages that the turn answers. They are never hits.
    budget: TokenBudget
    context: str = ""  # This is what was asked earlier in the conversation, if the query may refer to it.


@dataclass
class Hits:
    excerpts: list[Excerpt]  # The best comes first.
    ranked: list[Passage] = field(default_factory=list)  # Each hit is followed by its neighbours.
    is_only_context: bool = False  # The query found nothing without its context.
    page: Page | None = None  # This is set if a source was opened.
    is_incomplete: bool = False  # Some messages could not be confirmed, and were left out.

    @property
    def passages(self) -> list[Passage]:
        return [passage for each in self.excerpts for passage in each.shown]

    def leave_out(self, unconfirmed: set[Passage]) -> None:
        for excerpt in self.excerpts:
            excerpt.shown = [each for each in excerpt.shown if each not in unconfirmed]
        self.excerpts = [each for each in self.excerpts if each.shown]
        shown = set(self.passages)
        self.ranked = [each for each in self.ranked if each in shown]
        self.is_incomplete = bool(unconfirmed)


class Finder:
    def __init__(self, core: Core, library: Library, indexer: Indexer, freshness: Freshness) -> None:
        self._core = core
        self._library = library
        self._indexer = indexer
        self._freshness = freshness

    async def find(self, platform: Platform, sources: Sources, search: Search, standing: StandingOf) -> Hits:
        own = {(each.place.audience, each.id) for each in search.asked}
        queries = [search.query]
        if search.context:
            queries.append(replace(search.query, text=f"{search.query.text}\n{search.context}"))

        async def select() -> Hits:
            rankings = [await self._rank(query, sources, own, standing) for query in queries]
            hits = _best(list(filter(None, chain.from_iterable(zip_longest(*rankings)))))
            shown = await self._library.read(partial(_with_surroundings, hits, search, own))
            return replace(shown, is_only_context=not rankings[0])

        return await self._confirmed(platform, sources, select)

    async def open(self, platform: Platform, sources: Sources, hit: Citation, page: int, tokens: int) -> Hits:
        """Returns one page of the document, thread or talk that the hit is part of."""

        async def select() -> Hits:
            found = await self._library.read(lambda engine: page_of(engine.database, hit, page, tokens))
            return Hits([found.excerpt] if found else [], page=found)

        if hit.source not in {*sources.documents, *sources.places}:
            return Hits([])
        return await self._confirmed(platform, sources, select)

    async def _rank(
        self, query: Query, sources: Sources, own: set[Item], standing_of: StandingOf
    ) -> list[Passage]:
        rules = self._core.rules
        help_desks = {
            name for name, each in sources.places.items() if rules.channel(each.place).answer_without_mention
        }
        search = partial(_search, query, set(sources.documents), set(sources.places), help_desks, own)
        hits, questions = await self._library.read(search)
        # Each new author costs a look-up, so only those near the top are looked up.
        contenders = [each.passage for each in hits if each.passage not in questions]
        asking = [each.passage for each in hits[:MAX_HITS] if each.passage in questions]
        standing = await standing_of([*_best(contenders, 2 * MAX_HITS), *asking])
        hits.sort(key=lambda hit: -hit.score * standing.get(hit.passage, UNKNOWN).weight)
        # What staff write with a question mark is a FAQ, and needs no reply to be a source.
        ranked = [
            each.passage
            for each in hits
            if each.passage not in questions or standing.get(each.passage, UNKNOWN).author == "staff"
        ]
        if sources.documents and CAMEL_CASE.search(query.text):
            named = await self._library.read(partial(_named_documents, query, set(sources.documents), ranked))
            ranked = list(dict.fromkeys([*named, *ranked]))
        return _with_document_near_top(ranked)

    async def _confirmed(
        self, platform: Platform, sources: Sources, select: Callable[[], Awaitable[Hits]]
    ) -> Hits:
        """The bot misses edits and deletions while it is down, so what may be stale is fetched again."""
        current: dict[Item, Post | None] = {}  # None means that the message is gone.
        tried: set[Item] = set()
        began = time.monotonic()
        for _ in range(MAX_ROUNDS):
            hits = await select()
            places = sources.places_of(hits.passages)
            withdrawn = await asyncio.to_thread(self._withdrawn_items, places)
            current |= dict.fromkeys(withdrawn)
            maybe_stale = [
                each
                for each in places
                if item_of(each) in current
                # No event tells the bot that it was out of a private thread, so its hits are always checked.
                or places[each].kind == "private_thread"
                or not self._freshness.is_fresh(each, platform)
            ]
            to_fetch = {each: places[each] for each in maybe_stale if item_of(each) not in tried | withdrawn}
            tried.update(map(item_of, to_fetch))
            current |= await self._fetch_current(platform, to_fetch, began + CONFIRM_SECONDS)
            unconfirmed = {each for each in maybe_stale if not _is_up_to_date(each, current)}
            for each in set(maybe_stale) - unconfirmed:
                self._freshness.note_confirmed(each, began)
            stale = {item: current[item] for item in map(item_of, unconfirmed) if item in current}
            if not stale or not await self._reindex_stale(stale):
                break
        hits.leave_out(unconfirmed)
        return hits

    def _withdrawn_items(self, places: dict[Passage, Place]) -> set[Item]:
        consent = Consent(self._core)
        return {item_of(each) for each in places if not consent.covers(each.author, places[each], each.at)}

    async def _fetch_current(
        self, platform: Platform, places: dict[Passage, Place], until: float
    ) -> dict[Item, Post | None]:
        """Fetches the messages as they are now. If a request fails, its messages are not in the result."""
        current: dict[Item, Post | None] = {}
        ids: defaultdict[Place, set[str]] = defaultdict(set)
        for passage, place in places.items():
            ids[place].add(passage.item)

        async def read(place: Place) -> None:
            try:
                async with asyncio.timeout(until - time.monotonic()):
                    messages = await platform.history.read_messages(place, sorted(ids[place]))
                    posts = {each.message.id: each for each in await self._indexer.posts(messages)}
                current.update({(place.audience, id): posts.get(id) for id in ids[place]})
            except (PlatformRefused, PlatformUnavailable, TimeoutError) as error:
                log.warning("could not confirm a hit in %s: %r", place.audience, error)

        await asyncio.gather(*map(read, ids))
        return current

    async def _reindex_stale(self, stale: dict[Item, Post | None]) -> bool:
        """Updates the stale items in the index, and returns whether that finished in time."""

        def correct(database: Database) -> list[Post]:
            for (source, item), post in stale.items():
                if post is None:
                    database.remove(source, item=item)
            return self._indexer.put(database, list(filter(None, stale.values())))

        with suppress(TimeoutError):
            if await asyncio.wait_for(self._library.write(correct), REINDEX_SECONDS):
                self._indexer.has_unread_files.set()
            return True
        return False


def _search(
    query: Query, documents: set[str], places: set[str], help_desks: set[str], own: set[Item], engine: Engine
) -> tuple[list[Hit], set[Passage]]:
    """Returns the candidates, and those among them that are open questions in a help desk."""
    without = frozenset(each.id for source, item in own for each in engine.database.find(source, item=item))
    hits = engine.search(replace(query, without=without), documents | places, 10 * MAX_HITS)
    if documents and hits and all(each.passage.author for each in hits):
        hits += engine.search(query, documents, 1)
    in_desks = (each.passage for each in hits if each.passage.source in help_desks)
    return hits, {each for each in in_desks if _is_open_question(each, engine.database)}


def _named_documents(
    query: Query, documents: set[str], ranked: list[Passage], engine: Engine
) -> list[Passage]:
    """Finds a file such as KubeJobFailed.md by name, as an alert's other words may fit another better."""

    def candidates(name: str) -> Iterator[Passage]:
        yield from ranked
        yield from (each.passage for each in engine.search(replace(query, text=name), documents, MAX_HITS))

    def has_name(name: str, passage: Passage) -> bool:
        return not passage.author and PurePosixPath(passage.item).stem.casefold() == name.casefold()

    names = list(dict.fromkeys(filter(CAMEL_CASE.search, re.findall(r"\w+", query.text))))[:MAX_NAMES]
    found = (next(filter(partial(has_name, name), candidates(name)), None) for name in names)
    return list(filter(None, found))


def _with_document_near_top(ranked: list[Passage]) -> list[Passage]:
    """An alert matches its own earlier firings better than its runbook, and they would take every place."""
    position = next((number for number, each in enumerate(ranked) if not each.author), 0)
    if position > DOCUMENT_RANK:
        ranked.insert(DOCUMENT_RANK, ranked.pop(position))
    return ranked


def _best(ranked: list[Passage], limit: int = 0) -> list[Passage]:
    best, counts = [], Counter[Item]()
    for passage in dict.fromkeys(ranked):
        counts[item_of(passage)] += 1
        if counts[item_of(passage)] <= MAX_OF_ONE_ITEM:
            best.append(passage)
    return best[: limit or MAX_HITS]


def _with_surroundings(hits: list[Passage], search: Search, own: set[Item], engine: Engine) -> Hits:
    # If the query names an author or a period, the model would assume that the other messages match it too.
    widened = [each for each in hits if not (each.author and search.query.is_narrowed)]
    near = engine.around([each for each in hits[:WITH_NEIGHBOURS] if each.author and each in widened])
    passages = {each.id: each for hit in hits for each in (hit, *near.get(hit.id, ()))}
    ranked = [each for each in passages.values() if item_of(each) not in own]
    return Hits(excerpts_of(engine.database, search.query.text, ranked, widened, search.budget, own), ranked)


def _is_open_question(passage: Passage, database: Database) -> bool:
    """Whether this is a question that nobody else has replied to, and so is of no use as a source."""
    is_opening = not (passage.thread or Address.of(passage).file)
    if not (is_opening and QUESTION_MARK.search(f"{passage.title} {passage.text}")):
        return False
    return all(each.author == passage.author for each in database.find(passage.source, thread=passage.item))


def _is_up_to_date(passage: Passage, current: dict[Item, Post | None]) -> bool:
    post = current.get(item_of(passage))
    return post is not None and post.matches(passage)
