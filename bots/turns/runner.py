"""Takes a session's next turn: inbox, agent, reply, commit."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from bots import metrics
from bots.agent import transcript
from bots.agent.agent import Agent
from bots.agent.context import Progress
from bots.chat import Platform, PlatformUnavailable
from bots.features.approvals.middleware import Parked
from bots.jobs.scheduler import Lease
from bots.models.failures import ModelFailure
from bots.sessions.journal import RETRY_OFFERS, Claim, RetryOffer, Superseded
from bots.turns import outcomes
from bots.turns.catch_up import CatchUp
from bots.turns.context_builder import ContextBuilder
from bots.turns.lifecycle import CrashedBefore, StartedTurn, TurnLifecycle, Unread, heading
from bots.turns.reply import Reply
from memory.store import Store, StoreUnavailable, Transaction

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.4  # how soon a stop or a clear, in any process, ends the turn


@dataclass
class Runner:
    store: Store
    lifecycle: TurnLifecycle
    catch_up: CatchUp
    context_builder: ContextBuilder
    agent: Agent
    platforms: Mapping[str, Platform]
    keep_tool_details: bool
    _one_suspect: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    async def take_turn(self, lease: Lease) -> None:
        try:
            await self._take_turn(lease, alone=False)
        except CrashedBefore:
            async with self._one_suspect:
                await self._take_turn(lease, alone=True)

    async def _take_turn(self, lease: Lease, *, alone: bool) -> None:
        note = ""
        while isinstance(
            begun := await self.store.atransact(lambda tx: self.lifecycle.begin(tx, lease, alone=alone)),
            Unread,
        ):
            note = await self.catch_up.read_session(begun.session, begun.gap, lease)
        if begun is None:
            return
        claim = Claim(self.store, begun.attempt)
        try:
            await _while_claimed(claim, self._run(begun, claim, note))
        except (PlatformUnavailable, StoreUnavailable, asyncio.CancelledError):
            # No fault of the message's, so it does not count as a crash.
            with suppress(StoreUnavailable, Superseded):
                await self.store.atransact(lambda tx: _hand_back(tx, claim, crashes=0))
            raise
        except Exception:
            # It counts double: unlike the death of a process, this is surely the turn's own doing.
            with suppress(StoreUnavailable, Superseded):
                await self.store.atransact(lambda tx: _hand_back(tx, claim, crashes=2))
            raise

    async def _run(self, begun: StartedTurn, claim: Claim, note: str) -> None:
        platform = self.platforms[begun.session.place.platform]
        reply = Reply(platform, claim, begun.asked)
        if not claim.attempt.outcome:
            progress = Progress()
            reply.stream(progress)
            try:
                await self._answer(begun, claim, platform, progress, note)
            except Parked:
                pass
            finally:
                await reply.stop_streaming()

        if outcome := claim.attempt.outcome:
            is_delivered = await reply.finish(
                outcomes.final_card(claim.attempt), outcome.files, outcome.notes
            )
            await claim.patiently(lambda tx: self.lifecycle.commit(tx, claim))
            metrics.TURNS.labels(platform.name, outcome.label if is_delivered else "undelivered").inc()
            level = logging.ERROR if outcome.label == "set aside" else logging.INFO
            log.log(level, "turn %s after %.2f s", outcome.label, time.time() - claim.attempt.started_at)
        else:
            await reply.finish(outcomes.approval_card(claim.attempt))
            await claim.update(self.lifecycle.park)

    async def _answer(
        self, begun: StartedTurn, claim: Claim, platform: Platform, progress: Progress, note: str
    ) -> None:
        turn = await self.context_builder.prepare(begun, claim, platform, progress)
        question, was_clipped = transcript.question(
            [entry.said() for entry in begun.entries], self.agent.budget
        )
        if note:
            turn.notes.append(note)
        if was_clipped:
            turn.notes.append("That was too long for me, so I read only its start and its end.")
        try:
            answer = await self.agent.answer(turn, begun.history, question)
            outcome = outcomes.answered(turn, answer, keep_tool_details=self.keep_tool_details)
        except ModelFailure as failure:
            outcome = outcomes.failed(turn, failure)
        outcome.text = heading(begun.asked[-1]) + outcome.text
        if outcome.blocks:
            offer = RetryOffer(claim.attempt.to, outcome.blocks)
            await claim.update(
                lambda tx, attempt: tx.put(RETRY_OFFERS, attempt.id, offer, expires=time.time() + 86_400)
            )
        await turn.record(lambda attempt: setattr(attempt, "outcome", outcome))


async def _while_claimed(claim: Claim, work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=WATCH_SECONDS))[0]:
            with suppress(StoreUnavailable):
                if await claim.store.atransact(claim.is_taken):
                    raise Superseded
        task.result()
    finally:
        if not task.done():
            task.cancel()
            await asyncio.wait([task], timeout=5)


def _hand_back(tx: Transaction, claim: Claim, crashes: int) -> None:
    attempt = claim.verify(tx)
    attempt.crashes += crashes
    attempt.running = False
    attempt.save(tx)
