"""Receives the adapters' events, stores what they change, and passes them to the features' listeners."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bots import clock
from bots.chat import Card, Message, Person, Place, PlaceChange, PlatformRefused, PlatformUnavailable
from bots.chat.cleaning import callback_in, clean
from bots.i18n import speaking, tr, translatable
from bots.sessions import forgetting
from bots.sessions.gaps import Gaps, note_early_reply
from bots.sessions.inbox import INBOX, SEEN, Entry, is_erased, seen_key
from bots.sessions.journal import ATTEMPTS
from bots.sessions.session import SESSIONS
from bots.sessions.wiping import wipe_soon
from bots.turns.admission import Admission, FollowUp
from bots.turns.answered import AnswersBeforeRestore
from bots.turns.feature import Core, Feature
from bots.turns.router import Router
from memory.store import StoreFull, StoreUnavailable, Transaction
from memory.tokens import clip

log = logging.getLogger(__name__)

MAX_MESSAGE_TOKENS = 100_000
STORE_FULL_NOTICE = translatable(
    "My storage is full, so I cannot answer until whoever runs me makes room. Please tell them."
)
STORE_FULL_SECONDS = 600  # One person gets that notice at most this often.


class EventIntake:
    def __init__(self, core: Core, gaps: Gaps, router: Router, features: Sequence[Feature]) -> None:
        self._core = core
        self._store = core.store
        self._platforms = core.platforms
        self._credentials = core.credentials
        self._gaps = gaps
        self._admission = Admission(core, router, features)
        self._old_answers = AnswersBeforeRestore(core)
        self.router = router
        self._on_edit = [each.on_edit for each in features if each.on_edit]
        self._on_delete = [each.on_delete for each in features if each.on_delete]
        self._on_callback = next((each.on_callback for each in features if each.on_callback), None)
        self._whispers: set[asyncio.Task[None]] = set()
        self._told_full_at: dict[str, float] = {}  # It is in memory, as a full store cannot hold it.

    async def connected(self, platform: str) -> None:
        self._gaps.suspect(platform)
        for listener in self._core.listeners:
            await listener.connected(platform)
        with suppress(StoreUnavailable):  # The gap stays in memory, and is written later.
            await self._gaps.flush(platform)

    async def receive(self, message: Message, *, missed: bool = False) -> None:
        if self._on_callback and message.author.standing != "bot" and (callback := callback_in(message.text)):
            if await self._store.atransact(lambda tx: self._is_new(tx, message)):
                with speaking(self._core.rules.private_language(message.place, message.author)):
                    self._whisper(message, await self._on_callback(message.place, message.author, callback))
            return
        message = self.clean_message(message)
        is_answered = missed and await self._old_answers.includes(message)
        work = partial(self._receive, message=message, missed=missed, is_answered=is_answered)
        await self._take(message, work, missed=missed)

    async def edited(self, message: Message, *, missed: bool = False) -> None:
        message = self.clean_message(message)
        await self._take(message, lambda tx: self._edit(tx, message, missed=missed))
        if self.router.command_in(message, to_bot=True) is not None:  # Listeners must drop its old text.
            for listener in self._core.listeners:
                await listener.deleted([message.place.session], message.id, message.sent_at)

    async def deleted(self, sessions: Sequence[str], message_id: str, sent_at: float) -> None:
        jobs, records = self._core.jobs, self._core.records

        def delete(tx: Transaction) -> None:
            forgetting.withdraw_results(tx, message_id)
            for session_id, at in forgetting.copies_of(tx, sessions, message_id, sent_at):
                if session := tx.get(SESSIONS, session_id):
                    forgetting.delete_message(tx, jobs, records, session, message_id, at)
                    wipe_soon(tx, jobs)
                for hook in self._on_delete:  # a fact can outlive its session
                    hook(tx, session_id, message_id)

        await self._store.atransact(delete)
        for listener in self._core.listeners:
            await listener.deleted(sessions, message_id, sent_at)

    async def take_if_bystander(self, sketch: Message) -> bool:
        if sketch.addressed or sketch.place.kind == "dm":
            return False
        if self._on_callback and callback_in(sketch.text):
            return False  # The one-time code must be used before a reader can copy it.
        if not await self._store.atransact(lambda tx: self._admission.is_bystander(tx, sketch)):
            return False
        if sketch.edited_at:
            await self._store.atransact(lambda tx: forgetting.withdraw_results(tx, sketch.id))
        if sketch.place.thread not in ("", sketch.id):
            await self._store.atransact(lambda tx: note_early_reply(tx, sketch.place.session, sketch.sent_at))
        for listener in self._core.listeners:
            await listener.heard(self.clean_message(sketch))
        return True

    async def place_changed(self, change: PlaceChange) -> None:
        for listener in self._core.listeners:
            await listener.place_changed(change)

    async def rated(self, platform: str, handle: str, person_key: str, rating: str, *, added: bool) -> None:
        for listener in self._core.listeners:
            await listener.rated(platform, handle, person_key, rating, added=added)

    async def command(self, place: Place, person: Person, text: str, missed_at: float | None = None) -> Card:
        with suppress(StoreUnavailable):  # The command says so itself, if it needs the store.
            await self._store.offload(partial(self._core.rules.from_chat.refresh, self._store))
        with speaking(self._core.rules.private_language(place, person)):
            if self._on_callback and (callback := callback_in(text)):
                return await self._on_callback(place, person, callback)
            text = clean(text, self._credentials)
            card = await self.router.run(self._platforms[place.platform], place, person, text, missed_at)
        # Empty SQLite's write-ahead log, so that removed data is really gone when the answer says so.
        with suppress(StoreUnavailable):
            await self._store.offload(self._store.empty_log)
        return card

    def language(self, place: Place, reader: Person | None = None) -> str:
        rules = self._core.rules
        return rules.private_language(place, reader) if reader else rules.language(place)

    async def home(self, dm: Place, person: Person, pressed: str = "") -> list[Card]:
        with speaking(self._core.rules.private_language(dm, person)):
            return await self.router.home(dm, person, pressed, partial(self.command, dm, person))

    def clean_message(self, message: Message) -> Message:
        text = clip(clean(message.text, self._credentials), MAX_MESSAGE_TOKENS)
        author = replace(message.author, name=" ".join(clean(message.author.name, ()).split()))
        return replace(
            message, text=text, author=author, quote=message.quote and self.clean_message(message.quote)
        )

    async def notify_stalled(self, session: str) -> None:
        """Tell those who wait in this session that their turn cannot run, because the store is full."""
        for entry in (await self._store.atransact(lambda tx: tx.read(INBOX.of(session)))).values():
            if entry.wants_answer:
                self._notify_store_full(entry.message)

    async def finish(self) -> None:
        await asyncio.gather(*self._whispers)

    async def _take(
        self, message: Message, work: Callable[[Transaction], FollowUp], *, missed: bool = False
    ) -> None:
        place = message.place
        try:
            # The gap is stored before any later message, so that the session is read again before its turn.
            await self._gaps.flush(place.platform)
            with speaking(self._core.rules.language(place, message.author)):
                follow_up = await self._store.atransact(work)
        except StoreUnavailable as error:
            self._gaps.suspect(place.platform)
            is_full = isinstance(error, StoreFull)
            if is_full and await self._store.atransact(lambda tx: _awaits_answer(tx, message)):
                self._notify_store_full(message)
            raise
        if follow_up.command is not None:
            # We wait for the command, so that a clear finishes before the next message is stored.
            await self._run_typed(message, follow_up.command, missed=missed)
        elif follow_up.notice:
            self._whisper(message, Card(follow_up.notice))
        if self._core.listeners and self.router.command_in(message, to_bot=True) is None:
            for listener in self._core.listeners:
                await listener.heard(message)

    async def _run_typed(self, message: Message, command: str, *, missed: bool) -> None:
        place, missed_at = message.place, message.sent_at if missed else None
        if place.thread == message.id:  # At a channel's top level, it acts like a slash command.
            place = replace(place, thread="")
        try:
            await self._whisper(message, await self.command(place, message.author, command, missed_at))
            await self._store.atransact(lambda tx: self._admission.mark_seen(tx, message, "handled"))
        except StoreUnavailable:
            self._gaps.suspect(place.platform)  # Catch-up will bring the command again.
            raise
        finally:
            self._admission.running.discard(seen_key(message))

    def _notify_store_full(self, to: Message) -> None:
        if to.author.standing == "bot" or not self._core.rules.admits(to.author, to.place):
            return
        if time.monotonic() > self._told_full_at.get(to.author.key, -math.inf) + STORE_FULL_SECONDS:
            self._told_full_at[to.author.key] = time.monotonic()
            with speaking(self._core.rules.private_language(to.place, to.author)):
                self._whisper(to, Card(tr(STORE_FULL_NOTICE)))

    def _whisper(self, to: Message, card: Card) -> asyncio.Task[None]:
        async def send() -> None:
            try:
                with speaking(self._core.rules.private_language(to.place, to.author)):
                    await self._platforms[to.place.platform].writer.whisper(to.place, to.author, card)
            except (PlatformRefused, PlatformUnavailable) as error:
                log.warning("could not answer %s in private: %s", to.author.key, error)

        task = asyncio.create_task(send())
        self._whispers.add(task)
        task.add_done_callback(self._whispers.discard)
        return task

    def _is_new(self, tx: Transaction, message: Message) -> bool:
        is_new = not tx.get(SEEN, seen_key(message))
        self._admission.mark_seen(tx, message, "handled")
        return is_new

    def _receive(
        self, tx: Transaction, message: Message, *, missed: bool = False, is_answered: bool = False
    ) -> FollowUp:
        follow_up = self._admission.admit(tx, message, missed=missed, is_answered=is_answered)
        forgetting.note_quote(tx, message, self._core.expiry.end_of_retention())
        return follow_up

    def _edit(self, tx: Transaction, message: Message, *, missed: bool) -> FollowUp:
        forgetting.withdraw_results(tx, message.id)
        if is_erased(tx, message):
            return FollowUp()
        for session_id in dict(
            forgetting.copies_of(tx, [message.place.session], message.id, message.sent_at)
        ):
            if session := tx.get(SESSIONS, session_id):
                old = forgetting.edit_message(tx, session, message)
                wipe_soon(tx, self._core.jobs)
                for hook in self._on_edit:
                    hook(tx, session.id, message, old)
        session, status = tx.get(SESSIONS, message.place.session), tx.get(SEEN, seen_key(message))
        # An edit that adds a mention gets an answer, unless we no longer know if the message had one.
        forgotten = session and session.turns and message.sent_at < clock.now() - self._admission.seen_seconds
        if missed or not message.addressed or status in ("handled", "running") or (forgotten and not status):
            return FollowUp()
        attempt = tx.get(ATTEMPTS, message.place.session)
        if attempt and Entry(message, True).key in attempt.entries:
            return FollowUp()  # The running turn already includes this message.
        tx.delete(SEEN, seen_key(message))
        return self._receive(tx, message)


def _awaits_answer(tx: Transaction, message: Message) -> bool:
    session = tx.get(SESSIONS, message.place.session)
    is_follow_up = session is not None and message.author.key in session.people
    return message.addressed or message.place.kind == "dm" or is_follow_up
