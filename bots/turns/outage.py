"""Retries a turn while the model is down, so that an outage delays an answer and does not lose it."""

import random

from bots import clock
from bots.i18n import translatable
from bots.models.failures import Cause, ModelFailure
from bots.sessions.inbox import INBOX
from bots.sessions.journal import Attempt
from memory.store import Transaction

WAITING_NOTICE = translatable(
    "_The model is not answering. I keep trying, and will answer here when it is back._"
)
SHORTEST_PAUSE, LONGEST_PAUSE = 1, 30  # seconds


def schedule_retry(tx: Transaction, attempt: Attempt, failure: ModelFailure, max_seconds: float) -> None:
    """Set the attempt's `retry_at`, if waiting can help."""
    now = clock.now()
    since = attempt.waiting_since or now
    pause = min(max((now - since) / 4, SHORTEST_PAUSE), LONGEST_PAUSE) * random.uniform(0.8, 1.2)
    deadline = since + max_seconds
    if not failure.is_transient or now + failure.retry_after >= deadline:
        return
    if attempt.to.place.platform == "terminal":  # The operator is watching, and can fix the cause.
        return
    # This very message may be what makes the model hang, so it must not hold up later ones.
    if failure.cause is Cause.TIMEOUT and _others_wait(tx, attempt):
        return
    attempt.waiting_since, attempt.retry_at = since, min(now + max(pause, failure.retry_after), deadline)


def _others_wait(tx: Transaction, attempt: Attempt) -> bool:
    inbox = tx.read(INBOX.of(attempt.to.place.session))
    return any(entry.wants_answer and key not in attempt.entries for key, entry in inbox.items())
