"""Takes words out of a session, so that nothing running or pending brings them back."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bots import clock
from bots.chat import Message, Person
from bots.i18n import translatable
from bots.jobs.queue import JobQueue
from bots.sessions.inbox import INBOX, QUOTE_PREFIX, QUOTE_TOKENS, Entry, is_erased
from bots.sessions.journal import ATTEMPTS, Outcome, StoredCall, StoredResult
from bots.sessions.records import Records
from bots.sessions.session import ERASED, SESSIONS, Session
from bots.sessions.wiping import wipe_soon
from memory.history import SUMMARIES, TURNS, UNMINED_TURNS, Said, read_turns, save_turn
from memory.store import Bucket, Transaction
from memory.tokens import clip

CLEARED_NOTICE = translatable("_Stopped, because this conversation was cleared._")
CHANGED_NOTICE = translatable(
    "_Stopped, because some of this conversation was removed meanwhile. Please ask again._"
)
WITHDRAWN_RESULT = (
    "What this call gave may have been edited or deleted since. Call it again if you still need it."
)

# Each message has one, with the session and time of every reply that quotes it, in whichever thread.
QUOTED_IN = Bucket("quoted-in", tuple[str, float])


def note_quote(tx: Transaction, message: Message, expires: float | None) -> None:
    session = message.place.session
    if message.quote and tx.get(SESSIONS, session):
        note_copy(tx, session, message.quote.id, message, expires)


def note_copy(tx: Transaction, session: str, copied: str, beside: Message, expires: float | None) -> None:
    """Record that the session holds a copy of another message, so that an edit or a deletion finds it."""
    tx.put(_quoted_in(session, copied), beside.id, (session, beside.sent_at), expires=expires)


def copies_of(
    tx: Transaction, sessions: Sequence[str], message_id: str, sent_at: float
) -> list[tuple[str, float]]:
    """The sessions that may hold a message or a quote of it, and at what time."""
    quotes = tx.read(_quoted_in(sessions[0], message_id)).values()
    return [*((session, sent_at) for session in sessions), *quotes]


def _quoted_in(session: str, message_id: str) -> Bucket[tuple[str, float]]:
    return QUOTED_IN.of(f"{session.partition(':')[0]}:{message_id}")


def clear(
    tx: Transaction, jobs: JobQueue, records: Records, session: Session, missed_at: float | None = None
) -> int:
    """Delete the conversation, and return how many waiting messages now go unanswered."""
    unanswered = 0
    for key, entry in tx.read(INBOX.of(session.id)).items():
        # If the clear was typed while the bot was down, later messages stay and start a new conversation.
        if missed_at is None or entry.message.sent_at <= missed_at:
            unanswered += entry.wants_answer
            tx.delete(INBOX.of(session.id), key)
    tx.empty(TURNS.of(session.id))
    tx.empty(UNMINED_TURNS.of(session.id))
    records.remove(tx, session.id, lambda record: True)
    tx.delete(SUMMARIES, session.id)
    if attempt := tx.get(ATTEMPTS, session.id):
        attempt.entries = []
        if attempt.outcome and attempt.outcome.label == "answered" and attempt.posted.handles:
            # The answer is already being posted, so it is only kept out of the history.
            attempt.outcome.keep, unanswered = False, unanswered - 1
            attempt.restart(tx, jobs)
        else:
            attempt.end(tx, jobs, Outcome("stopped", CLEARED_NOTICE, keep=False))
    session.cleared_at, session.backfilled, session.last_document = missed_at or clock.now(), True, None
    _mark_changed(tx, session)
    wipe_soon(tx, jobs)
    return max(unanswered, 0)


def erase(tx: Transaction, jobs: JobQueue, records: Records, session: Session, person: str) -> None:
    """Remove every turn that holds the person's words, with its answer, and a summary built on them."""
    for number, turn in read_turns(tx, session.id).items():
        if any(said.person == person for said in turn.said):
            save_turn(tx, session.id, number, None)
    if (summary := tx.get(SUMMARIES, session.id)) and person in summary.people:
        tx.delete(SUMMARIES, session.id)
    records.remove(tx, session.id, lambda record: record.person == person)
    drop_tool_details(tx, session.id)
    _remove_pending(tx, jobs, session, lambda entry: entry.message.author.key == person, was_context=True)
    # The stopped turn is kept until its reply has been deleted, but without the person's name.
    if (attempt := tx.get(ATTEMPTS, session.id)) and attempt.to.author.key == person:
        attempt.to = replace(attempt.to, author=Person(attempt.to.author.id, person, ""))
        attempt.save(tx)
    _mark_changed(tx, session)


def without_erased(tx: Transaction, messages: list[Message]) -> list[Message]:
    """Filter out erased people's messages, and bots' posts from before the erase that may repeat them."""
    until: dict[str, float] = {}  # This maps a session to the latest erase of someone who spoke there.
    for message in messages:
        if is_erased(tx, message):
            session = message.place.session
            until[session] = max(until.get(session, 0), tx.get(ERASED, message.author.key) or 0)
    return [
        message
        for message in messages
        if not is_erased(tx, message)
        and not (message.author.standing == "bot" and message.sent_at <= until.get(message.place.session, 0))
    ]


