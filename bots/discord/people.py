"""Who people are, and which of the bot's servers they are in.

Discord has no request for the servers that two users share: each server has to be asked.
"""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

from bots import clock
from bots.chat import Person
from bots.chat.cache import Cache
from bots.chat.people_names import ids_named
from bots.discord.directory import DiscordDirectory
from bots.discord.pacing import in_background
from bots.discord.rest import Json, Rest, unless_inaccessible

SERVERS_AT_ONCE = 10
MEMBERS_A_PAGE = 1000
CACHE_SECONDS = 60


def name_of(user: Json, member: Json | None = None) -> str:
    return str((member or {}).get("nick") or user.get("global_name") or user.get("username") or user["id"])


class People:
    def __init__(self, rest: Rest, directory: DiscordDirectory) -> None:
        self._rest, self._directory = rest, directory
        self.ids_in_rules: set[str] = set()
        self._members: Cache[Json] = Cache(CACHE_SECONDS)  # The key is "server:user". A non-member has {}.
        self._seen_in: Cache[frozenset[str]] = Cache(7 * clock.DAY, size=20_000)  # by user

    def apply_event(self, event: str, data: Json) -> None:
        """Cache the member that a gateway event names."""
        if event in ("MESSAGE_CREATE", "MESSAGE_UPDATE", "INTERACTION_CREATE") and data.get("member"):
            member = {"user": data.get("author")} | data["member"]
            self._members.put(f"{data['guild_id']}:{member['user']['id']}", member)
            self._note_seen_in(member["user"]["id"], data["guild_id"])

    def name_in(self, guild: str, user: Json) -> str:
        return name_of(user, user.get("member") or self._members.peek(f"{guild}:{user['id']}"))

    def sketch(self, user: Json, guild: str) -> Person:
        """Build a person without a request. The result lacks roles, and may lack the nickname."""
        return self._person_of(user, None, self.name_in(guild, user))

    async def person(self, user: Json, guild: str) -> Person:
        if user.get("bot"):
            return self.sketch(user, guild)
        members = await self._memberships_for(user["id"], guild, CACHE_SECONDS)
        return await self._with_manages(self._person_of(user, members, self.name_in(guild, user)), guild)

    async def of_member(self, member: Json, guild: str) -> Person:
        user = member["user"]
        return await self._with_manages(self._person_of(user, [member], name_of(user, member)), guild)

    async def as_of_now(self, person: Person, guild: str, max_age: float = 0) -> Person:
        if person.standing == "bot":
            return person
        if not (members := await self._memberships_for(person.id, guild, max_age)):
            owns_bot = person.id == self._rest.owner
            return replace(person, standing="outsider", roles=(), owns_bot=owns_bot, manages="")
        if guild:
            return await self.of_member(members[0], guild)
        return self._person_of(members[0]["user"], members, name_of(members[0]["user"]))

    async def member(self, guild: str, user: str, max_age: float = CACHE_SECONDS) -> Json:
        async def load() -> Json:
            with unless_inaccessible():
                path = "GET /guilds/{guild_id}/members/{user}"
                found = dict(await self._rest.call(path, guild_id=guild, user=user))
                self._note_seen_in(user, guild)
                return found
            return {}

        return await self._members.get(f"{guild}:{user}", load, max_age)

    async def memberships(
        self, user: str, guilds: Sequence[str], max_age: float = CACHE_SECONDS, must_ask: Collection[str] = ()
    ) -> dict[str, Json]:
        """Look the user up in `must_ask` and where they were seen, then elsewhere until they are found."""
        likely = {*must_ask, *(self._seen_in.peek(user) or ())}
        queue = sorted(guilds, key=lambda guild: guild not in likely)
        found: dict[str, Json] = {}
        for start in range(0, len(queue), SERVERS_AT_ONCE):
            batch = queue[start : start + SERVERS_AT_ONCE]
            if found and batch[0] not in likely:
                break
            ages = [max_age if not start or guild in likely else CACHE_SECONDS for guild in batch]
            with in_background(start > 0):
                members = await asyncio.gather(*map(self.member, batch, [user] * len(batch), ages))
            found |= {guild: member for guild, member in zip(batch, members, strict=True) if member}
        return found

    async def with_ids(self, guild: str, ids: Sequence[str]) -> list[Person]:
        """Find users by id, and by role if the bot may list members. An empty `guild` means any server."""
        wanted = {each for each in ids if each.isascii() and each.isdigit()}
        found: dict[str, Person] = {}
        if wanted and (guild or self._rest.may_list_members):
            for each in [guild] if guild else await self._directory.guilds():
                roles = wanted & (await self._directory.server(each)).roles.keys()
                wanted -= roles
                # The server's own id is @everyone.
                if (roles := roles - {each}) and self._rest.may_list_members:
                    found |= {person.id: person for person in await self._role_holders(each, roles)}
        for user in sorted(wanted - found.keys(), key=ids.index):
            found[user] = await self.as_of_now(Person(user, "", ""), guild)
        return [person for person in found.values() if person.standing == "member"]

    async def named(self, guild: str, name: str) -> list[str]:
        """Searching by the start of a name needs no intent, but listing all members does."""
        query: dict[str, object] = {"limit": MEMBERS_A_PAGE}
        if name:
            path, query["query"] = "GET /guilds/{guild_id}/members/search", name
        elif self._rest.may_list_members:
            path = "GET /guilds/{guild_id}/members"
        else:
            return []
        names = {
            user["id"]: filter(None, [member.get("nick"), user.get("global_name"), user.get("username")])
            for member in await self._rest.call(path, query=query, guild_id=guild)
            if not (user := member["user"]).get("bot")
        }
        return ids_named(name, names)

    async def _role_holders(self, guild: str, roles: set[str]) -> list[Person]:
        holders: list[Json] = []
        query = {"limit": MEMBERS_A_PAGE, "after": 0}
        while True:
            page = await self._rest.call("GET /guilds/{guild_id}/members", query=query, guild_id=guild)
            holders += [member for member in page if not roles.isdisjoint(member["roles"])]
            if len(page) < MEMBERS_A_PAGE:
                return [await self.of_member(each, guild) for each in holders]
            query["after"] = max(int(member["user"]["id"]) for member in page)

    def _person_of(self, user: Json, members: list[Json] | None, name: str) -> Person:
        """`members` has the user's memberships that count here, or is None if they were not looked up."""
        standing: Literal["bot", "outsider", "member"]
        standing = "bot" if user.get("bot") else "outsider" if members == [] else "member"
        roles = tuple(role for member in members or () for role in member.get("roles", ()))
        owns_bot = user["id"] == self._rest.owner
        return Person(user["id"], f"discord:{user['id']}", name, standing, roles, owns_bot=owns_bot)

    async def _with_manages(self, person: Person, guild: str) -> Person:
        """Set `manages` on the person if they manage this server."""
        if guild and person.standing == "member":
            server = await self._directory.server_if_in(guild, CACHE_SECONDS)
            if server and server.is_managed_by(person.id, person.roles):
                return replace(person, manages=guild)
        return person

    async def _memberships_for(self, user: str, guild: str, max_age: float) -> list[Json]:
        """Return the user's membership of this server or, in a DM, those found in accepted servers."""
        guilds = [guild] if guild else list(await self._directory.guilds())
        must_ask = set(filter(self._may_have_role_in_rules, guilds))
        found = await self.memberships(user, guilds, max_age, must_ask)
        return [found[each] for each in guilds if each in found]

    def _may_have_role_in_rules(self, guild: str) -> bool:
        if not self.ids_in_rules:
            return False
        server = self._directory.mirror.server(guild)
        return server is None or not server.roles.keys().isdisjoint(self.ids_in_rules)

    def _note_seen_in(self, user: str, guild: str) -> None:
        self._seen_in.put(user, (self._seen_in.peek(user) or frozenset()) | {guild})
