"""Reads one platform's history into the index, newest first. Its progress is kept in the index."""

import asyncio
import logging
import time
from functools import partial

from bots import clock
from bots.backoff import wait_for
from bots.chat import Place, Platform, PlatformRefused, PlatformUnavailable
from bots.chat.channel_ids import ids_of
from bots.features.search.freshness import Freshness
from bots.features.search.indexer import Indexer, Post
from bots.features.search.library import Library
from bots.features.search.places import (
    ChannelSelection,
    HistoryPass,
    PlaceState,
    channel_of,
    place_states,
    state_of,
)
from bots.sessions.gaps import open_gap
from bots.turns.consent import retention_cutoff
from bots.turns.feature import Core
from memory.search import Database, SearchUnavailable
from memory.store import StoreUnavailable

log = logging.getLogger(__name__)

# The channel list is polled, because not every Slack app is told when it is added to a channel or removed.
RELIST_SECONDS = 300
OVERLAP_SECONDS = clock.DAY  # This much history before a gap is read again, to pick up edits and new replies.
GRACE_SECONDS = clock.DAY  # An unlisted channel stays indexed this long, since an outage can hide it.
REFUSED_SECONDS, OUTAGE_SECONDS = 600, 5  # A place that failed is tried again after this long.


class HistoryReader:
    def __init__(
        self, core: Core, platform: Platform, library: Library, indexer: Indexer, freshness: Freshness
    ) -> None:
        self._core = core
        self._platform = platform
        self._library = library
        self._indexer = indexer
        self._freshness = freshness
        self._selection = ChannelSelection(core.settings)
        self.has_work = asyncio.Event()
        self._list_at = float("inf")  # Nothing is listed until the platform has connected.
        self._retry_at: dict[str, float] = {}  # The keys are audiences.
        self._unlisted_ids: set[str] = set()

    def list_soon(self) -> None:
        self._list_at = 0
        self._retry_at.clear()
        self.has_work.set()

    def register(self, database: Database, place: Place) -> PlaceState:
        """Schedules a first reading if the place is new, or more history is wanted. Call it in a write."""
        state, now = state_of(database, place.audience), clock.now()
        if state is None or self._oldest_wanted_time() < state.horizon:
            first = HistoryPass(since=self._oldest_wanted_time(), reached=now)
            state = PlaceState(place=channel_of(place), horizon=first.since, heard_at=now, first=first)
            state.save(database)
        return state

    def note_gap(self, database: Database) -> None:
        """Schedules a catch-up of each channel. Call it in a write, before any later message is indexed."""
        now = clock.now()
        for state in self._own_states(database):
            if state.place.kind != "dm":  # DMs are many, and the bot's own catch-up delivers their messages.
                state.save(database, heard_at=now, catch_up=self._catch_up(state))

    def _catch_up(self, state: PlaceState) -> HistoryPass:
        since = max(state.heard_at - OVERLAP_SECONDS, self._oldest_wanted_time())
        if state.catch_up:
            since = min(since, state.catch_up.since)
        return HistoryPass(since=since, reached=clock.now())

    async def step(self) -> None:
        self.has_work.clear()
        if self._list_at <= clock.now():
            await self._list_channels()
        if await self._core.store.atransact(lambda tx: open_gap(tx, self._platform.name)):
            # The bot's own catch-up goes first: people wait for it, and it shares the rate limit.
            await asyncio.sleep(0.5)
            return
        unread = [
            state
            for state in await self._library.read(lambda engine: self._own_states(engine.database))
            if (state.first or state.catch_up) and not state.missing_since
        ]
        due = [state for state in unread if self._retry_at.get(state.place.audience, 0) <= clock.now()]
        if due and self._list_at < float("inf"):
            await self._read_page(max(due, key=_priority))
        else:
            await wait_for(self.has_work, OUTAGE_SECONDS if unread else RELIST_SECONDS)

    async def _list_channels(self) -> None:
        self._list_at = clock.now() + RELIST_SECONDS
        try:
            listed = await self._platform.history.channels() if self._selection.has_channels else []
        except PlatformUnavailable:
            self._list_at = 0
            raise
        await self._library.write(partial(self._sync_channels, listed))
        # Discord's ids are numbers, and Slack's are not.
        own = {id for id in self._selection.ids if id.isdigit() == (self._platform.name == "discord")}
        unlisted = own - {id for place in listed for id in ids_of(place.channel)}
        for id in unlisted - self._unlisted_ids:
            log.warning(
                "BOT_SEARCH_CHANNELS names %s, which I cannot read. Add me to it, or check the id.", id
            )
        self._unlisted_ids = unlisted

    def _sync_channels(self, listed: list[Place], database: Database) -> None:
        for place in filter(self._selection.covers, listed):
            self.register(database, place)
        channels, now = {(each.workspace, each.channel) for each in listed}, clock.now()
        for state in self._own_states(database):
            if state.place.kind == "dm":
                continue
            if (state.place.workspace, state.place.channel) in channels:
                if state.missing_since:
                    state.save(database, missing_since=None, catch_up=self._catch_up(state))
            elif not state.missing_since:
                state.save(database, missing_since=now)
            elif now - state.missing_since > GRACE_SECONDS:
                database.drop(state.place.audience)

    async def _read_page(self, state: PlaceState) -> None:
        place, kind = state.place, "catch_up" if state.catch_up else "first"
        reading: HistoryPass = getattr(state, kind)
        asked_at = time.monotonic()

        def put(posts: list[Post], database: Database) -> list[Post]:
            """Skips messages that had an event during the request, since the event is newer."""
            if not self._freshness.was_connected_since(self._platform.name, asked_at):
                raise PlatformUnavailable("events may have been missed while a page was read")
            unchanged = [
                each for each in posts if not self._freshness.has_changed_since(each.message.id, asked_at)
            ]
            return self._indexer.put(database, unchanged)

        try:
            page = await self._platform.history.read_history(
                place, reading.since, reading.cursor, background=True
            )
            for post in await self._library.write(partial(put, await self._indexer.posts(page.messages))):
                await self._indexer.add_files(post)
            rest = page.cursor and HistoryPass(since=reading.since, reached=page.reached, cursor=page.cursor)
            changes: dict[str, object] = {kind: rest or None, "problem": ""}
        except Exception as error:  # Any failure delays only this place, so that the others are still read.
            is_outage = isinstance(error, PlatformUnavailable | SearchUnavailable | StoreUnavailable)
            self._retry_at[place.audience] = clock.now() + (OUTAGE_SECONDS if is_outage else REFUSED_SECONDS)
            if not isinstance(error, PlatformRefused):
                raise
            if str(error) != state.problem:
                log.warning("cannot read %s for search: %s", place.audience, error)
            changes = {"problem": str(error)}

        def advance(database: Database) -> None:
            # The progress is not saved if the place is gone, or a new gap has replaced this reading.
            if (current := state_of(database, place.audience)) and getattr(current, kind) == reading:
                current.save(database, **changes)

        await self._library.write(advance)

    def _own_states(self, database: Database) -> list[PlaceState]:
        known = place_states(database.sources()).values()
        return [each for each in known if each.place.platform == self._platform.name]

    def _oldest_wanted_time(self) -> float:
        days = self._core.settings.bot_search_days
        return max(clock.now() - days * clock.DAY, retention_cutoff(self._core))


def _priority(state: PlaceState) -> tuple[float, float]:
    """Places with the newest unread messages come first, to the hour. The last active one wins a tie."""
    reading = state.catch_up or state.first
    return (reading.reached // 3600, reading.since) if reading else (0, 0)
