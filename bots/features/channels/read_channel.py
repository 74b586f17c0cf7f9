"""The `read_channel` tool reads this channel or a pasted link. The platform decides who may read what."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from textwrap import indent
from typing import NamedTuple, cast
from zoneinfo import ZoneInfo

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool
from pydantic import Field

from bots import clock
from bots.chat import Message, PlatformRefused
from bots.chat.urls import contains_url
from bots.i18n import translatable
from bots.tools.context import ToolArguments, ToolContext
from memory.speakers import Speakers
from memory.tokens import clip, pack

MAX_HOURS = 24 * 30
MAX_MESSAGES = 3000
READ_SECONDS = 40  # Each thread takes a request, and the platform limits their rate.
MESSAGE_TOKENS = 400
TRANSCRIPT_TOKENS = 3500


class ReadChannelArguments(ToolArguments):
    hours: float = Field(24, gt=0)
    link: str = ""
    page: int = 1


class Period(NamedTuple):
    messages: list[Message]  # The oldest comes first.
    is_whole: bool = True


def read_channel_tool(
    visible: Callable[[list[Message]], Awaitable[list[Message]]], page_tokens: int = TRANSCRIPT_TOKENS
) -> BaseTool:
    """`visible` drops the messages of people who have had themselves erased."""

    @tool(args_schema=ReadChannelArguments, response_format="content_and_artifact")
    async def read_channel(
        runtime: ToolRuntime[ToolContext], hours: float = 24, link: str = "", page: int = 1
    ) -> tuple[str, dict[str, list[str]]]:
        """Read this channel's recent messages and threads, or the thread at a message link."""
        context, link, hours = runtime.context, link.strip(), min(hours, MAX_HOURS)
        if link and not any(contains_url(link, text) for text in context.people_wrote):
            # This is not raised, or the gatekeeper would still block the link after someone pastes it.
            return "Only a link that a person pasted in this conversation can be read.", {}
        # The messages are read once a turn, so that paging is stable and makes no more requests.
        if (key := ("read_channel", link or hours)) not in context.scratch:
            context.scratch[key] = await _read_period(context, link, hours)
        period = cast(Period, context.scratch[key])
        zone, shown = ZoneInfo(context.timezone or "UTC"), await visible(period.messages)
        shown = [_with_speaker_label(message, context.speakers) for message in shown]
        opening = shown[:1] if link else []
        pages = _pages([*opening, *reversed(shown[len(opening) :])], zone, page_tokens)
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
        title = "The linked thread" if link else f"The last {hours:g} hours"
        text = f"{title} ({'; '.join(notes)}):\n{_transcript(pages[page - 1], zone) or 'No messages.'}"
        return text, {"quotes": [key for each in pages[page - 1] for key in (each.id, each.author.key)]}

    read_channel.metadata = {
        "progress": translatable("Reading earlier messages"),
        "safe_to_repeat": True,
        "read_only": True,
        "ephemeral": True,  # Otherwise the history would keep words that their authors could not erase.
        "depends_on": "place",
        "offered": lambda context: context.place.platform != "terminal",
    }
    return read_channel


async def _read_period(context: ToolContext, link: str, hours: float) -> Period:
    if link:
        return Period(await context.platform.history.read_link(context.place, context.person, link))
    platform, place, since = context.platform, context.place, clock.now() - hours * 3600
    if not await platform.access.readable(place, context.person, [place]):
        raise PlatformRefused("You may not read this channel's history, so I do not read it for you.")
    if place.kind == "dm":
        messages = await context.platform.history.read_channel(place, since, MAX_MESSAGES)
        return Period(messages, len(messages) < MAX_MESSAGES)
    found: dict[str, Message] = {}
    cursor: str | None = ""
    with suppress(TimeoutError):
        async with asyncio.timeout(READ_SECONDS):
            while cursor is not None and len(found) < MAX_MESSAGES:
                page = await platform.history.read_history(place, since, cursor, with_own=True)
                found |= {each.id: each for each in page.messages if each.sent_at > since}
                cursor = page.cursor
    return Period(sorted(found.values(), key=lambda message: message.sent_at), cursor is None)


def _with_speaker_label(message: Message, speakers: Speakers) -> Message:
    author = message.author
    return replace(message, author=replace(author, name=speakers.label(author.key, author.name)))


def _pages(messages: list[Message], zone: ZoneInfo, tokens: int) -> list[list[Message]]:
    pages = pack(messages, tokens, lambda message: f"{_transcript_line(message, zone, is_reply=True)}\n\n")
    return [sorted(page, key=lambda message: message.sent_at) for page in pages] or [[]]


def _format_time(at: float, zone: ZoneInfo) -> str:
    moment = datetime.fromtimestamp(at, zone)
    return f"{moment:%b %d %H:%M}" if moment.year == datetime.now(zone).year else f"{moment:%b %d %Y %H:%M}"


def _transcript(messages: list[Message], zone: ZoneInfo) -> str:
    threads: dict[str, list[str]] = {}
    for message in messages:
        # On both platforms, a thread has the id of the message that it grew from.
        thread = message.place.thread or message.id
        is_reply = thread != message.id
        entries = threads.setdefault(thread, ["(in an earlier thread)"] if is_reply else [])
        entries.append(_transcript_line(message, zone, is_reply=is_reply))
    return "\n".join(entry for entries in threads.values() for entry in entries)


def _transcript_line(message: Message, zone: ZoneInfo, *, is_reply: bool) -> str:
    files = "".join(f" [file: {attachment.name}]" for attachment in message.attachments)
    said = clip(f"{message.author.name}: {message.text}{files}", MESSAGE_TOKENS)
    # Continuation lines are marked, so that nobody's text can pass for another person's message.
    lines = "\n| ".join(said.splitlines())
    entry = f"[{_format_time(message.sent_at, zone)}] {lines}"
    return indent(entry, "  ") if is_reply else entry
