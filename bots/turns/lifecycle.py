"""The two commits around a turn: one claims its messages, and the other adds it to the history."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from bots import clock
from bots.i18n import speaking, translatable
from bots.jobs.scheduler import Lease
from bots.sessions.gaps import Gap, gap_in
from bots.sessions.inbox import INBOX, Entry, next_turn_keys
from bots.sessions.journal import ATTEMPTS, Attempt, Claim, Outcome
from bots.sessions.removals import learn_former_ids
from bots.sessions.session import SESSIONS, Session, summary_job, turn_job
from bots.turns.feature import Core, Feature
from bots.turns.tasks import refused
from memory.history import SUMMARIES, Summary, Turn, recent_turns, save_turn
from memory.store import Transaction

SUSPECT_CRASHES, MAX_CRASHES = 2, 6
SET_ASIDE_NOTICE = translatable(
    "That message keeps making me crash, so I have set it aside. My log has the cause."
)


@dataclass
class NeedsCatchUp:
    """The session must be read from the platform before the turn's messages are chosen."""

    session: Session
    gap: Gap | None


class NeedsRecheck:
    """The conversation holds words that may have been edited or deleted while the bot was away."""


class CrashedBefore(Exception):
    """The turn has crashed before. Such turns run one at a time, so that only the culprit is set aside."""


@dataclass
class StartedTurn:
    """A turn that a runner has claimed, with everything that it needs from the store."""

    session: Session
    attempt: Attempt
    entries: list[Entry]
    history: dict[int, Turn]  # It has only the turns that are not in the summary.
    summary: Summary

    @property
    def asked(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.wants_answer]


def _started_turn(
    tx: Transaction, session: Session, attempt: Attempt, inbox: dict[str, Entry]
) -> StartedTurn:
    history = recent_turns(tx, session.id)
    summary = tx.get(SUMMARIES, session.id) or Summary()
    return StartedTurn(session, attempt, [inbox[key] for key in attempt.entries], history, summary)


