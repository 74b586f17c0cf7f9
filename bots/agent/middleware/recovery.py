"""Asks the model again, differently, when it could not handle the request as it was."""

from bots.agent.middleware.base import CallModel, Middleware, Request, Response, message_of, turn_of
from bots.agent.middleware.step_limit import EarlyEnd
from bots.i18n import tr
from bots.models.failures import Cause, ModelFailure


class RecoveryMiddleware(Middleware):
    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        # A model that was stopped in a loop gets no second try at an answer.
        was_empty = bool(turn_of(request).state(EarlyEnd).note)
        # This keeps the main model's error while we adapt to the fallback.
        outage: ModelFailure | None = None
        while True:
            try:
                response = await handler(request)
            except ModelFailure as failure:
                outage = failure if failure.fallback_failure else outage
                if adapted := _simpler_request(request, failure.fallback_failure or failure):
                    request = adapted
                    continue
                raise (outage if outage and failure.cause is Cause.OVERFLOW else failure) from None
            reply = message_of(response)
            # A model that gave its answer beside a tool call may have nothing to add.
            has_answered = any(step.text for step in turn_of(request).claim.attempt.steps)
            if reply.content or reply.tool_calls or has_answered:
                return response
            if reply.finish_reason == "length":
                raise ModelFailure(Cause.CUT_OFF)
            if was_empty:
                raise ModelFailure(Cause.EMPTY)
            was_empty = True


def _simpler_request(request: Request, failure: ModelFailure) -> Request | None:
    """Return a request that asks less of the model, or None if that would not help."""
    turn = turn_of(request)
    if failure.cause is Cause.NO_TOOLS and request.tools:
        turn.tools.hide(turn.tools)
        turn.notes.append(tr("This model cannot use tools, so I answered without them."))
        return request.override(tools=[])
    if 0 < failure.prompt_limit < turn.prompt_limit:
        turn.prompt_limit = failure.prompt_limit
        return request
    if turn.images and failure.cause in (Cause.NO_IMAGES, Cause.REJECTED, Cause.OVERFLOW):
        turn.images.clear()
        turn.notes.append(tr("The model could not take the images, so I answered without them."))
        return request
    if failure.cause is Cause.OVERFLOW and turn.prompt_size:
        # The loop ends when PromptMiddleware cannot shrink further: it then raises with a size of 0.
        turn.prompt_limit, turn.prompt_size = turn.prompt_size * 2 // 3, 0
        return request
    return None
