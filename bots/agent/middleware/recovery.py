"""Asks the model again, differently, when it could not handle the request as it was."""

from bots.agent.middleware.base import CallModel, Middleware, Request, Response, message_of, turn_of
from bots.models.failures import Cause, ModelFailure


class RecoveryMiddleware(Middleware):
    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = turn_of(request)
        was_empty = False
        while True:
            try:
                response = await handler(request)
            except ModelFailure as failure:
                if failure.cause is Cause.NO_TOOLS and request.tools:
                    turn.schemas = []
                    request = request.override(tools=[])
                    turn.notes.append("This model cannot use tools, so I answered without them.")
                elif turn.images and failure.cause in (Cause.NO_IMAGES, Cause.REJECTED, Cause.OVERFLOW):
                    turn.images = []
                    turn.notes.append("The model could not take the images, so I answered without them.")
                elif failure.cause is Cause.OVERFLOW and turn.sent:
                    # The prompt itself gives up, with nothing sent, once it cannot shrink further.
                    turn.room, turn.sent = turn.sent * 2 // 3, 0
                else:
                    raise
                continue
            if message_of(response).content or message_of(response).tool_calls:
                return response
            if message_of(response).response_metadata["finish_reason"] == "length":
                raise ModelFailure(Cause.CUT_OFF)
            if was_empty:
                raise ModelFailure(Cause.EMPTY)
            was_empty = True
