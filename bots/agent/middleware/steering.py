"""Before each step but the first, looks for messages that the asker has added meanwhile."""

from bots.agent.middleware.base import CallModel, Middleware, Request, Response, turn_of
from bots.sessions.steering import Steered, can_be_steered, steering_keys, take_steering


class SteeringMiddleware(Middleware):
    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        claim = turn_of(request).claim
        if can_be_steered(claim.attempt):
            added = await claim.transact(lambda tx: steering_keys(tx, claim.attempt))
            if added:
                await claim.update(take_steering)
                raise Steered
        return await handler(request)
