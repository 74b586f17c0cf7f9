"""Posting, editing and uploading."""

import logging
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bots.chat import Button, File, Place, PlatformRefused, PlatformUnavailable
from bots.slack import markdown_block, mrkdwn
from bots.slack.api import Api, field
from bots.slack.cache import or_else
from bots.slack.directory import Directory
from bots.slack.errors import NO_THREADS, SlackRefused
from bots.slack.layout import NO_PREVIEWS, content, with_names
from bots.slack.limits import Limits
from bots.slack.markdown_block import MarkdownPart
from bots.slack.pacing import bucket_of

log = logging.getLogger(__name__)

# Its successor, agents.sessions.setStatus, is only for apps that are declared as agents.
warnings.filterwarnings("ignore", "assistant.threads.setStatus is deprecated")

CLOCK_SLACK_SECONDS = 60  # how far our clock may be ahead of Slack's
BAD_BLOCKS = {"invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long"}
MRKDWN_ONLY_SECONDS = 600  # after Slack has refused a `markdown` block
ALT_TEXT_LIMIT = 1000


class Writer:
    def __init__(self, api: Api, directory: Directory) -> None:
        self._api, self._directory = api, directory
        self.limits = Limits()
        self.mrkdwn_only_until = 0.0

    def render(self, markdown: str) -> list[str]:
        parts = markdown_block.render(markdown) if time.monotonic() > self.mrkdwn_only_until else []
        return parts or mrkdwn.render(markdown)

    def may_stream(self, place: Place) -> bool:
        buckets = bucket_of("chat.postMessage", place.channel), "chat.update"
        return not any(map(self._api.pacer.limited_for, buckets)) and self.limits.may_stream(place.channel)

    async def show_typing(self, place: Place) -> bool:
        if place.thread:
            where = {"channel_id": place.channel, "thread_ts": place.thread}
            status = self._api.call("assistant.threads.setStatus", status="is thinking…", **where)
            if await or_else(status, None) is not None:
                return True
        # A no brings a placeholder, which needs an edit later. Without room for that, nothing is shown.
        return not self.may_stream(place)

    async def post(
        self,
        place: Place,
        part: str,
        buttons: Sequence[Button],
        key: str,
        tried_since: float | None,
        pinged: Sequence[str] = (),
    ) -> str:
        if tried_since is not None and (earlier := await self._find(place, key, tried_since)):
            await self.edit(place, earlier, part, buttons, pinged)
            return earlier
        # A draft's last edit is owed from the moment of asking.
        is_draft = _is_draft(buttons)
        self.limits.posting(place.channel, is_draft)
        self.limits.owe_edit(key, is_draft)
        metadata = {"event_type": "reply_part", "event_payload": {"key": key}}
        arguments = {"thread_ts": place.thread or None, "metadata": metadata} | NO_PREVIEWS
        try:
            response = await self._write("chat.postMessage", place, part, buttons, pinged, **arguments)
        finally:
            self.limits.owe_edit(key, False)
        ts = field(response, "ts", str)
        self.limits.owe_edit(place.channel + ts, is_draft)
        return ts

    async def edit(
        self, place: Place, ts: str, part: str, buttons: Sequence[Button], pinged: Sequence[str] = ()
    ) -> None:
        self.limits.editing(_is_draft(buttons))
        self.limits.owe_edit(place.channel + ts, _is_draft(buttons))
        try:
            await self._write("chat.update", place, part, buttons, pinged, ts=ts)
        except PlatformRefused:
            self.limits.owe_edit(place.channel + ts, False)
            raise

    async def delete(self, place: Place, ts: str) -> None:
        self.limits.owe_edit(place.channel + ts, False)
        try:
            await self._api.call("chat.delete", channel=place.channel, ts=ts)
        except SlackRefused as error:
            if error.code != "message_not_found":
                raise

    async def upload(self, place: Place, file: File) -> None:
        data = file.text.encode(errors="replace") or b"\n"  # Slack takes no empty file
        await self.upload_bytes(place, file.name, data)

    async def upload_bytes(self, place: Place, name: str, data: bytes, alt_text: str = "") -> None:
        about = {"filename": name, "length": len(data), "alt_txt": alt_text[:ALT_TEXT_LIMIT] or None}
        slot = await self._api.call("files.getUploadURLExternal", **about)
        await self._api.post_to(field(slot, "upload_url", str), data=data)
        files = [{"id": field(slot, "file_id", str), "title": name}]
        where = {"channel_id": place.channel, "thread_ts": place.thread or None}
        await self._send("files.completeUploadExternal", files=files, **where)

    async def _write(
        self,
        method: str,
        place: Place,
        part: str,
        buttons: Sequence[Button],
        pinged: Sequence[str],
        **more: Any,
    ) -> AsyncSlackResponse:
        async def send(parts: list[str]) -> AsyncSlackResponse:
            return await self._send(
                method, channel=place.channel, **content(parts, buttons, place, pinged) | more
            )

        part = await with_names(part, self._directory)
        try:
            return await send([part])
        except SlackRefused as error:
            if error.code not in BAD_BLOCKS or not isinstance(part, MarkdownPart):
                raise
            log.warning(
                "Slack refused a markdown block (%s), so answers go as mrkdwn for a while", error.code
            )
        self.mrkdwn_only_until = time.monotonic() + MRKDWN_ONLY_SECONDS
        try:
            return await send(mrkdwn.render(part))
        except SlackRefused as error:
            if error.code not in BAD_BLOCKS:
                raise
            raise PlatformUnavailable("The answer has to be cut into shorter messages.") from None

    async def _send(self, method: str, **arguments: Any) -> AsyncSlackResponse:
        """Where a channel forbids threads, the answer goes to its top level."""
        try:
            return await self._api.call(method, **arguments)
        except SlackRefused as error:
            if error.code not in NO_THREADS or not arguments.get("thread_ts"):
                raise
        return await self._api.call(method, **arguments | {"thread_ts": None})

    async def _find(self, place: Place, key: str, since: float) -> str | None:
        """Slack has no idempotency keys, so each post carries its key where only apps see it."""
        for thread in dict.fromkeys([place.thread, ""]):
            pages = self._api.pages(
                "conversations.replies" if thread else "conversations.history",
                "messages",
                channel=place.channel,
                ts=thread or None,
                oldest=f"{max(0, since - CLOCK_SLACK_SECONDS):.6f}",
                include_all_metadata=True,
            )
            with suppress(PlatformRefused):  # a second answer is better than none
                async for page in pages:
                    for raw in filter(self._directory.is_own, page):
                        if ((raw.get("metadata") or {}).get("event_payload") or {}).get("key") == key:
                            return field(raw, "ts", str)
        return None


def _is_draft(buttons: Sequence[Button]) -> bool:
    """A reply that is still being written can be stopped. Finished ones may have other buttons."""
    return any(button.command.partition(" ")[0] == "stop" for button in buttons)