def delete_message(
    tx: Transaction, jobs: JobQueue, records: Records, session: Session, message_id: str, sent_at: float
) -> None:
    found = in_summary = False
    for number, turn in read_turns(tx, session.id).items():
        gone = [said for said in turn.said if said.id == message_id]
        if gone or message_id in turn.posts:
            found = True
            turn.said = [said for said in turn.said if said.id != message_id]
            # The answer may repeat a deleted question.
            if message_id in turn.posts or any(said.to_bot for said in gone):
                turn.answer = turn.tool_details = ""
            save_turn(tx, session.id, number, turn if turn.said else None)
    # One message cannot be taken out of a summary, so a summary that may cover it is deleted.
    if (summary := tx.get(SUMMARIES, session.id)) and summary.may_hold(message_id, sent_at):
        in_summary = True
        tx.delete(SUMMARIES, session.id)
    if records.remove(tx, session.id, lambda record: record.message_id == message_id) or found:
        drop_tool_details(tx, session.id, since=sent_at)
    # A reminder has the id of the message that set it, but must survive that message's deletion.
    _remove_pending(
        tx,
        jobs,
        session,
        lambda entry: entry.message.id == message_id and not entry.task,
        was_context=found or in_summary,
    )
    _mark_changed(tx, session, voids_upkeep=found or in_summary)


def is_new_edit(session: Session, message: Message) -> bool:
    """Whether the message was really edited. Discord also reports a pin or a link's preview as a change."""
    return message.edited_at > session.edits.get(message.id, 0)


def edit_message(tx: Transaction, session: Session, message: Message) -> str | None:
    """Update every copy. If what someone said to the bot has changed, return its old text.

    That text is empty if the history no longer has the message.
    """
    quote = replace(message, text=QUOTE_PREFIX + clip(message.text, QUOTE_TOKENS))

    def update(said: Said) -> Message | None:
        # A reminder or a retry has the id of the message that caused it, but a later time and other words.
        new = message if said.at == message.sent_at else None if said.to_bot else quote
        return (
            new if new and said.id == message.id and Entry(new, False).to_said().text != said.text else None
        )

    in_history, is_held, changed = False, False, []
    for number, turn in read_turns(tx, session.id).items():
        for said in turn.said:
            is_held |= said.id == message.id
            if new := update(said):
                changed.append(replace(said))
                said.text, in_history = Entry(new, False).to_said().text, True
                turn.mined = turn.mined and not said.to_bot
                save_turn(tx, session.id, number, turn)
    for key, entry in tx.read(INBOX.of(session.id)).items():
        if new := update(entry.to_said()):
            changed.append(entry.to_said())
            entry.message = replace(entry.message, text=new.text, attachments=new.attachments)
            tx.put(INBOX.of(session.id), key, entry)
    # An edit deletes a summary that may cover the message. A bot's edit does not: it only updates a status.
    summary = tx.get(SUMMARIES, session.id)
    is_reworded = is_new_edit(session, message) and message.author.standing != "bot"
    in_summary = bool(is_reworded and summary and summary.may_hold(message.id, message.sent_at))
    if in_summary:
        tx.delete(SUMMARIES, session.id)
    if in_history:
        drop_tool_details(tx, session.id, since=message.sent_at)
    session.note_version(message)
    _mark_changed(tx, session, voids_upkeep=in_history or in_summary)
    has_left = is_reworded and not (changed or is_held)
    return next((said.text for said in changed if said.to_bot), "" if has_left else None)


def drop_tool_details(tx: Transaction, session: str, since: float = 0) -> None:
    """Drop the stored tool calls since a time, as any of them may quote what is being removed."""
    for number, turn in read_turns(tx, session).items():
        if turn.tool_details and turn.at >= since:
            save_turn(tx, session, number, replace(turn, tool_details=""))


def withdraw_results(tx: Transaction, quoted: str) -> bool:
    """Withdraw tool results that quote this message or person, from unfinished turns in every session."""

    def is_quoting(call: StoredCall) -> bool:
        return call.result is not None and quoted in call.result.artifact.get("quotes", ())

    sessions = [key for key, attempt in tx.read(ATTEMPTS).items() if any(map(is_quoting, attempt.calls))]
    for session in sessions:
        withdraw_calls(tx, session, is_quoting)
    return bool(sessions)


def withdraw_calls(tx: Transaction, session: str, is_stale: Callable[[StoredCall], bool]) -> None:
    if attempt := tx.get(ATTEMPTS, session):
        for call in filter(is_stale, attempt.calls):
            call.result = StoredResult(WITHDRAWN_RESULT, artifact={"for_reply": {}})
        attempt.save(tx)


def _remove_pending(
    tx: Transaction, jobs: JobQueue, session: Session, is_gone: Callable[[Entry], bool], *, was_context: bool
) -> None:
    """Remove waiting messages, and deal with a running turn that has seen the words."""
    inbox = tx.read(INBOX.of(session.id))
    gone = {key for key, entry in inbox.items() if is_gone(entry)}
    for key in gone:
        tx.delete(INBOX.of(session.id), key)
    attempt = tx.get(ATTEMPTS, session.id)
    if not attempt or not (was_context or gone.intersection(attempt.entries)):
        return
    attempt.entries = [key for key in attempt.entries if key not in gone]
    if not any(inbox[key].wants_answer for key in attempt.entries):
        attempt.entries = []
        attempt.end(tx, jobs, Outcome("stopped", "", keep=False))
    elif attempt.steps:  # Starting over would run its tools twice.
        attempt.end(tx, jobs, Outcome("stopped", CHANGED_NOTICE))
    else:
        attempt.outcome = None
        attempt.restart(tx, jobs)


def _mark_changed(tx: Transaction, session: Session, *, voids_upkeep: bool = True) -> None:
    if voids_upkeep:
        session.edition += 1
    session.save(tx)
