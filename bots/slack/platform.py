"""Slack as a `Platform`."""

import asyncio
from collections.abc import Collection, Sequence
from functools import partial

from aiohttp.web import Application, Request, Response
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp

from bots.chat import Intake
from bots.chat.acceptance import Acceptance
from bots.chat.commands import CommandHelp
from bots.settings import Settings
from bots.slack.access import SlackAccess
from bots.slack.api import Api
from bots.slack.diagnose import describe, identify, require_http_settings
from bots.slack.directory import Directory
from bots.slack.events import SlackEvents, bolt_app, dispatch_payload
from bots.slack.home import SlackHome
from bots.slack.incoming import SlackIncoming
from bots.slack.interactions import SlackInteractions
from bots.slack.reading import SlackHistory
from bots.slack.socket_mode import SocketMode
from bots.slack.writing import SlackWriter


class SlackPlatform:
    """Call `open` first. Without an app token, events come to `/slack/events` on `web`."""

    name = "slack"
    owner = ""
    keeps_history = True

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

    @property
    def own_id(self) -> str:
        return self._directory.bot_user

    def configure(self, commands: Sequence[CommandHelp], ids_in_rules: Collection[str]) -> None:
        """Do nothing: Slack lists no subcommands, and returns all user groups in one request."""

    def serve_only(self, acceptance: Acceptance) -> None:
        """Do nothing: a Slack token is for one workspace, which the operator chose."""

    async def open(self) -> str:
        identity = await identify(self._api, self._settings)
        self._directory = Directory(self._api, identity)
        self._incoming = SlackIncoming(self._api, self._directory)
        self.writer = SlackWriter(self._api, self._directory)
        self.access = SlackAccess(self._api, self._directory, self._incoming)
        self.history = SlackHistory(self._api, self._directory, self._incoming, self.access)
        return describe(identity)

    async def listen(self, intake: Intake) -> None:
        home = SlackHome(self._api, self._directory, intake)
        events = SlackEvents(self._directory, self._incoming, intake, home)
        interactions = SlackInteractions(self._directory, self._incoming, self.writer, intake)
        signing_secret = self._settings.slack_signing_secret.get_secret_value()
        app = bolt_app(self._api, signing_secret, events, interactions)
        try:
            if self._settings.slack_app_token:
                await self._socket.run(
                    partial(dispatch_payload, app, events), lambda: intake.connected(self.name)
                )
            else:
                require_http_settings(self._settings)
                await intake.connected(self.name)
                self._http_app = app
                await asyncio.Event().wait()
        finally:
            self._http_app = None
            await interactions.close()
            await home.close()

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
