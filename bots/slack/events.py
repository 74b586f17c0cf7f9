"""The Bolt app: hands messages, commands, shortcuts and presses to the intake."""

import asyncio
import logging
import re
from contextlib import suppress
from dataclasses import replace
from weakref import WeakValueDictionary

from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult

from bots.chat import Card, Intake, Place, PlatformRefused, PlatformUnavailable
from bots.slack.api import Api, Json, sdk_log
from bots.slack.directory import Directory, is_dm, or_else
from bots.slack.incoming import Incoming, files_of, thread_of
from bots.slack.writing import Writer

log = logging.getLogger(__name__)

ANY = re.compile("")


async def _authorize(enterprise_id: str | None, team_id: str | None) -> AuthorizeResult:
    return AuthorizeResult(enterprise_id=enterprise_id, team_id=team_id)


def _content(raw: Json) -> object:
    cards = (raw.get("blocks"), raw.get("attachments")) if raw.get("bot_id") else None
    return raw.get("text"), [file["id"] for file in files_of(raw)], cards


class Events:
    def __init__(self, directory: Directory, incoming: Incoming, writer: Writer, intake: Intake) -> None:
        self._directory, self._incoming, self._writer, self._intake = directory, incoming, writer, intake
        self._channel_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._commands: set[asyncio.Task[None]] = set()

    def bolt_app(self, api: Api, signing_secret: str) -> AsyncApp:
        app = AsyncApp(
            name="twiceshy",
            client=api.client,
            logger=sdk_log,
            signing_secret=signing_secret,
            # Bolt's own would call auth.test again, and acknowledge and drop the event if that failed.
            authorize=_authorize,
            process_before_response=True,  # an event is acknowledged only once it is stored
            ignoring_self_events_enabled=False,
            attaching_conversation_kwargs_enabled=False,
        )
        app.event(ANY)(self._on_event)
        app.command(ANY)(self._on_slash_command)  # whichever name the manifest gave it
        app.shortcut(ANY)(self._on_shortcut)
        app.action(ANY)(self._on_press)
        app.error(self._on_error)
        return app

    async def close(self) -> None:
        for task in self._commands:
            task.cancel()
        await asyncio.gather(*self._commands, return_exceptions=True)

    async def _on_error(self, error: Exception) -> None:
        log.error("A Slack event was not stored, and is left for Slack to send again", exc_info=error)

    async def _on_event(self, body: Json, event: Json) -> None:
        if event["type"] in ("message", "app_mention"):
            # Events run side by side. Nothing waits before this, so the lock keeps their order of arrival.
            async with self._channel_locks.setdefault(event["channel"], asyncio.Lock()):
                await self._pass_on(event, event["channel"], body.get("is_ext_shared_channel"))

    async def _pass_on(self, event: Json, channel: str, outsiders: bool | None) -> None:
        is_change = event.get("subtype") == "message_changed"
        raw, previous = event["message"] if is_change else event, event.get("previous_message") or {}
        # A deleted message that has replies is changed into a tombstone.
        if raw.get("subtype") in ("message_deleted", "tombstone"):
            if not self._directory.is_own(previous):
                ts = raw.get("deleted_ts") or raw["ts"]
                threads = dict.fromkeys(
                    [thread_of(channel, previous | {"ts": ts}), previous.get("thread_ts", ts)]
                )
                sessions = [self._directory.session(channel, thread) for thread in threads]
                await self._intake.deleted(sessions, ts, float(ts))
            return
        # A link's preview and a new reply also count as changes.
        if not self._incoming.is_from_another(raw) or (is_change and _content(raw) == _content(previous)):
            return
        if outsiders is None:
            outsiders = await or_else(self._directory.has_outsiders(channel), True)
        place = self._directory.place(channel, thread_of(channel, raw), outsiders)
        try:
            message = await self._incoming.message(raw, place)
        except PlatformUnavailable:
            # Slack's retries may run out, or come after later messages. Catch-up reads it in its place.
            await self._intake.connected("slack")
            raise
        await (self._intake.edited if is_change or "edited" in raw else self._intake.receive)(message)

    async def _on_slash_command(self, ack: AsyncAck, body: Json) -> None:
        self._start(body["channel_id"], "", body["user_id"], body.get("text", ""), body, is_typed=True)
        await ack()

    async def _on_shortcut(self, ack: AsyncAck, body: Json) -> None:
        channel, message = body["channel"]["id"], body["message"]
        thread = message.get("thread_ts") or thread_of(channel, message)
        self._start(channel, thread, body["user"]["id"], body["callback_id"], body)
        await ack()

    async def _on_press(self, ack: AsyncAck, body: Json, action: Json) -> None:
        channel, _, thread = action["block_id"].partition(":")
        if body["channel"]["id"] != channel:  # only a press in a channel proves that the person is in it
            channel, thread = body["channel"]["id"], ""
        self._start(channel, thread, body["user"]["id"], action["value"], body)
        await ack()

    def _start(
        self, channel: str, thread: str, user: str, text: str, body: Json, is_typed: bool = False
    ) -> None:
        """In a task, since the acknowledgement waits for the listener and is due in 3 s."""
        task = asyncio.create_task(self._command(channel, thread, user, text, body, is_typed))
        self._commands.add(task)
        task.add_done_callback(self._commands.discard)

    async def _command(
        self, channel: str, thread: str, user: str, text: str, body: Json, is_typed: bool
    ) -> None:
        place = await self._place(channel, thread)
        person = await or_else(self._directory.person(user), self._directory.unknown(user))
        try:
            text = (await self._incoming.readable(text)).strip() if is_typed else text
            card = await self._intake.command(place, person, text)
        except Exception:
            log.exception("A command failed in %s", place.session)
            card = Card("That command failed. Try it again; the cause is in the bot's log.")
        url = body.get("response_url", "")
        try:
            await self._writer.whisper(place, person, card, url)
        except (PlatformRefused, PlatformUnavailable) as error:
            log.warning("A command's answer was not delivered in %s: %s", place.session, error)
            with suppress(PlatformRefused, PlatformUnavailable):
                await self._writer.whisper(place, person, Card(f"The answer could not be sent. {error}"), url)

    async def _place(self, channel: str, thread: str) -> Place:
        """Commands also come from conversations that the bot is not in, such as a DM between two people."""
        outsiders = await or_else(self._directory.has_outsiders(channel, fresh=True), None)
        place = self._directory.place(channel, thread, outsiders is not False)
        return replace(place, kind="channel") if is_dm(channel) and outsiders is None else place
