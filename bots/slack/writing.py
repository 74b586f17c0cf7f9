"""Posting, editing and uploading, for a room or for one person."""

import logging
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bots.chat import Button, Card, File, Message, Person, Place, PlatformRefused, PlatformUnavailable
from bots.chat.messages import for_dm, has_stop
from bots.i18n import tr
from bots.slack import markdown_block, mrkdwn
from bots.slack.api import Api, Json, field
from bots.slack.directory import Directory
from bots.slack.errors import NO_THREAD_CODES, SlackRefused
from bots.slack.layout import NO_PREVIEWS, message_body, with_names
from bots.slack.limits import StreamingLimits
from bots.slack.look_up import LookUp, or_else
from bots.slack.markdown_block import MarkdownPart
from bots.slack.pacing import bucket_of

log = logging.getLogger(__name__)

# The replacement, agents.sessions.setStatus, works only for apps that are declared as agents.
warnings.filterwarnings("ignore", "assistant.threads.setStatus is deprecated")

CLOCK_SKEW_SECONDS = 60  # how far our clock may be ahead of Slack's
BAD_BLOCK_CODES = {"invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long"}
MRKDWN_ONLY_SECONDS = 600  # After Slack refuses a `markdown` block, only mrkdwn is sent for this long.
ALT_TEXT_LIMIT = 1000
PARTS_PER_MESSAGE = 4  # Slack refuses blocks of much more than 12,000 characters in all


