"""How much each person asks of the bot: messages a minute, and tokens a day."""

import time
from dataclasses import dataclass, field

from bots.chat import Person
from memory.store import Bucket, Transaction

DAY = 86_400


@dataclass
class Usage:
    name: str = ""
    tokens: int = 0
    workspaces: set[str] = field(default_factory=set)


USAGE = Bucket("usage", Usage)  # of a UTC day, by person
RECENT = Bucket("recent", list[float])  # by person: when their last minute's messages came
TOLD = Bucket("told", float)  # by person: until when they get no further notice


def usage_today(days_ago: int = 0) -> Bucket[Usage]:
    return USAGE.of(time.strftime("%Y-%m-%d", time.gmtime(time.time() - days_ago * DAY)))


def tokens_today(tx: Transaction, person: str) -> int:
    return (tx.get(usage_today(), person) or Usage()).tokens


def charge(tx: Transaction, person: Person, workspace: str, tokens: int) -> None:
    usage = tx.get(usage_today(), person.key) or Usage()
    usage = Usage(person.name, usage.tokens + tokens, usage.workspaces | {workspace})
    tx.put(usage_today(), person.key, usage, expires=_next_midnight())


def anonymise(tx: Transaction, person: str) -> None:
    """The count stays, or an erase would renew the allowance."""
    tx.delete(usage_today(days_ago=1), person)
    if usage := tx.get(usage_today(), person):
        tx.put(usage_today(), person, Usage("", usage.tokens, usage.workspaces), expires=_next_midnight())


def _next_midnight() -> float:
    return (time.time() // DAY + 1) * DAY


def within_rate(tx: Transaction, person: str, at: float, per_minute: int) -> bool:
    """Count a message, unless the person has had their share of the minute around it."""
    recent = [time for time in tx.get(RECENT, person) or [] if abs(at - time) < 60]
    if len(recent) >= per_minute:
        return False
    tx.put(RECENT, person, [*recent, at], expires=time.time() + 60)
    return True


def first_notice(tx: Transaction, person: str) -> bool:
    """True once a minute, so that a flood does not get a flood back."""
    now = time.time()
    if (tx.get(TOLD, person) or 0) > now:
        return False
    tx.put(TOLD, person, now + 60, expires=now + 60)
    return True
