"""Whose messages may be in the index. It is asked before each write, and again before each quote."""

import time
from collections.abc import Iterable
from functools import cache

from bots.chat import Message
from bots.sessions.session import ERASED, SESSIONS
from bots.turns.feature import Core
from memory.facts.facts import CHOICES, Choices
from memory.store import Transaction


def permitted(core: Core, messages: Iterable[Message]) -> list[Message]:
    """Without what is past retention, or older than an erase, an `off` or a DM's `clear`. This blocks."""
    tx, oldest = Transaction(core.store), retention_cutoff(core)

    @cache
    def withdrawn_until(person: str) -> float:
        return max(tx.get(ERASED, person) or 0, (tx.get(CHOICES, person) or Choices()).off_until)

    @cache
    def cleared_at(session: str) -> float:
        return found.cleared_at if (found := tx.get(SESSIONS, session)) else 0

    def is_cleared(message: Message) -> bool:
        place = message.place
        return place.kind == "dm" and message.sent_at <= max(
            cleared_at(place.session), cleared_at(place.audience)
        )

    return [
        each
        for each in messages
        if each.sent_at > max(oldest, withdrawn_until(each.author.key)) and not is_cleared(each)
    ]


def retention_cutoff(core: Core) -> float:
    days = core.settings.bot_retention_days
    return time.time() - days * 86_400 if days else 0
