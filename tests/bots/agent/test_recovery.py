from types import SimpleNamespace

import pytest
from langchain.agents.middleware import ModelRequest, ModelResponse

from bots.agent.middleware.recovery import RecoveryMiddleware
from bots.models.failures import Cause, ModelFailure
from bots.models.reply import ModelReply
from bots.sessions.journal import Step


async def recover(*outcomes, earlier=""):
    """The last text, and the room that the prompt had for it."""
    attempt = SimpleNamespace(steps=[Step(earlier, [])])
    turn = SimpleNamespace(
        images=[], notes=[], prompt_limit=900, prompt_size=900, claim=SimpleNamespace(attempt=attempt)
    )
    turn.state = lambda kind: kind()
    remaining = iter(outcomes)

    async def handler(request):
        if isinstance(outcome := next(remaining), Exception):
            raise outcome
        return ModelResponse([ModelReply(outcome)])

    request = ModelRequest(model=None, messages=[], runtime=SimpleNamespace(context=turn))
    return (await RecoveryMiddleware().awrap_model_call(request, handler)).result[0].text, turn.prompt_limit


def outage_with_a_small_fallback():
    failure = ModelFailure(Cause.OUTAGE)
    failure.fallback_failure = ModelFailure(Cause.OVERFLOW)
    return failure


async def test_an_empty_last_message_will_do_only_after_an_answer():
    assert await recover("", "Asked again.", earlier="Nine.") == ("", 900)
    assert await recover("", "Asked again.") == ("Asked again.", 900)


async def test_the_prompt_shrinks_for_the_fallback():
    assert await recover(outage_with_a_small_fallback(), "Fits.") == ("Fits.", 600)


async def test_if_it_cannot_the_turn_still_waits_for_the_main_model():
    with pytest.raises(ModelFailure) as raised:
        await recover(outage_with_a_small_fallback(), ModelFailure(Cause.OVERFLOW))
    assert raised.value.is_transient
