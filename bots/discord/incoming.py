"""Discord's message payloads as Messages, with text that a person or a model can read."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from bots.chat import Attachment, Message, Place
from bots.chat.markdown import outside_code
from bots.discord.directory import DM, PRIVATE_THREAD, Directory, name_of
from bots.discord.rest import Json, Refused, Rest, time_of

REPLY = 19
SPOKEN = (0, REPLY, 20, 23)  # plain, a reply, and other bots' answers to commands; the rest are notices
MARKUP = re.compile(
    r"<(?P<sign>@!?|@&|#)(?P<id>\d{1,20})>"
    r"|<a?(?P<emoji>:\w{1,32}:)\d{1,20}>"
    r"|<(?P<command>/[\w -]{1,98}):\d{1,20}>"
    r"|<t:(?P<time>\d{1,10})(?::[a-zA-Z])?>"
)
MAX_CHANNEL_LOOKUPS = 5  # per message


def forwarded(data: Json) -> list[Json]:
    return [snapshot["message"] for snapshot in data.get("message_snapshots", ())]


def attachments_of(data: Json) -> list[Json]:
    return [each for part in (data, *forwarded(data)) for each in part.get("attachments", ())]


def spell_out(data: Json) -> str:
    """All the words of a message, still with Discord's markup."""
    lines = [data.get("content")]
    # On a person's message an embed is a link preview: a stranger's words, and not theirs.
    if "author" not in data or data["author"].get("bot"):
        lines += [line for embed in data.get("embeds", ()) for line in _embed_lines(embed)]
    lines += _component_lines(data.get("components", []))
    lines += [f"[sticker: {sticker['name']}]" for sticker in data.get("sticker_items", ())]
    if poll := data.get("poll"):
        answers = " / ".join(answer["poll_media"].get("text", "") for answer in poll["answers"])
        lines.append(f"[poll: {poll['question'].get('text', '')} ({answers})]")
    lines += ["Forwarded:\n> " + spell_out(each).replace("\n", "\n> ") for each in forwarded(data)]
    return "\n".join(filter(None, lines))


def _embed_lines(embed: Json) -> Iterator[str | None]:
    yield embed.get("author", {}).get("name")
    yield from map(embed.get, ("title", "url", "description"))
    yield from (f"{field['name']}: {field['value']}" for field in embed.get("fields", ()))
    yield embed.get("footer", {}).get("text")


def _component_lines(components: list[Json]) -> Iterator[str | None]:
    for component in components:
        yield component.get("content")
        if label := component.get("label"):
            yield f"[{label}]({component['url']})" if component.get("url") else f"[{label}]"
        yield from _component_lines(component.get("components", []))
        yield from _component_lines([component["accessory"]] if "accessory" in component else [])


class Incoming:
    def __init__(self, rest: Rest, directory: Directory) -> None:
        self._rest, self._directory = rest, directory

    def is_heard(self, data: Json) -> bool:
        """Whether someone other than the bot said it."""
        return data["type"] in SPOKEN and data["author"]["id"] != self._rest.me

    async def from_event(self, data: Json) -> Message:
        channel = {"id": data["channel_id"], "type": DM}
        if "guild_id" in data:
            channel = await self._directory.channel(data["channel_id"])
        return await self.in_channel(data, channel)

    async def in_channel(self, data: Json, channel: Json, look_up: bool = True) -> Message:
        return await self.at(data, await self._directory.place_of_message(channel, data["id"]), look_up)

    async def at(self, data: Json, place: Place, look_up: bool = True) -> Message:
        me, author = self._rest.me, data["author"]
        if data.get("webhook_id"):
            author = author | {"bot": True}
        text = spell_out(data | {"author": author})
        roles = []
        if place.workspace and "<@&" in text:
            roles = (await self._directory.guild(place.workspace))["roles"]
        # People often pick the bot's managed role from the list, since it has the bot's name.
        own = {me} | {role["id"] for role in roles if role.get("tags", {}).get("bot_id") == me}
        named = {user["id"] for user in data.get("mentions", ())} | set(data.get("mention_roles", ()))
        named.discard(place.workspace)  # the id of @everyone
        quote = None
        if data["type"] == REPLY and (quoted := data.get("referenced_message")):
            named.add(quoted["author"]["id"])
            quote = await self.at(quoted | {"referenced_message": None}, place, look_up=False)
            if place.thread == data["id"]:  # a top-level message has a place of its own
                quote = replace(quote, place=await self._place_beside(place, quoted))
        text = re.sub(rf"^(?:\s*<@[!&]?(?:{'|'.join(own)})>[,:]?)+", "", text).strip()
        return Message(
            id=data["id"],
            place=place,
            author=await self._directory.person(author, place.workspace, look_up),
            text=await self._readable(text, data, place.workspace, roles),
            sent_at=time_of(data["id"]),
            addressed=bool(named & own),
            addresses_other=bool(named - own - {author["id"]}),
            attachments=tuple(map(_attachment, attachments_of(data))),
            quote=quote,
        )

    async def _place_beside(self, place: Place, data: Json) -> Place:
        return await self._directory.place_of_message(
            await self._directory.channel(place.channel), data["id"]
        )

    async def _readable(self, text: str, data: Json, guild: str, roles: list[Json]) -> str:
        if "<" not in text:
            return text
        names = {role["id"]: role["name"].removeprefix("@") for role in roles}
        for part in (data, *forwarded(data)):
            for user in part.get("mentions", ()):
                member = user.get("member") or self._directory.members.peek(f"{guild}:{user['id']}")
                names[user["id"]] = name_of(user, member)
        channels = dict.fromkeys(re.findall(r"<#(\d{1,20})>", text) if guild else ())
        for mentioned in list(channels)[:MAX_CHANNEL_LOOKUPS]:
            with suppress(Refused):
                channel = await self._directory.channel(mentioned)
                # Anyone can type an id, so this must not reveal names from elsewhere.
                if channel.get("guild_id") == guild and channel["type"] != PRIVATE_THREAD:
                    names[mentioned] = channel["name"]

        def spelled(found: re.Match[str]) -> str:
            if found["id"]:
                return found["sign"][0] + str(names.get(found["id"], found["id"]))
            if found["time"]:
                return f"{datetime.fromtimestamp(int(found['time']), UTC):%Y-%m-%d %H:%M} UTC"
            return found["emoji"] or found["command"]

        return outside_code(text, lambda prose: MARKUP.sub(spelled, prose))


def _attachment(data: Json) -> Attachment:
    media_type = (data.get("content_type") or "application/octet-stream").partition(";")[0]
    return Attachment(data["id"], data["filename"], media_type, data["size"], data["url"])
