"""Reads what the bot missed: the start of a thread that it joins, and messages sent while it was away."""

import logging
from collections.abc import Mapping

from bots.chat import Message, Platform, PlatformRefused, PlatformUnavailable
from bots.i18n import translatable
from bots.jobs.scheduler import Lease
from bots.sessions import inbox
from bots.sessions.forgetting import without_erased
from bots.sessions.gaps import Gap, Gaps
from bots.sessions.inbox import INBOX, MAX_OVERHEARD, Entry
from bots.sessions.session import ERASED, SESSIONS, Session
from bots.turns.gap_reader import GapReader
from bots.turns.intake import EventIntake
from memory.store import Store, Transaction

log = logging.getLogger(__name__)

MAX_MESSAGES_READ = 500
TRIES = 5  # After this many failures, the bot answers without the earlier messages.


class CatchUp:
    def __init__(
        self, store: Store, gaps: Gaps, intake: EventIntake, platforms: Mapping[str, Platform]
    ) -> None:
        self._store = store
        self._intake = intake
        self._platforms = platforms
        self.gap_reader = GapReader(store, gaps, intake, platforms)

    async def read_session(self, session: Session, gap: Gap | None, lease: Lease) -> str:
        """Read a session's missed messages before its turn. If that fails, return a note to translate."""
        if await self.gap_reader.has_just_read(session.id):
            return ""  # the caller checks again whether anything is unread
        since = gap.since if gap and session.backfilled else 0
        messages, note = [], ""
        history = self._platforms[session.place.platform].history
        try:
            messages = await history.read_session(session.place, since, MAX_MESSAGES_READ)
        except (PlatformRefused, PlatformUnavailable) as error:
            if isinstance(error, PlatformUnavailable) and lease.failures < TRIES:
                raise
            log.warning("could not read the thread: %s", error)
            note = (
                ""
                if session.backfilled
                else translatable("I could not read the earlier messages of this thread.")
            )
        for message in messages:
            if gap and message.sent_at > gap.since and not _is_bot_thread_start(message):
                await self._intake.receive(message, missed=True)
        earlier = [
            self._intake.clean_message(message)
            for message in messages
            if self._intake.router.command_in(message, to_bot=message.addressed) is None
        ]
        await self._store.atransact(lambda tx: _mark_gap_read(tx, session.id, gap, earlier))
        return note


def _is_bot_thread_start(message: Message) -> bool:
    """Whether a bot's message starts the thread. It may be our own, so it is never answered."""
    return message.author.standing == "bot" and message.id == message.place.thread


def _is_erased_answer(tx: Transaction, session: Session, message: Message) -> bool:
    """In a DM, the bot's answers are erased with the person's messages."""
    is_answer = session.place.kind == "dm" and _is_bot_thread_start(message)
    return is_answer and any(message.sent_at <= (tx.get(ERASED, person) or -1) for person in session.people)


def _mark_gap_read(tx: Transaction, session_id: str, gap: Gap | None, read: list[Message]) -> None:
    session = tx.get(SESSIONS, session_id)
    assert session
    if not session.backfilled:
        waiting = tx.read(INBOX.of(session.id))
        before_joining = (each for each in without_erased(tx, read) if each.sent_at <= session.joined_at)
        kept = (each for each in before_joining if not _is_erased_answer(tx, session, each))
        entries = (Entry(each, wants_answer=False) for each in kept)
        earlier = [entry for entry in entries if entry.key not in waiting]
        if len(earlier) > MAX_OVERHEARD + 1:
            earlier = [inbox.before_gap(earlier[0]), *earlier[-MAX_OVERHEARD:]]
        for entry in earlier:
            inbox.add(tx, session, entry)
    session.backfilled = True
    session.synced_at = gap.until if gap else session.synced_at
    session.save(tx)
