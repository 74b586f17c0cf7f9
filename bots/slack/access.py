"""Who may read what.

Slack is asked each time, since an app may lack the events that tell of a change, and workers get none.
The number of calls does not grow with the number of sources.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from bots.chat import Person, Place, PlatformRefused
from bots.chat.platform import PlaceInfo
from bots.slack.api import Api
from bots.slack.directory import Channel, Directory
from bots.slack.errors import GONE_CODES, SlackRefused
from bots.slack.incoming import SlackIncoming
from bots.slack.look_up import LookUp, or_else
from bots.slack.users import User

# Members are compared for this many source channels. Any further ones are left out.
MAX_CHANNELS_COMPARED = 10
DESCRIPTION_SECONDS = 60  # A worker gets no events, so the description that it has cached must expire.
TICKS = ("white_check_mark", "heavy_check_mark", "ballot_box_with_check")
TICKS_SHARE = 0.25


class SlackAccess:
    def __init__(self, api: Api, directory: Directory, incoming: SlackIncoming) -> None:
        self._api, self._directory, self._incoming = api, directory, incoming
        self._ticks = LookUp(self._fetch_ticks)

    async def readable(self, room: Place, person: Person, sources: Sequence[Place]) -> list[Place]:
        team = ("slack", self._directory.team)
        sources = [each for each in sources if (each.platform, each.workspace) == team]
        if not sources or (room.platform, room.workspace) != team:
            return []
        allowed = {room.channel} if room.kind == "dm" else set()
        with suppress(PlatformRefused):
            if wanted := dict.fromkeys(each.channel for each in sources if each.channel not in allowed):
                joined = await self._bots_channels(room)
                allowed |= {room.channel} & joined.keys()
                others = [joined[id] for id in wanted if id in joined and id != room.channel]
                allowed |= await self._readable_by_all(room, person, joined.get(room.channel), others)
        return [each for each in sources if each.channel in allowed]

    async def has_only_members(self, room: Place, person: Person) -> bool:
        with suppress(PlatformRefused):
            here = None if room.kind == "dm" else (await self._bots_channels(room)).get(room.channel)
            if readers := await self._readers(room, person, here):
                return all(user.standing == "member" for user in readers.values())
        return False

    async def is_present(self, place: Place, person: Person) -> bool:
        directory = self._directory
        try:
            channel = await directory.channel(place.channel, directory.fresh_age("conversations.info"))
            if channel.is_archived or not (channel.has_bot or place.kind == "dm"):
                return False
            if place.thread:
                await self._api.call("conversations.replies", channel=place.channel, ts=place.thread, limit=1)
            if person.standing == "bot":  # A workflow is not a member of any channel.
                return True
            user = await directory.users.get(person.id, directory.fresh_age("users.info"))
            return user.is_active and (
                place.kind == "dm" or person.id in await directory.members(place.channel)
            )
        except SlackRefused as error:
            if error.code in (*GONE_CODES, "user_not_found"):
                return False
            raise

    async def look_up(self, place: Place, person: Person) -> tuple[Place, Person]:
        directory = self._directory
        outsiders = await directory.has_outsiders(place.channel, directory.fresh_age("conversations.info"))
        if person.standing != "bot":  # a workflow has no user to look up
            person = await directory.users.person(person.id, directory.fresh_age("users.info"))
        return replace(place, outsiders=outsiders), person

    async def people(self, place: Place, ids: Sequence[str]) -> list[Person]:
        return await self._directory.users.people(ids)

    async def named(self, place: Place, name: str) -> list[str]:
        return await self._directory.users.named(name)

    async def roles(self, place: Place) -> dict[str, str]:
        return {id: group.handle for id, group in (await self._directory.users.groups.all()).items()}

    async def workspaces_of(self, person: Person) -> dict[str, str]:
        return {} if person.standing == "outsider" else {self._directory.team: self._directory.team_name}

    async def describe(self, place: Place) -> PlaceInfo:
        if place.kind == "dm":
            return PlaceInfo()
        channel = await or_else(self._directory.channel(place.channel, DESCRIPTION_SECONDS), None, seconds=1)
        if not channel or channel.is_group_dm:
            return PlaceInfo()
        topic = await self._incoming.readable(channel.topic)
        return PlaceInfo(channel.name, topic, is_public=channel.is_public)

    async def ticked_by(self, place: Place) -> list[str]:
        key = f"{place.channel} {place.thread}"
        # Each thread costs a call, which is skipped if more important reading may need the rate limit.
        if self._api.pacer.share_used("conversations.replies") >= TICKS_SHARE:
            return self._ticks.peek(key) or []
        return await self._ticks.get(key)

    async def _fetch_ticks(self, key: str) -> list[str]:
        channel, thread = key.split()
        page, _ = await self._api.page(
            "conversations.replies", "messages", channel=channel, ts=thread, limit=1
        )
        reactions = [each for raw in page if raw.get("ts") == thread for each in raw.get("reactions") or ()]
        return [user for each in reactions if each.get("name") in TICKS for user in each.get("users") or ()]

    async def removed_among(self, places: Sequence[Place]) -> list[Place]:
        team = self._directory.team
        channels = {each.channel for each in places if each.workspace == team} - {""}
        gone = await self._directory.gone_among(channels)
        rooms = [each for each in places if each.kind != "dm"]
        return [each for each in rooms if each.workspace != team or each.channel in gone]

    async def _bots_channels(self, room: Place) -> dict[str, Channel]:
        # The bot is being asked there, but a worker gets no events.
        self._directory.note_bot_is_in(room.channel)
        return await self._directory.bots_channels()

    async def _readable_by_all(
        self, room: Place, person: Person, here: Channel | None, sources: list[Channel]
    ) -> set[str]:
        """Return the ids of the sources that every reader of the room may read."""
        public = [each.id for each in sources if each.is_public]
        # Any member can open a public room, so no private channel may be quoted in it.
        private = [] if here and here.is_public else [each.id for each in sources if not each.is_public]
        if not (public or private) or not (readers := await self._readers(room, person, here)):
            return set()
        by_invitation = {id for id, user in readers.items() if not user.reads_public_channels}
        return await self._joined_by(by_invitation, public) | await self._joined_by(set(readers), private)

    async def _readers(self, room: Place, person: Person, here: Channel | None) -> dict[str, User] | None:
        """Return the people in the room, or None if they cannot all be known."""
        directory = self._directory
        ids = set() if person.standing == "bot" else {person.id}
        if room.kind != "dm":
            # The other organisation may have made a shared channel public, and Slack lists no such readers.
            if not here or here.is_shared or room.outsiders:
                return None
            ids |= await directory.members(room.channel) - {directory.bot_user}
        users = await directory.users.current(ids, directory.fresh_age("users.info"))
        if len(users) < len(ids):
            return None
        return {id: user for id, user in users.items() if user.is_active and user.standing != "bot"}

    async def _joined_by(self, users: set[str], channels: list[str]) -> set[str]:
        """Return the channels that all of these users are in."""
        if not users or not channels:
            return set(channels)
        try:
            of_one = await self._directory.channels_of(min(users))
            channels = [id for id in channels if id in of_one]
            if len(users) == 1:
                return set(channels)
            members = await asyncio.gather(*map(self._directory.members, channels[:MAX_CHANNELS_COMPARED]))
        except PlatformRefused:
            return set()
        return {id for id, there in zip(channels, members, strict=False) if users <= there}
