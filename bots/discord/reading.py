"""Reading the newest messages of a session or a channel."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from datetime import datetime

from bots.chat import Message, Place
from bots.discord.directory import FORUMS, PRIVATE_THREAD, THREADED, Directory
from bots.discord.incoming import SPOKEN, Incoming
from bots.discord.rest import Json, Rest, last_id_at, unless_gone

PAGE = 100


async def page_of(rest: Rest, room: str, floor: int, **cursor: int) -> list[Json]:
    """Messages above the id `floor`: oldest first with `after`, and else newest first."""
    query = {"limit": PAGE} | cursor
    page = await rest.call("GET /channels/{channel_id}/messages", query=query, channel_id=room)
    return sorted((each for each in page if _id(each) > floor), key=_id, reverse="after" not in cursor)


async def history(
    rest: Rest, room: str, since: float, oldest_first: bool = False
) -> AsyncGenerator[Json, None]:
    """A channel's or thread's messages after `since`, fetched as they are needed."""
    floor = last_id_at(since)
    cursor = {"after": floor} if oldest_first else {}
    while True:
        page = await page_of(rest, room, floor, **cursor)
        for message in page:
            yield message
        if len(page) < PAGE:
            return
        cursor = {"after" if oldest_first else "before": _id(page[-1])}


def _id(data: Json) -> int:
    return int(data["id"])


def last_id(channel: Json) -> int:
    return int(channel.get("last_message_id") or 0)


def is_spoken(data: Json) -> bool:
    return data.get("type", 0) in SPOKEN


async def _take(
    messages: AsyncGenerator[Json, None], wanted: Callable[[Json], bool], count: int
) -> list[Json]:
    taken: list[Json] = []
    async with aclosing(messages):
        while len(taken) < count and (message := await anext(messages, None)):
            if wanted(message):
                taken.append(message)
    return taken


class Reader:
    def __init__(self, rest: Rest, directory: Directory, incoming: Incoming) -> None:
        self._rest, self._directory, self._incoming = rest, directory, incoming

    async def message(self, room: str, message: str) -> Json:
        path = "GET /channels/{channel_id}/messages/{message}"
        return dict(await self._rest.call(path, channel_id=room, message=message))

    async def message_at(self, place: Place, message: str) -> Json:
        is_starter = message == place.thread and await self.starts_in_channel(place)
        return await self.message(place.channel if is_starter else place.thread or place.channel, message)

    async def starts_in_channel(self, place: Place) -> bool:
        """Whether the thread's first message stands in its parent, unlike a forum post's."""
        if not place.thread or place.kind == "private_thread":
            return False
        return (await self._directory.channel(place.workspace, place.channel))["type"] in THREADED

    async def was_answered_in_channel(self, place: Place) -> bool:
        """As it is when Discord refuses the thread."""
        if not await self.starts_in_channel(place):
            return False
        return any(
            data["author"]["id"] == self._rest.me
            and (data.get("message_reference") or {}).get("message_id") == place.thread
            for data in await page_of(self._rest, place.channel, 0, after=int(place.thread))
        )

    async def top_level(self, place: Place) -> Json:
        """The channel, DM or private thread that is the place's audience."""
        room = place.thread if place.kind == "private_thread" else place.channel
        return await self._directory.channel(place.workspace, room)

    async def session(self, place: Place, since: float, limit: int) -> list[Message]:
        def wanted(data: Json) -> bool:
            is_opener = data["id"] == place.thread and is_spoken(data)
            return self._incoming.is_heard(data) or (is_opener and not self._incoming.is_withheld(data))

        found = await self.conversation(place, since, limit, wanted)
        return [await self._incoming.at(data, place) for data in found]

    async def conversation(
        self, place: Place, since: float, limit: int, wanted: Callable[[Json], bool]
    ) -> list[Json]:
        room, found, first = place.thread or place.channel, [], []
        # The thread may not have been opened yet, and its starter may have been deleted.
        with unless_gone():
            found = (await _take(history(self._rest, room, since), wanted, limit + 1))[::-1]
        if await self.starts_in_channel(place) and int(room) > last_id_at(since):
            with unless_gone():
                first = list(filter(wanted, [await self.message(place.channel, room)]))
        if len(first + found) <= limit:
            return first + found
        first = first or await _take(history(self._rest, room, since, oldest_first=True), wanted, 1)
        return (first + found[len(found) - limit + 1 :])[:limit]

    async def channel(self, place: Place, since: float, limit: int) -> list[Message]:
        self._incoming.require_content(place)
        channel = await self.top_level(place)
        rooms = [] if channel["type"] in FORUMS else [channel]
        rooms += sorted(await self.public_threads(channel, since), key=last_id, reverse=True)
        newest: list[tuple[Json, Json]] = []
        for room in rooms:
            floor = _id(newest[-1][0]) if 0 < limit <= len(newest) else last_id_at(since)
            if room is not channel and last_id(room) <= floor:
                break
            with unless_gone():
                found = await _take(history(self._rest, room["id"], since), is_spoken, limit)
                newest += [(data, room) for data in found]
            newest = sorted(newest, key=lambda pair: -_id(pair[0]))[:limit]
        return [await self._incoming.in_channel(data, room, look_up=False) for data, room in newest[::-1]]

    async def public_threads(self, channel: Json, since: float) -> list[Json]:
        """Those that may have been written in after `since`."""
        if channel["type"] not in THREADED + FORUMS:
            return []
        threads = await self._directory.active_threads(channel["guild_id"])
        threads += await self.archived(channel["id"], since)
        own = {t["id"]: t for t in threads if t["parent_id"] == channel["id"] and t["type"] != PRIVATE_THREAD}
        return list(own.values())

    async def archived(self, channel: str, since: float) -> list[Json]:
        """Public threads archived after `since`, and perhaps some more."""
        threads: list[Json] = []
        query: Json = {"limit": PAGE}
        while True:
            path = "GET /channels/{channel_id}/threads/archived/public"
            page = await self._rest.call(path, query=query, channel_id=channel)
            threads += page["threads"]
            if not (page["has_more"] and page["threads"]):
                return threads
            query["before"] = threads[-1]["thread_metadata"]["archive_timestamp"]
            if not query["before"] or datetime.fromisoformat(query["before"]).timestamp() < since:
                return threads
