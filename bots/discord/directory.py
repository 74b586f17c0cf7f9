"""Servers, channels and people: read over REST, kept briefly, and updated by events where there are any."""

import asyncio
from functools import reduce
from operator import or_
from typing import Literal

from discord import Permissions

from bots.chat import Person, Place
from bots.discord.cache import Cache
from bots.discord.rest import Json, Refused, Rest

DM, PRIVATE_THREAD = 1, 12
THREADS = (10, 11, PRIVATE_THREAD)
THREADED = (0, 5)  # text and announcement channels, where a message can start a thread
FORUMS = (15, 16)

READ = Permissions(view_channel=True, read_message_history=True)
CONVERSE_IN_THREADS = READ | Permissions(create_public_threads=True, send_messages_in_threads=True)


def session_id(guild: str, room: str) -> str:
    return f"discord:{guild or 'dm'}:{room}"


def place_of(channel: Json, new_thread: str = "") -> Place:
    guild, room = channel.get("guild_id", ""), channel["id"]
    if not guild:
        return Place("discord", session_id("", room), "", room, kind="dm")
    if channel["type"] not in THREADS:
        return Place("discord", session_id(guild, new_thread or room), guild, room, new_thread)
    kind: Literal["private_thread", "channel"]
    kind = "private_thread" if channel["type"] == PRIVATE_THREAD else "channel"
    return Place("discord", session_id(guild, room), guild, channel["parent_id"], room, kind)


def name_of(user: Json, member: Json | None = None) -> str:
    return str((member or {}).get("nick") or user.get("global_name") or user["username"])


def person_of(user: Json, members: list[Json] | None, name: str) -> Person:
    """`members` has the user's memberships that count here, or is None if they were not looked up."""
    standing: Literal["bot", "outsider", "member"]
    standing = "bot" if user.get("bot") else "outsider" if members == [] else "member"
    roles = tuple(role for member in members or () for role in member["roles"])
    return Person(user["id"], f"discord:{user['id']}", name, standing, roles)


class Directory:
    def __init__(self, rest: Rest, opens_threads: bool) -> None:
        self._rest, self._opens_threads = rest, opens_threads
        self.channels: Cache[Json] = Cache(300)
        self.members: Cache[Json] = Cache(60)  # by "server:user"; empty for someone who is not one
        self._guilds: Cache[Json] = Cache(300)
        self._joined: Cache[dict[str, str]] = Cache(60)

    def notice(self, event: str, data: Json) -> None:
        """Take in a gateway event."""
        match event:
            case "GUILD_CREATE" if not data.get("unavailable"):
                self._joined.drop("")
                self._guilds.put(data["id"], {key: data[key] for key in ("id", "owner_id", "roles")})
                for channel in data["channels"] + data["threads"]:
                    self.channels.put(channel["id"], channel | {"guild_id": data["id"]})
                for member in data["members"]:
                    self.members.put(f"{data['id']}:{member['user']['id']}", member)
            case "GUILD_UPDATE" | "GUILD_DELETE":
                self._joined.drop("")
                self._guilds.drop(data["id"])
            case "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE" | "GUILD_ROLE_DELETE":
                self._guilds.drop(data["guild_id"])
            case "GUILD_MEMBER_UPDATE":  # without the members intent, only for the bot itself
                self.members.put(f"{data['guild_id']}:{data['user']['id']}", data)
            case "CHANNEL_CREATE" | "CHANNEL_UPDATE" | "THREAD_CREATE" | "THREAD_UPDATE":
                self.channels.put(data["id"], data)
            case "CHANNEL_DELETE" | "THREAD_DELETE":
                self.channels.drop(data["id"])
            case "MESSAGE_CREATE" | "MESSAGE_UPDATE" if "member" in data:
                member = data["member"] | {"user": data["author"]}
                self.members.put(f"{data['guild_id']}:{data['author']['id']}", member)

    async def channel(self, channel: str, fresh: bool = False) -> Json:
        return await self.channels.get(
            channel, lambda: self._rest.call("GET /channels/{channel_id}", channel_id=channel), fresh
        )

    async def guild(self, guild: str, fresh: bool = False) -> Json:
        return await self._guilds.get(
            guild, lambda: self._rest.call("GET /guilds/{guild_id}", guild_id=guild), fresh
        )

    async def member(self, guild: str, user: str, fresh: bool = False) -> Json:
        async def load() -> Json:
            try:
                path = "GET /guilds/{guild_id}/members/{user}"
                return dict(await self._rest.call(path, guild_id=guild, user=user))
            except Refused as refusal:
                if refusal.status not in (403, 404):  # 403: the bot itself has left
                    raise
                return {}

        return await self.members.get(f"{guild}:{user}", load, fresh)

    async def guilds(self) -> dict[str, str]:
        """The bot's servers: id to name."""

        async def load() -> dict[str, str]:
            names: dict[str, str] = {}
            while True:
                query = {"limit": 200, "after": max(map(int, names), default=0)}
                page = await self._rest.call("GET /users/@me/guilds", query=query)
                names |= {guild["id"]: guild["name"] for guild in page}
                if len(page) < 200:
                    return names

        return await self._joined.get("", load)

    async def memberships(self, user: str, guild: str = "", fresh: bool = False) -> dict[str, Json]:
        """The user's membership of this server, or else of each of the bot's."""
        guilds = [guild] if guild else list(await self.guilds())
        members = await asyncio.gather(*(self.member(each, user, fresh) for each in guilds))
        return {each: member for each, member in zip(guilds, members, strict=True) if member}

    async def person(self, user: Json, guild: str, look_up: bool = True) -> Person:
        """Without `look_up` it costs no request, and may lack the nickname and the roles."""
        members = None
        if look_up and not user.get("bot"):
            members = list((await self.memberships(user["id"], guild)).values())
        return person_of(user, members, name_of(user, self.members.peek(f"{guild}:{user['id']}")))

    async def place_of_message(self, channel: Json, message: str) -> Place:
        """Where a message in this channel would be answered."""
        threaded = self._opens_threads and channel["type"] in THREADED
        opens = threaded and await self.permissions(channel, self._rest.me) >= CONVERSE_IN_THREADS
        return place_of(channel, message if opens else "")

    async def permissions(self, channel: Json, user: str | None, fresh: bool = False) -> Permissions:
        """What a user, or else @everyone, may do in a server's channel. Threads follow their parent."""
        guild = await self.guild(channel["guild_id"], fresh)
        member = await self.member(guild["id"], user, fresh) if user else {"roles": []}
        if not member:
            return Permissions.none()
        roles = [role for role in guild["roles"] if role["id"] in (guild["id"], *member["roles"])]
        held = Permissions(reduce(or_, (int(role["permissions"]) for role in roles), 0))
        if held.administrator or user == guild["owner_id"]:
            return Permissions.all()
        for targets in ([guild["id"]], member["roles"], [user]):
            rules = [rule for rule in channel["permission_overwrites"] if rule["id"] in targets]
            allow, deny = (reduce(or_, (int(rule[side]) for rule in rules), 0) for side in ("allow", "deny"))
            held.value = held.value & ~deny | allow
        return held
