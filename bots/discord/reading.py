"""Reading history: a session, a channel, and whatever was missed."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from datetime import datetime

from bots.chat import Message, Place, PlatformRefused, PlatformUnavailable
from bots.discord.directory import DM, FORUMS, PRIVATE_THREAD, READ, THREADED, Directory
from bots.discord.incoming import SPOKEN, Incoming
from bots.discord.rest import Json, Refused, Rest, last_id_at

log = logging.getLogger(__name__)
PAGE = 100


async def history(
    rest: Rest, room: str, since: float, oldest_first: bool = False
) -> AsyncGenerator[Json, None]:
    """A channel's or thread's messages after `since`, fetched as they are needed."""
    floor = last_id_at(since)
    cursor = {"after": floor} if oldest_first else {}
    while True:
        query = {"limit": PAGE} | cursor
        page = await rest.call("GET /channels/{channel_id}/messages", query=query, channel_id=room)
        page = sorted((each for each in page if _id(each) > floor), key=_id, reverse=not oldest_first)
        for message in page:
            yield message
        if len(page) < PAGE:
            return
        cursor = {"after" if oldest_first else "before": _id(page[-1])}


def _id(data: Json) -> int:
    return int(data["id"])


def _last_id(channel: Json) -> int:
    return int(channel.get("last_message_id") or 0)


def is_spoken(data: Json) -> bool:
    return data["type"] in SPOKEN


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

    async def starts_in_channel(self, place: Place) -> bool:
        """Whether the thread's first message stands in its parent, unlike a forum post's."""
        if not place.thread or place.kind == "private_thread":
            return False
        return (await self._directory.channel(place.channel))["type"] in THREADED

    async def session(self, place: Place, since: float, limit: int) -> list[Message]:
        def wanted(data: Json) -> bool:
            return self._incoming.is_heard(data) or (data["id"] == place.thread and is_spoken(data))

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
        channel = await self._directory.channel(
            place.thread if place.kind == "private_thread" else place.channel
        )
        rooms = [] if channel["type"] in FORUMS else [channel]
        if channel["type"] in THREADED + FORUMS:
            threads = await self._active_threads(place.workspace) + await self._archived(channel["id"], since)
            own = {
                t["id"]: t for t in threads if t["parent_id"] == channel["id"] and t["type"] != PRIVATE_THREAD
            }
            rooms += sorted(own.values(), key=_last_id, reverse=True)
        newest: list[tuple[Json, Json]] = []
        for room in rooms:
            floor = _id(newest[-1][0]) if 0 < limit <= len(newest) else last_id_at(since)
            if room is not channel and _last_id(room) <= floor:
                break
            with unless_gone():
                found = await _take(history(self._rest, room["id"], since), is_spoken, limit)
                newest += [(data, room) for data in found]
            newest = sorted(newest, key=lambda pair: -_id(pair[0]))[:limit]
        return [await self._incoming.in_channel(data, room, look_up=False) for data, room in newest[::-1]]

    async def missed(self, since: float, joined: Sequence[Place]) -> AsyncIterator[Message]:
        """Raises PlatformUnavailable last of all, if some part could not be read for now."""
        outages: list[PlatformUnavailable] = []
        rooms: list[Json] = [{"id": place.channel, "type": DM} for place in joined if place.kind == "dm"]
        for guild in await self._directory.guilds():
            with _skipping(f"server {guild}", outages):
                rooms += await self._busy_rooms(
                    guild, since, [p for p in joined if p.workspace == guild], outages
                )
        unread = set()
        for room in rooms:
            if room.get("parent_id") in unread:  # follow-ups must not come before their starter
                continue
            known = len(outages)
            with _skipping(f"channel {room['id']}", outages):
                async for data in history(self._rest, room["id"], since, oldest_first=True):
                    if self._incoming.is_heard(data):
                        yield await self._incoming.in_channel(data, room)
            if len(outages) > known:
                unread.add(room["id"])
        if outages:
            raise outages[0]

    async def _busy_rooms(
        self, guild: str, since: float, joined: list[Place], outages: list[PlatformUnavailable]
    ) -> list[Json]:
        """A server's readable channels with messages after `since`, and then its threads."""
        floor, channels = last_id_at(since), {}
        for channel in await self._rest.call("GET /guilds/{guild_id}/channels", guild_id=guild):
            channel["guild_id"] = guild
            self._directory.channels.put(channel["id"], channel)
            if await self._directory.permissions(channel, self._rest.me) >= READ:
                channels[channel["id"]] = channel
        threads = {thread["id"]: thread for thread in await self._active_threads(guild)}
        # A thread can have been written in and then archived. One list a channel finds the public ones.
        closed = [p for p in joined if p.thread and p.thread not in threads and p.channel in channels]
        parents = {place.channel for place in closed if place.kind == "channel"}
        parents |= {
            key for key, c in channels.items() if c["type"] in THREADED + FORUMS and _last_id(c) > floor
        }
        for parent in parents:
            with _skipping(f"the archive of {parent}", outages):
                threads |= {thread["id"]: thread for thread in await self._archived(parent, since)}
        for place in closed:
            if place.kind == "private_thread":
                with _skipping(f"thread {place.thread}", outages):
                    threads[place.thread] = await self._directory.channel(place.thread, fresh=True)
        rooms = [channel for channel in channels.values() if channel["type"] not in FORUMS]
        rooms += [thread for thread in threads.values() if thread["parent_id"] in channels]
        return [room for room in rooms if _last_id(room) > floor]

    async def _active_threads(self, guild: str) -> list[Json]:
        return list(
            (await self._rest.call("GET /guilds/{guild_id}/threads/active", guild_id=guild))["threads"]
        )

    async def _archived(self, channel: str, since: float) -> list[Json]:
        """Public threads archived after `since`: at most the latest 500."""
        threads: list[Json] = []
        query: Json = {"limit": PAGE}
        while True:
            path = "GET /channels/{channel_id}/threads/archived/public"
            page = await self._rest.call(path, query=query, channel_id=channel)
            threads += page["threads"]
            if not (page["has_more"] and page["threads"]) or len(threads) >= 5 * PAGE:
                return threads
            query["before"] = threads[-1]["thread_metadata"]["archive_timestamp"]
            if datetime.fromisoformat(query["before"]).timestamp() < since:
                return threads


@contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.status != 404:
            raise


@contextmanager
def _skipping(what: str, outages: list[PlatformUnavailable]) -> Iterator[None]:
    try:
        yield
    except PlatformRefused as refusal:
        log.warning("Catch-up skips %s: %s", what, refusal)
    except PlatformUnavailable as outage:
        outages.append(outage)
