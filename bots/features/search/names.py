"""Looks up the names of people and places on the platform."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from bots import clock
from bots.chat import Message, Person, Place, Platform, PlatformRefused, PlatformUnavailable
from bots.i18n import phrase
from memory.words import one_line

NAME_CACHE_SECONDS = 3600
MAX_LOOKUPS_PER_MESSAGE = 20


class PeopleNames:
    """Fills in names. A message that is not for the bot arrives with ids in place of some of them."""

    def __init__(self, platforms: Mapping[str, Platform]) -> None:
        self._platforms = platforms
        # This maps a workspace and a person's id to an expiry time and a name.
        self._names: dict[tuple[str, str], tuple[float, str]] = {}

    async def with_names(self, message: Message) -> Message:
        place, author, text = message.place, message.author, message.text
        for id in [id for id, name in message.mentions if id == name][:MAX_LOOKUPS_PER_MESSAGE]:
            name = await self._name(place, Person(id, author.key.removesuffix(author.id) + id, id))
            text = re.sub(rf"@{re.escape(id)}\b", "@" + name.replace("\\", r"\\"), text)
        if author.name == author.id:
            author = replace(author, name=await self._name(place, author))
        return replace(message, author=author, text=text)

    async def _name(self, place: Place, person: Person) -> str:
        key = place.workspace, person.id
        until, name = self._names.get(key, (0, person.id))
        if until < clock.now():
            with suppress(PlatformRefused, PlatformUnavailable):  # `Finder` corrects a missing name later.
                name = (await self._platforms[place.platform].access.look_up(place, person))[1].name
            self._names[key] = clock.now() + NAME_CACHE_SECONDS, name
        return name


async def place_names(platform: Platform, places: Mapping[str, Place]) -> dict[str, str]:
    async def name(place: Place) -> str:
        if place.kind == "dm":
            return phrase("this DM")
        with suppress(PlatformRefused, PlatformUnavailable):
            if (info := await platform.access.describe(place)).name:
                title = f" › {info.title}" if place.thread and info.title else ""
                return one_line(f"#{info.name}{title}")
        return f"#{place.channel}"

    return dict(zip(places, await asyncio.gather(*map(name, places.values())), strict=True))
