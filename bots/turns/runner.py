"""Takes a session's next turn: inbox, agent, reply, commit."""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from bots import clock, metrics
from bots.agent.agent import Agent, Answer
from bots.agent.context import TurnContext
from bots.agent.progress import Progress
from bots.chat import Card, Message, Platform, PlatformUnavailable
from bots.i18n import speaking, tr, translated
from bots.jobs.queue import Superseded
from bots.jobs.scheduler import Handler, Lease
from bots.models.failures import ModelFailure
from bots.sessions.identity import belongs_to_another
from bots.sessions.inbox import Entry
from bots.sessions.journal import Attempt, Claim, Parked
from bots.sessions.steering import Steered
from bots.turns import outage, outcomes
from bots.turns.catch_up import CatchUp
from bots.turns.context_builder import ContextBuilder
from bots.turns.feature import Core, Feature
from bots.turns.lifecycle import (
    CrashedBefore,
    NeedsCatchUp,
    NeedsRecheck,
    StartedTurn,
    TurnLifecycle,
)
from bots.turns.reply import Reply, stop_buttons
from bots.turns.speaking import is_unaddressed
from bots.turns.tasks import reminder_heading
from memory.store import StoreUnavailable, Transaction

log = logging.getLogger(__name__)

LATE_ANSWER_SECONDS = 60
WRONG_BOT_RETRY_SECONDS = 60
CLAIM_POLL_SECONDS = 0.4  # how soon a stop or a clear, in any process, ends the turn


