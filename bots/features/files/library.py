"""Stores a conversation's files, and decides who may open which."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from bots.documents import suffixes
from bots.documents.contents import Contents
from bots.documents.room import LARGE_INPUT_BYTES, room
from bots.features.files import records
from bots.features.files.records import DOCUMENTS, Document, Packed
from bots.i18n import phrase
from bots.rules import Rules
from bots.sessions.journal import Claim
from bots.sessions.session import SESSIONS
from bots.storage import describe_space, has_room_for
from bots.tools.context import ToolContext
from bots.tools.toolbox import Guard
from memory.store import Store, StoreFull, Transaction

log = logging.getLogger(__name__)

MAX_KEPT_FILES = 20  # A conversation keeps this many each of shared files, tool results and unreadable files.
MAX_STEM_CHARS = 55  # A character takes up to four bytes, and a file name may have 255.
NO_ROOM_REASON = phrase("my storage is full; please ask whoever runs me to enlarge it")


@dataclass(frozen=True)
class StoredFile:
    key: str
    document: Document
    data_names: list[str]  # These are its names under /data: one for each table, or else one for its text.


class FileLibrary:
    def __init__(self, store: Store, rules: Rules, withholds: Guard | None = None) -> None:
        self._store = store
        self._rules = rules
        self._withholds = withholds

    async def keep(self, claim: Claim, new: Mapping[str, Packed]) -> bool:
        """Returns False if the store has no room. Shared files are then recorded as unreadable."""
        size = sum(len(body) for each in new.values() for body in (each.text, *each.tables, *each.images))
        space = await claim.transact(lambda tx: tx.store.space())
        if not size or has_room_for(size, space):
            with suppress(StoreFull):  # Not every host reports its limit, so the write may still fail.
                await claim.transact(lambda tx: _save_files(tx, claim, new), waits_for_room=False)
                return True
        log.error(
            "the store is too full for a file of %.1f MB: %s. Enlarge it, or set BOT_RETENTION_DAYS",
            size / 2**20,
            describe_space(space),
        )
        unread = {key: _pack_unread(each.document) for key, each in new.items() if not each.document.tool}
        await claim.transact(lambda tx: _save_files(tx, claim, unread))
        return False

    async def listing(self, turn: ToolContext) -> list[StoredFile]:
        """Lists the files that this person may open here, oldest first."""
        documents = await self._store.atransact(lambda tx: tx.read(DOCUMENTS.of(turn.place.session)))
        taken: set[str] = set()
        # If several files have one name, the newest keeps it and the others get a number.
        newest_first = sorted(documents.items(), key=lambda item: (item[1].at, item[0]), reverse=True)
        files = [
            StoredFile(key, document, [_unique_name(name, taken) for name in _data_names(document)])
            for key, document in newest_first
            if await self._may_open(document, turn)
        ]
        return files[::-1]

    async def contents(self, turn: ToolContext, file: StoredFile, *, tables: bool) -> Contents:
        load = partial(records.load, session=turn.place.session, key=file.key, document=file.document)
        size = file.document.chars + sum(table.size for table in file.document.tables if tables)
        async with room.for_work(is_large=size > LARGE_INPUT_BYTES):
            packed = await self._store.atransact(lambda tx: load(tx, tables=tables))
            return await asyncio.to_thread(records.unpack, packed)

    async def images(self, turn: ToolContext, file: StoredFile) -> list[str]:
        session = turn.place.session
        return await self._store.atransact(lambda tx: records.images_of(tx, session, file.key, file.document))

    async def data_files(self, turn: ToolContext) -> AsyncIterator[tuple[str, bytes]]:
        """Yields the files for the sandbox one at a time, so that they are never all in memory."""
        for file in await self.listing(turn) if turn.has_documents else ():
            if file.data_names:
                contents = await self.contents(turn, file, tables=True)
                bodies = [table.csv for table in contents.tables] or [contents.long_text]
                for name, body in zip(file.data_names, bodies, strict=False):
                    yield name, body

    async def _may_open(self, document: Document, turn: ToolContext) -> bool:
        if document.personal and document.person != turn.person.key:
            return False
        if not document.tool:
            return True
        if not document.personal and self._withholds and await self._withholds(document.tool, turn):
            return False
        return self._rules.may_call(document.tool, turn.person, turn.place)


def _save_files(tx: Transaction, claim: Claim, new: Mapping[str, Packed]) -> None:
    claim.verify(tx)
    session = tx.get(SESSIONS, claim.session)
    assert session
    for key, packed in new.items():
        records.save(tx, session.id, key, packed)
    by_kind: dict[tuple[bool, bool], list[str]] = {}
    for key, document in sorted(tx.read(DOCUMENTS.of(session.id)).items(), key=lambda item: item[1].at):
        by_kind.setdefault((bool(document.tool), bool(document.problem)), []).append(key)
    for keys in by_kind.values():
        for key in keys[:-MAX_KEPT_FILES]:
            records.delete(tx, session.id, key)
    session.last_document = session.turns
    session.save(tx)


def _pack_unread(document: Document) -> Packed:
    return Packed(
        Document(document.name, document.person, document.message_id, at=document.at, problem=NO_ROOM_REASON)
    )


def _data_names(document: Document) -> list[str]:
    path = PurePosixPath(document.name)
    stem, suffix = _safe_name_part(path.stem), f".{_safe_name_part(path.suffix)[:6]}" if path.suffix else ""
    if len(document.tables) > 1:
        return [f"{stem[:25]}-{_safe_name_part(table.name)[:30]}.csv" for table in document.tables]
    if document.tables:
        return [f"{stem}.csv"]
    if not (document.text or document.chars):
        return []
    return [f"{stem}{suffix}.txt" if suffix.lower() in suffixes.CONVERTED else stem + suffix]


def _safe_name_part(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).strip("._")[:MAX_STEM_CHARS] or "file"


def _unique_name(name: str, taken: set[str]) -> str:
    path, number = PurePosixPath(name), 1
    while name.casefold() in taken:  # Some file systems ignore case.
        number += 1
        name = f"{path.stem}-{number}{path.suffix}"
    taken.add(name.casefold())
    return name
