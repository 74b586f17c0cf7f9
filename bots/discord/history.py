"""A channel's whole history with its public threads, page by page."""

import asyncio
import math
from collections.abc import Sequence
from typing import NamedTuple

from bots.chat import Message, Place, PlatformRefused
from bots.chat.abilities import HistoryPage
from bots.discord.cache import Cache
from bots.discord.directory import FORUMS, WITH_MESSAGES, Directory, place_of
from bots.discord.incoming import Incoming
from bots.discord.permissions import needed_to_read
from bots.discord.reading import PAGE, Reader, is_spoken, last_id, page_of
from bots.discord.rest import Json, Rest, last_id_at, time_of, unless_gone

REQUESTS_A_PAGE = 10
NEWEST = 2**63 - 1


class Cursor(NamedTuple):
    """Ids rise with time, and a thread has its starter's. So three ids say what has been read."""

    top: int = NEWEST  # the top level, from this message on; 0 is all of it
    thread: int = NEWEST  # the threads after this one
    inside: int = 0  # and that thread, from this message on; 0 is all of it

    def is_due(self, thread: int) -> bool:
        return thread < self.thread or (thread == self.thread and self.inside > 0)


class History:
    def __init__(self, rest: Rest, directory: Directory, incoming: Incoming, reader: Reader) -> None:
        self._rest, self._directory, self._incoming, self._reader = rest, directory, incoming, reader
        self._threads: Cache[list[int]] = Cache(3600, size=1000)  # of each reading under way

    async def channels(self) -> list[Place]:
        places = []
        for guild in await self._directory.guilds():
            if server := await self._directory.server_if_in(guild, 0):
                places += [
                    place_of(channel)
                    for channel in server.channels.values()
                    if channel["type"] in WITH_MESSAGES
                    and server.allows_bot(channel, needed_to_read(channel))
                ]
        return places

    async def page(self, place: Place, since: float, cursor: str, with_own: bool) -> HistoryPage:
        self._incoming.require_content(place)
        room, floor = await self._reader.top_level(place), last_id_at(since)
        at = _parse(cursor) if cursor else Cursor(top=0 if room["type"] in FORUMS else NEWEST)
        threads = await self._threads.get(
            f"{room['id']}:{floor}", lambda: self._list_threads(room, since), math.inf if cursor else 0
        )
        due = list(filter(at.is_due, threads))
        is_wanted = is_spoken if with_own else self._incoming.is_heard
        messages: list[Message] = []
        for _ in range(REQUESTS_A_PAGE):
            if len(messages) >= PAGE or not (at.top or due):
                break
            if due and due[-1] >= at.top:
                thread, found = due[-1], []
                with unless_gone():
                    before = at.inside if thread == at.thread else NEWEST
                    found = await page_of(self._rest, str(thread), floor, before=before)
                at = Cursor(at.top, thread, _next(found))
                due = due if at.inside else due[:-1]
                inside = place_of(room, str(thread))
                messages += [
                    await self._incoming.at(each, inside, False) for each in filter(is_wanted, found)
                ]
            else:
                found = await page_of(self._rest, room["id"], floor, before=at.top)
                at = at._replace(top=_next(found))
                messages += [
                    await self._incoming.in_channel(each, room, False) for each in filter(is_wanted, found)
                ]
        if not (at.top or due):
            return HistoryPage(messages, None, since)
        reached = max(since, time_of(str(max(at.top, *due[-1:], 0))))
        return HistoryPage(messages, ":".join(map(str, at)), reached)

    async def messages(self, place: Place, ids: Sequence[str]) -> list[Message]:
        self._incoming.require_content(place)

        async def read(message: str) -> Message | None:
            with unless_gone():
                data = await self._reader.message_at(place, message)
                room = await self._directory.channel(place.workspace, data["channel_id"])
                return await self._incoming.in_channel(data, room, False) if is_spoken(data) else None
            return None

        found = await asyncio.gather(*map(read, dict.fromkeys(filter(str.isdigit, ids))))
        return [message for message in found if message]

    async def _list_threads(self, room: Json, since: float) -> list[int]:
        threads = await self._reader.public_threads(room, since)
        return sorted(int(thread["id"]) for thread in threads if last_id(thread) > last_id_at(since))


def _next(page: list[Json]) -> int:
    return int(page[-1]["id"]) if len(page) == PAGE else 0


def _parse(cursor: str) -> Cursor:
    parts = cursor.split(":")
    if len(parts) != len(Cursor._fields) or not all(part.isdecimal() and len(part) < 20 for part in parts):
        raise PlatformRefused("That is not a place in this channel's history. Start again without one.")
    return Cursor(*map(int, parts))
