"""Reads the files that were shared in channels, and tries again after a failed download or a restart."""

import asyncio
from contextlib import suppress

from bots.chat import Place, PlatformRefused, PlatformUnavailable
from bots.features.search.indexer import FILES_UNREAD_MARK, Address, Indexer
from bots.features.search.library import Library
from bots.features.search.places import place_states
from bots.turns.feature import Core
from memory.search import Database

FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 10, 3600


class UnreadFiles:
    """The index marks each message whose files are unread, so no list of them has to survive a crash."""

    def __init__(self, core: Core, library: Library, indexer: Indexer) -> None:
        self._core = core
        self._library = library
        self._indexer = indexer
        self._pause = FIRST_PAUSE_SECONDS

    async def retry(self) -> None:
        """Waits until some files are unread, and reads them. The pause doubles for as long as that fails."""
        has_unread = self._indexer.has_unread_files
        await has_unread.wait()
        await asyncio.sleep(self._pause)
        has_unread.clear()
        try:
            for place, id in await self._library.read(lambda engine: _with_unread_files(engine.database)):
                if (place.audience, id) not in self._indexer.refused:
                    await self._read(place, id)
        except Exception:
            has_unread.set()
            raise
        self._pause = min(2 * self._pause, MAX_PAUSE_SECONDS) if has_unread.is_set() else FIRST_PAUSE_SECONDS

    async def _read(self, place: Place, id: str) -> None:
        if not (platform := self._core.platforms.get(place.platform)):
            return
        try:
            with suppress(PlatformRefused):
                # The message is fetched again, since the address of a file expires.
                messages = await platform.history.read_messages(place, [id], background=True)
                for post in await self._indexer.posts(messages):
                    await self._indexer.add_files(post)
        except PlatformUnavailable:
            self._indexer.has_unread_files.set()


def _with_unread_files(database: Database) -> list[tuple[Place, str]]:
    return [
        (Address.of(passage).within(state.place), item)
        for audience, state in place_states(database.sources()).items()
        for item, version in database.versions(audience).items()
        if version.endswith(FILES_UNREAD_MARK)
        for passage in database.find(audience, item=item)[:1]
    ]
