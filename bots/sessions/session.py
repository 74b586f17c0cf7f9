"""A session's own record. It holds no text, and outlives a clear so that the thread is not read again."""

from dataclasses import dataclass, field

from bots import clock
from bots.chat import Message, Person, Place
from bots.jobs.queue import UPKEEP, Job, queue_of
from memory.store import Bucket, Transaction

# An empty session is kept this long. Meanwhile, a follow-up needs no mention and the thread is not reread.
EMPTY_SESSION_SECONDS = 30 * clock.DAY
MAX_EDITS = 500


@dataclass
class Session:
    place: Place
    joined_at: float  # This is the time of the message that brought the bot in.
    active_at: float
    oldest_at: float | None = None  # Nothing that the session holds is older than this.
    people: set[str] = field(default_factory=set)  # These people took part. Bots are not listed.
    turns: int = 0
    bot_turns: int = 0  # This counts the turns that other bots started since a person last spoke.
    backfilled: bool = False  # The thread's messages from before the bot joined have been read.
    synced_at: float = 0  # No message from before this time is missing.
    cleared_at: float = 0
    kept_until: float | None = 0  # Edits find facts through this record. None keeps it for good.
    last_document: int | None = None  # This is the number of the turn in which a file was last shared.
    edition: int = 0  # It rises when text is removed or edited, which voids a running summary or extraction.
    revision: int = 0
    checked_at: float = 0  # No edit or deletion from before this time is missing.
    edits: dict[str, float] = field(default_factory=dict)  # These map message ids to their last known edits.
    is_place_guessed: bool = False  # The record was damaged and rebuilt. The next message gives the place.

    @property
    def id(self) -> str:
        return self.place.session

    def save(self, tx: Transaction) -> None:
        """Call this with any change to the inbox, history or documents, so concurrent changes conflict."""
        self.revision += 1
        # A cleared session is kept as a marker, or its thread would be read again.
        is_needed = self.oldest_at is not None or self.cleared_at or self.kept_until is None
        expires = None if is_needed else max(self.kept_until or 0, clock.now() + EMPTY_SESSION_SECONDS)
        # The due time is negated, so that the index lists the most recently active session first.
        tx.put(SESSIONS, self.id, self, due=-self.active_at, expires=expires)

    def note_version(self, message: Message) -> None:
        if message.edited_at > self.edits.get(message.id, 0):
            self.edits = dict([*self.edits.items(), (message.id, message.edited_at)][-MAX_EDITS:])

    def set_oldest(self, tx: Transaction, at: float | None) -> None:
        self.oldest_at = at
        if at is None:
            tx.delete(OLDEST, self.id)
        else:
            tx.put(OLDEST, self.id, True, due=at)


SESSIONS = Bucket("sessions", Session)
OLDEST = Bucket("session-ages", bool)  # Its due time is `oldest_at`, so expiry reads only old sessions.
SPOKE_IN = Bucket("spoke-in", Person)  # Each person has one, listing the sessions that hold their words.
ERASED = Bucket("erased", float)  # It holds the time when each person was erased.


def turn_job(session: str) -> Job:
    return Job(queue_of(session), "turn", session)


def summary_job(session: str) -> Job:
    return Job(UPKEEP, "summary", session)


def extraction_job(session: str) -> Job:
    return Job(UPKEEP, "extraction", session)


def sessions_of(tx: Transaction, person: str) -> list[Session]:
    """The sessions in which the person has spoken, the most recently active first."""
    found = (tx.get(SESSIONS, session) for session in tx.read(SPOKE_IN.of(person)))
    return sorted(filter(None, found), key=lambda session: -session.active_at)


def new_session(message: Message) -> Session:
    opens_thread = message.place.thread == message.id
    return Session(
        message.place,
        joined_at=message.sent_at,
        active_at=clock.now(),
        backfilled=opens_thread or not message.place.thread,
        synced_at=message.sent_at if opens_thread else 0,
    )


def name_of(tx: Transaction, person: str) -> str:
    """The person's display name. It is empty if they were erased, or their conversations have expired."""
    return next((each.name for each in tx.read(SPOKE_IN.of(person)).values()), "")
