"""Slack as a `Platform`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from aiohttp.web import Application, Request, Response
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp

from bots.chat import Attachment, Button, Card, File, Intake, Message, Person, Place
from bots.settings import Settings
from bots.slack import mrkdwn
from bots.slack.api import Api
from bots.slack.diagnose import describe, identify, require_http_settings
from bots.slack.directory import Directory
from bots.slack.download import download
from bots.slack.events import Events
from bots.slack.incoming import Incoming
from bots.slack.reading import Reader
from bots.slack.socket_mode import SocketMode
from bots.slack.writing import Writer


class SlackPlatform:
    """Call `open` first. Without an app token, events come to `/slack/events` on `web`."""

    name = "slack"
    edit_interval = 1.0

    def __init__(self, settings: Settings, web: Application | None = None) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._socket = SocketMode(self._api, settings.slack_app_token.get_secret_value())
        self._http_app: AsyncApp | None = None
        if web is not None and not settings.slack_app_token:
            web.router.add_post("/slack/events", self._serve_http)

    @property
    def is_connected(self) -> bool:
        return bool(self._api.token_works) and (self._socket.is_connected or self._http_app is not None)

    async def open(self) -> str:
        identity = await identify(self._api, self._settings)
        self._directory = Directory(self._api, identity)
        self._incoming = Incoming(self._api, self._directory)
        self._reader = Reader(self._api, self._directory, self._incoming)
        self._writer = Writer(self._api, self._directory)
        return describe(identity)

    async def listen(self, intake: Intake) -> None:
        events = Events(self._directory, self._incoming, self._writer, intake)
        app = events.bolt_app(self._api, self._settings.slack_signing_secret.get_secret_value())
        try:
            if self._settings.slack_app_token:
                await self._socket.run(app, lambda: intake.connected(self.name))
            else:
                require_http_settings(self._settings)
                await intake.connected(self.name)
                self._http_app = app
                await asyncio.Event().wait()
        finally:
            self._http_app = None
            await events.close()

    async def _serve_http(self, request: Request) -> Response:
        if not (app := self._http_app):
            return Response(status=503, text="Not listening yet")
        try:
            parsed = await to_bolt_request(request)
        except (ValueError, TypeError, AttributeError, LookupError):  # Bolt parses before it verifies
            return Response(status=400, text="Not a request from Slack")
        return await to_aiohttp_response(await app.async_dispatch(parsed))

    async def close(self) -> None:
        await self._api.close()

    def render(self, markdown: str) -> list[str]:
        return mrkdwn.render(markdown)

    def may_stream(self, place: Place) -> bool:
        return self._writer.may_stream(place)

    async def show_typing(self, to: Message) -> bool:
        return await self._writer.show_typing(to.place)

    async def post(
        self, to: Message, part: str, buttons: Sequence[Button], key: str, tried_since: float | None
    ) -> str:
        return await self._writer.post(to.place, part, buttons, key, tried_since)

    async def edit(self, place: Place, handle: str, part: str, buttons: Sequence[Button]) -> None:
        await self._writer.edit(place, handle, part, buttons)

    async def delete(self, place: Place, handle: str) -> None:
        await self._writer.delete(place, handle)

    async def upload(self, to: Message, file: File) -> None:
        await self._writer.upload(to.place.channel, to.place.thread, file)

    async def whisper(self, place: Place, person: Person, card: Card) -> None:
        await self._writer.whisper(place, person, card)

    async def look_up(self, place: Place, person: Person) -> tuple[Place, Person]:
        outsiders = await self._directory.has_outsiders(place.channel, fresh=True)
        if person.standing != "bot":  # a workflow has no user to look up
            person = await self._directory.person(person.id, fresh=True)
        return replace(place, outsiders=outsiders), person

    async def workspaces_of(self, person: Person) -> dict[str, str]:
        return {} if person.standing == "outsider" else {self._directory.team: self._directory.team_name}

    async def download(self, message: Message, attachment: Attachment, max_bytes: int) -> bytes:
        return await download(self._api, attachment, max_bytes)

    async def read_session(self, place: Place, since: float, limit: int) -> list[Message]:
        return await self._reader.session(place, since, limit)

    def read_missed(self, since: float, joined: Sequence[Place]) -> AsyncIterator[Message]:
        return self._reader.missed(since, joined)

    async def read_channel(self, place: Place, since: float, limit: int) -> list[Message]:
        return await self._reader.channel(place, since, limit)

    async def read_link(self, place: Place, person: Person, url: str) -> list[Message]:
        return await self._reader.link(place, person, url)
