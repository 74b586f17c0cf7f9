"""The Bolt app: hands Slack's events to the intake."""

import asyncio
import logging
import re
from collections import deque
from typing import Literal
from weakref import WeakValueDictionary

from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.request.async_request import AsyncBoltRequest

from bots.chat import Intake, PlatformUnavailable
from bots.slack.api import Api, Json, sdk_log
from bots.slack.directory import Directory
from bots.slack.files import files_of
from bots.slack.home import BLOCK_ID_PREFIX, SlackHome
from bots.slack.incoming import SlackIncoming, text_of, thread_of
from bots.slack.interactions import SlackInteractions
from bots.slack.look_up import or_else
from bots.slack.places import PlaceEvents

log = logging.getLogger(__name__)

MATCH_ANYTHING = re.compile("")
RATINGS: dict[str, Literal["up", "down"]] = {"+1": "up", "thumbsup": "up", "-1": "down", "thumbsdown": "down"}


async def _authorize(enterprise_id: str | None, team_id: str | None) -> AuthorizeResult:
    return AuthorizeResult(enterprise_id=enterprise_id, team_id=team_id)


async def _on_error(error: Exception) -> None:
    log.error("A Slack event was not stored, and is left for Slack to send again", exc_info=error)


def bolt_app(
    api: Api, signing_secret: str, events: "SlackEvents", interactions: SlackInteractions
) -> AsyncApp:
    app = AsyncApp(
        name="twiceshy",
        client=api.client,
        logger=sdk_log,
        signing_secret=signing_secret,
        # Bolt's default would call auth.test again, and would acknowledge and drop the event if that failed.
        authorize=_authorize,
        process_before_response=True,  # an event is acknowledged only once it is stored
        ignoring_self_events_enabled=False,
        attaching_conversation_kwargs_enabled=False,
    )
    app.event(MATCH_ANYTHING)(events.on_event)
    app.command(MATCH_ANYTHING)(interactions.on_slash_command)  # The operator can rename the slash command.
    app.shortcut(MATCH_ANYTHING)(interactions.on_shortcut)
    in_home: dict[str, str | re.Pattern[str]] = {
        "block_id": re.compile(f"^{BLOCK_ID_PREFIX}"),
        "action_id": MATCH_ANYTHING,
    }
    app.action(in_home)(events.home.on_press)  # Bolt runs the first listener that matches.
    app.action(MATCH_ANYTHING)(interactions.on_press)
    app.error(_on_error)
    return app


async def dispatch_payload(app: AsyncApp, events: "SlackEvents", payload: Json) -> bool:
    """Handle a payload, and return whether to acknowledge it. Events need nothing from Bolt, so skip it."""
    if payload.get("type") != "event_callback":
        return (await app.async_dispatch(AsyncBoltRequest(mode="socket_mode", body=payload))).status == 200
    try:
        await events.on_event(payload, payload["event"])
    except Exception as error:
        await _on_error(error)
        return False
    return True


class SlackEvents:
    def __init__(
        self, directory: Directory, incoming: SlackIncoming, intake: Intake, home: SlackHome
    ) -> None:
        self._directory, self._incoming, self._intake = directory, incoming, intake
        self.home = home
        self._places = PlaceEvents(directory, intake)
        self._channel_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        # Slack sends each mention twice, as `message` and as `app_mention`. The intake would drop the second
        # as well, but only after a trip to the store that holds up the answer.
        self._stored_mentions: deque[tuple[str, str]] = deque(maxlen=100)

    async def on_event(self, body: Json, event: Json) -> None:
        if event["type"] in ("message", "app_mention"):
            # Events are handled concurrently. Nothing is awaited before this lock, so it keeps their order.
            async with self._channel_locks.setdefault(event["channel"], asyncio.Lock()):
                await self._on_message(event, event["channel"], body.get("is_ext_shared_channel"))
        elif event["type"] in ("reaction_added", "reaction_removed"):
            await self._on_reaction(event)
        elif event["type"] == "app_home_opened":
            self.home.on_opened(event)
        else:
            await self._places.changed(event)

    async def _on_message(self, event: Json, channel: str, outsiders: bool | None) -> None:
        is_change = event.get("subtype") == "message_changed"
        raw, previous = event["message"] if is_change else event, event.get("previous_message") or {}
        # A deleted message that has replies is changed into a tombstone.
        if raw.get("subtype") in ("message_deleted", "tombstone"):
            await self._on_deletion(channel, raw.get("deleted_ts") or raw["ts"], previous)
        elif str(event.get("subtype")).startswith(("channel_", "group_")):
            await self._places.changed(event)
        # Slack also sends message_changed for a link preview or a new reply, which are not edits.
        elif self._incoming.is_from_another(raw) and not (
            is_change and _text_and_files(raw) == _text_and_files(previous)
        ):
            await self._pass_on(raw, channel, outsiders, is_edit=is_change or "edited" in raw)

    async def _on_deletion(self, channel: str, ts: str, previous: Json) -> None:
        threads = dict.fromkeys([thread_of(channel, previous | {"ts": ts}), previous.get("thread_ts") or ts])
        sessions = [self._directory.session(channel, each) for each in threads]
        await self._intake.deleted(sessions, ts, float(ts))

    async def _pass_on(self, raw: Json, channel: str, outsiders: bool | None, *, is_edit: bool) -> None:
        if not is_edit and (channel, raw["ts"]) in self._stored_mentions:
            return
        await self._places.heard_from(channel)
        if outsiders is None:
            outsiders = await or_else(self._directory.has_outsiders(channel), True)
        place = self._directory.place(channel, thread_of(channel, raw), outsiders)
        if await self._intake.take_if_bystander(await self._incoming.sketch(raw, place)):
            return
        try:
            message = await self._incoming.message(raw, place)
        except PlatformUnavailable:
            # Slack's retries may run out or arrive out of order, so we ask catch-up to read the message.
            await self._intake.connected("slack")
            raise
        await (self._intake.edited if is_edit else self._intake.receive)(message)
        if message.addressed and not is_edit:
            self._stored_mentions.append((channel, message.id))

    async def _on_reaction(self, event: Json) -> None:
        rating = RATINGS.get(event["reaction"].partition("::")[0])  # A skin tone may follow the "::".
        person, bot = self._directory.users.sketch(event["user"]), self._directory.bot_user
        is_on_answer = event.get("item_user", bot) == bot and "ts" in event["item"]
        if rating and is_on_answer and person.standing != "bot":
            added = event["type"] == "reaction_added"
            await self._intake.rated("slack", event["item"]["ts"], person.key, rating, added=added)


def _text_and_files(raw: Json) -> tuple[str, list[str]]:
    return text_of(raw), [file["id"] for file in files_of(raw)]
