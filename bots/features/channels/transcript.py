"""Writes messages for the model: in pages, grouped by thread, and each with a number to cite it by."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from textwrap import indent
from zoneinfo import ZoneInfo

from bots.chat import Message
from memory.tokens import clip, pack
from memory.words import one_line

LONG_NUMBER = 1000  # Only the page that is shown gets numbers, so each line is measured with this one.


@dataclass(frozen=True)
class Transcript:
    zone: ZoneInfo
    page_tokens: int

    def pages(self, messages: list[Message]) -> list[list[Message]]:
        """Fills the pages in the given order, and sorts each by time. There is at least one."""
        pages = pack(
            messages, self.page_tokens, lambda each: f"{self._entry(each, LONG_NUMBER, is_reply=True)}\n\n"
        )
        return [sorted(page, key=lambda message: message.sent_at) for page in pages] or [[]]

    def text(self, messages: list[Message], numbers: Mapping[str, int]) -> str:
        lines = []
        for thread, said in by_thread(messages).items():
            if said[0].id != thread:
                lines.append("(in an earlier thread)")
            lines += [self._entry(each, numbers[each.id], is_reply=each.id != thread) for each in said]
        return "\n".join(lines)

    def _entry(self, message: Message, number: int, *, is_reply: bool) -> str:
        files = "".join(f" [file: {attachment.name}]" for attachment in message.attachments)
        said = f"{one_line(message.author.name)}: {message.text}{files}"
        # The rest of the page is left for the marks in front of its lines.
        lines = clip(said, self.page_tokens * 2 // 3).splitlines()
        # Continuation lines are marked, so that nobody's text can pass for another person's message.
        entry = f"[{number}] {format_time(message.sent_at, self.zone)}, " + "\n| ".join(lines)
        return indent(entry, "  ") if is_reply else entry


def by_thread(messages: list[Message]) -> dict[str, list[Message]]:
    threads: dict[str, list[Message]] = {}
    for message in messages:
        # On both platforms, a thread has the id of the message that it grew from.
        threads.setdefault(message.place.thread or message.id, []).append(message)
    return threads


def format_time(at: float, zone: ZoneInfo) -> str:
    moment = datetime.fromtimestamp(at, zone)
    return f"{moment:%b %d %H:%M}" if moment.year == datetime.now(zone).year else f"{moment:%b %d %Y %H:%M}"
