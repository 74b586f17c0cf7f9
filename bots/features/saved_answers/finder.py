"""Finds the saved answers that a room may be given. Search calls it, and cites what it returns."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from bots import clock
from bots.chat import Person, Place, Platform
from bots.features.saved_answers.records import ANSWERS, REVISION, REVISION_KEY, SavedAnswer, channel_of
from bots.sessions.removals import is_removed
from bots.turns.feature import Core
from bots.turns.saved_answer import FoundAnswer
from memory.store import Transaction

if TYPE_CHECKING:
    from bots.features.saved_answers.index import AnswerIndex, Match

MAX_HITS = 3
CHECK_TIMEOUT_SECONDS = 10


class AnswerFinder:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._loaded: tuple[str | None, list[SavedAnswer]] = None, []  # This is a revision and its answers.
        self._checked_at: dict[str, float] = {}  # This is when each answer's messages were last read.

    async def exist_for(self, room: Place) -> bool:
        return bool(await self._in_workspace(room))

    async def finish_indexing(self, rooms: Sequence[Place]) -> bool:
        """Embeds the questions now, which a search would leave to the background."""
        questions = {each.question for room in rooms for each in await self._in_workspace(room)}
        if questions:
            await asyncio.to_thread(lambda: self._index.embed(sorted(questions)))
        return bool(questions)

    async def readable(self, platform: Platform, room: Place, person: Person) -> list[SavedAnswer]:
        """The answers whose threads everyone in the room may read."""
        answers = await self._in_workspace(room)
        channels = {each.place.audience: channel_of(each.place) for each in answers}
        places = await platform.access.readable(room, person, list(channels.values())) if channels else []
        audiences = {place.audience for place in places}
        return [each for each in answers if each.place.audience in audiences]

    async def find(self, platform: Platform, room: Place, person: Person, query: str) -> list[FoundAnswer]:
        """It raises if the platform cannot say who may read what, or whether a source still stands."""
        async with asyncio.timeout(CHECK_TIMEOUT_SECONDS):
            if not (answers := await self.readable(platform, room, person)):
                return []
            matches = await asyncio.to_thread(self._search, query, answers)
            await asyncio.gather(*(self._check_sources(each.answer) for each in matches))
        standing = await self.still_standing([each.answer for each in matches])
        return [
            FoundAnswer(
                saved.place,
                saved.question,
                saved.answer,
                saved.at,
                match.is_same_question,
                tuple(each.id for each in saved.sources),
                tuple(saved.people),
            )
            for match in matches
            if (saved := match.answer) in standing
        ]

    async def still_standing(self, answers: Sequence[SavedAnswer]) -> list[SavedAnswer]:
        def check(tx: Transaction) -> list[SavedAnswer]:
            return [
                each
                for each in answers
                if tx.get(ANSWERS, each.id) == each and not is_removed(tx, each.place)
            ]

        return await self._core.store.atransact(check)

    def _search(self, query: str, answers: Sequence[SavedAnswer]) -> list["Match"]:
        self._index.keep_only(self._loaded[1])
        return self._index.search(query, answers)[:MAX_HITS]

    async def _check_sources(self, saved: SavedAnswer) -> None:
        """An edit or a deletion that the bot missed is handled now like its event, and removes the answer."""
        began, checked_at = clock.now(), max(saved.at, self._checked_at.get(saved.id, 0))
        sent_at = {each.id: each.sent_at for each in saved.sources}
        await self._core.recheck.sync_messages(saved.place, sent_at, checked_at)
        self._checked_at[saved.id] = began

    async def _in_workspace(self, room: Place) -> list[SavedAnswer]:
        """A Discord DM is in no server, so any server's answers may be for it."""
        return [
            each
            for each in await self._core.store.atransact(self._load)
            if each.place.platform == room.platform and room.workspace in ("", each.place.workspace)
        ]

    def _load(self, tx: Transaction) -> list[SavedAnswer]:
        loaded, revision = self._loaded, tx.get(REVISION, REVISION_KEY)
        if revision != loaded[0]:
            loaded = self._loaded = revision, list(tx.read(ANSWERS).values())
        return loaded[1]

    @cached_property
    def _index(self) -> "AnswerIndex":
        from bots.features.saved_answers.index import AnswerIndex  # It loads search's libraries.

        return AnswerIndex(self._core.index)
