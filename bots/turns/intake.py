"""Where adapters hand in what happens on their platform."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from bots.chat import Card, Message, Person, Place, Platform, PlatformRefused, PlatformUnavailable
from bots.chat.cleaning import clean
from bots.jobs.queue import JobQueue
from bots.sessions import forgetting
from bots.sessions.gaps import Gaps
from bots.sessions.inbox import SEEN, Entry, is_erased, seen_key
from bots.sessions.journal import ATTEMPTS
from bots.sessions.session import SESSIONS, extraction_job
from bots.turns.admission import Admission, FollowUp
from bots.turns.router import Commands
from memory.facts.facts import Facts
from memory.store import Store, StoreUnavailable, Transaction
from memory.tokens import clip

log = logging.getLogger(__name__)

MAX_MESSAGE_TOKENS = 100_000


class Intake:
    def __init__(
        self,
        store: Store,
        jobs: JobQueue,
        gaps: Gaps,
        admission: Admission,
        commands: Commands,
        facts: Facts,
        platforms: Mapping[str, Platform],
        credentials: list[str],
    ) -> None:
        self._store = store
        self._jobs = jobs
        self._gaps = gaps
        self._admission = admission
        self._commands = commands
        self._facts = facts
        self._platforms = platforms
        self._credentials = credentials
        self._whispers: set[asyncio.Task[None]] = set()

    async def connected(self, platform: str) -> None:
        self._gaps.suspect(platform)
        with suppress(StoreUnavailable):  # it stays suspected, and is written later
            await self._gaps.flush(platform)

    async def receive(self, message: Message, *, missed: bool = False) -> None:
        message = self.cleaned(message)
        await self._take(message, lambda tx: self._receive(tx, message, missed=missed), missed=missed)

    async def edited(self, message: Message) -> None:
        message = self.cleaned(message)
        await self._take(message, lambda tx: self._edit(tx, message))

    async def deleted(self, sessions: Sequence[str], message_id: str, sent_at: float) -> None:
        def delete(tx: Transaction) -> None:
            for session_id, at in forgetting.copies(tx, sessions, message_id, sent_at):
                if session := tx.get(SESSIONS, session_id):
                    forgetting.delete_message(tx, self._jobs, session, message_id, at)
                    self._facts.forget_message(tx, session.id, message_id)

        await self._store.atransact(delete)

    async def command(self, place: Place, person: Person, text: str, missed_at: float | None = None) -> Card:
        return await self._commands.run(
            self._platforms[place.platform], place, person, clean(text, self._credentials), missed_at
        )

    def cleaned(self, message: Message) -> Message:
        text = clip(clean(message.text, self._credentials), MAX_MESSAGE_TOKENS)
        author = replace(message.author, name=" ".join(clean(message.author.name, ()).split()))
        return replace(message, text=text, author=author, quote=message.quote and self.cleaned(message.quote))

    async def finish(self) -> None:
        await asyncio.gather(*self._whispers)

    async def _take(
        self, message: Message, work: Callable[[Transaction], FollowUp], *, missed: bool = False
    ) -> None:
        place = message.place
        try:
            # A gap is on record before any later message is, so that the session is read again first.
            await self._gaps.flush(place.platform)
            follow_up = await self._store.atransact(work)
        except StoreUnavailable:
            self._gaps.suspect(place.platform)
            raise
        if follow_up.command is not None:
            # Awaited, so that a clear is done before the next message is taken.
            missed_at = message.sent_at if missed else None
            if place.thread == message.id:  # typed at the top of a channel, like a slash command
                place = replace(place, thread="")
            self._whisper(message, await self.command(place, message.author, follow_up.command, missed_at))
        elif follow_up.notice:
            self._whisper(message, Card(follow_up.notice))

    def _whisper(self, to: Message, card: Card) -> None:
        async def send() -> None:
            try:
                await self._platforms[to.place.platform].whisper(to.place, to.author, card)
            except (PlatformRefused, PlatformUnavailable) as error:
                log.warning("could not answer %s in private: %s", to.author.key, error)

        task = asyncio.create_task(send())
        self._whispers.add(task)
        task.add_done_callback(self._whispers.discard)

    def _receive(self, tx: Transaction, message: Message, *, missed: bool = False) -> FollowUp:
        follow_up = self._admission.take(tx, message, missed=missed)
        forgetting.note_quote(tx, message)
        return follow_up

    def _edit(self, tx: Transaction, message: Message) -> FollowUp:
        if is_erased(tx, message):
            return FollowUp()
        for session_id in dict(forgetting.copies(tx, [message.place.session], message.id, message.sent_at)):
            session = tx.get(SESSIONS, session_id)
            if session and (old := forgetting.edit_message(tx, session, message)) is not None:
                self._facts.revise_message(tx, session.id, message.id, old, message.text)
                self._jobs.schedule(
                    tx, extraction_job(session.id), time.time() + self._admission.extract_after
                )
        session, fate = tx.get(SESSIONS, message.place.session), tx.get(SEEN, seen_key(message))
        # Adding a forgotten mention gets an answer. Past the seen ids' age, it may have had one already.
        forgotten = session and session.turns and message.sent_at < time.time() - self._admission.seen_seconds
        if not message.addressed or fate == "handled" or (forgotten and not fate):
            return FollowUp()
        attempt = tx.get(ATTEMPTS, message.place.session)
        if attempt and Entry(message, True).key in attempt.entries:
            return FollowUp()  # the running turn has it
        tx.delete(SEEN, seen_key(message))
        return self._receive(tx, message)
