"""Reading what was said: a session, a channel, a link, and a channel's whole history."""

import asyncio
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bots.chat import Attachment, Message, Person, Place, PlatformRefused
from bots.chat.cache import Cache
from bots.chat.platform import HistoryPage
from bots.discord import files
from bots.discord.access import DiscordAccess
from bots.discord.catch_up import DiscordMissedMessages
from bots.discord.directory import (
    FORUM_TYPES,
    READABLE_TYPES,
    TEXT_TYPES,
    THREAD_TYPES,
    DiscordDirectory,
    place_of,
)
from bots.discord.incoming import Incoming
from bots.discord.pacing import in_background
from bots.discord.reading import PAGE_SIZE, Reader, history, is_message, last_id, page_of, take_matching
from bots.discord.rest import Json, Refused, Rest, last_id_at, time_of, unless_gone
from bots.i18n import phrase

REQUESTS_A_PAGE = 10
MAX_ID = 2**63 - 1
LINK_PATTERN = re.compile(
    r"<?https://(?:\w+\.)?discord(?:app)?\.com/channels/(?:\d+|@me)/(\d{1,20})(?:/(\d{1,20}))?/?(?:[?#]\S*)?>?",
    re.IGNORECASE,
)
MAX_LINKED_MESSAGES = 100  # This many messages of a linked thread are read.
NOT_A_LINK_ERROR = "That is not a link to a Discord message or thread. Use Copy Message Link."
# A hidden link and a missing one get the same words, so that the answer reveals nothing.
LINK_REFUSAL = (
    "I cannot read that link here: it is gone, or not everyone here may read it. Ask me in its channel."
)
HISTORY_REFUSAL = phrase("I cannot read this channel's history here, since not everyone here may read it.")


class Cursor(NamedTuple):
    """How far back a channel has been read. Ids rise with time, and a thread has its first message's id."""

    top: int = MAX_ID  # Top-level messages from this id on have been read. 0 means all of them.
    thread: int = MAX_ID  # Threads with a higher id have been read.
    inside: int = 0  # In that thread, messages from this id on have been read. 0 means all of them.

    def is_due(self, thread: int) -> bool:
        return thread < self.thread or (thread == self.thread and self.inside > 0)


