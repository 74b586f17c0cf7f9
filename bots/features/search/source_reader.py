"""Keeps one source's documents in the index. What cannot be reached is never taken for deleted."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from bots import clock
from bots.backoff import Backoff, wait_for
from bots.chat.cleaning import clean
from bots.chat.markdown import as_text
from bots.documents.contents import ReaderBroken, Unreadable
from bots.documents.room import room
from bots.features.search.documents import pieces_of
from bots.features.search.library import Library
from bots.features.search.secret_files import SecretFile
from bots.features.search.source_state import SourceState
from bots.features.search.sources.base import Document, DocumentSource, Scan, SourceAway
from bots.i18n import phrase, speaking, translatable, translated
from bots.turns.feature import Core
from memory.search import Database, Passage
from memory.store import Transaction

log = logging.getLogger(__name__)

BATCH_DOCUMENTS, BATCH_BYTES, BATCH_SECONDS = 64, 8 * 2**20, 3
FIRST_RETRY_SECONDS = 60
FOLLOW_SECONDS = 10
MAX_PROBLEMS = 100
MIN_GUARDED_ITEMS = 5  # In a smaller source, vanished items are kept only if all of them are gone.
AWAY_NOTICE = translatable(
    "I cannot read {source}: {reason}. I keep searching what I read before, and will try again."
)
VANISHED_NOTICE = translatable(
    "Most of {source} has vanished at once, so I keep searching what I read before. "
    "If it is meant to be gone, run `{prefix} sources prune`."
)


class SourceReader:
    """Reads a source again and again, and writes what has changed to the index.

    An item is one document. Its version in the index has three parts: a digest of the `url` rule, a digest of
    its text, and its stamp. The stamp is the source's own sign of a change, such as a file's time and size.
    """

    def __init__(self, source: DocumentSource, core: Core, library: Library) -> None:
        self.source = source
        self._core = core
        self._library = library
        self._state = SourceState()
        # This is the rule's digest and the index's size. If either changes, the fields below are loaded anew.
        self._loaded_for: tuple[str, int] | None = None
        self._digests: dict[str, str] = {}  # This maps each item in the index to its text's digest.
        self._stamps: dict[str, str] = {}  # These are the items that were read, in the index or not.
        self._gaps: dict[str, list[str]] = {}
        self._unreadable: set[str] = set()
        self._skipped: dict[str, str] = {}  # These items were skipped for their text, not for their names.
        self._retries = Backoff(FIRST_RETRY_SECONDS, clock.DAY)
        self._is_requested = asyncio.Event()
        self._may_prune = self._has_lost_index = False
        self._knows_state = False
        self._is_read = asyncio.Event()
        # It is true until the first pass ends, and never in a worker, which reads no sources.
        self.is_behind = False

    @property
    def is_missing(self) -> bool:
        return self._state.is_missing

    async def wait(self, seconds: float) -> None:
        """Learns whether the source is private, and waits for its first pass. A search calls this first."""
        if not self._knows_state and (stored := await self.stored_state()):
            self.source.was_private |= stored[0].needs_credentials
        if self.is_behind:
            await wait_for(self._is_read, seconds)

    def refresh_now(self, prune: bool = False) -> None:
        """With `prune`, what has vanished leaves the index, however much it is."""
        self._may_prune |= prune and self._state.vanished > 0
        self._is_requested.set()

    def start_over(self) -> None:
        """The index was lost. A pass that is under way ends first, and the next one reads everything."""
        self._has_lost_index = self.is_behind = True
        self._is_read.clear()
        self._is_requested.set()

    def notice_new_rules(self) -> None:
        """The index holds each passage's link, so a new `url` needs a new pass."""
        if self._loaded_for and self._loaded_for[0] != _digest(self.source.rules.url):
            self.refresh_now()

    async def step(self) -> None:
        if (pause := await self.update()) and not self._has_lost_index:
            self.is_behind = False
            self._is_read.set()
            await wait_for(self._is_requested, pause)

    async def follow(self) -> None:
        """A worker reads no sources, so it learns their state from the index."""
        if stored := await self.stored_state():
            self._state, self._knows_state = stored[0], True
            self.source.was_private = self._state.needs_credentials
            if self.source.kind == "issues":  # Only GitHub can say whether the token is needed.
                self.source.needs_credentials = self._state.needs_credentials
        await asyncio.sleep(FOLLOW_SECONDS)

    async def update(self) -> float:
        """Makes one pass over the source, and returns how many seconds may pass before the next."""
        if self._has_lost_index:
            self._has_lost_index, self._loaded_for, self._state = False, None, SourceState()
        self.is_behind = not (self._is_read.is_set() or self._state.refreshed_at)
        await self._load()
        self.is_behind &= not self._state.refreshed_at
        # Once a login is taken away, each item must show that it can be read without one.
        lost_login = self.source.was_private and not self.source.needs_credentials
        scan = Scan(self._stamps, self._is_requested.is_set() or lost_login, self._state.checkpoint)
        may_prune, self._may_prune = self._may_prune, False
        self._is_requested.clear()
        count_before = len(self._digests)
        try:
            await self._index_changes(scan)
        except SourceAway as error:
            reason, cleaned = str(error), clean(str(error), self._core.credentials)
            # Cleaning turns a phrase into plain English, so its result is used only if it differs.
            await self._save(scan, away=reason if reason == cleaned else cleaned, is_reading=False)
            return max(self._retry_seconds(), min(error.retry_seconds, clock.DAY))
        vanished = await self._remove_missing(scan, count_before, may_prune)
        self.source.was_private &= bool(vanished or scan.has_failures)
        await self._save(
            scan,
            away="",
            is_reading=False,
            vanished=vanished,
            checkpoint=scan.checkpoint,
            files=len(scan.present) - len(self._skipped),
            refreshed_at=0 if self.source.kind == "folder" else clock.now(),
        )
        if scan.unread:
            return 0
        if scan.has_failures or vanished:
            return self._retry_seconds()
        self._retries.reset()
        return self.source.refresh_seconds

    def _retry_seconds(self) -> float:
        return min(self._retries.next_pause(), self.source.refresh_seconds)

    async def stored_state(self) -> tuple[SourceState, int] | None:
        """Returns the source's state and its number of passages, as any process last stored them."""
        stored = await self._library.read(lambda engine: engine.database.source(self.source.source))
        return (
            (SourceState.model_validate_json(stored.state), stored.size) if stored and stored.state else None
        )

    async def _load(self) -> None:
        """Reads what the index holds: at the start, and if it was rebuilt or the links have changed."""
        rules = _digest(self.source.rules.url)
        state, size = await self.stored_state() or (SourceState(), 0)
        self.source.was_private, self._knows_state = state.needs_credentials, True
        if self._loaded_for == (rules, size):
            return
        versions = await self._library.read(lambda engine: engine.database.versions(self.source.source))
        parts = {item: [*version.split(" ", 2), "", ""] for item, version in versions.items()}
        self._digests = {item: each[1] for item, each in parts.items()}
        self._stamps = {item: each[2] for item, each in parts.items() if each[0] == rules}
        self._gaps = {item: gap for item, gap in state.gaps.items() if item in self._stamps}
        self._state = (
            state if len(self._stamps) == len(parts) > 0 else state.model_copy(update={"checkpoint": ""})
        )
        self._loaded_for = rules, size

    async def _index_changes(self, scan: Scan) -> None:
        batch: list[Document] = []
        until = time.monotonic() + BATCH_SECONDS
        try:
            async for document in self.source.changes(scan):
                batch.append(document)
                is_full = len(batch) >= BATCH_DOCUMENTS or sum(len(each.data) for each in batch) > BATCH_BYTES
                if is_full or time.monotonic() > until:
                    await self._index(batch, scan)
                    batch, until = [], time.monotonic() + BATCH_SECONDS
        except SourceAway:
            await self._index(batch, scan)
            raise
        await self._index(batch, scan)

    async def _index(self, documents: list[Document], scan: Scan) -> None:
        if not documents:
            return
        # This is saved first, so that no worker can find a private source's text while it counts as public.
        files = max(len(self._digests), len(scan.present) - scan.unread)
        await self._save(scan, is_reading=True, checkpoint="", files=files)
        source, rules = self.source.source, _digest(self.source.rules.url)
        results = await asyncio.gather(*map(self._passages_of, documents))
        digests = await asyncio.to_thread(lambda: [_digest_of_text(each) for each in results])

        def write(database: Database) -> None:
            new = []
            for document, passages, digest in zip(documents, results, digests, strict=True):
                version = f"{rules} {digest} {document.stamp}"
                if document.item in self._skipped:
                    database.remove(source, item=document.item)
                elif passages and self._digests.get(document.item) == digest:
                    database.set_version(source, document.item, version)  # Its vectors stay.
                else:
                    new += [replace(each, version=version) for each in passages]
            database.put(new)
            self._note_own_write(database)

        await self._library.write(write)
        for document, passages, digest in zip(documents, results, digests, strict=True):
            self._stamps[document.item] = document.stamp
            if passages:
                self._digests[document.item] = digest
            elif document.item in self._skipped:
                self._digests.pop(document.item, None)

    async def _passages_of(self, document: Document) -> list[Passage]:
        source, item = self.source, document.item
        self._skipped.pop(item, None)
        self._gaps.pop(item, None)
        self._unreadable.discard(item)
        link = (source.link_to(item) if source.rules.url else "") or document.link or source.link_to(item)
        split = partial(
            pieces_of,
            item,
            document.data,
            self._core.credentials,
            link=link,
            link_to=None if document.link else source.link_to,
            anchors=source.anchor_style(link),
            media_type=document.media_type,
        )
        try:
            pieces = await room.in_background(len(document.data), split)
            if not pieces.pieces:
                raise Unreadable(phrase("it holds no text"))
        except SecretFile as error:
            self._skipped[item] = str(error)
            return []
        except ReaderBroken as error:  # What the index has stays, and the next start tries the file again.
            self._gaps[item] = [str(error)]
            return []
        except Unreadable as error:
            self._unreadable.add(item)
            self._gaps[item] = [str(error)]
            return []
        if pieces.gaps:
            self._gaps[item] = pieces.gaps
        if not document.link:
            link = source.link_to(item, pieces.front)
        template = Passage(source.source, item, "", "", item, document.changed_at, address=link)
        return pieces.passages(template)

    async def _remove_missing(self, scan: Scan, count_before: int, may_prune: bool) -> int:
        """Returns how many items were kept because too many have vanished at once."""
        self._unreadable &= scan.present
        self._gaps = {item: gap for item, gap in self._gaps.items() if item in scan.present}
        self._skipped = {item: kind for item, kind in self._skipped.items() if item in scan.present}
        missing = (self._digests.keys() - scan.present) | (self._digests.keys() & self._unreadable)
        left = len(scan.present) - len(self._unreadable)
        most_are_gone = 2 * left < count_before and (count_before >= MIN_GUARDED_ITEMS or not scan.present)
        vanished = missing - scan.skipped.keys() if most_are_gone and not may_prune else set()
        kept = vanished | scan.may_return
        await self._remove(missing - kept)
        for item in self._stamps.keys() - scan.present - kept:
            del self._stamps[item]
        return len(vanished)

    async def _remove(self, items: Collection[str]) -> None:
        def remove(database: Database) -> None:
            for item in items:
                database.remove(self.source.source, item=item)
            self._note_own_write(database)

        if items:
            await self._library.write(remove)
        for item in items:
            del self._digests[item]

    def _note_own_write(self, database: Database) -> None:
        """Records the index's new size, so that `_load` does not take it for another process's work."""
        stored = database.source(self.source.source)
        self._loaded_for = self._loaded_for and (self._loaded_for[0], stored.size if stored else 0)

    async def _save(self, scan: Scan, **changes: object) -> None:
        before = self._state
        state = before.model_copy(
            update={
                "unread": scan.unread,
                "needs_credentials": self.source.needs_credentials or self.source.was_private,
                "problems": dict(sorted(scan.problems.items())[:MAX_PROBLEMS]),
                "gaps": dict(sorted(self._gaps.items())[:MAX_PROBLEMS]),
                "skipped": dict(sorted((scan.skipped | self._skipped).items())),
                **changes,
            }
        )
        if state == before and self._is_read.is_set():
            return
        self._log_changes(before, state)
        await self._tell_admins(before, state)
        await self._library.write(lambda database: database.note(self.source.source, state.model_dump_json()))
        self._state = state

    def _log_changes(self, before: SourceState, state: SourceState) -> None:
        address = self.source.address
        known = before.troubles
        for item, reasons in state.troubles.items():
            if reasons != known.get(item):
                log.warning("%s in %s cannot be searched in full: %s", item, address, "; ".join(reasons))
        for item in state.skipped.keys() - before.skipped.keys():
            log.info("%s in %s is skipped, like all %s.", item, address, state.skipped[item])
        if state.away and (state.away != before.away or not self._is_read.is_set()):
            log.warning("%s cannot be read, so its index is kept as it is: %s", address, state.away)
        if state.vanished and not before.vanished:
            log.warning(
                "%d documents of %s have vanished at once, and stay in the index. To remove them, run "
                "`%s sources prune` in chat.",
                *(state.vanished, address, self._core.prefix),
            )

    async def _tell_admins(self, before: SourceState, state: SourceState) -> None:
        admins, source = self._core.admins, self.source
        with speaking(self._core.settings.bot_language):
            reason = as_text(translated(state.away))
        values = {
            "source": as_text(source.address),
            "reason": reason,
            "prefix": self._core.prefix,
        }
        troubles = {
            "is away": (AWAY_NOTICE, bool(before.away), bool(state.away)),
            "has vanished": (VANISHED_NOTICE, bool(before.vanished), bool(state.vanished)),
        }

        def tell(tx: Transaction) -> None:
            for trouble, (sentence, _, holds) in troubles.items():
                if holds:
                    admins.tell_once(tx, f"{source.source} {trouble}", sentence, **values)
                else:
                    admins.resolve(tx, f"{source.source} {trouble}")

        if any(held != holds for _, held, holds in troubles.values()):
            await self._core.store.atransact(tell)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _digest_of_text(passages: list[Passage]) -> str:
    """A rebuilt site changes every page's bytes and date, but only changed text is embedded again."""
    return _digest(repr([replace(each, at=0) for each in passages]))