class SlackWriter:
    edit_interval = 1.0

    def __init__(self, api: Api, directory: Directory) -> None:
        self._api, self._directory = api, directory
        self.limits = StreamingLimits()
        self.mrkdwn_only_until = 0.0
        self._dms = LookUp(self._open_dm)

    def render(self, markdown: str) -> list[str]:
        parts = markdown_block.render(markdown) if time.monotonic() > self.mrkdwn_only_until else []
        return parts or mrkdwn.render(markdown)

    def may_stream(self, place: Place) -> bool:
        buckets = bucket_of("chat.postMessage", place.channel), "chat.update"
        return not any(map(self._api.pacer.pause_left, buckets)) and self.limits.may_stream(place.channel)

    async def show_typing(self, to: Message) -> bool:
        place = to.place
        if place.thread:
            where = {"channel_id": place.channel, "thread_ts": place.thread}
            # Translators: Slack shows this after the bot's name.
            status = self._api.call("assistant.threads.setStatus", status=tr("is thinking…"), **where)
            if await or_else(status, None) is not None:
                return True
        # False makes the caller post a placeholder, so we return it only if a later edit fits the limit.
        return not self.may_stream(place)

    async def post(
        self,
        to: Message,
        part: str,
        buttons: Sequence[Button],
        key: str,
        tried_since: float | None,
        mentions: Sequence[str] = (),
    ) -> str:
        place = to.place
        if tried_since is not None and (earlier := await self._find_post(place, key, tried_since)):
            await self.edit(place, earlier, part, buttons, mentions)
            return earlier
        # A draft will need a final edit, so capacity for that is reserved before the post is sent.
        is_draft = has_stop(buttons)
        self.limits.posting(place.channel, is_draft)
        self.limits.track_draft(key, is_draft)
        metadata = {"event_type": "reply_part", "event_payload": {"key": key}}
        arguments = {"thread_ts": place.thread or None, "metadata": metadata} | NO_PREVIEWS
        try:
            response = await self._write("chat.postMessage", place, part, buttons, mentions, **arguments)
        finally:
            self.limits.track_draft(key, False)
        ts = field(response, "ts", str)
        self.limits.track_draft(place.channel + ts, is_draft)
        return ts

    async def edit(
        self, place: Place, handle: str, part: str, buttons: Sequence[Button], mentions: Sequence[str] = ()
    ) -> None:
        self.limits.editing(has_stop(buttons))
        self.limits.track_draft(place.channel + handle, has_stop(buttons))
        try:
            await self._write("chat.update", place, part, buttons, mentions, ts=handle)
        except PlatformRefused:
            self.limits.track_draft(place.channel + handle, False)
            raise

    async def delete(self, place: Place, handle: str) -> None:
        self.limits.track_draft(place.channel + handle, False)
        try:
            await self._api.call("chat.delete", channel=place.channel, ts=handle)
        except SlackRefused as error:
            if error.code != "message_not_found":
                raise

    async def upload(self, to: Message, file: File) -> None:
        await self._upload(to.place, file)

    async def whisper(self, place: Place, person: Person, card: Card, response_url: str = "") -> None:
        if card.file:
            await self._upload(await self._dm_place(person), card.file)
        if messages := await self._split_card(card):
            where = {"thread_ts": place.thread} if await self._has_replies(place) else {}
            for parts, buttons in messages:
                await self._show_privately(place, person, parts, buttons, where, response_url)

    async def send_dm(self, person: Person, card: Card) -> None:
        dm = await self._dm_place(person)
        for parts, buttons in await self._split_card(card):
            await self._post_dm(dm, message_body(parts, buttons, dm))
        if card.file:
            await self._upload(dm, card.file)

    async def _upload(self, place: Place, file: File) -> None:
        data = file.to_bytes() or b"\n"  # Slack takes no empty file
        alt_text = file.text[:ALT_TEXT_LIMIT] if file.png else ""
        about = {"filename": file.name, "length": len(data), "alt_txt": alt_text or None}
        slot = await self._api.call("files.getUploadURLExternal", **about)
        await self._api.post_to(field(slot, "upload_url", str), data=data)
        files = [{"id": field(slot, "file_id", str), "title": file.name}]
        where = {"channel_id": place.channel, "thread_ts": place.thread or None}
        await self._send("files.completeUploadExternal", files=files, **where)

    async def _write(
        self,
        method: str,
        place: Place,
        part: str,
        buttons: Sequence[Button],
        mentions: Sequence[str],
        **more: Any,
    ) -> AsyncSlackResponse:
        async def send(parts: list[str]) -> AsyncSlackResponse:
            body = message_body(parts, buttons, place, mentions)
            return await self._send(method, channel=place.channel, **body | more)

        part = await with_names(part, self._directory)
        try:
            return await send([part])
        except SlackRefused as error:
            if error.code not in BAD_BLOCK_CODES or not isinstance(part, MarkdownPart):
                raise
            log.warning(
                "Slack refused a markdown block (%s), so answers go as mrkdwn for a while", error.code
            )
        self.mrkdwn_only_until = time.monotonic() + MRKDWN_ONLY_SECONDS
        try:
            return await send(mrkdwn.render(part))
        except SlackRefused as error:
            if error.code not in BAD_BLOCK_CODES:
                raise
            raise PlatformUnavailable("The answer has to be cut into shorter messages.") from None

    async def _send(self, method: str, **arguments: Any) -> AsyncSlackResponse:
        """Call the method. If the channel forbids threads, send to its top level instead."""
        try:
            return await self._api.call(method, **arguments)
        except SlackRefused as error:
            if error.code not in NO_THREAD_CODES or not arguments.get("thread_ts"):
                raise
        return await self._api.call(method, **arguments | {"thread_ts": None})

    async def _find_post(self, place: Place, key: str, since: float) -> str | None:
        """Find an earlier post by the key in its metadata. Slack has no idempotency keys."""
        for thread in dict.fromkeys([place.thread, ""]):
            pages = self._api.pages(
                "conversations.replies" if thread else "conversations.history",
                "messages",
                channel=place.channel,
                ts=thread or None,
                oldest=f"{max(0, since - CLOCK_SKEW_SECONDS):.6f}",
                include_all_metadata=True,
            )
            with suppress(PlatformRefused):  # If we cannot check, a duplicate answer is better than none.
                async for page in pages:
                    for raw in filter(self._directory.is_own, page):
                        if ((raw.get("metadata") or {}).get("event_payload") or {}).get("key") == key:
                            return field(raw, "ts", str)
        return None

    async def _split_card(self, card: Card) -> list[tuple[list[str], Sequence[Button]]]:
        """Split the card into messages, with the buttons under the last one."""
        parts = [await with_names(part, self._directory) for part in mrkdwn.render(card.text)]
        starts = range(0, len(parts), PARTS_PER_MESSAGE)
        groups = [parts[start : start + PARTS_PER_MESSAGE] for start in starts]
        if not groups and not card.buttons:
            return []
        *first, last = groups or [[]]
        return [*((group, ()) for group in first), (last, card.buttons)]

    async def _show_privately(
        self, place: Place, person: Person, parts: list[str], buttons: Sequence[Button], where: Json, url: str
    ) -> None:
        body = message_body(parts, buttons, place)
        if url:  # A response URL works even where the bot is not a member, but only five times.
            with suppress(PlatformUnavailable):
                private = {"response_type": "ephemeral", "replace_original": False}
                return await self._api.post_to(url, json=body | where | private | NO_PREVIEWS)
        try:
            await self._api.call("chat.postEphemeral", channel=place.channel, user=person.id, **body | where)
        except PlatformRefused:
            dm = await self._dm_place(person)
            await self._post_dm(dm, message_body(parts, for_dm(buttons, place), place))

    async def _post_dm(self, dm: Place, body: Json) -> None:
        await self._api.call("chat.postMessage", channel=dm.channel, **body | NO_PREVIEWS)

    async def _has_replies(self, place: Place) -> bool:
        """Whether the thread has replies. Slack hides an ephemeral message in a thread that has none."""
        if not place.thread:
            return False
        where = {"channel": place.channel, "ts": place.thread, "limit": 1}
        thread = await or_else(self._api.get("conversations.replies", "messages", list, **where), [])
        return any(message.get("reply_count") for message in thread)

    async def _dm_place(self, person: Person) -> Place:
        return self._directory.place(await self._dms.get(person.id), "", person.standing == "outsider")

    async def _open_dm(self, user: str) -> str:
        return field(await self._api.get("conversations.open", "channel", dict, users=user), "id", str)
