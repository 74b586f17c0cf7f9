"""Finds the edits and deletions that were made while the bot was not listening.

Neither platform lists those. So before stored words are used for the first time after a gap, their messages
are read again, and each difference is handled like the event that was missed.
"""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from bots import clock
from bots.chat import Intake, Message, Place, Platform, PlatformRefused, PlatformUnavailable
from bots.jobs.scheduler import Lease
from bots.sessions import forgetting
from bots.sessions.gaps import WATCHES
from bots.sessions.inbox import INBOX
from bots.sessions.journal import ATTEMPTS, StoredCall
from bots.sessions.session import SESSIONS, Session
from bots.tools.for_reply import ForReply
from memory.facts import buckets
from memory.facts.audience import Fact
from memory.history import SUMMARIES, read_turns
from memory.store import Store, StoreUnavailable, Transaction

log = logging.getLogger(__name__)

MAX_LISTED = 2000  # This many messages of a conversation are listed. Any others are read by id.
TRIES = 5  # After this many failures, the bot answers from unchecked history.
FACT_WAIT_SECONDS = 2
OPEN_WAIT_SECONDS = 10
CLOCK_SKEW_SECONDS = 60  # A check dated further ahead than this was made with a wrong clock.
SAMPLE_MESSAGES = 50  # This many messages are read to see whether the bot can read a channel's history.
# Slack's free plan hides messages after 90 days, and a hidden message looks like a deleted one.
HIDDEN_AFTER_SECONDS = {"slack": 89 * clock.DAY}


class StoredMessage(NamedTuple):
    """A message whose text is in the store, or from which something stored was derived."""

    at: float
    is_answer: bool = False  # The bot wrote it, so only a deletion can change it.
    has_files: bool = False  # deleting a file does not mark its message as edited


