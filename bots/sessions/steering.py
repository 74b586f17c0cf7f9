"""Lets what the asker adds join the turn that is running."""

from functools import partial
from itertools import takewhile

from bots.chat import Message
from bots.sessions.gaps import gap_in
from bots.sessions.inbox import INBOX, MAX_MERGED, QUOTE_PREFIX, Entry
from bots.sessions.journal import Attempt
from bots.sessions.session import SESSIONS
from memory.history import QUOTE_LEAD_SECONDS
from memory.store import Transaction


class Steered(Exception):
    """The turn has gained messages. It is prepared again, and goes on from its journal."""


def can_be_steered(attempt: Attempt) -> bool:
    """Whether the turn is between two steps, and does what a person has just asked for."""
    if attempt.is_scheduled or attempt.to.author.standing == "bot":
        return False
    # A denial holds for the rest of the turn, so the message that caused it needs a turn of its own.
    if any(call.decision in ("denied", "timed out") for call in attempt.calls):
        return False
    return bool(attempt.steps) and attempt.steps[-1].is_finished


def steering_keys(tx: Transaction, attempt: Attempt) -> list[str]:
    """Return the inbox keys of the asker's new messages, and of the messages that those quote."""
    # Fetching the session makes the transaction conflict with a deletion from the inbox.
    session = tx.get(SESSIONS, attempt.to.place.session)
    if not session or gap_in(tx, session, is_spoken_to=True):
        return []  # A new message must not overtake one that the bot has missed, and not yet read.
    inbox = tx.read(INBOX.of(session.id))
    waiting = {key: entry for key, entry in inbox.items() if key not in attempt.entries}
    asked = sum(entry.wants_answer for key, entry in inbox.items() if key not in waiting)
    own = [
        entry
        for entry in waiting.values()
        if entry.wants_answer and not entry.task and entry.message.author.key == attempt.to.author.key
    ]
    # The asker's messages never overtake each other, so one that must wait holds back the rest.
    added = list(takewhile(partial(_can_join, attempt.to), own))[: max(MAX_MERGED - asked, 0)]
    quoted_at = {entry.message.sent_at - QUOTE_LEAD_SECONDS for entry in added}

    def is_quote(message: Message) -> bool:
        return message.sent_at in quoted_at and message.text.startswith(QUOTE_PREFIX)

    return [key for key, entry in waiting.items() if entry in added or is_quote(entry.message)]


def take_steering(tx: Transaction, attempt: Attempt) -> None:
    """Add the asker's new messages to the attempt, which from then on answers them like its first ones."""
    keys = steering_keys(tx, attempt)
    attempt.entries += keys
    attempt.steering |= dict.fromkeys(keys, len(attempt.steps))


def _can_join(first: Message, entry: Entry) -> bool:
    if entry.button:
        return False
    # The turn keeps the rights that it began with, so it takes no message that came with other rights.
    author, place = entry.message.author, entry.message.place
    return place.scope(author) == first.place.scope(first.author) and {*author.roles} == {*first.author.roles}
