"""`twiceshy chat`, piped, which is also the quickest way through a long history."""

import json
import re

import pytest

from memory.tokens import count_tokens
from tests.doubles.bot import Bot
from tests.doubles.model import ModelDouble, call
from tests.end_to_end.world import TOOLS, is_summary, is_turn, said


@pytest.fixture
async def model():
    async with ModelDouble() as model:
        yield model
        assert model.refusals == []


def keeping_names(request):
    """Summarises as a model would: it can keep only what it is shown."""
    if is_summary(request):
        return "\n".join(dict.fromkeys(re.findall(r"my name is \w+", request.last_user))) or "Small talk."
    return "That is worth a sentence or two of polite reply."


def spoken(request):
    return [message["content"] for message in request.messages[1:-1]]


async def test_a_name_survives_200_turns_on_500_tokens_and_prompts_stay_bounded(tmp_path, model):
    model.script = keeping_names
    bot = Bot(tmp_path, model, BOT_HISTORY_TOKENS=500, BOT_LONG_TERM_MEMORY="false")
    lines = [
        "my name is Zephyrine",
        *(f"this is filler line number {n}" for n in range(200)),
        "who am I?",
        "/memory show",
    ]
    result = await bot.run("chat", stdin="\n".join(lines))

    turns = [request for request in model.requests if is_turn(request)]
    assert len(turns) == 202
    assert "Zephyrine" in turns[-1].system
    assert "number 100" not in turns[-1].text
    # The bound in docs/memory.md: a first prompt, twice the budget, and a summary of half of it.
    assert max(request.tokens for request in turns) <= turns[0].tokens + 2.5 * 500
    assert re.search(r"Summary.*Zephyrine.*who am I.*using \d+ of 500 tokens", result.stdout, re.DOTALL)


async def test_cjk_history_stays_inside_the_budget_and_the_window(tmp_path, model):
    model.context_window = 4000
    settings = {
        "BOT_HISTORY_TOKENS": 1000,
        "BOT_CONTEXT_TOKENS": 4000,
        "BOT_MODEL_PARAMS": '{"max_tokens": 500}',
    }
    huge = call("work", label="huge", result="z ", times=50_000)
    model.script = lambda r: huge if "dump" in said(r) and is_turn(r) and not r.tool_results else "好"
    lines = [*(f"{n}" + "图书馆今天关门。" * 12 for n in range(30)), "dump", "hi"]
    result = await Bot(tmp_path, model, BOT_TOOLS=TOOLS, **settings).run("chat", stdin="\n".join(lines))

    assert result.stdout.split() == ["好"] * 32
    assert {request.body["max_tokens"] for request in model.requests} == {500}
    last = [request for request in model.requests if is_turn(request)][-1]
    assert sum(map(len, spoken(last))) <= 1000 + 100
    assert "29图书馆" in last.text


async def test_a_session_resumes_by_name_from_either_store(tmp_path, model, store_options):
    bot = Bot(tmp_path, model, REDIS_URL=store_options.get("redis_url"))
    first = await bot.run("chat", "--session", "trip", stdin="\ufeffI fly to Oslo\r\n\r\n")
    assert (first.returncode, first.stdout, first.stderr) == (0, "OK\n", "")
    last = await bot.run(
        "chat", "--session", "trip", "--debug-prompts", stdin="where to?\n/MEMORY Reset\nand now?"
    )

    _, resumed, cleared = model.requests
    assert "Oslo" in resumed.text
    assert "Oslo" not in cleared.text
    sections = re.findall(r"--- (\w+) ---", last.stderr)
    assert sections == ["system", "history", "user", "scratchpad", "tools"] * 2
    assert all(message["content"] in last.stderr for message in resumed.messages)


async def test_settings_shape_the_prompt_the_tools_and_the_history(tmp_path, model):
    model.script = lambda r: (
        call("run_python", code="6*7") if said(r).endswith("sum") and not r.tool_results else "OK"
    )
    bot = Bot(
        tmp_path,
        model,
        BOT_SYSTEM_PROMPT="You are Pip {and braces}",
        BOT_DISABLED_TOOLS="fetch_url, current_time",
        BOT_KEEP_TOOL_DETAILS="yes",
        BOT_HISTORY_MESSAGES=4,
    )
    result = await bot.run("chat", "--debug-prompts", stdin="sum\ntwo\nthree\n")

    turns = [request for request in model.requests if is_turn(request)]
    assert {request.system for request in turns} == {"You are Pip {and braces}"}
    assert not {"fetch_url", "current_time"} & set(turns[0].tool_names)
    assert spoken(turns[2])[1] == '[tool run_python {"code": "6*7"} gave: 42]\nOK'
    assert "trim: dropped 2 turns" in result.stderr


async def test_the_first_prompt_with_the_default_tools_is_small(tmp_path, model):
    await Bot(tmp_path, model).run(stdin="hi")  # with no platform, it chats
    [request] = model.requests
    assert count_tokens(request.text + json.dumps(request.body["tools"])) <= 1500
