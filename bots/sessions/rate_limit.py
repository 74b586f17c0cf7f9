"""How many messages a minute each person may send."""

from bots import clock
from memory.store import Bucket, Transaction

RECENT = Bucket("recent", list[float])  # It holds the times of each person's messages in the last minute.
NOTICE_TIMES = Bucket("told", float)  # A notice is not given again until this time.


def within_rate(tx: Transaction, person: str, at: float, per_minute: int) -> bool:
    """Count a message and return True, unless the person has reached the limit for that minute."""
    recent = [time for time in tx.get(RECENT, person) or [] if abs(at - time) < 60]
    if len(recent) >= per_minute:
        return False
    tx.put(RECENT, person, [*recent, at], expires=clock.now() + 60)
    return True


def should_notify(tx: Transaction, key: str, quiet_seconds: float = 60) -> bool:
    """Whether to give a notice. After a yes it says no for a while, so that notices do not flood."""
    now = clock.now()
    if (tx.get(NOTICE_TIMES, key) or 0) > now:
        return False
    tx.put(NOTICE_TIMES, key, now + quiet_seconds, expires=now + quiet_seconds)
    return True
