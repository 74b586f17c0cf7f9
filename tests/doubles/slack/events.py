"""Delivery to the bot, over Socket Mode or signed HTTP, with Slack's retries."""

import asyncio
import contextlib
import hashlib
import hmac
import itertools
import json
import time
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from bots.slack.manifest import manifest
from tests.doubles.slack.workspace import APP_ID, BOT, SIGNING_SECRET, TEAM


def signed(body, secret=SIGNING_SECRET, age=0):
    timestamp = str(int(time.time() - age))
    digest = hmac.new(secret.encode(), f"v0:{timestamp}:{body}".encode(), hashlib.sha256).hexdigest()
    return {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": f"v0={digest}"}


class Events:
    def __init__(self, url):
        self.url = url
        self.ack_seconds = 3
        self.retry_delays = (0, 1, 5)  # Slack's are in minutes
        self.subscribed = set(manifest()["settings"]["event_subscriptions"]["bot_events"])
        self.other_connections = 0  # those of another copy of the bot
        self.sockets = {}  # socket: its transport
        self.tickets = set()
        self.pending = set()  # deliveries that are neither acknowledged nor given up
        self.retries = 0
        self._acks = {}
        self._numbers = itertools.count(1)
        self._session = None

    def emit(self, channel, event, attempt=0):
        if event["type"] != "message" and event["type"] not in self.subscribed:
            return
        payload = {
            "type": "event_callback",
            "team_id": TEAM,
            "api_app_id": APP_ID,
            "event": event | {"event_ts": event.get("ts", f"{time.time():.6f}")},
            "event_id": f"Ev{next(self._numbers)}",
            "event_time": int(time.time()),
            "authorizations": [{"team_id": TEAM, "user_id": BOT, "is_bot": True}],
            "is_ext_shared_channel": channel.shared,
        }
        if self.sockets or self.url:
            task = asyncio.create_task(self._deliver(payload, attempt))
            self.pending.add(task)
            task.add_done_callback(self.pending.discard)

    async def _deliver(self, payload, first_attempt):
        if await self.send("events_api", payload, first_attempt):
            return
        for attempt, delay in enumerate(self.retry_delays[first_attempt:], first_attempt + 1):
            await asyncio.sleep(delay)
            self.retries += 1
            if await self.send("events_api", payload, attempt):
                return

    async def send(self, kind, payload, attempt=0):
        """Deliver once, and say whether the bot acknowledged in time."""
        with contextlib.suppress(TimeoutError, ConnectionError, aiohttp.ClientError):
            async with asyncio.timeout(self.ack_seconds):
                return await (self._post if self.url else self._push)(kind, payload, attempt)
        return False

    async def _push(self, kind, payload, attempt):
        if not self.sockets:
            return False
        number = next(self._numbers)
        envelope = {
            "type": kind,
            "envelope_id": f"env-{number}",
            "payload": payload,
            "retry_attempt": attempt,
        }
        ack = self._acks[envelope["envelope_id"]] = asyncio.Event()
        try:
            await list(self.sockets)[number // 2 % len(self.sockets)].send_json(envelope)
            return await ack.wait()
        finally:
            del self._acks[envelope["envelope_id"]]

    async def _post(self, kind, payload, attempt):
        if kind == "events_api":
            body, content_type = json.dumps(payload), "application/json"
        else:
            form = payload if kind == "slash_commands" else {"payload": json.dumps(payload)}
            body, content_type = urlencode(form), "application/x-www-form-urlencoded"
        headers = signed(body) | {"Content-Type": content_type}
        if attempt:
            headers["X-Slack-Retry-Num"] = str(attempt)
        self._session = self._session or aiohttp.ClientSession()
        async with self._session.post(self.url, data=body, headers=headers) as response:
            return response.status == 200

    async def serve_socket(self, request):
        if request.query.get("ticket") not in self.tickets:
            raise web.HTTPUnauthorized
        self.tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        count = len(self.sockets) + self.other_connections + 1
        await socket.send_json(
            {"type": "hello", "num_connections": count, "connection_info": {"app_id": APP_ID}}
        )
        if count > 10:
            await socket.send_json({"type": "disconnect", "reason": "too_many_websockets"})
            await socket.close()
            return socket
        self.sockets[socket] = request.transport
        try:
            async for frame in socket:
                if frame.type == web.WSMsgType.TEXT and (ack := self._acks.get(frame.json()["envelope_id"])):
                    ack.set()
        finally:
            self.sockets.pop(socket, None)
        return socket

    async def renew(self, seconds):
        """Ask for new sockets, as Slack does every few hours, and close the old ones after a while."""
        old = list(self.sockets)
        for socket in old:
            await socket.send_json({"type": "disconnect", "reason": "warning"})
        await asyncio.sleep(seconds)
        for socket in old:
            if self.sockets.pop(socket, None):
                await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
                await socket.close()

    def drop(self):
        while self.sockets:
            if transport := self.sockets.popitem()[1]:
                transport.abort()

    async def close(self):
        self.drop()
        for task in self.pending:
            task.cancel()
        await asyncio.gather(*self.pending, return_exceptions=True)
        if self._session:
            await self._session.close()
