"""Posting, editing and uploading."""

import hashlib
import re
import secrets
import time
from collections import deque
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace

from bots import clock
from bots.chat import Button, Card, File, Message, Person, Place
from bots.chat.cache import Cache
from bots.chat.messages import for_dm
from bots.chat.platform import MAX_MENTIONS
from bots.discord.directory import DiscordDirectory
from bots.discord.outgoing import MAX_CHARACTERS, button_ids, card_bodies, message_body, render, with_mentions
from bots.discord.reading import history
from bots.discord.rest import (
    CANNOT_REPLY,
    THREAD_ARCHIVED,
    UNKNOWN_MESSAGE,
    Json,
    Refused,
    Rest,
    last_id_at,
    unless_gone,
)
from bots.discord.rooms import Rooms

# Discord allows about 5 writes in 5 s per channel, and 50 requests a second. Drafts get only part of that.
STREAMED_PER_CHANNEL, CHANNEL_SECONDS, STREAMED_PER_SECOND = 3, 5, 25
NONCE_SECONDS = 60  # Discord promises to remember a nonce for "a few minutes".
CLOCK_SKEW_SECONDS = 60
MAX_REPOSTS = 5
MESSAGE_ROUTE = "/channels/{channel_id}/messages/{message}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:25]


def _button_tag(key: str) -> str:
    return _digest(key)[:8]


