"""Removes what has been idle, or kept, for longer than the operator allows."""

import math

from bots import clock
from bots.sessions.inbox import INBOX
from bots.sessions.journal import ATTEMPTS
from bots.sessions.records import Records
from bots.sessions.session import SPOKE_IN, Session
from bots.settings import Settings
from memory.facts import buckets
from memory.history import SUMMARIES, read_turns, save_turn
from memory.store import Transaction


class Expiry:
    def __init__(self, settings: Settings, records: Records) -> None:
        self._records = records
        self._idle = settings.bot_session_idle_seconds or math.inf
        self._retention = settings.bot_retention_days * clock.DAY or math.inf
        self.shortest = min(self._idle, self._retention)

    def end_of_retention(self) -> float | None:
        """The time by which anything stored now will have expired, or None if nothing expires."""
        return None if self._retention == math.inf else clock.now() + self._retention + clock.DAY

    def cutoff(self, session: Session) -> float | None:
        """The time before which the session's data has expired, or None if it holds nothing that old."""
        now = clock.now()
        cutoff = now - (0 if now - session.active_at > self._idle else self._retention)
        return cutoff if session.oldest_at is not None and session.oldest_at < cutoff else None

    def apply(self, tx: Transaction, session: Session) -> None:
        cutoff = self.cutoff(session)
        if cutoff is None or tx.get(ATTEMPTS, session.id) is not None:
            return
        turns, authors = read_turns(tx, session.id), self._authors(tx, session)
        for number, turn in turns.items():
            if turn.at < cutoff:
                save_turn(tx, session.id, number, None)
        ages = [turn.at for turn in turns.values()]
        if summary := tx.get(SUMMARIES, session.id):
            ages.append(summary.since)
            if summary.since < cutoff:
                tx.delete(SUMMARIES, session.id)
        self._records.remove(tx, session.id, lambda record: record.at < cutoff)
        ages += [record.at for record in self._records.in_session(tx, session.id)]
        # Recently overheard messages stay, even if the bot has long been silent.
        overheard_cutoff = clock.now() - self.shortest
        for key, entry in tx.read(INBOX.of(session.id)).items():
            if not entry.wants_answer and entry.arrived_at < overheard_cutoff:
                tx.delete(INBOX.of(session.id), key)
            else:
                ages.append(max(entry.arrived_at, cutoff))
        session.set_oldest(tx, min((age for age in ages if age >= cutoff), default=None))
        session.edition += 1
        session.kept_until = self.end_of_retention() if tx.read(buckets.SESSIONS.of(session.id)) else 0
        is_empty = session.oldest_at is None
        for person in (authors | session.people) - self._authors(tx, session):
            if is_empty or person not in session.people:
                tx.delete(SPOKE_IN.of(person), session.id)
        session.save(tx)

    def _authors(self, tx: Transaction, session: Session) -> set[str]:
        summary = tx.get(SUMMARIES, session.id)
        return {
            *(said.person for turn in read_turns(tx, session.id).values() for said in turn.said),
            *(entry.message.author.key for entry in tx.read(INBOX.of(session.id)).values()),
            *(record.person for record in self._records.in_session(tx, session.id)),
            *(summary.people if summary else ()),
        }
