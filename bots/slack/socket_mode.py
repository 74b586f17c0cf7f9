"""Socket Mode's connection.

The SDK's client ignores NO_PROXY, retries a spent address for ever, and cannot say that a
connection has begun before it hands on that connection's events.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import ClientWebSocketResponse, WSMsgType
from slack_bolt.async_app import AsyncApp
from slack_bolt.request.async_request import AsyncBoltRequest

from bots.chat import PlatformUnavailable
from bots.chat.proxy import proxy_for
from bots.slack.api import BAD_TOKEN, Api, Json, SlackRefused, reaching_slack

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 30.0
HEARTBEAT_SECONDS = 10


class SocketMode:
    def __init__(self, api: Api, app_token: str) -> None:
        self._api, self._app_token = api, app_token
        self._handlers: set[asyncio.Task[None]] = set()
        self.is_connected = False

    async def run(self, app: AsyncApp, on_connect: Callable[[], Awaitable[None]]) -> None:
        """Until cancelled, or until Slack refuses the token."""
        pause = FIRST_PAUSE
        try:
            while True:
                try:
                    await self._serve(app, on_connect)
                except (SlackRefused, PlatformUnavailable) as error:
                    if isinstance(error, SlackRefused) and error.code in {*BAD_TOKEN, "missing_scope"}:
                        raise
                    log.warning("Slack's socket is down: %s", error)
                except Exception:
                    log.exception("Slack's socket could not be taken into use")
                pause = FIRST_PAUSE if self.is_connected else min(pause * 2, LONGEST_PAUSE)
                self.is_connected = False
                await asyncio.sleep(pause)
        finally:
            self.is_connected = False
            for task in self._handlers:
                task.cancel()
            await asyncio.gather(*self._handlers, return_exceptions=True)

    async def _serve(self, app: AsyncApp, on_connect: Callable[[], Awaitable[None]]) -> None:
        url = (await self._api.call("apps.connections.open", self._app_token))["url"]
        with reaching_slack():
            socket = await self._api.session.ws_connect(
                url, heartbeat=HEARTBEAT_SECONDS, proxy=proxy_for(url)
            )
        async with socket:
            await on_connect()
            self.is_connected = True
            async for frame in socket:
                envelope = frame.json() if frame.type == WSMsgType.TEXT else {}
                if envelope.get("type") == "disconnect":  # Slack renews each connection every few hours
                    if self._handlers:
                        await asyncio.wait(self._handlers, timeout=3)
                    return
                if "envelope_id" in envelope:
                    task = asyncio.create_task(_handle(app, socket, envelope))
                    self._handlers.add(task)
                    task.add_done_callback(self._handlers.discard)


async def _handle(app: AsyncApp, socket: ClientWebSocketResponse, envelope: Json) -> None:
    response = await app.async_dispatch(AsyncBoltRequest(mode="socket_mode", body=envelope["payload"]))
    if response.status == 200:
        with suppress(ConnectionError):  # Slack then sends the event again
            await socket.send_json({"envelope_id": envelope["envelope_id"]})
