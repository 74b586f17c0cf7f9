"""Slash commands, shortcuts and presses of buttons."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field, replace

from slack_bolt.async_app import AsyncAck

from bots.chat import Card, Intake, Person, Place, PlatformRefused, PlatformUnavailable
from bots.chat.tasks import Tasks
from bots.i18n import speaking, tr, translated
from bots.slack.api import Json
from bots.slack.directory import Directory, is_dm
from bots.slack.incoming import SlackIncoming, thread_of
from bots.slack.look_up import or_else
from bots.slack.writing import SlackWriter

log = logging.getLogger(__name__)


@dataclass
class SlackInteractions:
    """Each command runs in a task, because Slack must get its acknowledgement within 3 seconds."""

    directory: Directory
    incoming: SlackIncoming
    writer: SlackWriter
    intake: Intake
    _tasks: Tasks = field(default_factory=Tasks)

    async def close(self) -> None:
        await self._tasks.cancel()

    async def on_slash_command(self, ack: AsyncAck, body: Json) -> None:
        text = body.get("text", "")
        self._tasks.start(self._run(body["channel_id"], "", body["user_id"], text, body, is_typed=True))
        await ack()

    async def on_shortcut(self, ack: AsyncAck, body: Json) -> None:
        # A global shortcut has neither.
        if (channel := _channel_of(body)) and (message := body.get("message")):
            thread = message.get("thread_ts") or thread_of(channel, message)
            self._tasks.start(self._run(channel, thread, body["user"]["id"], body["callback_id"], body))
        await ack()

    async def on_press(self, ack: AsyncAck, body: Json, action: Json) -> None:
        # A link button or a menu has no value, so there is no command to run.
        if (channel := _channel_of(body)) and (command := action.get("value")):
            named, _, thread = (action.get("block_id") or "").partition(":")
            # The thread is trusted only if the press came from its channel, which proves the person is there.
            thread = thread if named == channel else ""
            self._tasks.start(self._run(channel, thread, body["user"]["id"], command, body))
        await ack()

    async def _run(
        self, channel: str, thread: str, user: str, text: str, body: Json, is_typed: bool = False
    ) -> None:
        place = await self._place(channel, thread)
        users = self.directory.users
        person = await or_else(users.person(user), users.sketch(user))
        with speaking(self.intake.language(place, person)):
            await self._answer(place, person, text, body.get("response_url", ""), is_typed)

    async def _answer(self, place: Place, person: Person, text: str, url: str, is_typed: bool) -> None:
        try:
            text = (await self.incoming.readable(text)).strip() if is_typed else text
            card = await self.intake.command(place, person, text)
        except Exception:
            log.exception("A command failed in %s", place.session)
            card = Card(tr("That command failed. Try it again; the cause is in the bot's log."))
        try:
            await self.writer.whisper(place, person, card, url)
        except (PlatformRefused, PlatformUnavailable) as error:
            log.warning("A command's answer was not delivered in %s: %s", place.session, error)
            with suppress(PlatformRefused, PlatformUnavailable):
                notice = tr("The answer could not be sent. {reason}", reason=translated(error))
                await self.writer.whisper(place, person, Card(notice), url)

    async def _place(self, channel: str, thread: str) -> Place:
        """Build the command's place. It may be one that the bot is not in, such as two other people's DM."""
        age = self.directory.fresh_age("conversations.info")
        outsiders = await or_else(self.directory.has_outsiders(channel, age), None)
        place = self.directory.place(channel, thread, outsiders is not False)
        return replace(place, kind="channel") if is_dm(channel) and outsiders is None else place


def _channel_of(body: Json) -> str:
    return str((body.get("channel") or {}).get("id") or "")
