"""Lets the model keep quiet where nobody addressed it: a help channel, an alert, a recurring check."""

from typing import cast

from langchain.agents.middleware import ModelResponse
from langchain_core.tools import tool

from bots.agent.context import TurnContext
from bots.agent.middleware.base import CallModel, Middleware, Request, Response, turn_of
from bots.models.reply import ModelReply
from bots.sessions.journal import Outcome
from bots.tools.context import ToolContext
from bots.turns.feature import Feature
from bots.turns.speaking import is_unaddressed


@tool
async def no_reply() -> str:
    """Post nothing, when nobody needs an answer: thanks, small talk, or a check that found all well."""
    return "Nothing is posted."


def _is_offered(context: ToolContext) -> bool:
    turn = cast(TurnContext, context)
    return is_unaddressed([entry for entry in turn.entries if entry.wants_answer], turn.channel)


no_reply.metadata = {"safe_to_repeat": True, "read_only": True, "offered": _is_offered, "progress": ""}


def _chose_silence(turn: TurnContext) -> bool:
    finished = (call for step in turn.claim.attempt.steps if step.is_finished for call in step.calls)
    return any(call.tool == no_reply.name and call.result and not call.result.failed for call in finished)


class SilenceMiddleware(Middleware):
    """Ends the turn after `no_reply`, with no further call of the model."""

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        if _chose_silence(turn_of(request)):
            return ModelResponse([ModelReply(content="")])
        return await handler(request)


async def _post_nothing(turn: TurnContext, outcome: Outcome) -> None:
    if _chose_silence(turn) and not outcome.mentions:  # A hand-over in the same step is still posted.
        outcome.text, outcome.answer = "", "(I stayed silent.)"


def feature() -> Feature:
    return Feature(tools=[no_reply], middleware=[SilenceMiddleware()], finish=_post_nothing)
