"""Saying something to one person: an ephemeral message, or a DM."""

from collections.abc import Sequence
from contextlib import suppress

from bots.chat import Button, Card, Person, Place, PlatformRefused, PlatformUnavailable
from bots.chat.messages import for_dm
from bots.slack.api import Api, Json, field
from bots.slack.cache import Cache, or_else
from bots.slack.directory import Directory
from bots.slack.layout import NO_PREVIEWS, content, with_names
from bots.slack.mrkdwn import render
from bots.slack.writing import Writer

PARTS_PER_MESSAGE = 4  # Slack refuses blocks of much more than 12,000 characters in all


class PrivateWriter:
    def __init__(self, api: Api, directory: Directory, writer: Writer) -> None:
        self._api, self._directory, self._writer = api, directory, writer
        self._dms = Cache(self._open_dm)

    async def whisper(self, place: Place, person: Person, card: Card, response_url: str = "") -> None:
        if card.file:
            await self._writer.upload(await self._dm(person), card.file)
        if messages := await self._messages(card):
            where = {"thread_ts": place.thread} if await self._has_replies(place) else {}
            for parts, buttons in messages:
                await self._show(place, person, parts, buttons, where, response_url)

    async def send_dm(self, person: Person, card: Card) -> None:
        dm = await self._dm(person)
        for parts, buttons in await self._messages(card):
            await self._post(dm, content(parts, buttons, dm))
        if card.file:
            await self._writer.upload(dm, card.file)

    async def _messages(self, card: Card) -> list[tuple[list[str], Sequence[Button]]]:
        """The card's parts in groups that fit a message, with the buttons under the last."""
        parts = [await with_names(part, self._directory) for part in render(card.text)]
        groups = [
            parts[start : start + PARTS_PER_MESSAGE] for start in range(0, len(parts), PARTS_PER_MESSAGE)
        ]
        if not groups and not card.buttons:
            return []
        *first, last = groups or [[]]
        return [*((group, ()) for group in first), (last, card.buttons)]

    async def _show(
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
            await self._post(await self._dm(person), content(parts, for_dm(buttons, place), place))

    async def _post(self, dm: Place, body: Json) -> None:
        await self._api.call("chat.postMessage", channel=dm.channel, **body | NO_PREVIEWS)

    async def _has_replies(self, place: Place) -> bool:
        """Nobody sees an ephemeral message in a thread that has none."""
        if not place.thread:
            return False
        where = {"channel": place.channel, "ts": place.thread, "limit": 1}
        thread = await or_else(self._api.get("conversations.replies", "messages", list, **where), [])
        return any(message.get("reply_count") for message in thread)

    async def _dm(self, person: Person) -> Place:
        return self._directory.place(await self._dms.get(person.id), "", person.standing == "outsider")

    async def _open_dm(self, user: str) -> str:
        return field(await self._api.get("conversations.open", "channel", dict, users=user), "id", str)
