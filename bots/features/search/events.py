"""Applies chat events to the index. They are queued, so that no message waits for the index."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from itertools import islice, takewhile

from bots import clock
from bots.chat import Message, Place, PlaceChange
from bots.features.search.background import EXPECTED_ERRORS
from bots.features.search.freshness import Freshness
from bots.features.search.history_reader import HistoryReader
from bots.features.search.indexer import Address, Indexer, Post
from bots.features.search.library import Library
from bots.features.search.names import PeopleNames
from bots.features.search.places import ChannelSelection, place_states
from bots.features.search.privacy import IndexPrivacy, OptOutListener
from bots.turns.feature import Core
from memory.search import Database

log = logging.getLogger(__name__)

MAX_QUEUED = 20_000  # When the queue is this long, new messages are dropped and later read from history.
BATCH_SIZE = 200

Change = Callable[[], Awaitable[object]]


class IndexUpdater(OptOutListener):
    """A crash loses the queue. Lost messages are read from history; `Finder` notices lost deletions."""

    def __init__(
        self,
        core: Core,
        privacy: IndexPrivacy,
        library: Library,
        indexer: Indexer,
        freshness: Freshness,
        readers: Mapping[str, HistoryReader],
    ) -> None:
        super().__init__(privacy)
        self._core = core
        self._library = library
        self._indexer = indexer
        self._freshness = freshness
        self._readers = readers
        self._selection = ChannelSelection(core.settings)
        self._queue: deque[Message | Change] = deque()
        self._has_work = asyncio.Event()
        self._overflowed_platforms: set[str] = set()
        self._last_heard: dict[str, float] = {}
        self._files: asyncio.Queue[Post] = asyncio.Queue()
        self._names = PeopleNames(core.platforms)

    async def connected(self, platform: str) -> None:
        if platform not in self._readers:
            return
        # After a short gap, the bot's catch-up delivers the missed messages. After a long gap or a restart,
        # the history must be read again.
        silence = clock.now() - self._last_heard.get(platform, 0)
        self._last_heard[platform] = clock.now()
        is_short_gap = silence < self._core.settings.bot_catch_up_seconds
        self._enqueue(partial(self._trust_new_passages, platform, self._freshness.connected(platform)))
        self._enqueue(partial(self._list_soon if is_short_gap else self._note_gap, platform))

    async def heard(self, message: Message) -> None:
        platform = message.place.platform
        if platform not in self._readers or not self._selection.covers(message.place):
            return
        self._freshness.note_changed(message.id)
        if len(self._queue) >= MAX_QUEUED:
            if platform not in self._overflowed_platforms:
                self._overflowed_platforms.add(platform)
                self._enqueue(partial(self._note_gap, platform))
            return
        self._last_heard[platform] = clock.now()
        self._enqueue(message)
        if message.edited_at:
            self._enqueue(self._privacy.wipe_soon)

    async def deleted(self, sessions: Sequence[str], message_id: str, sent_at: float) -> None:
        def delete(database: Database) -> None:
            # A message's id is unique only within its channel, so the channel must match too.
            for each in database.find(item=message_id):
                if each.address and (Address.of(each).session in sessions or each.source in sessions):
                    database.remove(each.source, item=message_id)

        self._freshness.note_changed(message_id)
        self._enqueue(partial(self._library.write, delete))
        self._enqueue(self._privacy.wipe_soon)

    async def place_changed(self, change: PlaceChange) -> None:
        # A channel that has moved is dropped under its old id, and read again under its new one.
        if change.kind in ("removed", "moved"):
            self._remove(change.platform, change.workspace, change.channel, change.thread)
        if change.kind in ("restored", "moved"):
            self._restore(change.platform, change.workspace, change.new_channel or change.channel)

    def _remove(self, platform: str, workspace: str, channel: str, thread: str) -> None:
        def remove(database: Database) -> None:
            for audience, state in place_states(database.sources()).items():
                place = state.place
                is_there = (place.platform, place.workspace) == (platform, workspace)
                if is_there and channel in ("", place.channel):
                    if thread in ("", place.thread):
                        database.drop(audience)
                    else:
                        _remove_thread(database, audience, thread)

        if thread:
            self._freshness.note_changed(thread)
        self._enqueue(partial(self._library.write, remove))

    def _restore(self, platform: str, workspace: str, channel: str) -> None:
        if platform in self._readers:
            # Events may have been missed while the bot was out of the channel.
            self._freshness.note_changed(f"{platform}:{workspace}:{channel}")
            # This is queued, so that a removal that is still in the queue cannot undo it.
            self._enqueue(partial(self._list_soon, platform))

    async def apply_next(self) -> None:
        """Applies the next event or batch of messages, and only then takes it off the queue."""
        if not self._queue:
            self._has_work.clear()
            await self._has_work.wait()
        run = takewhile(lambda each: isinstance(each, Message), islice(self._queue, BATCH_SIZE))
        messages = [each for each in run if isinstance(each, Message)]
        try:
            await (self._index_batch(messages) if isinstance(first := self._queue[0], Message) else first())
        except EXPECTED_ERRORS:
            raise
        except Exception:  # Retrying an unexpected failure would hold up all later events.
            log.exception("could not index an event")
        for _ in range(len(messages) or 1):
            self._queue.popleft()

    async def read_next_files(self) -> None:
        await self._indexer.add_files(await self._files.get())

    def _enqueue(self, event: Message | Change) -> None:
        self._queue.append(event)
        self._has_work.set()

    async def _trust_new_passages(self, platform: str, began: float) -> None:
        self._freshness.trust_after(platform, began, await self._library.write(Database.last_id))

    async def _note_gap(self, platform: str) -> None:
        await self._library.write(self._readers[platform].note_gap)
        self._overflowed_platforms.discard(platform)
        await self._list_soon(platform)

    async def _list_soon(self, platform: str) -> None:
        self._readers[platform].list_soon()

    async def _is_channel(self, place: Place) -> bool:
        """A group DM has no name. A channel whose look-up failed has none either, but is read later."""
        platform = self._core.platforms[place.platform]
        known = await self._library.read(lambda engine: engine.database.source(place.audience))
        return bool(known or (await platform.access.describe(place)).name)

    async def _index_batch(self, messages: list[Message]) -> None:
        places = {each.place.audience: each.place for each in messages}
        wanted = {key for key, place in places.items() if place.kind == "dm" or await self._is_channel(place)}
        messages = [each for each in messages if each.place.audience in wanted]
        posts = await self._indexer.posts([await self._names.with_names(each) for each in messages])
        platforms_to_read = set()

        def put(database: Database) -> list[Post]:
            for message in {each.place.audience: each for each in messages}.values():
                state = self._readers[message.place.platform].register(database, message.place)
                if state.first:
                    platforms_to_read.add(message.place.platform)
                if not self._overflowed_platforms:
                    state.save(database, heard_at=max(state.heard_at, message.sent_at))
            return self._indexer.put(database, posts)

        for post in await self._library.write(put):
            self._files.put_nowait(post)
        for platform in platforms_to_read:
            self._readers[platform].has_work.set()


def _remove_thread(database: Database, audience: str, thread: str) -> None:
    database.remove(audience, thread=thread)
    # A forum post's first message carries its title and is deleted with it. In an ordinary channel, the first
    # message outlives its thread.
    if any(each.title and not Address.of(each).file for each in database.find(audience, item=thread)):
        database.remove(audience, item=thread)
