"""At the step limit, makes the model answer from what it has. The answer is never empty."""

from dataclasses import dataclass

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import ToolMessage

from bots.agent.middleware.base import CallModel, Middleware, Request, Response, message_of, turn_of
from bots.chat.markdown import as_code
from bots.i18n import tr, tr_plural
from bots.models.failures import Cause, ModelFailure
from bots.models.reply import ModelReply
from memory.tokens import clip


@dataclass
class EarlyEnd:
    """A feature sets the note in the turn's state to make the next step the last. The reply shows it."""

    note: str = ""


class StepLimitMiddleware(Middleware):
    def __init__(self, max_steps: int) -> None:
        self._max_steps = max_steps

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = turn_of(request)
        early_end = turn.state(EarlyEnd).note
        if not early_end and len(turn.claim.attempt.steps) < self._max_steps:
            return await handler(request.override(tools=[*turn.tools.schemas()]))

        last = next(each for each in reversed(request.messages) if isinstance(each, ToolMessage))
        try:
            answer = str(message_of(await handler(request.override(tools=[]))).text)
        except ModelFailure as failure:
            if failure.is_transient or failure.cause is Cause.FILTERED:  # The runner handles these.
                raise
            answer = ""
        at_limit = tr_plural(
            "I reached my limit of {count} step for one answer.",
            "I reached my limit of {count} steps for one answer.",
            self._max_steps,
        )
        turn.notes.append(early_end or at_limit)
        fallback = tr(
            "I could not finish. The last tool result was:\n{result}",
            result=as_code(clip(str(last.content), 200)),
        )
        return ModelResponse([ModelReply(content=answer or fallback)])
