"""Removes what has been idle, or kept, for longer than the operator allows."""

import math
import time

from bots.features.files.records import DOCUMENTS
from bots.sessions.inbox import INBOX
from bots.sessions.journal import ATTEMPTS
from bots.sessions.session import Session
from bots.settings import Settings
from memory.history import SUMMARIES, read_turns, save_turn
from memory.store import Transaction


class Expiry:
    def __init__(self, settings: Settings) -> None:
        self._idle = settings.bot_session_idle_seconds or math.inf
        self._retention = settings.bot_retention_days * 86_400 or math.inf
        self.shortest = min(self._idle, self._retention)

    def cutoff(self, session: Session) -> float | None:
        """The time before which the session must hold nothing, if it may hold something that old."""
        now = time.time()
        cutoff = now - (0 if now - session.active_at > self._idle else self._retention)
        return cutoff if session.oldest_at is not None and session.oldest_at < cutoff else None

    def apply(self, tx: Transaction, session: Session) -> None:
        cutoff = self.cutoff(session)
        if cutoff is None or tx.get(ATTEMPTS, session.id) is not None:
            return
        turns = read_turns(tx, session.id)
        for number, turn in turns.items():
            if turn.at < cutoff:
                save_turn(tx, session.id, number, None)
        ages = [turn.at for turn in turns.values()]
        if summary := tx.get(SUMMARIES, session.id):
            ages.append(summary.since)
            if summary.since < cutoff:
                tx.delete(SUMMARIES, session.id)
        for key, document in tx.read(DOCUMENTS.of(session.id)).items():
            ages.append(document.at)
            if document.at < cutoff:
                tx.delete(DOCUMENTS.of(session.id), key)
        # Talk that was overheard lately stays, even if the bot has long been silent.
        overheard_cutoff = time.time() - self.shortest
        for key, entry in tx.read(INBOX.of(session.id)).items():
            if not entry.wants_answer and entry.arrived_at < overheard_cutoff:
                tx.delete(INBOX.of(session.id), key)
            else:
                ages.append(max(entry.arrived_at, cutoff))
        session.oldest_at = min((age for age in ages if age >= cutoff), default=None)
        session.edition += 1
        session.save(tx)
