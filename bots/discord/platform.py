"""Discord as a Platform."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from bots.chat import Attachment, Button, Card, File, Intake, Message, Person, Place
from bots.chat.commands import CommandHelp
from bots.chat.messages import for_dm
from bots.discord import files, outgoing
from bots.discord.directory import Directory, name_of, person_of
from bots.discord.events import Events
from bots.discord.gateway import stay_connected
from bots.discord.incoming import Incoming
from bots.discord.interactions import Interactions
from bots.discord.links import Links
from bots.discord.reading import Reader
from bots.discord.rest import Rest
from bots.discord.sending import Sender
from bots.settings import Settings


class DiscordPlatform:
    name = "discord"
    edit_interval = 1.5

    def __init__(self, settings: Settings) -> None:
        self._rest = rest = Rest(settings)
        self._directory = directory = Directory(rest, settings.bot_discord_threads)
        self._incoming = Incoming(rest, directory)
        self._sender = Sender(rest, directory)
        self._reader = Reader(rest, directory, self._incoming)
        self._links = Links(rest, directory, self._incoming, self._reader)
        self._interactions = Interactions(rest, directory, self._sender, settings.bot_slash_command)
        self._events: Events | None = None

    @property
    def is_connected(self) -> bool:
        return self._events is not None and self._events.is_flowing

    async def open(self) -> str:
        await self._rest.open()
        return str(self._rest.user)

    def set_commands(self, commands: Sequence[CommandHelp]) -> None:
        self._interactions.commands = commands

    async def listen(self, intake: Intake) -> None:
        self._events = events = Events(
            intake, self._rest, self._directory, self._incoming, self._interactions
        )
        try:
            await stay_connected(self._rest, events.handle)
        finally:
            await events.close()

    async def close(self) -> None:
        await self._rest.close()

    def render(self, markdown: str) -> list[str]:
        return outgoing.render(markdown)

    def may_stream(self, place: Place) -> bool:
        return self._sender.may_stream(place)

    async def show_typing(self, to: Message) -> bool:
        await self._sender.show_typing(to)
        return True

    async def post(
        self, to: Message, part: str, buttons: Sequence[Button], key: str, tried_since: float | None
    ) -> str:
        return await self._sender.post(to, part, buttons, key, tried_since)

    async def edit(self, place: Place, handle: str, part: str, buttons: Sequence[Button]) -> None:
        await self._sender.edit(handle, part, buttons)

    async def delete(self, place: Place, handle: str) -> None:
        await self._sender.delete(handle)

    async def upload(self, to: Message, file: File) -> None:
        await self._sender.upload(to, file)

    async def whisper(self, place: Place, person: Person, card: Card) -> None:
        await self._sender.send_dm(person.id, replace(card, buttons=for_dm(card.buttons, place)))

    async def look_up(self, place: Place, person: Person) -> tuple[Place, Person]:
        if person.standing == "bot":
            return place, person
        members = list((await self._directory.memberships(person.id, place.workspace, fresh=True)).values())
        if not members:
            return place, replace(person, standing="outsider", roles=())
        user = members[0]["user"]
        return place, person_of(user, members, name_of(user, members[0] if place.workspace else None))

    async def workspaces_of(self, person: Person) -> dict[str, str]:
        shared = await self._directory.memberships(person.id)
        return {guild: name for guild, name in (await self._directory.guilds()).items() if guild in shared}

    async def download(self, message: Message, attachment: Attachment, max_bytes: int) -> bytes:
        return await files.download(self._reader, message, attachment, max_bytes)

    async def read_session(self, place: Place, since: float, limit: int) -> list[Message]:
        return await self._reader.session(place, since, limit)

    def read_missed(self, since: float, joined: Sequence[Place]) -> AsyncIterator[Message]:
        return self._reader.missed(since, joined)

    async def read_channel(self, place: Place, since: float, limit: int) -> list[Message]:
        return await self._reader.channel(place, since, limit)

    async def read_link(self, place: Place, person: Person, url: str) -> list[Message]:
        return await self._links.read(place, person, url)
