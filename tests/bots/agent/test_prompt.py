"""Whatever the history and the scratchpad hold, a request is well formed and inside the window."""

import random
from types import SimpleNamespace

import pytest
from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, HumanMessage, convert_to_openai_messages

from bots.agent import transcript
from bots.agent.budget import Budget
from bots.agent.middleware.prompt import PromptMiddleware
from bots.agent.middleware.trim import TrimMiddleware
from bots.rules import ChannelRules, Rules
from bots.sessions.journal import Step, StoredCall, StoredResult
from bots.settings import Settings
from bots.tools.toolbox import Toolbox, TurnTools
from memory.history import Said, Turn
from tests.doubles.model import Request, problems_in

TOOLS = [{"type": "function", "function": {"name": "tool"}}]


def words(rng):
    return rng.choice(["ok ", "图书馆今天关门。", "x1 = f(2);"]) * rng.choice([1, 5, 50, 5000])


def conversation(rng, budget, steps):
    turns = {
        n: Turn([Said(str(n), "p", "Ada", words(rng), 0)], rng.choice(["", words(rng)]), 0)
        for n in range(rng.randrange(12))
    }
    scratchpad = [
        Step(
            "",
            [
                StoredCall(f"c{n}{m}", "tool", {"text": words(rng)}, result=StoredResult(words(rng)))
                for m in range(rng.randint(1, 2))
            ],
        )
        for n in range(steps)
    ]
    question = HumanMessage(f"Ada: the question {words(rng)}", id=transcript.CURRENT_MESSAGE_ID)
    return [
        *transcript.history_messages(turns, budget),
        question,
        *transcript.scratchpad_messages(scratchpad),
    ]


def turn_within(budget):
    return SimpleNamespace(
        summary="They met.",
        channel=ChannelRules(),
        images=[],
        tools=TurnTools(Toolbox(Rules(Settings()))),
        notes=[],
        background="",
        prompt_limit=budget.prompt,
        timezone="UTC",
        claim=SimpleNamespace(attempt=SimpleNamespace(started_at=0)),
    )


async def sent_for(request, budget):
    async def as_sent(request):
        messages = convert_to_openai_messages([request.system_message, *request.messages])
        return Request({"messages": messages, "tools": request.tools or None})

    return await PromptMiddleware("You are Pip", budget).awrap_model_call(request, as_sent)


@pytest.mark.parametrize("seed", range(30))
async def test_a_request_keeps_its_system_prompt_its_question_and_whole_calls(seed):
    rng = random.Random(seed)
    budget = Budget(
        Settings(bot_context_tokens=4000, bot_model_params={"max_tokens": 500}, bot_history_messages=seed % 7)
    )
    turn = turn_within(budget)
    request = ModelRequest(
        model=None,
        messages=conversation(rng, budget, rng.randrange(9)),
        runtime=SimpleNamespace(context=turn),
        tools=TOOLS[: seed % 3],
    )
    sent = await sent_for(request, budget)
    assert list(problems_in(sent)) == []
    assert sent.tokens <= 3500
    assert sent.system.startswith("You are Pip")
    assert "the question" in sent.last_user


async def test_a_tool_too_large_for_the_window_is_left_out():
    huge = {"type": "function", "function": {"name": "huge", "description": "word " * 5000}}
    budget = Budget(Settings(bot_context_tokens=4000))
    turn = turn_within(budget)
    messages = [HumanMessage("Ada: hi", id=transcript.CURRENT_MESSAGE_ID)]
    request = ModelRequest(
        model=None, messages=messages, runtime=SimpleNamespace(context=turn), tools=[huge, *TOOLS]
    )
    assert (await sent_for(request, budget)).tool_names == ["tool"]
    assert "did not fit" in turn.notes[0]


@pytest.mark.parametrize("history_messages", [0, 6])
async def test_the_trim_is_left_out_only_while_no_answer_could_need_it(history_messages):
    trim = TrimMiddleware(Budget(Settings(bot_history_tokens=500, bot_history_messages=history_messages)))
    messages, verdicts = [HumanMessage("Ada: hi", id=transcript.CURRENT_MESSAGE_ID)], set()
    for number in range(20):
        update = await trim.aafter_model({"messages": [*messages, AIMessage("word " * 1000)]}, None)
        verdicts.add((trim.may_trim(messages), bool(update)))
        marks = {"id": str(number), "response_metadata": {"dropped": False}}
        messages[:0] = [HumanMessage("Ada: and then?", **marks), AIMessage("It went well.", **marks)]
    assert verdicts == {(False, False), (True, True)}


@pytest.mark.parametrize("seed", range(30))
async def test_the_trim_drops_the_oldest_whole_turns_and_only_over_the_budget(seed):
    rng = random.Random(seed)
    budget = Budget(Settings(bot_history_tokens=rng.choice([500, 8000]), bot_history_messages=seed % 7))
    *history, _ = conversation(rng, budget, steps=0)
    last = [HumanMessage("Ada: hi", id=transcript.CURRENT_MESSAGE_ID), AIMessage("Hello.")]
    update = await TrimMiddleware(budget).aafter_model({"messages": history + last}, None)

    removed = [message.id for message in update["messages"]] if update else []
    kept = history[len(removed) :] + last
    assert removed == [message.id for message in history[: len(removed)]]
    assert len(removed) % 2 == 0
    if budget.fits_history(transcript.tokens_in(history + last), len(history) // 2 + 1):
        assert not removed
    else:
        assert kept == last or budget.fits_history(transcript.tokens_in(kept), len(kept) // 2, share=0.5)