class TurnLifecycle:
    def __init__(self, core: Core, features: Sequence[Feature]) -> None:
        self._settings = core.settings
        self._rules = core.rules
        self._jobs = core.jobs
        self._records = core.records
        self._expiry = core.expiry
        self._recheck = core.recheck
        self._refusals = [each.refuse for each in features if each.refuse]
        self._on_commit = [each.on_commit for each in features if each.on_commit]

    def begin(
        self, tx: Transaction, lease: Lease, *, alone: bool, is_checked: bool = False
    ) -> StartedTurn | NeedsCatchUp | NeedsRecheck | None:
        lease.verify(tx)
        session = tx.get(SESSIONS, lease.job.subject)
        assert session
        if not tx.store.is_embedded:
            learn_former_ids(tx)
        self._rules.from_chat.refresh(tx.store)
        self._expiry.apply(tx, session)
        attempt = tx.get(ATTEMPTS, session.id)
        inbox = tx.read(INBOX.of(session.id))
        is_to_be_answered = not attempt.outcome if attempt else bool(next_turn_keys(inbox))
        if is_to_be_answered and not is_checked and self._recheck.is_owed(tx, session):
            return NeedsRecheck()
        if attempt is None:
            if not (keys := next_turn_keys(inbox)):
                return None
            gap = gap_in(tx, session, is_spoken_to=not inbox[keys[-1]].to_said().by_bot)
            if gap or not session.backfilled:
                return NeedsCatchUp(session, gap)
            attempt = self._first_attempt(tx, keys, inbox[keys[-1]])
        elif attempt.approval and attempt.approval.until <= clock.now():
            attempt.decide(tx, "timed out", by="nobody")
        elif attempt.approval and attempt.approval.shown:
            self._jobs.schedule(tx, lease.job, attempt.approval.until)
            return None

        elif attempt.retry_at > clock.now() and not attempt.outcome:
            self._jobs.schedule(tx, lease.job, attempt.retry_at)
            return None

        attempt.retry_at = 0
        attempt.crashes += attempt.running
        # An answer that only waits to be delivered is less likely to be the cause.
        limit = MAX_CRASHES * (2 if attempt.outcome else 1)
        if SUSPECT_CRASHES <= attempt.crashes < limit and not alone:
            raise CrashedBefore
        if attempt.crashes >= limit:
            # If even the notice crashes, the turn ends without one.
            notice = SET_ASIDE_NOTICE if attempt.crashes < 3 * MAX_CRASHES else ""
            attempt.approval, attempt.outcome = None, Outcome("set aside", notice, keep=False)
        attempt.running = True
        attempt.fence += 1
        attempt.save(tx)
        return _started_turn(tx, session, attempt, inbox)

    def read_again(self, tx: Transaction, claim: Claim) -> StartedTurn:
        """Read a running turn afresh, after messages have joined it."""
        attempt, session = claim.verify(tx), tx.get(SESSIONS, claim.session)
        assert session
        return _started_turn(tx, session, attempt, tx.read(INBOX.of(session.id)))

    def _first_attempt(self, tx: Transaction, keys: list[str], last: Entry) -> Attempt:
        to = replace(last.message, text="", attachments=())
        attempt = Attempt(secrets.token_hex(8), keys, to, clock.now())
        attempt.is_scheduled = bool(last.task)
        with speaking(self._rules.language(to.place, to.author)):
            if notice := next(filter(None, (refuse(tx, last) for refuse in self._refusals)), None):
                attempt.outcome = refused(tx, last, notice)
        return attempt

    def park(self, tx: Transaction, attempt: Attempt) -> None:
        assert attempt.approval
        attempt.approval.shown, attempt.running = True, False
        session, asker = attempt.to.place.session, attempt.to.author
        self._jobs.schedule(tx, turn_job(session), attempt.approval.until)
        # A newer message from the asker denies the request, even one sent before the request was shown.
        later = (entry for key, entry in tx.read(INBOX.of(session)).items() if key not in attempt.entries)
        if any(
            e.wants_answer and e.message.author.key == asker.key and not e.to_said().by_bot for e in later
        ):
            attempt.decide(tx, "denied", by=asker.key)
            attempt.restart(tx, self._jobs)

    def postpone(self, tx: Transaction, attempt: Attempt, until: float = 0) -> None:
        attempt.running = False
        self._jobs.schedule(tx, turn_job(attempt.to.place.session), until or attempt.retry_at)

    def commit(self, tx: Transaction, claim: Claim) -> None:
        attempt, session, now = claim.flush_into(tx), tx.get(SESSIONS, claim.session), clock.now()
        outcome = attempt.outcome
        assert session and outcome
        inbox = tx.read(INBOX.of(session.id))
        said = [inbox.pop(key).to_said() for key in attempt.entries]
        for key in attempt.entries:
            tx.delete(INBOX.of(session.id), key)
        tx.delete(ATTEMPTS, session.id)

        if outcome.keep:
            mines = self._settings.bot_long_term_memory
            # A Discord handle has the channel in front of the message's id.
            posts = [handle.rpartition("/")[2] for handle in attempt.posted.handles]
            turn = Turn(said, outcome.answer, now, outcome.tool_details, mined=not mines, posts=posts)
            save_turn(tx, session.id, session.turns, turn)
            session.turns += 1
        else:
            ids = {each.id for each in said}
            self._records.remove(tx, session.id, lambda record: record.message_id in ids)
        for hook in self._on_commit:
            hook(tx, attempt)
        if outcome.label == "failed" and not outcome.keep:
            # Drop the unanswered turns just before this one, as the model may be refusing one of them.
            turns = recent_turns(tx, session.id)
            for number in takewhile(lambda number: not turns[number].answer, reversed(turns)):
                save_turn(tx, session.id, number, None)
                session.edition += 1
        if outcome.dropped_through >= 0:
            for number, turn in recent_turns(tx, session.id).items():
                if number <= outcome.dropped_through and not turn.dropped:
                    save_turn(tx, session.id, number, replace(turn, dropped=True))
            self._jobs.schedule(tx, summary_job(session.id))
        if any(entry.wants_answer for entry in inbox.values()):
            self._jobs.schedule(tx, turn_job(session.id))
        session.active_at = now
        session.save(tx)
