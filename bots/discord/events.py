"""Turns gateway events into calls to the intake."""

import logging
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal

from bots import clock
from bots.chat import Intake
from bots.chat.cache import Cache
from bots.discord.content import attachments_of, full_text
from bots.discord.deliveries import Deliveries, Work, is_outage, retry_policy
from bots.discord.directory import DiscordDirectory, place_of, session_id
from bots.discord.incoming import Incoming
from bots.discord.interactions import DiscordInteractions
from bots.discord.invitations import Invitations
from bots.discord.people import People
from bots.discord.rest import Json, Rest, time_of
from bots.discord.sending import DiscordWriter
from bots.i18n import speaking, tr, translatable

log = logging.getLogger(__name__)

FRESH_EDIT_SECONDS = 600
RATINGS: dict[str, Literal["up", "down"]] = {"👍": "up", "👎": "down"}
MENTION_ME_HINT = translatable(
    "Discord shows me only messages that mention me, since my Message Content intent is off. "
    "Mention me by name, not by role, or reply to me."
)


@dataclass
class DiscordEvents:
    intake: Intake
    rest: Rest
    directory: DiscordDirectory
    people: People
    incoming: Incoming
    writer: DiscordWriter
    interactions: DiscordInteractions
    invitations: Invitations

    def __post_init__(self) -> None:
        self._deliveries = Deliveries(self.intake)
        self._fingerprints: Cache[int] = Cache(3600)  # A hash of each message's content reveals real edits.
        self._hinted: Cache[bool] = Cache(clock.DAY)  # by thread

    @property
    def is_connected(self) -> bool:
        return self.directory.mirror.is_current and self._deliveries.is_open

    async def close(self) -> None:
        await self._deliveries.close()

    def handle(self, event: str, data: Json) -> None:
        """Handle one event. This never raises, as that would end the connection and lose later events."""
        if event == "READY":
            self._deliveries.report_gap()
        try:
            for change in self.directory.apply_event(event, data):
                rooms = [change.workspace, change.thread or change.channel or change.workspace]
                self._deliveries.queue(rooms, partial(self.intake.place_changed, change))
            self.people.apply_event(event, data)
        except Exception as error:
            log.error("Discord's %s has an unknown shape: %s", event, type(error).__name__)
            self.directory.mirror.forget(data.get("guild_id") or data.get("id", ""))
        try:
            self._route(event, data)
        except Exception as error:
            log.error("Discord's %s is left to catch-up: %s", event, type(error).__name__)
            self._deliveries.report_gap()

    def _route(self, event: str, data: Json) -> None:
        match event:
            case "READY":
                self._deliveries.start(partial(retry_policy(is_outage), self.interactions.register))
            case "GUILD_CREATE" if not data.get("unavailable"):
                self._deliveries.queue([data["id"]], partial(self.invitations.joined, data["id"]))
            case "INTERACTION_CREATE":
                self._deliveries.start(partial(self.interactions.answer, self.intake, data))
            case "MESSAGE_CREATE" if self.incoming.is_heard(data):
                self._queue_message(data, is_edit=False)
                self._has_changed(data)
            case "MESSAGE_CREATE" if self.incoming.is_by_others(data):
                self._deliveries.start(partial(self._run_if_served, data, partial(self._mention_hint, data)))
            case "MESSAGE_UPDATE" if self._is_edit(data):
                self._queue_message(data, is_edit=True)
            case "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK":
                for message in data.get("ids") or [data["id"]]:
                    self._queue_deletion(data.get("guild_id", ""), data["channel_id"], message)
            case "MESSAGE_REACTION_ADD" | "MESSAGE_REACTION_REMOVE":
                self._queue_rating(data, added=event.endswith("ADD"))

    def _is_edit(self, data: Json) -> bool:
        """Whether the author just edited it. Discord also sends updates for pins, previews and threads."""
        if not (data.get("edited_timestamp") and "author" in data and self.incoming.is_heard(data)):
            return False
        age = clock.now() - datetime.fromisoformat(data["edited_timestamp"]).timestamp()
        return self._has_changed(data) and age < FRESH_EDIT_SECONDS

    def _has_changed(self, data: Json) -> bool:
        before = self._fingerprints.peek(data["id"])
        after = hash((full_text(data | {"poll": None}), *(each.id for each in attachments_of(data))))
        self._fingerprints.put(data["id"], after)
        return before != after

    def _queue_message(self, data: Json, is_edit: bool) -> None:
        async def late() -> None:
            """Fetch the message again, because it may have been edited or deleted by now."""
            path = "GET /channels/{channel_id}/messages/{message}"
            now = await self.rest.call(path, channel_id=data["channel_id"], message=data["id"])
            await self._pass_on(data | now, is_edit)

        # A thread has the id of its first message. Queueing under that id keeps replies behind it.
        self._deliveries.queue([data["channel_id"], data["id"]], partial(self._pass_on, data, is_edit), late)

    async def _pass_on(self, data: Json, is_edit: bool) -> None:
        if not await self.invitations.is_served(data.get("guild_id", "")):
            return
        room = await self.incoming.room_of(data)
        sketch = await self.incoming.to_message_in(data, room, look_up=False)
        if await self.intake.take_if_bystander(sketch):
            return
        take = self.intake.edited if is_edit else self.intake.receive
        await take(await self.incoming.to_message_in(data, room))

    def _queue_deletion(self, guild: str, channel: str, message: str) -> None:
        rooms = list(dict.fromkeys([channel, message] if guild else [channel]))
        sessions = [session_id(guild, room) for room in rooms]
        self._deliveries.queue(rooms, partial(self.intake.deleted, sessions, message, time_of(message)))

    def _queue_rating(self, data: Json, added: bool) -> None:
        rating = RATINGS.get((data["emoji"].get("name") or "")[:1])  # a skin tone may follow
        # Only an added reaction names the message's author, and says whether a bot reacted.
        is_on_answer = data.get("message_author_id", self.rest.me) == self.rest.me
        is_by_bot = data.get("member", {}).get("user", {}).get("bot")
        if rating and is_on_answer and not is_by_bot:
            handle, person = f"{data['channel_id']}/{data['message_id']}", f"discord:{data['user_id']}"
            tell = partial(self.intake.rated, "discord", handle, person, rating, added=added)
            self._deliveries.queue([handle], partial(self._run_if_served, data, tell))

    async def _run_if_served(self, data: Json, work: Work) -> None:
        if await self.invitations.is_served(data.get("guild_id", "")):
            await work()

    async def _mention_hint(self, data: Json) -> None:
        """Explain, once in each room, that the bot sees only messages that mention it."""
        guild, room = data.get("guild_id", ""), data["channel_id"]
        server = self.directory.mirror.server(guild)
        in_own_thread = (self.directory.known(guild, room) or {}).get("owner_id") == self.rest.me
        names_role = server and not server.managed_roles.isdisjoint(data.get("mention_roles", ()))
        if (in_own_thread or names_role) and not data["author"].get("bot") and not self._hinted.peek(room):
            self._hinted.put(room, True)
            with speaking(self.intake.language(place_of(await self.incoming.room_of(data)))):
                await self.writer.send_notice(room, tr(MENTION_ME_HINT))
