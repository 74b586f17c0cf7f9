"""Ends the tool calls of a turn whose model keeps repeating a call that gets nowhere."""

from collections import Counter
from collections.abc import Callable, Sequence

from bots.agent.middleware.base import CallModel, Middleware, Request, Response, turn_of
from bots.agent.middleware.step_limit import EarlyEnd
from bots.features.blocks.verdicts import last_verdicts
from bots.i18n import tr
from bots.sessions.journal import Step

MAX_BLOCKS = 3  # In recorded runs, a call that was blocked this often never worked.
MAX_SAME_STEPS = 4  # This is as many as a first failure and its blocks.


class LoopMiddleware(Middleware):
    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = turn_of(request)
        steps = turn.claim.attempt.steps
        if is_looping(steps):
            turn.state(EarlyEnd).note = tr("I stopped using tools, because I kept repeating a blocked call.")
        elif is_stuck(steps, turn.tools.is_built_in):
            turn.state(EarlyEnd).note = tr("I stopped using tools, because I kept repeating the same call.")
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


def is_stuck(steps: Sequence[Step], is_built_in: Callable[[str], bool]) -> bool:
    """Whether the last steps were all the same, and failed in a way that the gatekeeper does not see.

    It sees no call to an unknown tool or with broken arguments, and a built-in tool refuses in an ordinary
    result. Any other tool may be polled until its result changes, so only its failures count.
    """
    recent = steps[-MAX_SAME_STEPS:]
    if len(recent) < MAX_SAME_STEPS or not all(step.is_finished for step in recent):
        return False
    first, *others = (
        [(call.tool, call.arguments, call.result.text) for call in step.calls if call.result]
        for step in recent
    )
    return all(each == first for each in others) and all(
        is_built_in(call.tool) or (call.result and call.result.failed) for call in recent[-1].calls
    )
