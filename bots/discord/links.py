"""Following a pasted message link, if everyone who will see the answer may read it."""

import re

from bots.chat import Message, Person, Place, PlatformRefused
from bots.discord.directory import PRIVATE_THREAD, READ, THREADED, THREADS, Directory, place_of
from bots.discord.incoming import Incoming
from bots.discord.reading import Reader, is_spoken
from bots.discord.rest import Json, Refused, Rest

LINK = re.compile(
    r"<?https://(?:\w+\.)?discord(?:app)?\.com/channels/(?:\d+|@me)/(\d{1,20})(?:/(\d{1,20}))?/?(?:[?#]\S*)?>?",
    re.IGNORECASE,
)
MAX_MESSAGES = 100
NOT_A_LINK = "That is not a link to a Discord message or thread. Use Copy Message Link."
# The same words whether it is hidden or missing, so that they reveal nothing.
NOT_FOR_HERE = (
    "I cannot read that link here: it is gone, or not everyone here may read it. Ask me in its channel."
)


class Links:
    def __init__(self, rest: Rest, directory: Directory, incoming: Incoming, reader: Reader) -> None:
        self._rest, self._directory, self._incoming, self._reader = rest, directory, incoming, reader

    async def read(self, place: Place, person: Person, url: str) -> list[Message]:
        if not (link := LINK.fullmatch(url.strip())):
            raise PlatformRefused(NOT_A_LINK)
        try:
            # The link's server is only a claim; the channel tells the true one.
            room = await self._directory.channel(link[1], fresh=True)
            if not await self._may_read(place, person, room):
                raise PlatformRefused(NOT_FOR_HERE)
            if not (link[2] or room["type"] in THREADS):
                raise PlatformRefused(NOT_A_LINK)
            found = [await self._reader.message(room["id"], link[2])] if link[2] else []
            target = place_of(room, link[2] if room["type"] in THREADED else "")
            if target.thread:
                found += await self._reader.conversation(target, 0, MAX_MESSAGES, is_spoken)
        except Refused:
            raise PlatformRefused(NOT_FOR_HERE) from None
        in_order = sorted({int(data["id"]): data for data in found}.items())
        return [await self._incoming.at(data, target, look_up=False) for _, data in in_order]

    async def _may_read(self, place: Place, person: Person, room: Json) -> bool:
        target = place_of(room)
        if target.audience == place.audience:
            return True
        if target.kind == "dm":
            return False
        channel = await self._directory.channel(target.channel, fresh=True) if target.thread else room
        if channel.get("nsfw"):  # Discord does not tell who has passed its age check
            return False
        if place.kind == "dm":
            held = await self._directory.permissions(channel, person.id, fresh=True)
            if held >= READ and room["type"] == PRIVATE_THREAD and not held.manage_threads:
                path = "GET /channels/{channel_id}/thread-members/{user}"
                await self._rest.call(path, channel_id=room["id"], user=person.id)  # refused for a non-member
            return held >= READ
        if target.workspace != place.workspace or target.kind == "private_thread":
            return False
        # Whoever a role or personal rule shuts out may be here.
        shuts_out = any(int(rule["deny"]) & READ.value for rule in channel["permission_overwrites"])
        return not shuts_out and await self._directory.permissions(channel, None, fresh=True) >= READ
