"""Takes words out of a session, so that nothing running or pending brings them back."""

import time
from collections.abc import Callable
from dataclasses import replace

from bots.chat import Message
from bots.sessions.documents import DOCUMENTS
from bots.sessions.due import Due
from bots.sessions.inbox import INBOX, Entry
from bots.sessions.journal import ATTEMPTS, Outcome
from bots.sessions.session import Session
from memory.history import SUMMARIES, TURNS, Said, read_turns, save_turn
from memory.store import Transaction

CLEARED = "_Stopped, because this conversation was cleared._"
CHANGED = "_Stopped, because some of this conversation was removed meanwhile. Please ask again._"


def clear(tx: Transaction, due: Due, session: Session) -> int:
    """End the conversation for good. Returns how many messages now go unanswered."""
    inbox = tx.read(INBOX.of(session.id))
    unanswered = sum(entry.wants_answer for entry in inbox.values())
    tx.empty(INBOX.of(session.id))
    tx.empty(TURNS.of(session.id))
    tx.empty(DOCUMENTS.of(session.id))
    tx.delete(SUMMARIES, session.id)
    if attempt := tx.get(ATTEMPTS, session.id):
        attempt.entries = []
        if attempt.outcome and attempt.outcome.label == "answered" and attempt.posted.handles:
            # The answer is on its way to the screen, or there already. It only stays out of the history.
            attempt.outcome.keep, unanswered = False, unanswered - 1
            attempt.restart(tx, due)
        else:
            attempt.end(tx, due, Outcome("stopped", CLEARED, keep=False))
    session.cleared_at, session.backfilled, session.last_document = time.time(), True, None
    _changed(tx, session)
    return max(unanswered, 0)


def erase(tx: Transaction, due: Due, session: Session, person: str) -> None:
    """Remove every turn that holds the person's words, with its answer, and a summary built on them."""
    for number, turn in read_turns(tx, session.id).items():
        if any(said.person == person for said in turn.said):
            save_turn(tx, session.id, number, None)
    if (summary := tx.get(SUMMARIES, session.id)) and person in summary.people:
        tx.delete(SUMMARIES, session.id)
    for key, document in tx.read(DOCUMENTS.of(session.id)).items():
        if document.person == person:
            tx.delete(DOCUMENTS.of(session.id), key)
    _remove_pending(tx, due, session, lambda said: said.person == person, was_context=True)
    _changed(tx, session)


def delete_message(tx: Transaction, due: Due, session: Session, message_id: str, sent_at: float) -> None:
    found = False
    for number, turn in read_turns(tx, session.id).items():
        if gone := [said for said in turn.said if said.id == message_id]:
            found = found or not turn.summarised
            turn.said = [said for said in turn.said if said.id != message_id]
            if any(said.to_bot for said in gone):  # the answer may repeat it
                turn.answer = turn.tool_details = ""
            save_turn(tx, session.id, number, turn if turn.said else None)
    # A summary cannot be unpicked, so one that may hold the message goes whole.
    if (summary := tx.get(SUMMARIES, session.id)) and summary.since <= sent_at <= summary.until:
        tx.delete(SUMMARIES, session.id)
    for key, document in tx.read(DOCUMENTS.of(session.id)).items():
        if document.message_id == message_id:
            tx.delete(DOCUMENTS.of(session.id), key)
    _remove_pending(tx, due, session, lambda said: said.id == message_id, was_context=found)
    _changed(tx, session)


def edit_message(tx: Transaction, session: Session, message: Message) -> None:
    text = Entry(message, False).said().text
    for number, turn in read_turns(tx, session.id).items():
        # A reminder that came due has the id of the message that set it, but not its words.
        for said in turn.said:
            if said.id == message.id and not (said.to_bot and said.by_bot):
                said.text, turn.mined = text, False
                save_turn(tx, session.id, number, turn)
    for key, entry in tx.read(INBOX.of(session.id)).items():
        if entry.message.id == message.id and not entry.task:
            entry.message = replace(entry.message, text=message.text)
            tx.put(INBOX.of(session.id), key, entry)
    _changed(tx, session)


def _remove_pending(
    tx: Transaction, due: Due, session: Session, is_gone: Callable[[Said], bool], *, was_context: bool
) -> None:
    """Remove waiting messages, and deal with a running turn that has seen the words."""
    inbox = tx.read(INBOX.of(session.id))
    gone = {key for key, entry in inbox.items() if is_gone(entry.said())}
    for key in gone:
        tx.delete(INBOX.of(session.id), key)
    attempt = tx.get(ATTEMPTS, session.id)
    if not attempt or not (was_context or gone.intersection(attempt.entries)):
        return
    attempt.entries = [key for key in attempt.entries if key not in gone]
    if not any(inbox[key].wants_answer for key in attempt.entries):
        attempt.entries = []
        attempt.end(tx, due, Outcome("stopped", "", keep=False))
    elif attempt.steps:  # starting over would run its tools twice
        attempt.end(tx, due, Outcome("stopped", CHANGED))
    else:
        attempt.outcome = None
        attempt.restart(tx, due)


def _changed(tx: Transaction, session: Session) -> None:
    session.edition += 1
    session.save(tx)
