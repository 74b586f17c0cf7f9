"""Discord's gateway: every session gets every event; RESUME replays what it missed, IDENTIFY does not."""

import asyncio
import contextlib
import json
import secrets
import time
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web
from discord import Intents

HEARTBEAT, IDENTIFY, RESUME, INVALID_SESSION, HELLO, HEARTBEAT_ACK = 1, 2, 6, 9, 10, 11
RESUMABLE_SECONDS = 120


@dataclass
class Session:
    intents: Intents
    frames: list[str] = field(default_factory=list)
    outbox: asyncio.Queue | None = None
    left_at: float = 0

    def send(self, event, encoded):
        self.frames.append(f'{{"op":0,"t":"{event}","s":{len(self.frames) + 1},"d":{encoded}}}')
        if self.outbox:
            self.outbox.put_nowait(self.frames[-1])

    def wants(self, event, data):
        if event.startswith("MESSAGE_REACTION"):
            return self.intents.guild_reactions if "guild_id" in data else self.intents.dm_reactions
        if event.startswith("MESSAGE_"):
            return self.intents.guild_messages if "guild_id" in data else self.intents.dm_messages
        return event == "INTERACTION_CREATE" or self.intents.guilds


class Gateway:
    def __init__(self, double):
        self.double = double
        self.sessions = {}
        self.sockets = set()
        self.identifies = []  # when each came
        self.resumes = 0

    @property
    def url(self):
        return self.double.url.replace("http", "ws", 1) + "/gateway"

    def emit(self, event, data):
        encoded = json.dumps(data)
        for name, session in list(self.sessions.items()):
            if not session.outbox and time.monotonic() - session.left_at > RESUMABLE_SECONDS:
                del self.sessions[name]
            elif session.wants(event, data):
                hidden = "content" in data and "guild_id" in data and not session.intents.message_content
                session.send(event, json.dumps(self.double.without_content(data)) if hidden else encoded)

    async def cut(self, resumable, code=4000):
        for session in self.sessions.values():
            session.outbox, session.left_at = None, time.monotonic()
        if not resumable:
            self.sessions.clear()
        await asyncio.gather(*(socket.close(code=code) for socket in list(self.sockets)))

    async def serve(self, request):
        socket = web.WebSocketResponse(timeout=0.2)
        await socket.prepare(request)
        self.sockets.add(socket)
        outbox = asyncio.Queue()
        outbox.put_nowait(json.dumps({"op": HELLO, "d": {"heartbeat_interval": 41250}}))
        writer = asyncio.create_task(self._write(socket, outbox))
        try:
            async for frame in socket:
                if frame.type is WSMsgType.TEXT and (code := self._answer(json.loads(frame.data), outbox)):
                    await socket.close(code=code)
        finally:
            writer.cancel()
            self.sockets.discard(socket)
            for session in self.sessions.values():
                if session.outbox is outbox:
                    session.outbox, session.left_at = None, time.monotonic()
        return socket

    async def _write(self, socket, outbox):
        with contextlib.suppress(ConnectionError):
            while True:
                await socket.send_str(await outbox.get())

    def _answer(self, frame, outbox):
        """Return a close code to hang up."""
        op, data = frame["op"], frame["d"]
        if op == HEARTBEAT:
            return outbox.put_nowait(json.dumps({"op": HEARTBEAT_ACK}))
        if op not in (IDENTIFY, RESUME):
            return 4001
        if data["token"] != self.double.token:
            return 4004
        if op == IDENTIFY:
            return self._identify(Intents._from_value(data["intents"]), outbox)
        if not (session := self.sessions.get(data["session_id"])):
            return outbox.put_nowait(json.dumps({"op": INVALID_SESSION, "d": False}))
        self.resumes += 1
        session.outbox = outbox
        for missed in session.frames[data["seq"] :]:
            outbox.put_nowait(missed)
        return session.send("RESUMED", "{}")

    def _identify(self, intents, outbox):
        self.identifies.append(time.monotonic())
        if (
            intents.members
            or intents.presences
            or (intents.message_content and not self.double.content_intent)
        ):
            return 4014
        world, name = self.double.world, secrets.token_hex(8)
        session = self.sessions[name] = Session(intents, outbox=outbox)
        ready = {"v": 10, "user": world.users[world.bot], "session_id": name, "resume_gateway_url": self.url}
        ready["guilds"] = [{"id": guild, "unavailable": True} for guild in world.joined()]
        ready["application"] = {"id": world.bot, "flags": 0}
        session.send("READY", json.dumps(ready))
        for guild in world.joined():
            if guild not in world.down:
                session.send("GUILD_CREATE", json.dumps(world.whole_guild(guild)))
        return None
