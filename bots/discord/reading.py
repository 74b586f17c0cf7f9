"""Fetching messages and threads, as Discord's own JSON."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from datetime import datetime

from bots.chat import Place
from bots.discord.directory import PRIVATE_THREAD, TEXT_TYPES, THREAD_PARENT_TYPES, DiscordDirectory
from bots.discord.incoming import MESSAGE_TYPES
from bots.discord.rest import Json, Rest, last_id_at, unless_gone

PAGE_SIZE = 100
MIN_FOR_A_PAGE = 4  # Fewer messages than this are fetched one by one.


async def page_of(rest: Rest, room: str, floor: int, **cursor: int) -> list[Json]:
    """Return messages with ids above `floor`: oldest first with `after`, and otherwise newest first."""
    query = {"limit": PAGE_SIZE} | cursor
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
        if len(page) < PAGE_SIZE:
            return
        cursor = {"after" if oldest_first else "before": _id(page[-1])}


def _id(data: Json) -> int:
    return int(data["id"])


def last_id(channel: Json) -> int:
    return int(channel.get("last_message_id") or 0)


def is_message(data: Json) -> bool:
    return data.get("type", 0) in MESSAGE_TYPES


async def take_matching(
    messages: AsyncGenerator[Json, None], wanted: Callable[[Json], bool], count: int
) -> list[Json]:
    taken: list[Json] = []
    async with aclosing(messages):
        while len(taken) < count and (message := await anext(messages, None)):
            if wanted(message):
                taken.append(message)
    return taken


class Reader:
    def __init__(self, rest: Rest, directory: DiscordDirectory) -> None:
        self._rest, self._directory = rest, directory

    async def message(self, room: str, message: str) -> Json:
        path = "GET /channels/{channel_id}/messages/{message}"
        return dict(await self._rest.call(path, channel_id=room, message=message))

    async def message_at(self, place: Place, message: str) -> Json:
        is_starter = message == place.thread and await self.starts_in_channel(place)
        return await self.message(place.channel if is_starter else place.thread or place.channel, message)

    async def pages_with(self, place: Place, ids: list[str]) -> dict[str, Json]:
        """Fetch messages a page at a time, for as long as that saves requests. Some may be missing."""
        found: dict[str, Json] = {}
        # A thread's first message may be in the parent channel.
        missing = {int(each) for each in ids if each != place.thread}
        with unless_gone():
            while len(missing) >= MIN_FOR_A_PAGE:
                page = await page_of(self._rest, place.thread or place.channel, 0, after=min(missing) - 1)
                wanted = {each["id"]: each for each in page if _id(each) in missing}
                found |= wanted
                if len(wanted) < MIN_FOR_A_PAGE or len(page) < PAGE_SIZE:
                    break
                missing = {each for each in missing if each > _id(page[-1])}
        return found

    async def starts_in_channel(self, place: Place) -> bool:
        """Whether the thread's first message is in the parent channel. A forum post's is in the thread."""
        if not place.thread or place.kind == "private_thread":
            return False
        return (await self._directory.channel(place.workspace, place.channel))["type"] in TEXT_TYPES

    async def was_answered_in_channel(self, place: Place) -> bool:
        """Whether the bot replied in the parent channel, which it does when Discord refuses the thread."""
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

    async def conversation(
        self, place: Place, since: float, limit: int, wanted: Callable[[Json], bool]
    ) -> list[Json]:
        room, found, first = place.thread or place.channel, [], []
        # The thread may not have been opened yet, and its starter may have been deleted.
        with unless_gone():
            found = (await take_matching(history(self._rest, room, since), wanted, limit + 1))[::-1]
        if await self.starts_in_channel(place) and int(room) > last_id_at(since):
            with unless_gone():
                first = list(filter(wanted, [await self.message(place.channel, room)]))
        if len(first + found) <= limit:
            return first + found
        first = first or await take_matching(history(self._rest, room, since, oldest_first=True), wanted, 1)
        return (first + found[len(found) - limit + 1 :])[:limit]

    async def public_threads(self, channel: Json, since: float) -> list[Json]:
        """Return the channel's public threads that may have messages after `since`."""
        if channel["type"] not in THREAD_PARENT_TYPES:
            return []
        threads = await self._directory.active_threads(channel["guild_id"])
        threads += await self.archived(channel["id"], since)
        own = {t["id"]: t for t in threads if t["parent_id"] == channel["id"] and t["type"] != PRIVATE_THREAD}
        return list(own.values())

    async def archived(self, channel: str, since: float) -> list[Json]:
        """Return the public threads archived after `since`. The last page may add older ones."""
        threads: list[Json] = []
        query: Json = {"limit": PAGE_SIZE}
        while True:
            path = "GET /channels/{channel_id}/threads/archived/public"
            page = await self._rest.call(path, query=query, channel_id=channel)
            threads += page["threads"]
            if not (page["has_more"] and page["threads"]):
                return threads
            query["before"] = threads[-1]["thread_metadata"]["archive_timestamp"]
            if not query["before"] or datetime.fromisoformat(query["before"]).timestamp() < since:
                return threads
