"""Folds trimmed turns into a session's running summary."""

from collections.abc import Sequence

from bots.agent import prompts
from bots.agent.budget import Budget
from bots.models.failures import Cause, ModelFailure
from bots.models.models import Models
from memory.tokens import clip, count_tokens


class Summariser:
    def __init__(self, models: Models, budget: Budget) -> None:
        self._models = models
        self._tokens = budget.summary

    async def __call__(self, summary: str, transcript: Sequence[str]) -> str:
        messages = "\n".join(transcript)
        try:
            folded = await self._models.complete(
                prompts.SUMMARY.format(words=self._tokens // 2),
                f"Summary so far:\n{summary or '(none)'}\n\nNew messages:\n{messages}",
            )
        except ModelFailure as failure:
            if failure.cause not in (Cause.FILTERED, Cause.OVERFLOW, Cause.CUT_OFF):
                raise
            # Asking again would not help, and an excerpt forgets less than nothing at all.
            folded = clip(summary, self._tokens * 3 // 4)
            folded = f"{folded}\n{clip(messages, self._tokens - count_tokens(folded) - 2)}".strip()
        if not folded:
            raise ModelFailure(Cause.EMPTY)
        return clip(folded, self._tokens)
