"""Decides, in one commit, what becomes of a message: a turn, context for one, a command, or nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from bots import clock
from bots.chat import Message
from bots.chat.short_answers import is_cancel, is_stop
from bots.i18n import speaking, tr, translatable
from bots.rules import NOT_ALLOWED_REPLY
from bots.sessions import inbox, rate_limit
from bots.sessions.forgetting import copies_of
from bots.sessions.gaps import note_early_reply
from bots.sessions.inbox import SEEN, Entry, seen_key
from bots.sessions.journal import ATTEMPTS
from bots.sessions.session import SESSIONS, Session, new_session, turn_job
from bots.turns.feature import Core, Feature
from bots.turns.router import Router
from bots.turns.speaking import MAX_BOT_TURNS_A_MINUTE, wants_answer
from memory.store import Transaction

TOO_FAST_NOTICE = translatable(
    "You are past my limit of {limit} messages a minute, so I skipped that. Send it again in a moment."
)


class FollowUp(NamedTuple):
    """What the intake must still do after the commit: run a command, or send a notice."""

    command: str | None = None
    notice: str = ""


class Admission:
    def __init__(self, core: Core, router: Router, features: Sequence[Feature]) -> None:
        self._settings = settings = core.settings
        self._rules = core.rules
        self._jobs = core.jobs
        self._router = router
        self._interceptors = [each.intercept for each in features if each.intercept]
        # Slack can resend an event for a day, so ids are remembered for longer than that.
        self.seen_seconds = settings.bot_catch_up_seconds + 2 * clock.DAY
        self.running: set[str] = set()  # This holds the `seen_key` of each typed command that is running.

    def admit(
        self, tx: Transaction, message: Message, *, missed: bool = False, is_answered: bool = False
    ) -> FollowUp:
        place, author, key = message.place, message.author, seen_key(message)
        status = tx.get(SEEN, key)
        was_cut_off = missed and status == "running" and key not in self.running
        if status and not was_cut_off:
            return FollowUp()
        session = tx.get(SESSIONS, place.session)
        if missed and (inbox.is_erased(tx, message) or (session and message.sent_at < session.cleared_at)):
            return FollowUp()
        if session and message.sent_at < session.joined_at and not (message.addressed or place.kind == "dm"):
            return FollowUp()  # It is from before the bot joined, so the first turn reads it.

        self._rules.from_chat.refresh(tx.store)
        channel = self._rules.channel(place)
        wanted = wants_answer(message, session, channel, self._settings.bot_require_mention)
        if (command := self._command_in(tx, message, wanted)) is not None:
            # Catch-up reruns a command that a crash cut off, but only once, as it may have caused the crash.
            self.mark_seen(tx, message, "handled" if was_cut_off or command == "stop" else "running")
            if missed and command == "stop":
                return FollowUp()  # An old stop must not end a newer turn.
            tx.on_commit(lambda: self.running.add(key))
            return FollowUp(command)
        wanted = wanted and not is_answered
        if wanted and not self._rules.admits(author, place):
            if message.addressed or place.kind == "dm":
                return self._refuse(tx, message, NOT_ALLOWED_REPLY)
            wanted = False
        for intercept in self._interceptors if session or wanted else ():
            if taken := intercept(tx, message, wanted):
                self.mark_seen(tx, message, "handled")
                return FollowUp(taken.command)
        if wanted and (limit := self._rate_limit(message)):
            at = message.sent_at if missed else clock.now()
            # Bots are limited per channel, so one that floods a channel is still heard in another.
            sender = f"{author.key} {place.audience}" if author.standing == "bot" else author.key
            if not rate_limit.within_rate(tx, sender, at, limit):
                return self._refuse(tx, message, TOO_FAST_NOTICE, limit=limit)
        if wanted:
            self._queue_message(tx, session or new_session(message), message)
        elif session:
            self.mark_seen(tx, message, "overheard")
            inbox.add(tx, session, Entry(message, wants_answer=False))
            inbox.drop_oldest_overheard(tx, session)
            session.save(tx)
        elif place.thread not in ("", message.id) and not missed:
            note_early_reply(tx, place.session, message.sent_at)
        return FollowUp()

    def is_bystander(self, tx: Transaction, sketch: Message) -> bool:
        """Whether an unaddressed message would be neither answered nor kept, whoever its author is."""
        self._rules.from_chat.refresh(tx.store)
        place, channel = sketch.place, self._rules.channel(sketch.place)
        if place.thread in ("", sketch.id) and (channel.answer_without_mention or channel.bots):
            return False
        return (
            self._router.command_in(sketch, to_bot=False) is None
            and tx.get(SESSIONS, place.session) is None
            and len(copies_of(tx, [place.session], sketch.id, sketch.sent_at)) == 1  # No reply quotes it.
        )

    def _command_in(self, tx: Transaction, message: Message, wanted: bool) -> str | None:
        if message.author.standing == "bot":
            return None
        if is_stop(message.text) or (is_cancel(message.text) and self._is_busy(tx, message)):
            attempt = tx.get(ATTEMPTS, message.place.session)
            is_operator = self._rules.is_operator(message.author)
            may_stop = attempt and attempt.may_be_stopped_by(message.author, is_operator)
            return "stop" if wanted or may_stop else None
        return self._router.command_in(message, to_bot=wanted)

    def _is_busy(self, tx: Transaction, message: Message) -> bool:
        attempt = tx.get(ATTEMPTS, message.place.session)
        if attempt:
            return not attempt.outcome
        return any(entry.wants_answer for entry in tx.read(inbox.INBOX.of(message.place.session)).values())

    def _rate_limit(self, message: Message) -> int:
        if message.place.platform == "terminal":
            return 0
        return MAX_BOT_TURNS_A_MINUTE if message.author.standing == "bot" else self._settings.bot_rate_limit

    def _queue_message(self, tx: Transaction, session: Session, message: Message) -> None:
        self.mark_seen(tx, message, "handled")
        inbox.add(tx, session, Entry(message, wants_answer=True))
        session.joined_at = min(session.joined_at, message.sent_at)
        session.bot_turns = session.bot_turns + 1 if message.author.standing == "bot" else 0
        session.save(tx)
        self._jobs.schedule(tx, turn_job(session.id))

    def _refuse(self, tx: Transaction, message: Message, notice: str, **values: object) -> FollowUp:
        self.mark_seen(tx, message, "handled")
        is_person = message.author.standing != "bot"
        should_tell = is_person and rate_limit.should_notify(tx, message.author.key)
        with speaking(self._rules.private_language(message.place, message.author)):
            return FollowUp(notice=tr(notice, **values) if should_tell else "")

    def mark_seen(self, tx: Transaction, message: Message, status: inbox.SeenStatus) -> None:
        tx.put(SEEN, seen_key(message), status, expires=clock.now() + self.seen_seconds)
