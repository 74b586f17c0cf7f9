"""Replaces long tool results with notes on them when a turn has read more than the window holds."""

import asyncio
import logging
from dataclasses import dataclass

from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage

from bots.agent import prompts, transcript
from bots.agent.budget import Budget
from bots.agent.context import TurnContext
from bots.i18n import tr, tr_plural
from bots.models.failures import ModelFailure
from bots.models.models import Models
from bots.models.prompt import Prompt
from bots.sessions.journal import Attempt, StoredCall
from memory.tokens import clip, count_tokens

log = logging.getLogger(__name__)

NOTES_PER_PAGE = 7  # The notes on this many results take the room of one page.
MIN_NOTES_TOKENS = 100


@dataclass
class CondensingFailure:
    """Once the model has failed to condense, this run of the turn only clips results."""

    has_failed: bool = False


class Condenser:
    def __init__(self, models: Models, budget: Budget) -> None:
        self._models = models
        self._page_tokens = budget.page
        self._notes_tokens = max(budget.page // NOTES_PER_PAGE, MIN_NOTES_TOKENS)

    async def fit(self, turn: TurnContext, scratchpad: list[AnyMessage], space: int) -> list[AnyMessage]:
        """Return the scratchpad, with as few results condensed as it takes to fit in `space` tokens."""
        if transcript.tokens_in(scratchpad) <= space:
            return scratchpad
        excess = transcript.tokens_in(_scratchpad(turn)) - space
        if not turn.state(CondensingFailure).has_failed:
            await asyncio.gather(*(self._condense(turn, call) for call in self._choose(turn, excess)))
        return _scratchpad(turn)

    def _choose(self, turn: TurnContext, excess: int) -> list[StoredCall]:
        """Choose the oldest pages first. Shorter results, such as a skill's instructions, give way last."""
        calls = turn.claim.attempt.calls
        whole = [(count_tokens(c.result.text), c) for c in calls if c.result and not c.result.condensed]
        chosen = []
        for size, call in sorted(whole, key=lambda each: each[0] < self._page_tokens // 2):
            if excess > 0 and size > 2 * self._notes_tokens:
                chosen.append(call)
                excess -= size - self._notes_tokens - count_tokens(transcript.CONDENSED_HEADING)
        return chosen

    async def _condense(self, turn: TurnContext, call: StoredCall) -> None:
        assert call.result
        request = clip(turn.question, turn.prompt_limit // 8)
        result = clip(call.result.text, turn.prompt_limit * 2 // 3)
        system = SystemMessage(prompts.CONDENSE_PROMPT.format(words=self._notes_tokens // 2))
        prompt = Prompt([system, HumanMessage(f"Request: {request}\n\nResult of {call.tool}:\n{result}")])
        notes = ""
        try:
            reply = await self._models.call(
                lambda model: model.answer(prompt), turn.scope, turn.channel.model
            )
            turn.tokens_used += reply.usage.total
            notes = reply.text.strip()
        except ModelFailure as failure:
            log.warning("could not condense a result of %s: %s", call.tool, failure.cause.name.lower())
        if not notes:
            turn.state(CondensingFailure).has_failed = True
            return

        def store(attempt: Attempt) -> None:
            for stored in attempt.calls:
                # A result that was withdrawn meanwhile no longer matches, so it gets no notes.
                if stored.result and stored == call:
                    stored.result.condensed = clip(notes, self._notes_tokens)

        await turn.record(store)


def _scratchpad(turn: TurnContext) -> list[AnyMessage]:
    return transcript.scratchpad_messages(turn.claim.attempt.steps, turn.added_texts)


def loss_notes(turn: TurnContext) -> list[str]:
    """Tell the reader what the model no longer had in front of it when it wrote the answer."""
    notes = []
    if count := sum(bool(call.result and call.result.condensed) for call in turn.claim.attempt.calls):
        notes.append(
            tr_plural(
                "I read more than I can hold at once, so I worked from my notes on {count} long result.",
                "I read more than I can hold at once, so I worked from my notes on {count} long results.",
                count,
            )
        )
    if turn.percent_clipped:
        notes.append(
            tr(
                "About {share} of what I read did not fit in my context window, so I may have missed things.",
                share=f"{turn.percent_clipped}%",
            )
        )
    return notes