class Runner:
    def __init__(self, core: Core, catch_up: CatchUp, features: Sequence[Feature]) -> None:
        self.store = core.store
        self.platforms = core.platforms
        self.catch_up = catch_up
        self.lifecycle = TurnLifecycle(core, features)
        self.context_builder = ContextBuilder(core, features)
        middleware = [layer for each in features for layer in each.middleware]
        self.agent = Agent(core.settings, core.models, core.toolbox, core.credentials, middleware)
        self.keep_tool_details = core.settings.bot_keep_tool_details
        self._jobs = core.jobs
        self._rules = core.rules
        self._recheck = core.recheck
        self._outage_seconds = core.settings.bot_outage_seconds
        self._finishers = [each.finish for each in features if each.finish]
        self._cards = [each.card for each in features if each.card]
        self._started_at = clock.now()
        self._crashed_turn_lock = asyncio.Lock()

    def open_turn(self, tx: Transaction, lease: Lease) -> Handler:
        """Begin the turn in the commit that takes its lease, if possible. Return the job's handler."""
        begun = self.lifecycle.begin(tx, lease, alone=False)
        return partial(self._run_claimed, begun) if isinstance(begun, StartedTurn) else self.take_turn

    async def take_turn(self, lease: Lease) -> None:
        try:
            await self._take_turn(lease, alone=False)
        except CrashedBefore:
            async with self._crashed_turn_lock:
                await self._take_turn(lease, alone=True)

    async def _take_turn(self, lease: Lease, *, alone: bool) -> None:
        note, is_checked = "", False
        while True:
            begin = partial(self.lifecycle.begin, lease=lease, alone=alone, is_checked=is_checked)
            begun = await self.store.atransact(begin)
            if isinstance(begun, NeedsRecheck):
                await self._recheck.sync_session(lease.job.subject, lease)
                is_checked = True
            elif isinstance(begun, NeedsCatchUp):
                note = await self.catch_up.read_session(begun.session, begun.gap, lease)
            else:
                break
        if begun:
            await self._run_claimed(begun, lease, note)

    async def _run_claimed(self, begun: StartedTurn, lease: Lease, note: str = "") -> None:
        claim = Claim(self.store, begun.attempt)
        try:
            with speaking(self._rules.language(begun.attempt.to.place, begun.attempt.to.author)):
                await _while_claimed(claim, self._run(begun, claim, lease, note))
        except (PlatformUnavailable, StoreUnavailable, asyncio.CancelledError):
            # The message did not cause this, so it does not count as a crash.
            with suppress(StoreUnavailable, Superseded):
                await self.store.atransact(lambda tx: _release_attempt(tx, claim, crashes=0))
            raise
        except Exception:
            # An exception counts double: unlike the death of a process, it certainly comes from this turn.
            with suppress(StoreUnavailable, Superseded):
                await self.store.atransact(lambda tx: _release_attempt(tx, claim, crashes=2))
            raise

    async def _run(self, begun: StartedTurn, claim: Claim, lease: Lease, note: str) -> None:
        platform = self.platforms[begun.session.place.platform]
        if await self._is_for_another_bot(platform, claim.attempt.to):
            await claim.update(partial(self.lifecycle.postpone, until=clock.now() + WRONG_BOT_RETRY_SECONDS))
            return
        reply = Reply(platform, claim, begun.asked)
        has_waited = claim.attempt.waiting_since is not None
        if not claim.attempt.outcome:
            progress, channel = Progress(), self._rules.channel(begun.attempt.to.place)
            may_stay_silent = is_unaddressed(begun.asked, channel)
            is_alert = may_stay_silent and begun.attempt.to.author.standing == "bot"
            # Nobody waits for the answer to an alert, and a reminder must be a new post.
            if not (is_alert or begun.asked[-1].task):
                reply.stream(progress, may_stay_silent=may_stay_silent)
            try:
                await self._answer(begun, claim, platform, progress, note)
                if reply.is_writing:  # a slow draft must not keep the outcome out of the store
                    await claim.check()
            except Parked:
                pass
            finally:
                await reply.stop_streaming()

        if outcome := claim.attempt.outcome:
            is_delivered = await reply.finish(self._reply_card(claim.attempt), outcome.files, outcome.notes)
            await claim.transact(lambda tx: self._commit(tx, claim, lease))
            metrics.TURNS.labels(platform.name, outcome.label if is_delivered else "undelivered").inc()
            level = logging.ERROR if outcome.label == "set aside" else logging.INFO
            log.log(level, "turn %s after %.2f s", outcome.label, clock.now() - claim.attempt.started_at)
        elif claim.attempt.retry_at:
            if reply.has_written or not has_waited:
                await self._post_outage_notice(begun, reply)
            await claim.update(self.lifecycle.postpone)
        else:
            await reply.finish(self._reply_card(claim.attempt))
            await claim.update(self.lifecycle.park)

    async def _is_for_another_bot(self, platform: Platform, to: Message) -> bool:
        """Whether an old message is out of reach because the token is another bot's. Its turn then waits."""
        return (
            to.sent_at < self._started_at
            and await self.store.atransact(lambda tx: belongs_to_another(tx, platform.name, platform.own_id))
            and not await platform.access.is_present(to.place, to.author)
        )

    def _commit(self, tx: Transaction, claim: Claim, lease: Lease) -> None:
        self.lifecycle.commit(tx, claim)
        # The turn stands even if its lease ran out, as only the fence can undo it.
        with suppress(Superseded):
            lease.release(tx, self._jobs)

    async def _post_outage_notice(self, begun: StartedTurn, reply: Reply) -> None:
        last = begun.asked[-1]
        if not (last.is_recurring or last.message.author.standing == "bot"):
            # A reminder's own words need no model, so they come on time.
            owner = (last.message.author.id,) if last.task else ()
            await reply.finish(
                Card(reminder_heading(last) + tr(outage.WAITING_NOTICE), stop_buttons(), mentions=owner)
            )

    def _reply_card(self, attempt: Attempt) -> Card:
        outcome = attempt.outcome
        card = Card(outcome.text, mentions=tuple(outcome.mentions)) if outcome else Card("")
        if outcome and outcome.label in ("stopped", "set aside"):
            # These were written outside the turn, where its language was not known.
            card = replace(card, text=translated(card.text))
        for change in self._cards:
            card = change(attempt, card)
        return card

    async def _answer(
        self, begun: StartedTurn, claim: Claim, platform: Platform, progress: Progress, note: str
    ) -> None:
        resumed_at = clock.now()
        turn = await self.context_builder.prepare(begun, claim, platform, progress)
        turn.notes += filter(None, [translated(note), *(entry.note for entry in begun.asked)])
        try:
            while (answer := await self._answer_unless_steered(turn)) is None:
                # Features prepare the turn again, so that the new message's files and facts are there.
                begun = await claim.transact(partial(self.lifecycle.read_again, claim=claim))
                turn = await self.context_builder.prepare(begun, claim, platform, progress, before=turn)
            outcome = outcomes.answer_outcome(turn, answer, keep_tool_details=self.keep_tool_details)
        except ModelFailure as failure:
            retry = partial(outage.schedule_retry, failure=failure, max_seconds=self._outage_seconds)
            await claim.update(retry)
            if claim.attempt.retry_at:
                return
            outcome = outcomes.failure_outcome(failure, claim.attempt.calls)
        for finish in self._finishers:
            await finish(turn, outcome)
        if outcome.text or outcome.mentions:  # With neither, the model has chosen silence.
            outcomes.add_notes_and_files(turn, outcome)
            heading = reminder_heading(begun.asked[-1], is_answered=outcome.label != "failed")
            outcome.text = heading + outcome.text
            if _must_notify(begun.asked[-1], claim.attempt, resumed_at):
                outcome.mentions.insert(0, turn.person.id)
        turn.conclude(outcome)

    async def _answer_unless_steered(self, turn: TurnContext) -> Answer | None:
        try:
            return await self.agent.answer(turn)
        except Steered:
            return None


def _must_notify(asked: Entry, attempt: Attempt, resumed_at: float) -> bool:
    """Whether to mention the asker: for a reminder, or an answer delayed by an outage or an approver."""
    if asked.is_digest:
        return False
    began_at = resumed_at if any(call.decision for call in attempt.calls) else attempt.started_at
    held_up_until = clock.now() if attempt.waiting_since else began_at
    is_late = held_up_until - max(asked.arrived_at, attempt.asker_decided_at) > LATE_ANSWER_SECONDS
    return bool(asked.task) or (is_late and asked.message.author.standing != "bot")


async def _while_claimed(claim: Claim, work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=CLAIM_POLL_SECONDS))[0]:
            with suppress(StoreUnavailable):
                if await claim.store.atransact(claim.is_taken):
                    raise Superseded
        task.result()
    finally:
        if not task.done():
            task.cancel()
            await asyncio.wait([task], timeout=5)


def _release_attempt(tx: Transaction, claim: Claim, crashes: int) -> None:
    attempt = claim.flush_into(tx)
    attempt.crashes += crashes
    attempt.running = False
    attempt.save(tx)
