"""Answers a burst of alerts in a few turns.

Once a channel passes its rate, alerts are held in the session of the first one, like overheard messages, and
one turn answers them all.
"""

from dataclasses import dataclass, replace

from bots import clock
from bots.chat import Message
from bots.i18n import speaking, tr
from bots.jobs.queue import Job
from bots.jobs.scheduler import Lease
from bots.sessions import forgetting, inbox, rate_limit
from bots.sessions.inbox import INBOX, MAX_OVERHEARD, Entry
from bots.sessions.journal import ATTEMPTS
from bots.sessions.records import bookkeeping
from bots.sessions.session import SESSIONS, new_session
from bots.turns.feature import Core, Feature, Intercepted
from bots.turns.speaking import MAX_BOT_TURNS_A_MINUTE
from memory.store import Bucket, Transaction
from memory.tokens import clip

BURST_QUIET_SECONDS = 5  # Held alerts are answered after this long without a new one.
LONGEST_HOLD_SECONDS = 30
ALERT_TOKENS = 200  # A held alert is clipped to this size.


@dataclass
class Storm:
    session: str
    since: float
    held: int = 0


STORMS = Bucket("storms", Storm)  # The keys are audiences.


@dataclass
class Alerts:
    core: Core

    def intercept(self, tx: Transaction, message: Message, wants_answer: bool) -> Intercepted | None:
        place, now = message.place, clock.now()
        if not (wants_answer and message.author.standing == "bot" and place.thread in ("", message.id)):
            return None
        storm = tx.get(STORMS, place.audience)
        # The limit may not exceed the one for bots, past which alerts are dropped instead of held.
        limit = min(self.core.rules.channel(place).alerts_per_minute, MAX_BOT_TURNS_A_MINUTE)
        if not storm and rate_limit.within_rate(tx, f"alerts {place.audience}", now, limit):
            return None
        storm = storm or Storm(place.session, now)
        session = tx.get(SESSIONS, storm.session) or new_session(message)
        held = replace(message, place=session.place, text=clip(message.text, ALERT_TOKENS))
        inbox.add(tx, session, Entry(held, wants_answer=False))
        inbox.drop_oldest_overheard(tx, session)
        forgetting.note_copy(tx, session.id, message.id, message, self.core.expiry.end_of_retention())
        session.save(tx)
        tx.put(STORMS, place.audience, replace(storm, session=session.id, held=storm.held + 1))
        at = min(now + BURST_QUIET_SECONDS, storm.since + LONGEST_HOLD_SECONDS)
        self.core.jobs.schedule(tx, Job(place.platform, "alerts", place.audience), at)
        return Intercepted()

    async def answer_held(self, lease: Lease) -> None:
        def ask(tx: Transaction) -> None:
            if not (storm := tx.get(STORMS, lease.job.subject)):
                return
            tx.delete(STORMS, lease.job.subject)
            tx.get(SESSIONS, storm.session)  # This makes the transaction rerun if the inbox changes.
            # Another turn in that session may have taken the alerts meanwhile, and then it answers them.
            attempt = tx.get(ATTEMPTS, storm.session)
            held = [
                entry
                for key, entry in tx.read(INBOX.of(storm.session)).items()
                if entry.message.author.standing == "bot" and not entry.wants_answer
                if entry.arrived_at >= storm.since and not (attempt and key in attempt.entries)
            ]
            if held:
                tx.delete(INBOX.of(storm.session), held[0].key)
                first = held[0].message
                with speaking(self.core.rules.language(first.place)):
                    inbox.start_follow_up(tx, self.core.jobs, _entry_for_burst(first, storm.held))

        await self.core.store.atransact(ask)


def _entry_for_burst(first: Message, count: int) -> Entry:
    if count == 1:
        return Entry(first, True)
    note = tr("I held {count:,} alerts that came in a burst, and this answers them together.", count=count)
    if count > MAX_OVERHEARD + 1:
        note += " " + tr("I read the first and the last {count}.", count=MAX_OVERHEARD)
    return Entry(
        first,
        True,
        instruction=f"This was the first of {count} alerts in a burst; the rest are above. Answer for all.",
        note=note,
    )


def feature(core: Core) -> Feature:
    alerts = Alerts(core)
    return Feature(
        records=[bookkeeping(STORMS, holds="how many alerts are being held", lasts="half a minute")],
        jobs={"alerts": alerts.answer_held},
        intercept=alerts.intercept,
    )
