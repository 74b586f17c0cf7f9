"""When the bot was not listening to a platform, and may have missed messages."""

import logging
from dataclasses import dataclass

from bots import clock
from bots.jobs.queue import Job, JobQueue
from bots.sessions.session import Session
from memory.store import Bucket, Store, Transaction

log = logging.getLogger(__name__)

MARGIN_SECONDS = 300  # A dead socket can look alive for some minutes, so a gap starts this much earlier.
HEARTBEAT_SECONDS = 30
TICK_SECONDS = 0.01  # Discord counts whole milliseconds, so two messages can have the same time.
# A reply can arrive before the mention that opens its thread. Its time is kept this long, as Slack may retry
# the mention for about six minutes.
EARLY_REPLY_TTL_SECONDS = 600
CAUGHT_UP_TTL_SECONDS = clock.DAY
RESTORED_AT_KEY = "restored-at"  # This key of META holds the time when a backup was last restored.


@dataclass
class Gap:
    since: float
    until: float
    is_read: bool = False


@dataclass
class Watch:
    first_start: float  # The bot first listened at this time. Nothing older is ever answered.
    heard_until: float
    gap: Gap | None = None  # Only the latest gap is kept.


WATCHES = Bucket("watches", Watch)  # Keys are platforms.
# This holds the time of the latest reply in each thread that the bot has not joined. Events can arrive out of
# order, so the mention that brings the bot in may still come.
EARLY_REPLIES = Bucket("strays", float)
# Each platform has one. It maps a session or channel to the end of the last gap that was read there.
CAUGHT_UP = Bucket("caught-up", float)


def note_caught_up(tx: Transaction, platform: str, session: str, gap: Gap) -> None:
    tx.put(CAUGHT_UP.of(platform), session, gap.until, expires=clock.now() + CAUGHT_UP_TTL_SECONDS)


def note_early_reply(tx: Transaction, session: str, sent_at: float) -> None:
    latest = max(sent_at, tx.get(EARLY_REPLIES, session) or 0)
    tx.put(EARLY_REPLIES, session, latest, expires=clock.now() + EARLY_REPLY_TTL_SECONDS)


def open_gap(tx: Transaction, platform: str) -> Gap | None:
    watch = tx.get(WATCHES, platform)
    return watch.gap if watch and watch.gap and not watch.gap.is_read else None


def gap_in(tx: Transaction, session: Session, *, is_spoken_to: bool = False) -> Gap | None:
    """The gap that may hide some of the session's messages. A channel that only gets reminders has none."""
    place = session.place
    replied_at = None if session.turns else tx.get(EARLY_REPLIES, session.id)
    if replied_at and replied_at > max(session.joined_at, session.synced_at):
        return Gap(session.joined_at - TICK_SECONDS, replied_at)
    watch = tx.get(WATCHES, place.platform)
    gap = watch.gap if watch else None
    if not gap or not (is_spoken_to or place.thread or place.kind == "dm"):
        return None
    if session.synced_at >= gap.until and not _is_future(session.synced_at, gap.until):
        return None
    # A session that began in the gap is read again, since follow-ups were ignored until it was found.
    began_in_it = not session.turns and gap.since < session.joined_at < gap.until
    is_read = gap.is_read or tx.get(CAUGHT_UP.of(place.platform), session.id) == gap.until
    return gap if began_in_it or not is_read else None


def _is_future(moment: float, latest: float) -> bool:
    """Whether a stored time lies in the future. A wrong clock wrote it then, and it cannot be trusted."""
    return moment > max(latest, clock.now()) + clock.TOLERANCE_SECONDS


class Gaps:
    def __init__(self, store: Store, jobs: JobQueue, max_age: float) -> None:
        self._store = store
        self._jobs = jobs
        self._max_age = max_age
        self._suspected: dict[str, float] = {}
        self._watched: set[str] = set()  # This process has written a `Watch` for these platforms.
        self._noted: dict[str, float] = {}
        self._beat_at: dict[str, float] = {}

    def suspect(self, platform: str) -> None:
        """Note that messages may have been missed. `flush` stores that, as the store may be down now."""
        if platform != "terminal":
            self._suspected[platform] = clock.now()

    async def flush(self, platform: str) -> None:
        if at := self._suspected.get(platform):
            await self._store.atransact(lambda tx: self._open_gap(tx, platform))
            self._watched.add(platform)
            if self._suspected.get(platform) == at:
                del self._suspected[platform]

    async def beat(self, platform: str, is_connected: bool) -> None:
        """Call this often. It records now and then that the platform is connected, and notices time jumps."""

        def note(tx: Transaction) -> None:
            if watch := self._load_watch(tx, platform):
                watch.heard_until = clock.now()
                tx.put(WATCHES, platform, watch)

        now = clock.now()
        # The machine has slept, or the platform has corrected the clock.
        if abs(now - self._beat_at.get(platform, now)) > HEARTBEAT_SECONDS:
            self.suspect(platform)
        self._beat_at[platform] = now
        await self.flush(platform)
        if is_connected and abs(now - self._noted.get(platform, 0)) > HEARTBEAT_SECONDS:
            await self._store.atransact(note)
            self._noted[platform] = clock.now()

    def close(self, tx: Transaction, platform: str, gap: Gap) -> None:
        """Mark the gap as read, unless it has grown meanwhile."""
        if (watch := tx.get(WATCHES, platform)) and watch.gap == gap:
            watch.gap = Gap(gap.since, gap.until, is_read=True)
            tx.put(WATCHES, platform, watch)

    def _load_watch(self, tx: Transaction, platform: str) -> Watch | None:
        """Fetch the record. If the store has lost it, start a new one, so the next downtime is noticed."""
        if (watch := tx.get(WATCHES, platform)) or platform not in self._watched:
            return watch
        notice = "the store has lost its record of %s, and likely all else: was it flushed or replaced?"
        tx.on_commit(lambda: log.error(notice, platform))
        # The record of which messages were answered is lost too, so earlier ones must not be read again.
        return Watch(first_start=clock.now(), heard_until=clock.now())

    def _open_gap(self, tx: Transaction, platform: str) -> None:
        now = clock.now()
        watch = self._load_watch(tx, platform)
        if watch is None:
            notice = "the store has no record of listening to %s, so nothing from before now is answered"
            tx.on_commit(lambda: log.info(notice, platform))
        if watch is None or not self._max_age:
            watch = Watch(first_start=now, heard_until=now)
        else:
            # Going back too far does no harm, since messages that were handled are recognised by their ids.
            if _is_future(watch.first_start, now):
                watch.first_start = 0
            if _is_future(watch.heard_until, now):
                watch.heard_until = 0
            unread = open_gap(tx, platform)
            since = min(watch.heard_until - MARGIN_SECONDS, unread.since if unread else now)
            watch.gap = Gap(max(since, watch.first_start, now - self._max_age), now)
            self._jobs.schedule(tx, Job(platform, "catch-up", platform))
        watch.heard_until = now
        tx.put(WATCHES, platform, watch)
