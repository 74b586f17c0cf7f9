"""Decides whose messages may be indexed, or quoted outside their own channel."""

from bots import clock
from bots.chat import Place
from bots.sessions.session import ERASED, SESSIONS
from bots.turns.feature import Core
from memory.facts.facts import CHOICES, Choices
from memory.store import Transaction


class Consent:
    """Its methods block, and it caches what it reads from the store, so make a new one for each use."""

    def __init__(self, core: Core) -> None:
        self._tx = Transaction(core.store)
        self._oldest = retention_cutoff(core)

    def covers(self, person: str, place: Place, sent_at: float) -> bool:
        """Whether the message is within retention, and newer than any erase, `off` or `clear` of its DM."""
        tx = self._tx
        limits = [self._oldest, tx.get(ERASED, person) or 0, (tx.get(CHOICES, person) or Choices()).off_until]
        if place.kind == "dm":
            sessions = (tx.get(SESSIONS, each) for each in (place.session, place.audience))
            limits += [session.cleared_at for session in sessions if session]
        return sent_at > max(limits)


def retention_cutoff(core: Core) -> float:
    days = core.settings.bot_retention_days
    return clock.now() - days * clock.DAY if days else 0
