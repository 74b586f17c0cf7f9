"""The `read_channel` tool reads a channel or a pasted link. The platform decides who may read what."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import date, datetime, time
from textwrap import indent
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
from bots.features.channels.reading import NotRead, Period, find_channel, name_of, read_period
from bots.i18n import translatable
from bots.tools.context import ToolArguments, ToolContext
from bots.turns.citations import StoredCitations, message_label, turn_citations
from memory.speakers import Speakers
from memory.tokens import clip, pack
from memory.words import one_line

MAX_HOURS = 24 * 30
MESSAGE_TOKENS = 400
TRANSCRIPT_TOKENS = 3500

Visible = Callable[[list[Message], Place], Awaitable[list[Message]]]


class ReadChannelArguments(ToolArguments):
    channel: str = ""
    hours: float = Field(24, gt=0)
    since: str = Field("", description="ISO date or time")
    until: str = ""
    link: str = ""
    page: int = 1


def read_channel_tool(visible: Visible, page_tokens: int = TRANSCRIPT_TOKENS) -> BaseTool:
    """`visible` drops the messages that their authors have not agreed to have quoted in a room."""

    @tool(args_schema=ReadChannelArguments, response_format="content_and_artifact")
    async def read_channel(runtime: ToolRuntime[ToolContext], **given: object) -> tuple[str, dict[str, Any]]:
        """Read this or another channel, with its threads, or the thread at a link."""
        turn, asked = cast(TurnContext, runtime.context), ReadChannelArguments.model_validate(given)
        zone = ZoneInfo(turn.timezone or "UTC")
        try:
            title, period = await (
                _read_link(turn, asked) if asked.link.strip() else _read(turn, asked, zone)
            )
        except NotRead as reason:
            # This is not raised, or the gatekeeper would still block the call once it is allowed.
            return str(reason), {}
        shown = await visible(period.messages, turn.place)
        shown = [_with_speaker_label(message, turn.speakers) for message in shown]
        opening = shown[:1] if asked.link.strip() else []
        pages, page = _pages([*opening, *reversed(shown[len(opening) :])], zone, page_tokens), asked.page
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
            start = _format_time(shown[0].sent_at, zone) if shown else "now"
            notes.append(f"too many to read: some before {start}, or in older threads, are left out. Say so")
        heading = f"{title} ({'; '.join(notes)})."
        if not (messages := pages[page - 1]):
            return f"{heading}\nNo messages.", {}
        cited = await _citations(turn, messages, zone)
        numbers = {each.item: number for number, each in cited.items()}
        text = f"{heading} Cite as [{next(iter(cited))}].\n{_transcript(messages, numbers, zone)}"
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
        turn.scratch[key] = Period(await turn.platform.history.read_link(turn.place, turn.person, link))
    return "The linked thread", cast(Period, turn.scratch[key])


async def _read(turn: TurnContext, asked: ReadChannelArguments, zone: ZoneInfo) -> tuple[str, Period]:
    hours = min(asked.hours, MAX_HOURS)
    until = _parse_time(asked.until, time.max, zone) if asked.until.strip() else math.inf
    end = min(until, clock.now())
    since = _parse_time(asked.since, time.min, zone) if asked.since.strip() else end - hours * 3600
    if since >= end:
        raise NotRead("`since` must be in the past, and before `until`.")
    place = await find_channel(turn, asked.channel)
    # The messages are read once a turn, so that paging is stable and makes no more requests.
    if (key := ("read_channel", place.audience, asked.since, until, hours)) not in turn.scratch:
        turn.scratch[key] = await read_period(turn, place, since, until)
    title = f"The last {hours:g} hours"
    if asked.since.strip() or asked.until.strip():
        title = f"From {_format_time(since, zone)} to {_format_time(end, zone)}"
    if place.audience != turn.place.audience:
        title += f" in {await name_of(turn, place)}"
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
        for thread in _by_thread(messages).values()
        for each in thread
    ]
    return {turn_citations(turn).number(each): each for each in citations}


def _with_speaker_label(message: Message, speakers: Speakers) -> Message:
    author = message.author
    return replace(message, author=replace(author, name=speakers.label(author.key, author.name)))


def _pages(messages: list[Message], zone: ZoneInfo, tokens: int) -> list[list[Message]]:
    # Only the page that is shown gets numbers, so each line is measured with a long one.
    pages = pack(messages, tokens, lambda each: f"{_transcript_line(each, 1000, zone, is_reply=True)}\n\n")
    return [sorted(page, key=lambda message: message.sent_at) for page in pages] or [[]]


def _format_time(at: float, zone: ZoneInfo) -> str:
    moment = datetime.fromtimestamp(at, zone)
    return f"{moment:%b %d %H:%M}" if moment.year == datetime.now(zone).year else f"{moment:%b %d %Y %H:%M}"


def _by_thread(messages: list[Message]) -> dict[str, list[Message]]:
    threads: dict[str, list[Message]] = {}
    for message in messages:
        # On both platforms, a thread has the id of the message that it grew from.
        threads.setdefault(message.place.thread or message.id, []).append(message)
    return threads


def _transcript(messages: list[Message], numbers: dict[str, int], zone: ZoneInfo) -> str:
    lines = []
    for thread, said in _by_thread(messages).items():
        if said[0].id != thread:
            lines.append("(in an earlier thread)")
        lines += [_transcript_line(each, numbers[each.id], zone, is_reply=each.id != thread) for each in said]
    return "\n".join(lines)


def _transcript_line(message: Message, number: int, zone: ZoneInfo, *, is_reply: bool) -> str:
    files = "".join(f" [file: {attachment.name}]" for attachment in message.attachments)
    said = clip(f"{one_line(message.author.name)}: {message.text}{files}", MESSAGE_TOKENS)
    # Continuation lines are marked, so that nobody's text can pass for another person's message.
    lines = "\n| ".join(said.splitlines())
    entry = f"[{number}] {_format_time(message.sent_at, zone)}, {lines}"
    return indent(entry, "  ") if is_reply else entry
