"""What is searched, and what a search returns."""

import math
from dataclasses import dataclass, field


class SearchUnavailable(Exception):
    """The index cannot be read or written for now. The text names the cause, and holds no password."""


@dataclass(frozen=True)
class Passage:
    """A message, or a piece of a long one or of a document."""

    source: str  # a folder or a place: the unit for which access is decided
    item: str  # a file's path or a message's id. An item's passages are replaced and removed together
    text: str
    title: str = ""  # of the document, section or forum post
    thread: str = ""  # the item that opened its thread; empty at the top of a channel
    at: float = 0
    author: str = ""  # a person's key; empty for a folder's document
    name: str = ""  # the author's
    address: str = ""  # its reader's note of where to look it up again
    version: str = ""  # changes whenever the item does
    id: int = field(default=0, compare=False)  # given by the index

    @property
    def conversation(self) -> tuple[str, str]:
        """Names its thread, or its document."""
        return self.source, self.thread or self.item


@dataclass(frozen=True)
class Source:
    number: int
    size: int  # in passages
    state: str  # its reader's notes. They are in the index, so that a deleted index is read again


@dataclass(frozen=True)
class Query:
    text: str
    author: str = ""  # a name, or some of its words
    since: float = -math.inf
    until: float = math.inf
    without: frozenset[int] = frozenset()  # ids, such as that of the question itself

    @property
    def is_narrowed(self) -> bool:
        return bool(self.author) or math.isfinite(self.since) or math.isfinite(self.until)


@dataclass(frozen=True)
class Hit:
    passage: Passage
    score: float
