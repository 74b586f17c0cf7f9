"""Puts messages, and the documents shared with them, into the index."""

import asyncio
import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from bots.chat import Attachment, Message, Place, PlatformRefused, PlatformUnavailable
from bots.chat.cleaning import clean
from bots.chat.commands import typed_command
from bots.documents import suffixes
from bots.documents.contents import ReaderBroken, Unreadable
from bots.documents.pieces import Pieces
from bots.documents.room import room
from bots.features.search.documents import pieces_of
from bots.features.search.library import Library
from bots.turns.consent import Consent
from bots.turns.feature import Core
from memory.search import Database, Passage
from memory.search.cutting import cut
from memory.search.redaction import redact_passages
from memory.words import QUESTION_MARK, one_line

log = logging.getLogger(__name__)

MAX_MESSAGE_CHARS = 40_000
FILES_UNREAD_MARK = "+"  # This is appended to a message's version until its files have been read.


class Address(NamedTuple):
    """Where a passage's message can be found on the platform."""

    session: str
    thread: str
    file: str = ""

    @classmethod
    def of(cls, passage: Passage) -> "Address":
        return cls(*passage.address.split(" ", 2))

    def within(self, place: Place) -> Place:
        return replace(place, session=self.session, thread=self.thread)


@dataclass(frozen=True)
class Post:
    """A message, with the title of the thread that it opens, so that the title is erased with its author."""

    message: Message
    title: str = ""

    @property
    def version(self) -> str:
        message = self.message
        parts = [message.text, message.author.name, self.title, *(each.id for each in message.attachments)]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    def matches(self, passage: Passage) -> bool:
        return passage.version.removesuffix(FILES_UNREAD_MARK) == self.version

    def passage(self, title: str, text: str, file: str = "") -> Passage:
        message, place = self.message, self.message.place
        return Passage(
            source=place.audience,
            item=message.id,
            text=text,
            title=title,
            thread="" if place.thread == message.id else place.thread,
            at=message.sent_at,
            author=message.author.key,
            name=one_line(message.author.name),
            address=" ".join(Address(place.session, place.thread, file)),
            version=self.version,
        )


class Indexer:
    def __init__(self, core: Core, library: Library) -> None:
        self._core = core
        self._library = library
        self._max_bytes = int(core.settings.bot_max_file_mb * 2**20)
        self.has_unread_files = asyncio.Event()
        self.has_unread_files.set()  # The last run may have left some.
        self.refused: set[tuple[str, str]] = set()  # These messages' files wait for the next start.

    async def posts(self, messages: Sequence[Message]) -> list[Post]:
        return [Post(message, await self._title(message)) for message in messages]

    def put(self, database: Database, posts: Sequence[Post]) -> list[Post]:
        """Indexes the posts, and returns those with files for `add_files` to read. Call it in a write."""
        consent = Consent(self._core)
        known = {name for name in {each.message.place.audience for each in posts} if database.source(name)}
        passages, with_files = [], []
        for post in {(each.message.place.audience, each.message.id): each for each in posts}.values():
            message, place = post.message, post.message.place
            is_wanted = place.audience in known and consent.covers(message.author.key, place, message.sent_at)
            own = self._own_passages(post) if is_wanted else []
            if not own:
                database.remove(message.place.audience, item=message.id)
            elif documents := {each.id for each in self._documents(message)}:
                indexed = database.find(message.place.audience, item=message.id)
                if not indexed or indexed[0].version != post.version:
                    read = [each for each in indexed if Address.of(each).file in documents]
                    version = post.version + FILES_UNREAD_MARK
                    passages += [replace(each, version=version) for each in (*own, *read)]
                    with_files.append(post)
            else:
                passages += own
        database.put(passages)
        return with_files

    async def add_files(self, post: Post) -> None:
        """If a download fails, the message keeps its mark, and `UnreadFiles` tries again."""
        message, files, mark = post.message, [], ""
        history = self._core.platforms[message.place.platform].history

        async def read(attachment: Attachment) -> Pieces:
            data = await history.download(message, attachment, self._max_bytes)
            return await pieces_of(one_line(attachment.name), data, self._core.credentials)

        for attachment in self._documents(message):
            where = f"the file {attachment.name!r} in message {message.id} of {message.place.audience}"
            try:
                document = await room.in_background(attachment.size, partial(read, attachment))
                files += document.passages(post.passage("", "", attachment.id))
                if document.gaps:
                    log.warning("%s is searched only in part: %s", where, "; ".join(document.gaps))
            except (PlatformRefused, ReaderBroken) as error:
                log.warning("%s is not searched, and is tried again at the next start: %s", where, error)
                self.refused.add((message.place.audience, message.id))
                mark = FILES_UNREAD_MARK
            except PlatformUnavailable as error:
                log.warning("%s could not be downloaded, and is tried again soon: %s", where, error)
                self.has_unread_files.set()
                mark = FILES_UNREAD_MARK
            except Unreadable as error:
                log.warning("%s is not searched: %s", where, error)

        def complete(database: Database) -> None:
            indexed = database.find(message.place.audience, item=message.id)
            if indexed and post.matches(indexed[0]):  # The message may have been edited or removed meanwhile.
                # The index would keep the passages that it has, if their version were the same.
                if mark and files:
                    database.remove(message.place.audience, item=message.id)
                passages = [*self._own_passages(post), *files]
                database.put(replace(each, version=post.version + mark) for each in passages)

        await self._library.write(complete)

    def _own_passages(self, post: Post) -> list[Passage]:
        message = post.message
        if typed_command(message.text, self._core.prefix[1:], self._core.commands, to_bot=True) is not None:
            return []
        # A request to the bot would be the best hit for the next person who asks the same.
        if _asks_the_bot(message):
            names = self._without_secrets(_file_names(message))
            return [post.passage(post.title, names)] if message.attachments else []
        text = self._without_secrets(f"{message.text[:MAX_MESSAGE_CHARS]}\n{_file_names(message)}")
        if not (pieces := cut(text, is_markdown=False)):
            return [post.passage(post.title, post.title)] if post.title else []
        return [replace(post.passage(post.title, each.text), repeated=each.repeated) for each in pieces]

    def _without_secrets(self, text: str) -> str:
        return redact_passages(clean(text, self._core.credentials))

    def _documents(self, message: Message) -> list[Attachment]:
        return [
            each
            for each in message.attachments
            if each.size <= self._max_bytes and not each.problem
            if suffixes.suffix_of(each.name) in suffixes.DOCUMENTS or each.media_type.startswith("text/")
        ]

    async def _title(self, message: Message) -> str:
        platform = self._core.platforms[message.place.platform]
        if message.place.thread == message.id:
            with suppress(PlatformRefused, PlatformUnavailable):  # `Finder` corrects a missing title later.
                return self._without_secrets(one_line((await platform.access.describe(message.place)).title))
        return ""


def _asks_the_bot(message: Message) -> bool:
    """A reply to the bot that is not a question does not count, since it may be a correction."""
    is_reply = message.quote or message.place.thread not in ("", message.id)
    is_request = not is_reply or QUESTION_MARK.search(message.text)
    return bool(message.addressed and message.place.kind != "dm" and is_request)


def _file_names(message: Message) -> str:
    return " ".join(f"[file: {each.name}] {each.transcript}".strip() for each in message.attachments)
