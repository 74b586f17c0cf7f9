"""Passing gateway events to the intake: in order within a channel, and side by side across channels."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from functools import partial

from tenacity import AsyncRetrying, retry_if_exception, wait_exponential

from bots.chat import Intake, Message, PlatformRefused, PlatformUnavailable
from bots.discord.cache import Cache
from bots.discord.directory import Directory, session_id
from bots.discord.incoming import Incoming, attachments_of, spell_out
from bots.discord.interactions import Interactions
from bots.discord.rest import Json, Rest, time_of

log = logging.getLogger(__name__)

FRESH_EDIT_SECONDS = 600


def _until_past(fault: type[Exception]) -> AsyncRetrying:
    """Also sits out an outage of the store: Discord sends nothing twice, and lists no new DM for catch-up."""
    return AsyncRetrying(
        retry=retry_if_exception(
            lambda error: isinstance(error, fault) or getattr(error, "is_transient", False)
        ),
        wait=wait_exponential(multiplier=0.25, max=10),
        before_sleep=lambda state: log.warning(
            "Discord's events are waiting: %s", state.outcome and type(state.outcome.exception()).__name__
        ),
    )


class Events:
    def __init__(
        self, intake: Intake, rest: Rest, directory: Directory, incoming: Incoming, interactions: Interactions
    ) -> None:
        self._intake, self._rest, self._directory = intake, rest, directory
        self._incoming, self._interactions = incoming, interactions
        self._online = False
        self._connecting: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_in: dict[str, asyncio.Task[None]] = {}  # by channel or thread
        self._own: Cache[bool] = Cache(3600)
        self._fingerprints: Cache[int] = Cache(3600)  # of each message's text

    @property
    def is_flowing(self) -> bool:
        return self._online and self._connecting is not None and self._connecting.done()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def handle(self, event: str, data: Json) -> None:
        self._directory.notice(event, data)
        match event:
            case "READY":
                self._online = True
                # Passing an event on before this has worked would hide the gap from catch-up.
                self._connecting = self._start(
                    partial(_until_past(Exception), self._intake.connected, "discord")
                )
                self._start(partial(_until_past(PlatformUnavailable), self._interactions.register))
            case "RESUMED" | "DISCONNECTED":
                self._online = event == "RESUMED"
            case "INTERACTION_CREATE":
                self._start(partial(self._interactions.answer, self._intake, data))
            case "MESSAGE_CREATE" if data["author"]["id"] == self._rest.me:
                self._own.put(data["id"], True)
            case "MESSAGE_CREATE" if self._incoming.is_heard(data):
                self._has_changed(data)
                self._queue(
                    data["channel_id"], data["id"], partial(self._pass_on, self._intake.receive, data)
                )
            case "MESSAGE_UPDATE" if self._is_edit(data):
                self._queue(data["channel_id"], data["id"], partial(self._pass_on, self._intake.edited, data))
            case "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK":
                guild = data.get("guild_id", "")
                for message in data.get("ids") or [data["id"]]:
                    if not self._own.peek(message):
                        rooms = dict.fromkeys(
                            [data["channel_id"], message] if guild else [data["channel_id"]]
                        )
                        sessions = [session_id(guild, room) for room in rooms]
                        tell = partial(self._intake.deleted, sessions, message, time_of(message))
                        self._queue(data["channel_id"], message, tell)

    def _is_edit(self, data: Json) -> bool:
        """A pin, a link preview and a new thread are updates too, and carry the time of any older edit."""
        if not (data.get("edited_timestamp") and "author" in data and self._incoming.is_heard(data)):
            return False
        age = time.time() - datetime.fromisoformat(data["edited_timestamp"]).timestamp()
        return self._has_changed(data) and age < FRESH_EDIT_SECONDS

    def _has_changed(self, data: Json) -> bool:
        before = self._fingerprints.peek(data["id"])
        after = hash((spell_out(data), *(each["id"] for each in attachments_of(data))))
        self._fingerprints.put(data["id"], after)
        return before != after

    async def _pass_on(self, take: Callable[[Message], Awaitable[None]], data: Json) -> None:
        await take(await self._incoming.from_event(data))

    def _queue(self, channel: str, message: str, work: Callable[[], Awaitable[None]]) -> None:
        """A thread has its starter's id, so queueing there too keeps the starter ahead of its follow-ups."""
        rooms = [channel, message]
        task = self._start(
            partial(_until_past(PlatformUnavailable), work),
            [self._connecting, *map(self._last_in.get, rooms)],
        )
        self._last_in |= dict.fromkeys(rooms, task)

        def leave(_: object) -> None:
            for room in rooms:
                if self._last_in.get(room) is task:
                    del self._last_in[room]

        task.add_done_callback(leave)

    def _start(
        self, work: Callable[[], Awaitable[None]], after: Sequence[asyncio.Task[None] | None] = ()
    ) -> asyncio.Task[None]:
        async def run() -> None:
            if ahead := {task for task in after if task and not task.done()}:
                await asyncio.wait(ahead)
            try:
                await work()
            except (PlatformRefused, PlatformUnavailable) as error:
                log.warning("A Discord event was not handled: %s", error)
            except Exception as error:
                # Only the type: an error's text can quote the message.
                log.error("A Discord event was not handled: %s", type(error).__name__)

        task = asyncio.create_task(run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