class Recheck:
    def __init__(self, store: Store, platforms: Mapping[str, Platform]) -> None:
        self._store = store
        self._platforms = platforms
        self._started_at = clock.now()
        self._checked_facts: dict[str, float] = {}  # This maps a fact's id to the gap it was checked for.
        self._fact_checks: dict[str, asyncio.Task[None]] = {}  # These are the running checks, by fact id.
        self._intake: Intake | None = None
        self._open_platforms: Collection[str] = ()

    def connect(self, intake: Intake, open_platforms: Collection[str]) -> None:
        """Set the intake. It is built after the features, and they already need this object."""
        self._intake, self._open_platforms = intake, open_platforms

    def is_owed(self, tx: Transaction, session: Session) -> bool:
        """Whether the session's messages may have changed in a gap. If not, mark it as checked."""
        since = self._last_gap_end(tx, session.place.platform)
        if since <= session.checked_at <= clock.now() + CLOCK_SKEW_SECONDS:
            return False
        if _stored_messages(tx, session, since) or _quoting_calls(tx, session, since):
            return True
        session.checked_at = since
        session.save(tx)
        return False

    async def sync_session(self, session_id: str, lease: Lease | None = None) -> None:
        """Apply a session's missed edits and deletions. In a job, an outage raises on the first tries."""

        def read(tx: Transaction) -> tuple[Session, float, dict[str, StoredMessage], list[StoredCall]] | None:
            session = tx.get(SESSIONS, session_id)
            if not (session and self.is_owed(tx, session)):
                return None
            since = self._last_gap_end(tx, session.place.platform)
            return session, since, _stored_messages(tx, session, since), _quoting_calls(tx, session, since)

        if not (owed := await self._store.atransact(read)):
            return
        session, since, stored, calls = owed
        try:
            await self._wait_until_open(session.place.platform)
            await self._sync_edits(session, stored, background=False)
        except PlatformRefused as error:
            log.warning("could not check the conversation for edits and deletions: %s", error)
        except PlatformUnavailable:
            if lease and lease.failures < TRIES:
                raise
            return
        stale = {call.id for call in calls if not await self._sources_unchanged(session.place.platform, call)}

        def note(tx: Transaction) -> None:
            if stale:
                forgetting.withdraw_calls(tx, session_id, lambda call: call.id in stale)
            if checked := tx.get(SESSIONS, session_id):
                checked.checked_at = since
                checked.save(tx)

        await self._store.atransact(note)

    async def sync_messages(self, place: Place, sent_at: Mapping[str, float], checked_at: float) -> None:
        """Apply missed edits and deletions of these messages, if there was a gap since `checked_at`."""

        def read(tx: Transaction) -> tuple[float, Session | None]:
            return self._last_gap_end(tx, place.platform), tx.get(SESSIONS, place.session)

        since, session = await self._store.atransact(read)
        if checked_at < since:
            stored = {id: StoredMessage(at) for id, at in sent_at.items()}
            await self._sync_edits(session or Session(place, 0, 0), stored, background=False)

    async def verify_facts(self, facts: list[Fact], *, is_urgent: bool = True) -> list[Fact]:
        """Return the facts whose source messages still exist. A slow check finishes in the background."""
        if not (with_sources := [fact for fact in facts if fact.messages]):
            return facts
        platform = with_sources[0].session.split(":")[0]
        since = await self._store.atransact(lambda tx: self._last_gap_end(tx, platform))

        def needs_check(fact: Fact) -> bool:
            heard_at = min(fact.messages.values(), default=since)
            return max(heard_at, self._checked_facts.get(fact.id, 0)) < since

        if not (unchecked := list(filter(needs_check, with_sources))):
            return facts
        by_session = defaultdict(list)
        for fact in unchecked:
            if fact.id not in self._fact_checks:
                by_session[fact.session].append(fact)
        for session, theirs in by_session.items():
            check = asyncio.create_task(self._check_facts(session, theirs, since))
            self._fact_checks |= {fact.id: check for fact in theirs}
        checks = {self._fact_checks[fact.id] for fact in unchecked}
        await asyncio.wait(checks, timeout=FACT_WAIT_SECONDS if is_urgent else None)
        checked = [fact for fact in facts if not needs_check(fact)]
        return await self._store.atransact(lambda tx: [each for each in checked if buckets.get(tx, each.id)])

    async def _check_facts(self, session_id: str, facts: list[Fact], since: float) -> None:
        stored = {id: StoredMessage(at) for fact in facts for id, at in fact.messages.items()}
        try:
            session = await self._store.atransact(lambda tx: tx.get(SESSIONS, session_id))
            with suppress(PlatformRefused):  # A refusal is permanent, so the facts count as checked.
                if session:
                    await self._sync_edits(session, stored, background=True)
            self._checked_facts |= {fact.id: since for fact in facts}
        except (PlatformUnavailable, StoreUnavailable) as error:
            log.warning("could not check the messages behind %d facts: %s", len(facts), error)
        finally:
            for fact in facts:
                del self._fact_checks[fact.id]

    def _last_gap_end(self, tx: Transaction, platform: str) -> float:
        """Return when the last gap ended, or 0 if the platform keeps no history."""
        if platform not in self._platforms or not self._platforms[platform].keeps_history:
            return 0
        self._started_at = min(self._started_at, clock.now())  # The clock may have been corrected.
        # A turn that resumes after a restart may run before the gap is on record.
        if not (watch := tx.get(WATCHES, platform)):
            return self._started_at
        return max(self._started_at, watch.first_start, watch.gap.until if watch.gap else 0)

    async def _wait_until_open(self, platform: str) -> None:
        """Wait for the platform to open. An overdue summary can start before the bot has signed in."""
        for _ in range(OPEN_WAIT_SECONDS * 10):
            if platform in self._open_platforms:
                return
            await asyncio.sleep(0.1)
        raise PlatformUnavailable(f"not signed in to {platform} yet")

    async def _sync_edits(
        self, session: Session, stored: dict[str, StoredMessage], *, background: bool
    ) -> None:
        place, platform = session.place, self._platforms[session.place.platform]
        hidden_before = clock.now() - HIDDEN_AFTER_SECONDS.get(place.platform, math.inf)
        if not (stored := {id: each for id, each in stored.items() if each.at > hidden_before}):
            return
        assert self._intake
        oldest = min(each.at for each in stored.values()) - 1
        found: dict[str, Message] = {}
        if not background and (place.thread or place.kind == "dm"):
            with suppress(PlatformRefused):  # the thread may have been deleted
                listed = await platform.history.read_session(place, oldest, MAX_LISTED, with_own=True)
                found = {each.id: each for each in listed}
        # A quoted message, or one of several grouped alerts, may be at the channel's top level.
        for where in dict.fromkeys([place, replace(place, thread="") if place.kind == "channel" else place]):
            if missing := sorted(stored.keys() - found.keys()):
                read = await platform.history.read_messages(where, missing, background=background)
                found |= {each.id: each for each in read}

        for id in stored.keys() & found.keys():
            is_edited = forgetting.is_new_edit(session, found[id]) and not stored[id].is_answer
            if is_edited or stored[id].has_files:
                await self._intake.edited(found[id], missed=True)
        gone = stored.keys() - found.keys()
        if gone and (stored.keys() - gone or await self._can_read_history(session, oldest)):
            for id in gone:
                await self._intake.deleted([session.id], id, stored[id].at)

    async def _can_read_history(self, session: Session, oldest: float) -> bool:
        """Whether the bot can read this place's history. If it cannot, missing messages are not deletions."""
        history = self._platforms[session.place.platform].history
        try:
            sample = await history.read_channel(session.place, oldest, SAMPLE_MESSAGES)
        except PlatformRefused:  # Discord refuses this without the Message Content intent.
            sample = await history.read_session(session.place, oldest, SAMPLE_MESSAGES, with_own=True)
            return any(each.sent_at < session.active_at + 1 for each in sample)
        is_past = any(each.sent_at < session.active_at + 1 for each in sample)
        return is_past or len(sample) == SAMPLE_MESSAGES or not session.turns

    async def _sources_unchanged(self, platform_name: str, call: StoredCall) -> bool:
        """Whether the messages that a result quotes are unchanged. It is False if it lists no sources."""
        platform = self._platforms[platform_name]
        if not (sources := ForReply.from_call(call).sources):
            return False
        try:
            for place, ids in sources.places:
                found = await platform.history.read_messages(place, ids)
                if {each.id for each in found if each.edited_at < sources.at} != set(ids):
                    return False
        except (PlatformRefused, PlatformUnavailable):
            return False
        return True


