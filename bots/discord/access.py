"""Who may read which place. In doubt, the answer is no."""

import asyncio
from collections.abc import Sequence

from bots.chat import Person, Place, PlatformRefused, PlatformUnavailable
from bots.chat.platform import PlaceInfo
from bots.discord.directory import CACHE_SECONDS, FORUM_TYPES, DiscordDirectory
from bots.discord.invitations import NOT_SERVED_NOTICE
from bots.discord.pacing import in_background
from bots.discord.people import People
from bots.discord.permissions import MANAGE_THREADS, VIEW, DiscordServer, needed_to_read, overwrites_of
from bots.discord.reading import Reader
from bots.discord.rest import Json, Rest, unless_inaccessible
from bots.i18n import phrase

MAX_AGE_SECONDS = 2.0  # This limits what the gateway does not update: members' roles, and a worker's caches.
MAX_PRIVATE_THREADS = 20  # Checking each private thread costs a request.


class DiscordAccess:
    def __init__(self, rest: Rest, directory: DiscordDirectory, people: People, reader: Reader) -> None:
        self._rest, self._directory, self._people, self._reader = rest, directory, people, reader

    async def readable(
        self, room: Place, person: Person, sources: Sequence[Place], *, fresh: bool = False
    ) -> list[Place]:
        max_age = 0 if fresh else MAX_AGE_SECONDS
        distinct = list({each.audience: each for each in sources if each.platform == "discord"}.values())
        if room.kind == "dm":
            in_servers = [each for each in distinct if each.workspace]
            allowed = {room.audience} | await self._person_may_read(person, in_servers, max_age)
        else:
            in_server = [each for each in distinct if each.workspace == room.workspace]
            allowed = await self._room_may_read(room, person, in_server, max_age)
        return [each for each in sources if each.audience in allowed]

    async def shows_own_history(self, room: Place) -> bool:
        """Whether the room's history may be quoted in it. It may not if members see only new posts."""
        if room.kind == "dm":
            return True
        visible = await self._directory.visible(room, MAX_AGE_SECONDS)
        return visible is not None and _shows_history(*visible)

    async def has_only_members(self, room: Place, person: Person) -> bool:
        """Discord has no guests, and no channel that is shared between servers."""
        if room.kind != "dm":
            return True
        return (await self._people.as_of_now(person, "", MAX_AGE_SECONDS)).standing == "member"

    async def is_present(self, place: Place, person: Person) -> bool:
        if place.kind == "dm":
            return True
        self._raise_if_down(place.workspace)
        if not (visible := await self._directory.visible(place, 0)):
            return False
        server, channel = visible
        if person.standing == "bot":
            return await self._thread_exists(place)
        member = await self._people.member(server.id, person.id, 0)
        if not (member and server.allows(channel, VIEW, person.id, member["roles"])):
            return False
        if place.kind == "private_thread":
            return await self._is_in_thread(server, place, member)
        return await self._thread_exists(place)

    async def look_up(self, place: Place, person: Person) -> tuple[Place, Person]:
        if not await self._directory.is_accepted(place.workspace):
            raise PlatformRefused(NOT_SERVED_NOTICE)
        return place, await self._people.as_of_now(person, place.workspace)

    async def people(self, place: Place, ids: Sequence[str]) -> list[Person]:
        return await self._people.with_ids(place.workspace, ids)

    async def named(self, place: Place, name: str) -> list[str]:
        return await self._people.named(place.workspace, name)

    async def roles(self, place: Place) -> dict[str, str]:
        roles = (await self._directory.server(place.workspace)).roles if place.workspace else {}
        return {id: role["name"] for id, role in roles.items() if id != place.workspace}

    async def workspaces_of(self, person: Person) -> dict[str, str]:
        guilds = await self._directory.guilds()
        shared = await self._people.memberships(person.id, list(guilds), must_ask=guilds)
        return {guild: name for guild, name in guilds.items() if guild in shared}

    async def describe(self, place: Place) -> PlaceInfo:
        if place.kind == "dm" or not (visible := await self._directory.visible(place, CACHE_SECONDS)):
            return PlaceInfo()
        server, channel = visible
        thread: Json = self._directory.known(server.id, place.thread) or {}
        # The gateway lists every active thread, so if it lacks this one, the thread is not open yet.
        may_exist = channel["type"] in FORUM_TYPES or not self._directory.mirror.server(server.id)
        if place.thread and not thread and may_exist:
            with unless_inaccessible():
                thread = await self._directory.channel(server.id, place.thread)
        tags = {tag["id"]: tag["name"] for tag in channel.get("available_tags") or ()}
        is_open = place.kind == "channel" and not channel.get("nsfw")
        return PlaceInfo(
            name=channel.get("name") or "",
            topic=channel.get("topic") or "",
            # The bot names a thread after its question, which may since have been deleted or erased.
            title="" if thread.get("owner_id") == server.bot else thread.get("name") or "",
            tags=tuple(tags[tag] for tag in thread.get("applied_tags") or () if tag in tags),
            is_public=is_open and server.viewers_may_read(None, channel),
            is_forum=channel["type"] in FORUM_TYPES,
        )

    async def ticked_by(self, place: Place) -> list[str]:
        """A forum post is marked solved by a tag, which `describe` gives."""
        return []

    async def removed_among(self, places: Sequence[Place]) -> list[Place]:
        with in_background():
            servers: dict[str, DiscordServer | None] = {}
            for guild in {place.workspace for place in places} - {""}:
                self._raise_if_down(guild)
                servers[guild] = await self._directory.server_if_in(guild, 0)
            known = [place for place in places if place.workspace in servers]
            return [each for each in known if await self._is_removed(servers[each.workspace], each.channel)]

    async def _is_removed(self, server: DiscordServer | None, room: str) -> bool:
        if not (server and room):
            return server is None
        if channel := server.channels.get(room):
            return not server.allows_bot(channel, VIEW)
        with unless_inaccessible():  # The id may be a thread's.
            await self._directory.fetch(room)
            return False
        return True

    async def _room_may_read(
        self, room: Place, person: Person, sources: list[Place], max_age: float
    ) -> set[str]:
        if not (sources and (visible := await self._directory.visible(room, max_age))):
            return set()
        server, here = visible
        allowed: set[str] = set()
        verdicts: dict[object, bool] = {}  # Most channels share their permission overwrites with others.
        for source in sources:
            if not (channel := _readable_by_bot(server, source)):
                continue
            if source.audience == room.audience:
                may_read = await self._has_own_history(server, here, person, max_age)
            elif source.kind == "private_thread" or (_is_age_restricted(channel) and channel is not here):
                may_read = False
            else:
                rules = (needed_to_read(channel), *sorted(overwrites_of(channel).items()))
                if rules not in verdicts:
                    verdicts[rules] = server.viewers_may_read(here, channel)
                    await asyncio.sleep(0)  # Each check can take a millisecond, so other tasks get a turn.
                may_read = verdicts[rules]
            if may_read:
                allowed.add(source.audience)
        return allowed

    async def _has_own_history(
        self, server: DiscordServer, room: Json, person: Person, max_age: float
    ) -> bool:
        if server.viewers_may_read(room, room):
            return True
        if not _shows_history(server, room):
            return False
        member = await self._people.member(server.id, person.id, max_age)
        return server.allows(room, needed_to_read(room), person.id, member.get("roles", ()))

    async def _person_may_read(self, person: Person, sources: list[Place], max_age: float) -> set[str]:
        wanted = {source.workspace for source in sources}
        # Only the bot's own servers are asked. Discord refuses any other, and refusals count towards a ban.
        guilds = [guild for guild in (await self._directory.guilds() if wanted else ()) if guild in wanted]
        members = await self._people.memberships(person.id, guilds, max_age)
        loaded = await asyncio.gather(*(self._directory.server_if_in(guild, max_age) for guild in members))
        servers = {server.id: server for server in loaded if server}
        allowed, private = set(), []
        for source in sources:
            server = servers.get(source.workspace)
            if not (server and (channel := _readable_by_bot(server, source))) or _is_age_restricted(channel):
                continue
            if server.allows(channel, needed_to_read(channel), person.id, members[server.id]["roles"]):
                if source.kind == "private_thread":
                    private.append(source)
                else:
                    allowed.add(source.audience)
        private = sorted(private, key=lambda each: -int(each.thread))[:MAX_PRIVATE_THREADS]
        is_in = await asyncio.gather(
            *(self._is_in_thread(servers[each.workspace], each, members[each.workspace]) for each in private)
        )
        return allowed | {each.audience for each, may_read in zip(private, is_in, strict=True) if may_read}

    async def _is_in_thread(self, server: DiscordServer, thread: Place, member: Json) -> bool:
        """Whether the member can read a private thread. It is False too if the bot cannot reach it."""
        user = member["user"]["id"]
        with unless_inaccessible():
            if server.allows(server.channels[thread.channel], MANAGE_THREADS, user, member["roles"]):
                await self._directory.fetch(thread.thread)
            else:
                path = "GET /channels/{channel_id}/thread-members/{user}"
                await self._rest.call(path, channel_id=thread.thread, user=user)
            return True
        return False

    async def _thread_exists(self, place: Place) -> bool:
        if not place.thread:
            return True
        with unless_inaccessible():
            await self._directory.fetch(place.thread)
            return True
        return await self._reader.was_answered_in_channel(place)

    def _raise_if_down(self, guild: str) -> None:
        if self._directory.mirror.is_down(guild):
            raise PlatformUnavailable(phrase("That Discord server is unavailable."))


def _readable_by_bot(server: DiscordServer, place: Place) -> Json | None:
    channel = server.channels.get(place.channel)
    return channel if channel and server.allows_bot(channel, needed_to_read(channel)) else None


def _is_age_restricted(channel: Json) -> bool:
    """Discord does not tell who has passed its age check, so such a channel is read only from inside."""
    return bool(channel.get("nsfw"))


def _shows_history(server: DiscordServer, room: Json) -> bool:
    return server.allows(room, needed_to_read(room)) or not server.allows(room, VIEW)