@dataclass
class DiscordHistory:
    rest: Rest
    directory: DiscordDirectory
    incoming: Incoming
    reader: Reader
    access: DiscordAccess
    missed: DiscordMissedMessages
    # It holds thread ids between pages.
    _threads: Cache[list[int]] = field(default_factory=lambda: Cache(3600, size=1000))

    async def channels(self) -> list[Place]:
        with in_background():
            places: list[Place] = []
            for guild in await self.directory.guilds():
                if server := await self.directory.server_if_in(guild, 0):
                    places += map(place_of, server.readable_by_bot(READABLE_TYPES).values())
            return places

    async def read_session(
        self, place: Place, since: float, limit: int, *, with_own: bool = False
    ) -> list[Message]:
        def wanted(data: Json) -> bool:
            is_opener = data["id"] == place.thread and is_message(data)
            return self.incoming.is_heard(data) or (is_opener and not self.incoming.is_withheld(data))

        found = await self.reader.conversation(place, since, limit, is_message if with_own else wanted)
        return [await self.incoming.to_message(data, place) for data in found]

    async def read_channel(self, place: Place, since: float, limit: int) -> list[Message]:
        if not await self.access.shows_own_history(place):
            raise PlatformRefused(HISTORY_REFUSAL)
        self.incoming.require_content(place)
        channel = await self.reader.top_level(place)
        rooms = [] if channel["type"] in FORUM_TYPES else [channel]
        rooms += sorted(await self.reader.public_threads(channel, since), key=last_id, reverse=True)
        newest: list[tuple[Json, Json]] = []
        for room in rooms:
            floor = int(newest[-1][0]["id"]) if 0 < limit <= len(newest) else last_id_at(since)
            if room is not channel and last_id(room) <= floor:
                break
            with unless_gone():
                found = await take_matching(history(self.rest, room["id"], since), is_message, limit)
                newest += [(data, room) for data in found]
            newest = sorted(newest, key=lambda pair: -int(pair[0]["id"]))[:limit]
        return [await self.incoming.to_message_in(data, room, look_up=False) for data, room in newest[::-1]]

    async def read_link(self, place: Place, person: Person, url: str) -> list[Message]:
        if not (link := LINK_PATTERN.fullmatch(url.strip())):
            raise PlatformRefused(NOT_A_LINK_ERROR)
        try:
            # Anyone can edit the server id in a link, so we take the server from the channel.
            room = await self.directory.fetch(link[1])
            if not await self.access.readable(place, person, [place_of(room)], fresh=True):
                raise PlatformRefused(LINK_REFUSAL)
            if not (link[2] or room["type"] in THREAD_TYPES):
                raise PlatformRefused(NOT_A_LINK_ERROR)
            target = place_of(room, link[2] if room["type"] in TEXT_TYPES else "")
            self.incoming.require_content(target)
            found = [await self.reader.message(room["id"], link[2])] if link[2] else []
            if target.thread:
                found += await self.reader.conversation(target, 0, MAX_LINKED_MESSAGES, is_message)
        except Refused:
            raise PlatformRefused(LINK_REFUSAL) from None
        in_order = sorted({int(data["id"]): data for data in found}.items())
        return [await self.incoming.to_message(data, target, look_up=False) for _, data in in_order]

    def link_to(self, place: Place, message_id: str) -> str:
        channel = self.directory.known(place.workspace, place.channel)
        starts_thread = message_id == place.thread and (channel is None or channel["type"] in TEXT_TYPES)
        room = place.channel if starts_thread else place.thread or place.channel
        return f"https://discord.com/channels/{place.workspace or '@me'}/{room}/{message_id}"

    async def download(self, message: Message, attachment: Attachment, max_bytes: int) -> bytes:
        return await files.download(self.reader, message, attachment, max_bytes)

    async def read_history(
        self,
        place: Place,
        since: float,
        cursor: str = "",
        *,
        background: bool = False,
        with_own: bool = False,
    ) -> HistoryPage:
        with in_background(background):
            return await self._read_page(place, since, cursor, with_own)

    async def _read_page(self, place: Place, since: float, cursor: str, with_own: bool) -> HistoryPage:
        self.incoming.require_content(place)
        room, floor = await self.reader.top_level(place), last_id_at(since)
        at = _parse_cursor(cursor) if cursor else Cursor(top=0 if room["type"] in FORUM_TYPES else MAX_ID)
        key, max_age = f"{room['id']}:{floor}", math.inf if cursor else 0
        threads = await self._threads.get(key, lambda: self._list_threads(room, since), max_age)
        due = list(filter(at.is_due, threads))
        is_wanted = is_message if with_own else self.incoming.is_heard
        messages: list[Message] = []
        for _ in range(REQUESTS_A_PAGE):
            if len(messages) >= PAGE_SIZE or not (at.top or due):
                break
            if due and due[-1] >= at.top:
                thread, found = due[-1], []
                with unless_gone():
                    before = at.inside if thread == at.thread else MAX_ID
                    found = await page_of(self.rest, str(thread), floor, before=before)
                at = Cursor(at.top, thread, _next_page_id(found))
                due = due if at.inside else due[:-1]
                inside = place_of(room, str(thread))
                for each in filter(is_wanted, found):
                    messages.append(await self.incoming.to_message(each, inside, look_up=False))
            else:
                found = await page_of(self.rest, room["id"], floor, before=at.top)
                at = at._replace(top=_next_page_id(found))
                for each in filter(is_wanted, found):
                    messages.append(await self.incoming.to_message_in(each, room, look_up=False))
        if not (at.top or due):
            return HistoryPage(messages, None, since)
        reached = max(since, time_of(str(max(at.top, *due[-1:], 0))))
        return HistoryPage(messages, ":".join(map(str, at)), reached)

    async def read_messages(
        self, place: Place, ids: Sequence[str], *, background: bool = False
    ) -> list[Message]:
        wanted = list(dict.fromkeys(filter(str.isdigit, ids)))

        async def read(message: str) -> Message | None:
            with unless_gone():
                data = paged.get(message) or await self.reader.message_at(place, message)
                room = await self.directory.channel(place.workspace, data["channel_id"])
                return await self.incoming.to_message_in(data, room, False) if is_message(data) else None
            return None

        with in_background(background):
            paged = await self.reader.pages_with(place, wanted)
            found = await asyncio.gather(*map(read, wanted))
        return [message for message in found if message]

    async def _list_threads(self, room: Json, since: float) -> list[int]:
        threads = await self.reader.public_threads(room, since)
        return sorted(int(thread["id"]) for thread in threads if last_id(thread) > last_id_at(since))


def _next_page_id(page: list[Json]) -> int:
    return int(page[-1]["id"]) if len(page) == PAGE_SIZE else 0


def _parse_cursor(cursor: str) -> Cursor:
    parts = cursor.split(":")
    if len(parts) != len(Cursor._fields) or not all(part.isdecimal() and len(part) < 20 for part in parts):
        raise PlatformRefused("That is not a place in this channel's history. Start again without one.")
    return Cursor(*map(int, parts))
