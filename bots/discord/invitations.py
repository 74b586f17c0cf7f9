"""Tells the bot about the servers that have added it, so that it can decide which of them to serve."""

from dataclasses import replace
from functools import partial

from bots.chat.acceptance import Acceptance, Invitation
from bots.chat.cache import Cache
from bots.discord.directory import DiscordDirectory
from bots.discord.pacing import in_background
from bots.discord.people import People
from bots.discord.rest import Rest
from bots.i18n import translatable

REVIEW_SECONDS = 60  # Activity in an unaccepted server triggers a new review at most this often.
NOT_SERVED_NOTICE = translatable("My operator has not accepted this server, so I do nothing here.")


class Invitations:
    def __init__(self, rest: Rest, directory: DiscordDirectory, people: People) -> None:
        self._rest, self._directory, self._people = rest, directory, people
        self._reviews: Cache[bool] = Cache(REVIEW_SECONDS)

    async def is_served(self, guild: str) -> bool:
        """Whether to act on events from this server. An empty `guild` means a DM."""
        if await self._directory.is_accepted(guild):
            return True
        await self._review(guild, REVIEW_SECONDS)
        return await self._directory.is_accepted(guild)

    async def joined(self, guild: str) -> None:
        """Review a server. Discord announces one when it adds the bot, and again at each connection."""
        with in_background():
            await self._review(guild, 0)

    async def _review(self, guild: str, max_age: float) -> None:
        async def review() -> bool:
            if acceptance := self._directory.acceptance:
                await acceptance.review(guild, partial(self._inspect, guild, acceptance))
            return True

        await self._reviews.get(guild, review, max_age)

    async def _inspect(self, guild: str, acceptance: Acceptance) -> Invitation | None:
        if not (server := await self._directory.server_if_in(guild, 0)):
            return None
        owner = self._people.sketch({"id": server.owner}, "")
        if acceptance.admins:  # A role in an accepted server can make the owner one of the bot's admins.
            owner = replace(owner, roles=(await self._people.as_of_now(owner, "")).roles)
        managers = [owner]
        # Discord does not list a server's managers, so we look up the bot's owner and each of its admins.
        for user in {self._rest.owner, *filter(str.isdigit, acceptance.admins)} - {server.owner}:
            member = await self._people.member(guild, user, 0)
            if member and server.is_managed_by(user, member["roles"]):
                managers.append(self._people.sketch({"id": user}, ""))
        ids = frozenset({guild, *server.channels, *server.roles})
        return Invitation(server.name, ids, tuple(managers))
