"""Ends the tool calls of a turn whose model keeps repeating a blocked call."""

from collections import Counter
from collections.abc import Sequence

from bots.agent.middleware.base import CallModel, Middleware, Request, Response, turn_of
from bots.agent.middleware.step_limit import EarlyEnd
from bots.features.blocks.verdicts import last_verdicts
from bots.i18n import tr
from bots.sessions.journal import Step

MAX_BLOCKS = 3  # In recorded runs, a call that was blocked this often never worked.


class LoopMiddleware(Middleware):
    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = turn_of(request)
        if is_looping(turn.claim.attempt.steps):
            turn.state(EarlyEnd).note = tr("I stopped using tools, because I kept repeating a blocked call.")
        return await handler(request)


def is_looping(steps: Sequence[Step]) -> bool:
    """Whether one call was blocked in three steps. Twins in one step count once, as they got no warning."""
    blocks: Counter[str] = Counter()
    for step in steps:
        for call, about in last_verdicts(step.calls).items():
            verdict = about.get("verdict")
            # A first try that is held repeats an earlier turn's failure, so it counts as a block does.
            blocks[call] += verdict == "block" or (verdict == "hold" and call not in blocks)
    return max(blocks.values(), default=0) >= MAX_BLOCKS
