"""Following a pasted message link, if everyone who will see the answer may read it."""

import re

from bots.chat import Message, Person, Place, PlatformRefused
from bots.discord.access import Access
from bots.discord.directory import THREADED, THREADS, Directory, place_of
from bots.discord.incoming import Incoming
from bots.discord.reading import Reader, is_spoken
from bots.discord.rest import Refused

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
    def __init__(self, directory: Directory, access: Access, incoming: Incoming, reader: Reader) -> None:
        self._directory, self._access, self._incoming, self._reader = directory, access, incoming, reader

    async def read(self, place: Place, person: Person, url: str) -> list[Message]:
        if not (link := LINK.fullmatch(url.strip())):
            raise PlatformRefused(NOT_A_LINK)
        try:
            # The link's server is only a claim; the channel tells the true one.
            room = await self._directory.fetch(link[1])
            if not await self._access.readable(place, person, [place_of(room)], fresh=True):
                raise PlatformRefused(NOT_FOR_HERE)
            if not (link[2] or room["type"] in THREADS):
                raise PlatformRefused(NOT_A_LINK)
            target = place_of(room, link[2] if room["type"] in THREADED else "")
            self._incoming.require_content(target)
            found = [await self._reader.message(room["id"], link[2])] if link[2] else []
            if target.thread:
                found += await self._reader.conversation(target, 0, MAX_MESSAGES, is_spoken)
        except Refused:
            raise PlatformRefused(NOT_FOR_HERE) from None
        in_order = sorted({int(data["id"]): data for data in found}.items())
        return [await self._incoming.at(data, target, look_up=False) for _, data in in_order]

    def to(self, place: Place, message_id: str) -> str:
        channel = self._directory.known(place.workspace, place.channel)
        starts_thread = message_id == place.thread and (channel is None or channel["type"] in THREADED)
        room = place.channel if starts_thread else place.thread or place.channel
        return f"https://discord.com/channels/{place.workspace or '@me'}/{room}/{message_id}"
