"""What is searched, and what a search returns."""

import math
from dataclasses import dataclass, field


class SearchUnavailable(Exception):
    """The index cannot be read or written for now. The text names the cause, and holds no password."""


class ServerAway(SearchUnavailable):
    """The server is down, frozen or out of reach. Unlike a refusal, this may pass by itself."""


class IndexLost(SearchUnavailable):
    """The index file was damaged or deleted. Open the database again, and read the sources again."""


@dataclass(frozen=True)
class Passage:
    """A message, or a piece of a long one or of a document."""

    source: str  # This names a folder or a channel. Access is decided for a whole source.
    item: str  # This is a file's path or a message's id. An item's passages are replaced together.
    text: str
    title: str = ""  # It is the title of the document, section or forum post.
    thread: str = ""  # This is the item that opened its thread. It is empty outside a thread.
    at: float = 0
    author: str = ""  # This is a person's key. It is empty for a folder's document.
    name: str = ""  # This is the author's display name.
    address: str = ""  # The code that indexed the item notes here how to fetch it again.
    version: str = ""  # It changes whenever the item does.
    # The following are set for the pieces of a document.
    page_title: str = ""  # This is the document's title as its readers know it. It may be empty.
    anchor: str = ""  # After a "#", it makes a link to the document lead to this passage's heading.
    part: int = 0  # This counts from 1.
    parts: int = 0
    before: str = ""  # This is the headings and white space between the previous part and this one.
    repeated: int = 0  # This many characters at the start of `text` repeat earlier lines, such as a header.
    id: int = field(default=0, compare=False)  # The index assigns it.

    @property
    def is_document(self) -> bool:
        """Whether it is a piece of a page or a file, even of one that was shared in a message."""
        return bool(self.parts) or not self.author

    @property
    def conversation(self) -> tuple[str, str]:
        """A key that all passages of one thread or document share."""
        return self.source, self.thread or self.item


@dataclass(frozen=True)
class IndexedSource:
    number: int
    size: int  # This counts its passages.
    state: str  # The indexer notes its progress here, so deleting the index makes it start over.


@dataclass(frozen=True)
class Query:
    text: str
    author: str = ""  # This is a name, or some words of one.
    since: float = -math.inf
    until: float = math.inf
    without: frozenset[int] = frozenset()  # These passages are left out, such as the question itself.

    @property
    def is_narrowed(self) -> bool:
        return bool(self.author) or math.isfinite(self.since) or math.isfinite(self.until)


@dataclass(frozen=True)
class Hit:
    passage: Passage
    score: float
