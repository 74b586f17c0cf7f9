"""What was said in this channel, or at a pasted link. The platform decides who may read what."""

import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from textwrap import indent
from zoneinfo import ZoneInfo

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool
from pydantic import Field

from bots.chat import Message
from bots.features.web.provenance import contains_url
from bots.tools.context import ToolArguments, ToolContext
from memory.tokens import clip, count_tokens

MAX_HOURS = 24 * 30
MAX_MESSAGES = 200
MESSAGE_TOKENS = 400
TRANSCRIPT_TOKENS = 3500


class Arguments(ToolArguments):
    hours: float = Field(24, gt=0)
    link: str = ""


def read_channel_tool(visible: Callable[[list[Message]], Awaitable[list[Message]]]) -> BaseTool:
    """`visible` drops the messages of people who have had themselves erased."""

    @tool(args_schema=Arguments)
    async def read_channel(runtime: ToolRuntime[ToolContext], hours: float = 24, link: str = "") -> str:
        """Read this channel's recent messages and threads, or the thread at a message link."""
        context = runtime.context
        if link := link.strip():
            if not any(contains_url(link, text) for text in context.people_wrote):
                # Not raised: a block would outlast the moment when someone pastes it.
                return "Only a link that a person pasted in this conversation can be read."
            messages = await context.platform.read_link(context.place, context.person, link)
            title = "The linked thread"
        else:
            hours = min(hours, MAX_HOURS)
            since = time.time() - hours * 3600
            messages = await context.platform.read_channel(context.place, since, MAX_MESSAGES)
            title = f"The last {hours:g} hours"
        zone = ZoneInfo(context.timezone or "UTC")
        shown = await visible(messages)
        kept = (
            _newest_that_fit(shown[1:], zone, shown[0]) if link and shown else _newest_that_fit(shown, zone)
        )
        is_cut = len(kept) < len(shown) or len(messages) >= MAX_MESSAGES
        note = "; cut short, earlier messages are left out" if is_cut else ""
        return f"{title} (times in {zone.key}{note}):\n{_transcript(kept, zone) or 'No messages.'}"

    read_channel.metadata = {
        "safe_to_repeat": True,
        "ephemeral": True,  # kept, other people's words would be out of reach of their erase
        "depends_on": "place",
        "offered": lambda context: context.place.platform != "terminal",
    }
    return read_channel


def _newest_that_fit(messages: list[Message], zone: ZoneInfo, *opening: Message) -> list[Message]:
    room = TRANSCRIPT_TOKENS
    kept = []
    for message in [*opening, *reversed(messages)]:
        room -= count_tokens(_entry(message, zone, is_reply=True)) + 1
        if room < 0:
            break
        kept.append(message)
    return sorted(kept, key=lambda message: message.sent_at)


def _transcript(messages: list[Message], zone: ZoneInfo) -> str:
    threads: dict[str, list[str]] = {}
    for message in messages:
        # On both platforms, a thread has the id of the message that it grew from.
        thread = message.place.thread or message.id
        is_reply = thread != message.id
        entries = threads.setdefault(thread, ["(in an earlier thread)"] if is_reply else [])
        entries.append(_entry(message, zone, is_reply=is_reply))
    return "\n".join(entry for entries in threads.values() for entry in entries)


def _entry(message: Message, zone: ZoneInfo, *, is_reply: bool) -> str:
    files = "".join(f" [file: {attachment.name}]" for attachment in message.attachments)
    said = clip(f"{message.author.name}: {message.text}{files}", MESSAGE_TOKENS)
    # Later lines are marked, so that nobody's text can pass for another's message.
    lines = "\n| ".join(said.splitlines())
    entry = f"[{datetime.fromtimestamp(message.sent_at, zone):%b %d %H:%M}] {lines}"
    return indent(entry, "  ") if is_reply else entry
