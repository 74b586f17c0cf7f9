"""Finds a channel that may be quoted in the turn's room, and reads a period of it."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from bots.agent.context import TurnContext
from bots.chat import Message, Place, PlatformRefused, PlatformUnavailable
from bots.chat.channel_names import bare_name, best_named, is_named, means_here
from memory.words import one_line

MAX_MESSAGES = 3000
READ_SECONDS = 40  # Each thread takes a request, and the platform limits their rate.
TITLE_SECONDS = 10
# One text serves for every cause, so that it does not reveal whether a private channel exists.
NO_CHANNEL_RESULT = (
    "No channel of that name can be read from here. A channel can be read only if I am in it, and everyone "
    "who reads this conversation may read it. Say that it is left out."
)


class NotRead(Exception):
    """Its text tells the model why. The call does not count as failed, since the cause may pass."""


class Period(NamedTuple):
    messages: list[Message]  # The oldest comes first.
    is_whole: bool = True


async def name_of(turn: TurnContext, place: Place) -> str:
    if place.kind == "dm":
        return "this DM"
    return f"#{one_line((await turn.platform.access.describe(place)).name) or place.channel}"


async def find_channel(turn: TurnContext, written: str) -> Place:
    """Returns the channel if it may be quoted in the turn's room now. An empty name means the room itself."""
    room, access = turn.place, turn.platform.access
    if not bare_name(written) or means_here(written) or is_named(room, await name_of(turn, room), [written]):
        if not await access.readable(room, turn.person, [room]):
            raise PlatformRefused("You may not read this channel's history, so I do not read it for you.")
        return room
    listed = await turn.platform.history.channels()
    listed = [each for each in listed if room.kind == "dm" or each.workspace == room.workspace]
    names = await asyncio.gather(*(name_of(turn, each) for each in listed))
    allowed = turn.channel.sources
    candidates = {
        place: name
        for place, name in zip(listed, names, strict=True)
        if allowed is None or is_named(place, name, allowed)
    }
    named = best_named(candidates, written)
    readable = await access.readable(room, turn.person, named) if named else []
    if not readable:
        raise NotRead(NO_CHANNEL_RESULT)
    if len(readable) > 1:
        servers = await access.workspaces_of(turn.person)
        choices = ", ".join(
            f"{each.channel} (in {one_line(servers.get(each.workspace, ''))})" for each in readable
        )
        raise NotRead(f"Several channels have that name. Give one's id as `channel`: {choices}.")
    return readable[0]


async def read_link(turn: TurnContext, link: str) -> Period:
    return Period(
        await _with_titles(turn, await turn.platform.history.read_link(turn.place, turn.person, link))
    )


async def read_period(turn: TurnContext, place: Place, since: float, until: float) -> Period:
    history = turn.platform.history
    if place.kind == "dm":
        messages = await history.read_channel(place, since, MAX_MESSAGES)
        return Period([each for each in messages if each.sent_at <= until], len(messages) < MAX_MESSAGES)
    found: dict[str, Message] = {}
    cursor: str | None = ""
    with suppress(TimeoutError):
        async with asyncio.timeout(READ_SECONDS):
            while cursor is not None and len(found) < MAX_MESSAGES:
                page = await history.read_history(place, since, cursor, with_own=True)
                found |= {each.id: each for each in page.messages if since < each.sent_at <= until}
                cursor = page.cursor
    in_order = sorted(found.values(), key=lambda message: message.sent_at)
    return Period(await _with_titles(turn, in_order), cursor is None)


async def _with_titles(turn: TurnContext, messages: list[Message]) -> list[Message]:
    """Puts a forum post's title above its text, since the question often stands only in the title."""
    titled = {}
    with suppress(PlatformRefused, PlatformUnavailable, TimeoutError):
        async with asyncio.timeout(TITLE_SECONDS):
            for opening in (each for each in reversed(messages) if each.id == each.place.thread):
                if not (info := await turn.platform.access.describe(opening.place)).is_forum:
                    break
                if not opening.text.startswith(info.title):
                    titled[opening.id] = replace(opening, text=f"{info.title}\n{opening.text}")
    return [titled.get(each.id, each) for each in messages]
