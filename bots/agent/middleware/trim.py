"""After a final answer, drops the oldest whole turns if the history is over its budget."""

from typing import Any

from langchain.agents.middleware import AgentState
from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage
from langgraph.runtime import Runtime

from bots import logs
from bots.agent import transcript
from bots.agent.budget import Budget
from bots.agent.context import TurnContext
from bots.agent.middleware.base import Middleware


class TrimMiddleware(Middleware):
    def __init__(self, budget: Budget) -> None:
        self._budget = budget

    def may_trim(self, messages: list[AnyMessage]) -> bool:
        """Whether any answer to these messages, however long, could put the history over its budget."""
        history, question, _ = transcript.split_messages(messages)
        tokens = sum(map(transcript.tokens_in, [*history, [question]])) + self._budget.history // 2
        return not self._budget.fits_history(tokens, len(history) + 1)

    async def aafter_model(
        self, state: AgentState[Any], runtime: Runtime[TurnContext]
    ) -> dict[str, Any] | None:
        answer = state["messages"][-1]
        if not isinstance(answer, AIMessage) or answer.tool_calls:
            return None
        history, question, _ = transcript.split_messages(state["messages"])
        turns = [turn for turn in history if not turn[0].response_metadata["dropped"]]
        sizes = [transcript.tokens_in(turn) for turn in turns]
        newest = [min(transcript.tokens_in([each]), self._budget.history // 2) for each in (question, answer)]
        before = tokens = sum(sizes) + sum(newest)
        if self._budget.fits_history(tokens, len(turns) + 1):
            return None
        # We trim to half the budget, so the cached prompt prefix rarely changes. The newest turn stays.
        count = 0
        while count < len(turns) and not self._budget.fits_history(tokens, len(turns) + 1 - count, share=0.5):
            tokens -= sizes[count]
            count += 1
        logs.prompts.debug("===== trim: dropped %d turns, from %d tokens to %d =====", count, before, tokens)
        return {"messages": [RemoveMessage(id=str(message.id)) for turn in turns[:count] for message in turn]}
