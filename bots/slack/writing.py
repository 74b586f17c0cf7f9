"""Posting, editing and whispering."""

import time
import warnings
from collections.abc import Sequence
from contextlib import suppress

from bots.chat import Button, Card, File, Person, Place, PlatformRefused, PlatformUnavailable
from bots.chat.messages import for_dm
from bots.slack.api import Api, Json, SlackRefused
from bots.slack.directory import Directory
from bots.slack.limits import Limits
from bots.slack.mrkdwn import render

# Its successor, agents.sessions.setStatus, is only for apps that are declared as agents.
warnings.filterwarnings("ignore", "assistant.threads.setStatus is deprecated")

CLOCK_SLACK_SECONDS = 60  # how far our clock may be ahead of Slack's
PARTS_PER_WHISPER = 4  # Slack refuses blocks of much more than 12,000 characters in all
NO_PREVIEWS = {"unfurl_links": False, "unfurl_media": False}


def content(parts: Sequence[str], buttons: Sequence[Button], place: Place) -> Json:
    # Verbatim, or Slack turns a plain "@here" into a ping. Expanded, or it folds a long text away.
    blocks: list[Json] = [
        {"type": "section", "expand": True, "text": {"type": "mrkdwn", "text": part, "verbatim": True}}
        for part in parts
    ]
    if buttons:
        elements = [
            {
                "type": "button",
                "action_id": str(number),
                "text": {"type": "plain_text", "text": button.label[:75]},
                "value": button.command,
            }
            | ({} if button.style == "plain" else {"style": button.style})
            for number, button in enumerate(buttons)
        ]
        # A press on an ephemeral message names no thread, so the block itself says where it belongs.
        blocks.append(
            {"type": "actions", "block_id": f"{place.channel}:{place.thread}", "elements": elements}
        )
    # The text serves notifications and screen readers. Edits are reported to count its limit in bytes.
    text = "\n".join(parts).encode()[:4000].decode(errors="ignore").strip()
    return {"text": text or "…", "blocks": blocks, "parse": "none"}


class Writer:
    def __init__(self, api: Api, directory: Directory) -> None:
        self._api, self._directory = api, directory
        self._limits = Limits()

    def may_stream(self, place: Place) -> bool:
        until = max(self._api.limited_until.get(method, 0) for method in ("chat.postMessage", "chat.update"))
        return until <= time.monotonic() and self._limits.may_stream(place.channel)

    async def show_typing(self, place: Place) -> bool:
        if place.thread:
            with suppress(PlatformRefused):
                where = {"channel_id": place.channel, "thread_ts": place.thread}
                await self._api.call("assistant.threads.setStatus", status="is thinking…", **where)
                return True
        return False

    async def post(
        self, place: Place, part: str, buttons: Sequence[Button], key: str, tried_since: float | None
    ) -> str:
        metadata = {"event_type": "reply_part", "event_payload": {"key": key}}
        if tried_since is not None and (earlier := await self._find(place, key, tried_since)):
            await self.edit(place, earlier, part, buttons)
            return earlier
        # A message with buttons is edited to take them away. That edit is owed from the moment of asking.
        self._limits.posting(place.channel, bool(buttons))
        self._limits.owe_edit(key, bool(buttons))
        try:
            response = await self._api.call(
                "chat.postMessage",
                channel=place.channel,
                thread_ts=place.thread or None,
                metadata=metadata,
                **content([part], buttons, place) | NO_PREVIEWS,
            )
        finally:
            self._limits.owe_edit(key, False)
        self._limits.owe_edit(place.channel + response["ts"], bool(buttons))
        return str(response["ts"])

    async def _find(self, place: Place, key: str, since: float) -> str | None:
        """Slack has no idempotency keys, so each post carries its key where only apps see it."""
        pages = self._api.pages(
            "conversations.replies" if place.thread else "conversations.history",
            "messages",
            channel=place.channel,
            ts=place.thread or None,
            oldest=f"{max(0, since - CLOCK_SLACK_SECONDS):.6f}",
            include_all_metadata=True,
        )
        with suppress(PlatformRefused):  # a second answer is better than none
            async for page in pages:
                for raw in filter(self._directory.is_own, page):
                    if raw.get("metadata", {}).get("event_payload", {}).get("key") == key:
                        return str(raw["ts"])
        return None

    async def edit(self, place: Place, ts: str, part: str, buttons: Sequence[Button]) -> None:
        self._limits.editing(bool(buttons))
        self._limits.owe_edit(place.channel + ts, bool(buttons))
        await self._api.call("chat.update", channel=place.channel, ts=ts, **content([part], buttons, place))

    async def delete(self, place: Place, ts: str) -> None:
        self._limits.owe_edit(place.channel + ts, False)
        try:
            await self._api.call("chat.delete", channel=place.channel, ts=ts)
        except SlackRefused as error:
            if error.code != "message_not_found":
                raise

    async def upload(self, channel: str, thread: str, file: File) -> None:
        data = file.text.encode(errors="replace") or b"\n"  # Slack takes no empty file
        slot = await self._api.call("files.getUploadURLExternal", filename=file.name, length=len(data))
        await self._api.post_to(slot["upload_url"], data=data)
        files = [{"id": slot["file_id"], "title": file.name}]
        await self._api.call(
            "files.completeUploadExternal", files=files, channel_id=channel, thread_ts=thread or None
        )

    async def whisper(self, place: Place, person: Person, card: Card, response_url: str = "") -> None:
        if card.file:
            await self.upload(await self._dm(person), "", card.file)
        parts = render(card.text)
        groups = [
            parts[start : start + PARTS_PER_WHISPER] for start in range(0, len(parts), PARTS_PER_WHISPER)
        ]
        if not groups and not card.buttons:
            return
        *first, last = groups or [[]]
        where = {"thread_ts": place.thread} if await self._has_replies(place) else {}
        for group, buttons in [*((group, ()) for group in first), (last, card.buttons)]:
            await self._show_privately(place, person, group, buttons, where, response_url)

    async def _show_privately(
        self, place: Place, person: Person, parts: list[str], buttons: Sequence[Button], where: Json, url: str
    ) -> None:
        body = content(parts, buttons, place)
        if url:  # it works even where the bot is not a member, but only five times
            with suppress(PlatformUnavailable):
                private = {"response_type": "ephemeral", "replace_original": False}
                return await self._api.post_to(url, json=body | where | private | NO_PREVIEWS)
        try:
            await self._api.call("chat.postEphemeral", channel=place.channel, user=person.id, **body | where)
        except PlatformRefused:
            body = content(parts, for_dm(buttons, place), place)
            await self._api.call("chat.postMessage", channel=await self._dm(person), **body | NO_PREVIEWS)

    async def _has_replies(self, place: Place) -> bool:
        """Nobody sees an ephemeral message in a thread that has none."""
        if place.thread:
            with suppress(PlatformRefused, PlatformUnavailable):
                thread = await self._api.call(
                    "conversations.replies", channel=place.channel, ts=place.thread, limit=1
                )
                return bool(thread["messages"][0].get("reply_count"))
        return False

    async def _dm(self, person: Person) -> str:
        return str((await self._api.call("conversations.open", users=person.id))["channel"]["id"])