def _stored_messages(tx: Transaction, session: Session, before: float) -> dict[str, StoredMessage]:
    """Return, by id, the messages that a prompt would show and that were stored before `before`."""
    turns = read_turns(tx, session.id).values()
    said = [each for turn in turns for each in turn.said if each.at < before]
    answers = {id: turn.at for turn in turns if turn.answer and turn.at < before for id in turn.posts}
    said += [entry.to_said() for entry in tx.read(INBOX.of(session.id)).values() if entry.arrived_at < before]
    summary = tx.get(SUMMARIES, session.id)
    # A channel's own session is made of reminders, whose ids are those of messages in other threads.
    summarised = summary.latest if summary and (session.place.thread or session.place.kind == "dm") else {}
    if summary and summarised:
        answers |= dict.fromkeys(summary.posts, min(summarised.values()))
    times = summarised | answers
    stored = {id: StoredMessage(at, id in answers) for id, at in times.items() if at < before}
    return stored | {
        each.id: StoredMessage(each.at, has_files=" [attached: " in each.text)
        for each in said
        if not (each.by_bot and each.person in session.people)  # Reminders and presses are not messages.
    }


def _quoting_calls(tx: Transaction, session: Session, before: float) -> list[StoredCall]:
    attempt = tx.get(ATTEMPTS, session.id)
    calls = attempt.calls if attempt and attempt.started_at < before else []
    return [call for call in calls if call.result and call.result.artifact.get("quotes")]