class DiscordWriter:
    edit_interval = 1.5

    def __init__(self, rest: Rest, directory: DiscordDirectory) -> None:
        self._rest, self._directory = rest, directory
        self._rooms = Rooms(rest, directory)
        self._writes: Cache[deque[float]] = Cache(CHANNEL_SECONDS)

    def render(self, markdown: str) -> list[str]:
        return render(markdown)

    def may_stream(self, place: Place) -> bool:
        now = time.monotonic()
        writes = self._writes.peek(self._rooms.known(place)) or ()
        return (
            sum(now - moment < CHANNEL_SECONDS for moment in writes) < STREAMED_PER_CHANNEL
            and self._rest.pace.foreground_rate < STREAMED_PER_SECOND
        )

    async def show_typing(self, to: Message) -> bool:
        # A question that does not mention the bot may go unanswered, which must not leave an empty thread.
        is_undecided = to.place.thread == to.id and not to.addressed
        room = to.place.channel if is_undecided else await self._rooms.open(to)
        await self._rest.call("POST /channels/{channel_id}/typing", channel_id=room)
        return True

    async def post(
        self,
        to: Message,
        part: str,
        buttons: Sequence[Button],
        key: str,
        tried_since: float | None,
        mentions: Sequence[str] = (),
    ) -> str:
        body = message_body(part, buttons, _button_tag(key))
        users, roles = await self._users_and_roles(to.place, mentions)
        if users or roles:
            if len((led := with_mentions(body, users, roles))["content"]) <= MAX_CHARACTERS:
                body = led
            else:
                only_mentions = with_mentions(message_body(""), users, roles)
                await self._post_once(to, only_mentions, _digest(key), tried_since)
        return await self._post_once(to, body, key, tried_since)

    async def edit(self, place: Place, handle: str, part: str, buttons: Sequence[Button]) -> None:
        room, message = handle.split("/")
        await self._edit(room, message, message_body(part, buttons))

    async def delete(self, place: Place, handle: str) -> None:
        room, message = handle.split("/")
        with unless_gone():
            await self._rest.call(f"DELETE {MESSAGE_ROUTE}", channel_id=room, message=message)

    async def upload(self, to: Message, file: File) -> None:
        await self._send_answer(to, message_body(""), _digest(to.id, file.name, file.text, file.png), file)

    async def send_notice(self, room: str, text: str) -> None:
        await self._send(room, message_body(text), _digest(room, text))

    async def whisper(self, place: Place, person: Person, card: Card) -> None:
        await self.send_dm(person, replace(card, buttons=for_dm(card.buttons, place)))

    async def send_dm(self, person: Person, card: Card) -> None:
        room = (await self._rest.call("POST /users/@me/channels", {"recipient_id": person.id}))["id"]
        *earlier, last = card_bodies(card)
        for body in earlier:
            await self._send(room, body, secrets.token_hex(12))
        await self._send(room, last, secrets.token_hex(12), card.file)

    async def _users_and_roles(self, place: Place, ids: Sequence[str]) -> tuple[list[str], list[str]]:
        """Split ids into users and roles. Slack ids are dropped, and so is the server's id (@everyone)."""
        numeric = [each for each in dict.fromkeys(ids) if re.fullmatch("[0-9]+", each)]
        ours = [each for each in numeric if each != place.workspace][:MAX_MENTIONS]
        roles = (await self._directory.server(place.workspace)).roles if ours and place.workspace else {}
        return [each for each in ours if each not in roles], [each for each in ours if each in roles]

    async def _post_once(self, to: Message, body: Json, key: str, tried_since: float | None) -> str:
        sent, text = None, body["content"].strip()
        if tried_since is not None and clock.now() - tried_since > NONCE_SECONDS:
            sent = await self._find_post(await self._rooms.open(to), text, _button_tag(key), tried_since)
        sent = sent or await self._send_answer(to, body, key)
        if tried_since is not None and (sent["content"], button_ids(sent)) != (text, button_ids(body)):
            await self._edit(sent["channel_id"], sent["id"], body)
        return f"{sent['channel_id']}/{sent['id']}"

    async def _send_answer(self, to: Message, body: Json, nonce: str, file: File | None = None) -> Json:
        room, channel = await self._rooms.open(to), to.place.channel
        try:
            return await self._send(room, body | _reply_fields(to, room), nonce, file)
        except Refused as refusal:
            if room == channel or not await self._rooms.fall_back(to, refusal):
                raise
        return await self._send(channel, body | _reply_fields(to, channel), nonce, file)

    async def _find_post(self, room: str, part: str, tag: str, since: float) -> Json | None:
        """Find an earlier post by the tag in its buttons, or else by its text. History has no nonces.

        Two parts can have the same text, so text is compared only on the bot's latest message.
        """
        latest = True
        async with aclosing(history(self._rest, room, since - CLOCK_SKEW_SECONDS)) as messages:
            async for message in messages:
                if message["author"]["id"] != self._rest.me:
                    continue
                same_text = message["content"] == part and int(message["id"]) >= last_id_at(since)
                if (latest and same_text) or any(each.startswith(tag) for each in button_ids(message)):
                    return message
                latest = False
        return None

    async def _send(self, room: str, body: Json, nonce: str, file: File | None = None) -> Json:
        reposts = 0
        while True:
            self._count_write(room)
            try:
                once = body | {"nonce": nonce, "enforce_nonce": True}
                path = "POST /channels/{channel_id}/messages"
                return dict(await self._rest.call(path, once, file=file, channel_id=room))
            except Refused as refusal:
                if refusal.code == UNKNOWN_MESSAGE and reposts < MAX_REPOSTS:
                    nonce, reposts = _digest(nonce), reposts + 1  # the nonce's message has been deleted
                elif refusal.code == CANNOT_REPLY and "message_reference" in body:
                    body = {key: value for key, value in body.items() if key != "message_reference"}
                else:
                    raise

    async def _edit(self, room: str, message: str, body: Json) -> None:
        self._count_write(room)
        try:
            await self._rest.call(f"PATCH {MESSAGE_ROUTE}", body, channel_id=room, message=message)
        except Refused as refusal:
            if refusal.code != THREAD_ARCHIVED:
                raise
            # A post reopens an archived thread, but an edit does not.
            await self._rest.call("PATCH /channels/{channel_id}", {"archived": False}, channel_id=room)
            await self._rest.call(f"PATCH {MESSAGE_ROUTE}", body, channel_id=room, message=message)

    def _count_write(self, room: str) -> None:
        writes = self._writes.peek(room) or deque(maxlen=STREAMED_PER_CHANNEL)
        writes.append(time.monotonic())
        self._writes.put(room, writes)


def _reply_fields(to: Message, room: str) -> Json:
    """Return the fields that make an answer in a server's channel a reply to its question."""
    if to.place.kind == "dm" or room != to.place.channel or not to.id.isdigit():
        return {}
    return {"message_reference": {"message_id": to.id, "fail_if_not_exists": False}}
