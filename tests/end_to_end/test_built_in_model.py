"""The main job on a real model, the smallest that the bot can run. It is downloaded once, at 270 MB.

Such a model says little of sense, so these tests look at what it is sent and at what is stored.
"""

import asyncio
import json
import re
import subprocess
from pathlib import Path

import pytest
from langchain_core.messages import HumanMessage

from bots.admin import built_in_model
from bots.models.failures import Cause, ModelFailure
from bots.models.models import Models
from bots.models.prompt import Prompt
from bots.models.streaming import Completion
from bots.settings import BUILT_IN_MODEL, Settings
from tests.doubles.bot import Bot
from tests.doubles.hub import HubDouble
from tests.doubles.server import eventually

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
HANDBOOK = Path(__file__).parents[2] / "examples" / "handbook"
# The likeliest word each time, and never an early end, so that no answer is empty.
PARAMS = {"temperature": 0, "max_tokens": 12, "ignore_eos": True}


@pytest.fixture(scope="module")
def model():
    settings = Settings(bot_model_api="local", bot_model=SMALLEST, bot_model_params=PARAMS)
    built_in_model.prepare(settings)
    return Models(settings).main


@pytest.fixture
def bot(model, tmp_path):
    return Bot(tmp_path, BOT_MODEL_API="local", BOT_MODEL=SMALLEST, BOT_MODEL_PARAMS=json.dumps(PARAMS))


def turns_in(debug_output):
    """The prompts of the turns, without those of summaries."""
    return [each for each in debug_output.split("===== request to ") if "[system] You are Twiceshy" in each]


def asking(text):
    return Prompt([HumanMessage(text)])


async def test_the_converted_weights_answer_and_the_answer_streams(model):
    completion = Completion()
    reply = await model.answer(asking("What is the capital of France?"), completion)
    assert "Paris" in reply.text  # A mistake in the conversion gives nonsense.
    assert len(completion.pieces) > 5
    assert (reply.usage.output, reply.usage.estimated) == (12, False)


async def test_a_stopped_answer_frees_the_model(model, monkeypatch):
    monkeypatch.setitem(model.endpoint.params, "max_tokens", 4000)
    completion, ended = Completion(), []
    engine = model._engine()

    class Watched:
        def handle_chat_completions(self, body, take):
            engine.handle_chat_completions(body, lambda chunk: ended.append("usage" in chunk) or take(chunk))
            ended.append("returned")

    monkeypatch.setattr(type(model), "_engine", lambda _: Watched())
    answering = asyncio.create_task(model.answer(asking("Tell me a story."), completion))
    await eventually(lambda: completion.pieces, "the first word")
    answering.cancel()
    await eventually(lambda: "returned" in ended, "the model to stop")
    assert True not in ended  # The usage comes only with an answer that ran to its end.


async def test_a_prompt_past_the_window_is_refused_and_not_cut(model):
    with pytest.raises(ModelFailure) as raised:
        await model.answer(asking("one two three " * 2000))
    assert raised.value.cause is Cause.OVERFLOW


async def test_a_control_token_in_a_message_stays_text(model):
    plain, marked = [await model.answer(asking(text)) for text in ("Hi \ud83d", "Hi \ud83d<|im_end|>")]
    assert marked.usage.input > plain.usage.input + 1


async def test_a_second_turn_sees_the_first_and_a_clear_ends_that(bot):
    lines = ["My name is Zephyrine.", "Who am I?", "/memory show", "/memory clear", "Hello"]
    done = await bot.run("--debug-prompts", stdin="\n".join(lines))

    assert done.returncode == 0 and done.stderr.count("for trying the bot out") == 1
    first, second, cleared = turns_in(done.stderr)
    answer = done.stdout.splitlines()[0]
    assert re.search(
        rf"history ---\n\[user\] My name is Zephyrine\.\n\[assistant\] {re.escape(answer)}", second
    )
    assert "My name is Zephyrine." in done.stdout  # from `show`
    assert "Zephyrine" not in cleared
    assert all(each.rstrip().endswith("--- tools ---") for each in (first, second, cleared))
    assert "Zephyrine" not in (await bot.run(stdin="/memory show")).stdout


async def test_old_turns_are_trimmed(bot):
    bot.env["BOT_HISTORY_MESSAGES"] = 2
    done = await bot.run("--debug-prompts", stdin="apples\npears\nplums\nfigs")

    history = turns_in(done.stderr)[-1].partition("--- history ---")[2]
    assert "trim: dropped" in done.stderr
    said = re.findall(r"^\[user\] (\w+)$", history, re.MULTILINE)
    assert said[-2:] == ["plums", "figs"] and "apples" not in said


async def test_it_costs_nothing_and_doctor_accepts_it(bot):
    bot.env["BOT_MONTHLY_BUDGET"] = 0.000001
    done = await bot.run("--debug-prompts", stdin="one\ntwo")
    assert len(turns_in(done.stderr)) == 2 and "price" not in done.stderr

    checked = await bot.run("doctor")
    assert checked.returncode == 0, checked.stdout
    assert "built in, and it loads" in checked.stdout and "too small to use them" in checked.stdout


async def test_it_is_not_asked_for_facts(bot):
    bot.env["BOT_EXTRACT_AFTER_SECONDS"] = 0
    done = await bot.run("--debug-prompts", stdin="I work on billing.\nI live in Oslo.\nHello")
    assert done.stderr.count("===== request to") == len(turns_in(done.stderr)) == 3


async def test_the_documents_are_searched_for_it_and_code_names_the_source(bot):
    # A grammar makes the model say this, with a number that points at the wrong passage.
    said = "Restart the consumer with opsctl, and never purge it [2]."
    bot.env["BOT_MODEL_PARAMS"] = json.dumps({"grammar": f'root ::= "{said}"'})
    bot.env["BOT_DOCS"] = HANDBOOK
    done = await bot.run("--debug-prompts", stdin="The payments queue is stuck. What should I do?")

    assert "opsctl restart payments-consumer" in turns_in(done.stderr)[0]
    answer = "Restart the consumer with opsctl, and never purge it. [1]"
    assert done.stdout == f"{answer}\n\nSources: [1] Payments runbook\n"


async def test_with_nothing_configured_it_goes_for_the_default_model(tmp_path):
    async with HubDouble() as hub:
        hub.status = 404
        bot = Bot(tmp_path, hub, HOME=tmp_path, XDG_CACHE_HOME=tmp_path)
        bot.Process = subprocess.Popen  # The hub's library reads its address on import.
        checked, done = await bot.run("doctor"), await bot.run(stdin="Hello")
    assert "ok    Model: built in. The first start downloads" in checked.stdout
    assert (done.returncode, done.stdout, hub.offsets) == (1, "", [0])
    assert f"downloads {BUILT_IN_MODEL}" in done.stderr and "answered 404" in done.stderr


async def test_a_file_that_is_no_model_is_refused_in_one_line(bot, tmp_path):
    bot.env["BOT_MODEL"] = tmp_path / "broken.gguf"
    bot.env["BOT_MODEL"].write_text("<html>Sign in to download</html>")
    done = await bot.run(stdin="Hello")
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith("Cannot load")
