"""The `read_channel` tool reads a channel or a pasted link. The platform decides who may read what."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import date, datetime, time
from typing import Any, cast
from zoneinfo import ZoneInfo

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool
from pydantic import Field

from bots import clock
from bots.agent.context import TurnContext
from bots.chat import Message, Place
from bots.chat.citations import Citation
from bots.chat.urls import contains_url
from bots.features.channels.reading import NotRead, Period, find_channel, name_of, read_link, read_period
from bots.features.channels.transcript import Transcript, by_thread, format_time
from bots.i18n import translatable
from bots.tools.context import ToolArguments, ToolContext
from bots.turns.citations import StoredCitations, citation_number, message_label
from memory.speakers import Speakers

MAX_HOURS = 24 * 30
TRANSCRIPT_TOKENS = 3500

Visible = Callable[[list[Message], Place], Awaitable[list[Message]]]


class ReadChannelArguments(ToolArguments):
    channel: str = ""
    hours: float = Field(24, gt=0)
    since: str = Field("", description="ISO date or time")
    until: str = ""
    link: str = ""
    page: int = 1


def read_channel_tool(
    visible: Visible,
    page_tokens: int = TRANSCRIPT_TOKENS,
    retained_from: Callable[[], float] = lambda: -math.inf,
) -> BaseTool:
    """`visible` drops the messages that their authors have not agreed to have quoted in a room.

    `retained_from` gives the time before which nothing is quoted from another channel.
    """

    @tool(args_schema=ReadChannelArguments, response_format="content_and_artifact")
    async def read_channel(runtime: ToolRuntime[ToolContext], **given: object) -> tuple[str, dict[str, Any]]:
        """Read this or another channel, with its threads, or the thread at a link."""
        turn, asked = cast(TurnContext, runtime.context), ReadChannelArguments.model_validate(given)
        zone = ZoneInfo(turn.timezone or "UTC")
        try:
            title, period = await (
                _read_link(turn, asked) if asked.link.strip() else _read(turn, asked, zone, retained_from())
            )
        except NotRead as reason:
            # This is not raised, or the gatekeeper would still block the call once it is allowed.
            return str(reason), {}
        shown = await visible(period.messages, turn.place)
        shown = [_with_speaker_label(message, turn.speakers) for message in shown]
        opening = shown[:1] if asked.link.strip() else []
        transcript = Transcript(zone, page_tokens)
        pages, page = transcript.pages([*opening, *reversed(shown[len(opening) :])]), asked.page
        if not 1 <= page <= len(pages):
            return f"There are pages 1 to {len(pages)}.", {}

        notes = [f"times in {zone.key}"]
        if pages[1:]:
            notes.append(f"page {page} of {len(pages)}, with {len(pages[page - 1])} of {len(shown)} messages")
        if page < len(pages):
            notes.append(
                f"cut short: page={page + 1} has earlier ones. Read all pages, or say what you left out"
            )
        if not period.is_whole:
            start = format_time(shown[0].sent_at, zone) if shown else "now"
            notes.append(f"too many to read: some before {start}, or in older threads, are left out. Say so")
        heading = f"{title} ({'; '.join(notes)})."
        if not (messages := pages[page - 1]):
            return f"{heading}\nNo messages.", {}
        cited = await _citations(turn, messages, zone)
        numbers = {each.item: number for number, each in cited.items()}
        text = f"{heading} Cite as [{next(iter(cited))}].\n{transcript.text(messages, numbers)}"
        quotes = [key for each in messages for key in (each.id, each.author.key)]
        return text, StoredCitations.of(cited).artifact() | {"quotes": quotes}

    read_channel.metadata = {
        "progress": translatable("Reading earlier messages"),
        "safe_to_repeat": True,
        "read_only": True,
        "ephemeral": True,  # Otherwise the history would keep words that their authors could not erase.
        "depends_on": "place",
        "offered": lambda context: context.place.platform != "terminal",
    }
    return read_channel


async def _read_link(turn: TurnContext, asked: ReadChannelArguments) -> tuple[str, Period]:
    link = asked.link.strip()
    if not any(contains_url(link, text) for text in turn.people_wrote):
        raise NotRead("Only a link that a person pasted in this conversation can be read.")
    if (key := ("read_channel", link)) not in turn.scratch:
        turn.scratch[key] = await read_link(turn, link)
    return "The linked thread", cast(Period, turn.scratch[key])


async def _read(
    turn: TurnContext, asked: ReadChannelArguments, zone: ZoneInfo, retained_from: float
) -> tuple[str, Period]:
    hours = min(asked.hours, MAX_HOURS)
    until = _parse_time(asked.until, time.max, zone) if asked.until.strip() else math.inf
    end = min(until, clock.now())
    since = _parse_time(asked.since, time.min, zone) if asked.since.strip() else end - hours * 3600
    if since >= end:
        raise NotRead("`since` must be in the past, and before `until`.")
    place = await find_channel(turn, asked.channel)
    is_elsewhere = place.audience != turn.place.audience
    if is_elsewhere and end <= retained_from:
        raise NotRead(
            f"What was said there before {format_time(retained_from, zone)} is past retention. Say so."
        )
    if is_past_retention := is_elsewhere and since < retained_from:
        since = retained_from
    # The messages are read once a turn, so that paging is stable and makes no more requests.
    if (key := ("read_channel", place.audience, asked.since, until, hours)) not in turn.scratch:
        turn.scratch[key] = await read_period(turn, place, since, until)
    title = f"The last {hours:g} hours"
    if asked.since.strip() or asked.until.strip() or is_past_retention:
        title = f"From {format_time(since, zone)} to {format_time(end, zone)}"
    if is_elsewhere:
        title += f" in {await name_of(turn, place)}"
    if is_past_retention:
        title += ", since anything earlier is past retention"
    return title, cast(Period, turn.scratch[key])


def _parse_time(written: str, time_of_day: time, zone: ZoneInfo) -> float:
    """A date with no time gets `time_of_day`. A time with no zone is the asker's."""
    written = written.strip()
    try:
        if len(written) <= len("YYYY-MM-DD"):
            return max(datetime.combine(date.fromisoformat(written), time_of_day, zone).timestamp(), 0)
        moment = datetime.fromisoformat(written)
        return max(moment.replace(tzinfo=moment.tzinfo or zone).timestamp(), 0)
    except (ValueError, OverflowError):
        raise NotRead("Give `since` and `until` as 2026-05-31 or 2026-05-31T09:00.") from None


async def _citations(turn: TurnContext, messages: list[Message], zone: ZoneInfo) -> dict[int, Citation]:
    channel = await name_of(turn, messages[0].place)
    citations = [
        Citation(
            message_label(each.author.name, channel, each.sent_at, zone),
            turn.platform.history.link_to(each.place, each.id),
            each.place.audience,
            each.id,
        )
        for thread in by_thread(messages).values()
        for each in thread
    ]
    return {citation_number(turn, each): each for each in citations}


def _with_speaker_label(message: Message, speakers: Speakers) -> Message:
    author = message.author
    return replace(message, author=replace(author, name=speakers.label(author.key, author.name)))
