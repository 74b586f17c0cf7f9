"""Messages that are stored but not yet part of a turn, and the ids that have been dealt with."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal

from bots import clock
from bots.chat import Message
from bots.jobs.queue import JobQueue
from bots.sessions.journal import ATTEMPTS
from bots.sessions.session import ERASED, SESSIONS, SPOKE_IN, Session, turn_job
from memory.history import QUOTE_LEAD_SECONDS, Said
from memory.store import Bucket, Transaction
from memory.tokens import clip

MAX_OVERHEARD = 50
MAX_MERGED = 20
GAP_NOTE = 'Messages after the first one above are left out. read_channel(since="{since}") has them.'
QUOTE_TOKENS = 500
QUOTE_PREFIX = "(quoted in the next message) "


@dataclass
class Entry:
    message: Message
    wants_answer: bool
    task: str = ""  # If a reminder came due, this says what is to be done.
    arrived_at: float = field(default_factory=clock.now)
    button: str = ""  # If a button started the turn, this is its label.
    instruction: str = ""  # The bot adds this text to the model's prompt, for this turn only.
    note: str = ""  # The bot shows this text under the answer.
    is_recurring: bool = False  # The task repeats on a schedule.
    is_digest: bool = False  # The task's answer is posted by itself, with no mention and no heading.

    @property
    def key(self) -> str:
        return f"{self.message.sent_at:020.6f} {self.message.id}"

    def to_said(self) -> Said:
        message, author = self.message, self.message.author
        text = f"(A reminder or task that I scheduled is due now.) {self.task}" if self.task else message.text
        text = f'[pressed the button "{self.button}"]' if self.button else text
        files = "".join(f" [attached: {attachment.name}]" for attachment in message.attachments)
        by_bot = author.standing == "bot" or bool(self.task or self.button)
        return Said(
            message.id, author.key, author.name, text + files, message.sent_at, self.wants_answer, by_bot
        )


INBOX = Bucket("inbox", Entry)  # Each session has one, whose keys sort in the order sent.

# "running" marks a typed command that has not finished.
SeenStatus = Literal["handled", "overheard", "running"]
SEEN: Bucket[SeenStatus] = Bucket("seen", SeenStatus)  # type: ignore[arg-type]


def seen_key(message: Message) -> str:
    return f"{message.place.platform}:{message.place.channel}:{message.id}"


def is_erased(tx: Transaction, message: Message) -> bool:
    return message.sent_at <= (tx.get(ERASED, message.author.key) or -1)


def add(tx: Transaction, session: Session, entry: Entry) -> None:
    """Put an entry in the inbox. The caller saves the session."""
    message, inbox = entry.message, INBOX.of(session.id)
    if session.is_place_guessed:
        session.place, session.is_place_guessed = message.place, False
    if not entry.wants_answer:  # A bystander gets no answer, so their language is not stored.
        message = replace(message, author=replace(message.author, locale=""))
    quote = message.quote
    if quote and quote.sent_at > session.cleared_at and not is_erased(tx, quote):
        # The quote is a separate entry under its own author, so that an erase or a deletion finds it.
        text = QUOTE_PREFIX + clip(quote.text, QUOTE_TOKENS)
        quoted = replace(quote, text=text, sent_at=message.sent_at - QUOTE_LEAD_SECONDS, quote=None)
        tx.put(inbox, Entry(quoted, False).key, Entry(quoted, False))
        session.note_version(quote)
        # A quote does not carry its author's roles, so it must not overwrite a profile that has them.
        if not tx.get(SPOKE_IN.of(quote.author.key), session.id):
            tx.put(SPOKE_IN.of(quote.author.key), session.id, quote.author)
    tx.put(inbox, entry.key, replace(entry, message=replace(message, quote=None)))
    session.note_version(message)
    tx.put(SPOKE_IN.of(message.author.key), session.id, message.author)
    if session.oldest_at is None:
        session.set_oldest(tx, entry.arrived_at)
    if message.author.standing != "bot":
        session.people.add(message.author.key)


def drop_oldest_overheard(tx: Transaction, session: Session) -> None:
    inbox = INBOX.of(session.id)
    attempt = tx.get(ATTEMPTS, session.id)
    taken = attempt.entries if attempt else ()
    overheard = [key for key, entry in tx.read(inbox).items() if not entry.wants_answer and key not in taken]
    # The first one stays, since it often says what the thread is about.
    for key in (dropped := overheard[1:-MAX_OVERHEARD]):
        tx.delete(inbox, key)
    if dropped and (first := tx.get(inbox, overheard[0])) and not first.instruction:
        tx.put(inbox, overheard[0], before_gap(first))


def before_gap(first: Entry) -> Entry:
    """Have the model told that messages are missing after this one, or it takes the rest for the whole."""
    since = datetime.fromtimestamp(first.message.sent_at, UTC).isoformat(timespec="minutes")
    return replace(first, instruction=GAP_NOTE.format(since=since))


def next_turn_keys(inbox: dict[str, Entry]) -> list[str]:
    """The keys of one person's next messages, with what was overheard before and between them."""
    keys = list(inbox)
    asked: list[Entry] = []
    end = 0
    for position, entry in enumerate(inbox.values(), start=1):
        if not entry.wants_answer:
            continue
        if asked and (
            entry.message.author.key != asked[0].message.author.key
            or entry.task
            or asked[0].task
            or len(asked) == MAX_MERGED
        ):
            break
        asked.append(entry)
        end = position
    return keys[:end]


def start_follow_up(tx: Transaction, jobs: JobQueue, entry: Entry) -> None:
    """Start a turn that no new message caused, as an answer to an earlier one."""
    message = replace(entry.message, sent_at=clock.now())
    expired = Session(message.place, message.sent_at, message.sent_at, backfilled=True)
    session = tx.get(SESSIONS, message.place.session) or expired
    add(tx, session, replace(entry, message=message))
    session.save(tx)
    jobs.schedule(tx, turn_job(session.id))
