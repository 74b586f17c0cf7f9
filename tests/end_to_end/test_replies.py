"""What people see of an answer, and of a model that fails."""

import asyncio
import time

import pytest

from tests.doubles.model import CUT, Call, Failure, Reply, call
from tests.doubles.server import eventually
from tests.end_to_end.world import echo, said, using

SETTINGS = {"BOT_MAX_STEPS": 3, "BOT_MODEL_TIMEOUT": 3, "BOT_CONTEXT_TOKENS": 16_000, "BOT_OUTAGE_SECONDS": 0}


@pytest.fixture
async def ask(world):
    """On Slack alone: nothing that these tests touch differs by platform."""
    slack = world.slack
    ada, room = await slack.add_user("Ada"), await slack.add_channel("general")

    async def ask(text):
        nonlocal room
        answer = await slack.ask(ada, room, text)
        room = answer.room
        return answer.text

    return ask


def in_turn(*replies):
    remaining = iter(replies)
    return lambda request: next(remaining)


def latest(chat, room):
    return "".join(each.text for each in chat.shown(room))


async def test_it_shows_that_it_works_then_the_tool_then_the_text_as_it_comes(world, chat, ada, channel):
    begin, go_on = asyncio.Event(), asyncio.Event()
    label = f"shown-{chat.name}"
    world.model.script = in_turn(
        Reply(begin, call("block", label=label)), Reply("First half", go_on, ", the rest.")
    )
    thread = (await chat.say(ada, channel, "go", mention=True)).room
    await eventually(lambda: thread in chat.typing)
    begin.set()
    await eventually(lambda: "→ Block…" in latest(chat, thread))
    (world.directory / f"{label}.go").touch()
    await eventually(lambda: latest(chat, thread) == "First half")
    go_on.set()
    assert [each.text for each in await chat.finished(thread)] == ["First half, the rest."]


async def test_a_long_answer_arrives_whole_in_its_own_thread_and_pings_nobody(world, chat, ada, channel):
    lines = [f"line {n} @everyone <!channel> https://example.com/{n}" for n in range(130)]
    go_on = asyncio.Event()
    world.model.script = lambda request: Reply(
        "\n".join(lines[:70]), go_on, "\n" + "\n".join(lines[70:]), "\nFIN"
    )
    thread = (await chat.say(ada, channel, "go", mention=True)).room
    await eventually(lambda: "line 69" in latest(chat, thread))
    go_on.set()
    await eventually(lambda: latest(chat, thread).endswith("FIN"))
    parts = await chat.finished(thread, 3)
    arrived = [line.split()[1] for part in parts for line in part.text.splitlines() if line != "FIN"]
    assert arrived == [str(n) for n in range(130)]
    assert not chat.pings
    assert chat.shown(channel) == []


async def test_reasoning_is_neither_shown_nor_kept(world, ask):
    world.model.script = in_turn(Reply("<thi", "nk>scratch</th", 0.5, "ink>Nine."), "OK")
    assert await ask("4+5?") == "Nine."
    await ask("thanks")
    assert "scratch" not in world.model.requests[-1].text


@pytest.mark.parametrize(
    "broken", ['{"label": "malformed", "result":', '{"label": "malformed', "{bad", "[1]"]
)
async def test_malformed_arguments_run_nothing_and_the_model_tries_again(world, ask, broken):
    world.model.script = in_turn(Call("work", broken), call("work", label=broken), "Done.")
    assert await ask("go") == "Done."
    assert "not a JSON object" in world.model.requests[1].tool_results[0]
    assert (world.runs("malformed"), world.runs(broken)) == (0, 1)


async def test_a_call_cut_off_by_the_output_limit_does_not_run(world, ask):
    world.model.script = in_turn(
        Reply(call("work", label="cut"), finish_reason="length"), Reply("Par", finish_reason="length")
    )
    assert "cut off at the model's output limit" in await ask("go")
    assert world.runs("cut") == 0


async def test_an_invented_tool_and_wrong_arguments_are_explained_to_the_model(world, ask):
    world.model.script = using(call("web.search", q="x"), call("work", lable="x"))
    await ask("go")
    invented, wrong = world.model.requests[-1].tool_results
    assert "no such tool" in invented
    assert "label" in wrong


@pytest.mark.parametrize("wrap_up", ["", "Here is what I found."])
async def test_the_step_limit_ends_in_an_answer(world, ask, wrap_up):
    label = f"steps{len(wrap_up)}"
    world.model.script = lambda r: (
        call("work", label=label, result=f"r{len(r.tool_results)}") if r.tool_names else wrap_up
    )
    answer = await ask("go")
    assert "limit of 3 steps" in answer
    assert (wrap_up or "r2") in answer
    assert world.runs(label) == 3


async def test_a_tool_that_hangs_times_out_and_holds_nobody_up(world, ask):
    world.model.script = using(call("hang", label="hung"))
    assert "timed out after 0.3 s" in await ask("go")
    (world.directory / "hung.go").touch()


@pytest.mark.parametrize(
    "trouble",
    [
        "",
        Failure(500),
        Failure(429, "Slow down", headers={"Retry-After": "0.1"}),
        Reply("Hal", CUT),
        Reply("Hal", Failure(500)),
    ],
    ids=["empty", "500", "429", "cut", "error in the stream"],
)
async def test_passing_trouble_is_not_seen(world, ask, trouble):
    world.model.script = in_turn(trouble, "Whole.")
    assert await ask("go") == "Whole."


@pytest.mark.parametrize(
    ("trouble", "cause", "is_kept"),
    [
        (
            Failure(401, "Incorrect API key provided: sk-double-0123456789abcdef."),
            "refused my API key (401)",
            True,
        ),
        (Failure(429, "Slow down", headers={"Retry-After": "3600"}), "rate limiting me (429)", True),
        (Failure(429, "You exceeded your quota", "insufficient_quota"), "quota is used up", True),
        (Failure(502, body="<html>Bad gateway <img src=image.png></html>"), "server failed", True),
        ("", "empty answer", True),
        (Reply("<think>scratch"), "empty answer", True),
        (Reply("<think>scratch", finish_reason="length"), "output limit", True),
        (Failure(404, 'model "llama3.2-vision" not found'), "model was not found", True),
        (Failure(400, "Flagged", "content_filter"), "content filter", False),
        (Reply("Some of", finish_reason="content_filter"), "content filter", False),
        (Failure(400, "Unsupported value: 'temperature'"), "Unsupported value: 'temperature'", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_lasting_trouble_is_named_once_and_the_session_goes_on(world, ask, trouble, cause, is_kept):
    world.model.script = lambda request: trouble
    notice = await ask("the quince question")
    assert cause in notice
    assert not any(word in notice + world.bot.output for word in (world.model.key, "Traceback", "scratch"))
    world.model.script = echo
    assert await ask("again") == "re Ada: again"
    assert ("quince" in world.model.requests[-1].text) == is_kept


async def test_a_message_sent_during_a_turn_that_times_out_is_answered(world):
    slack, never = world.slack, asyncio.Event()
    ada, channel = await slack.add_user("Ada"), await slack.add_channel("general")
    world.model.script = lambda request: Reply(never) if "first" in said(request) else echo(request)
    thread = (await slack.say(ada, channel, "first", mention=True)).room
    await world.asked("first")
    await slack.say(ada, thread, "second")
    notice, answer = await slack.finished(thread, 2)
    never.set()
    assert "timed out" in notice.text
    assert answer.text == "re Ada: second"


async def test_a_model_that_refuses_tools_answers_without_them(world, ask):
    refusal = Failure(400, "gemma3 does not support tools")
    world.model.script = lambda request: refusal if request.tool_names else "Plain."
    answer = await ask("go")
    assert answer.startswith("Plain.")
    assert "cannot use tools" in answer


async def test_a_window_smaller_than_configured_is_found_by_shrinking(world, ask):
    overflow = Failure(400, "the request exceeds the available context size")
    world.model.script = lambda request: overflow if request.tokens > 2500 else "Fits."
    assert await ask("word " * 3000) == "Fits."
    assert "truncated" in world.model.requests[-1].last_user
    world.model.script = lambda request: overflow
    assert "too long for the model's context window" in await ask("hi")


async def test_a_huge_result_and_a_huge_message_are_clipped_and_say_so(world, ask):
    world.model.script = in_turn(
        call("work", label="huge", result="z ", times=50_000), "Read.", "Read.", "Hi."
    )
    await ask("go")
    assert "truncated" in world.model.requests[-1].tool_results[0]
    assert "only its start and its end" in await ask("图书馆今天关门。" * 1500)
    assert await ask("hi") == "Hi."
    assert max(request.tokens for request in world.model.requests) <= 12_000


async def test_a_server_that_cuts_prompts_silently_is_noticed(world, ask):
    world.model.script = lambda request: Reply("OK", usage={"prompt_tokens": 1000})
    assert "may be cutting prompts" not in world.bot.output
    await ask("word " * 4000)
    assert "may be cutting prompts" in world.bot.output


async def test_the_bots_credentials_reach_no_prompt_reply_or_store(world, ask):
    token = world.slack.env["SLACK_BOT_TOKEN"]
    world.model.script = lambda request: f"You said {request.last_user}, and I know {world.model.key}."
    answer = await ask(f"is {token} yours?")
    stored = b"".join(file.read_bytes() for file in world.bot.data_dir.glob("*.db*")).decode(errors="ignore")
    assert "yours?" in stored
    for secret in (token, world.model.key):
        assert secret not in answer + stored + world.model.requests[-1].text + world.bot.output


async def test_the_time_is_the_speakers(world):
    ada = await world.slack.add_user("Ada", timezone="Asia/Tokyo")
    world.model.script = using(call("current_time"))
    answer = await world.slack.ask(ada, await world.slack.add_channel("c"), "time?")
    assert "+09:00" in answer.text
    assert "Asia/Tokyo." in world.model.requests[0].last_user


async def test_an_old_message_has_its_date_in_later_turns_too(world):
    slack, then = world.slack, time.time() - 9 * 86_400
    ada, channel = await slack.add_user("Ada", timezone="UTC"), await slack.add_channel("pumps")
    thread = (await slack.say(ada, channel, "the pump failed yesterday", at=then)).room
    for question in ("on which date?", "sure?"):
        await slack.ask(ada, thread, question)
        dated = time.strftime("(%a %Y-%m-%d) Ada: the pump failed yesterday", time.gmtime(then))
        assert dated in world.model.requests[-1].text


async def test_a_thinking_model_gets_its_reasoning_and_signatures_back_within_the_turn_only(world, ask):
    function = {"name": "work", "arguments": '{"label": "signed"}'}
    signed = {
        "index": 0,
        "id": "c1",
        "function": function,
        "extra_content": {"google": {"thought_signature": "s"}},
    }
    world.model.script = in_turn(
        Reply({"reasoning_content": "mull"}, {"tool_calls": [signed]}), "Done.", "OK"
    )
    assert await ask("go") == "Done."
    step = world.model.requests[1].messages[-2]
    assert (step["reasoning_content"], step["tool_calls"][0]["extra_content"]) == (
        "mull",
        signed["extra_content"],
    )
    await ask("thanks")
    assert "mull" not in str(world.model.requests[-1].body)


async def test_filtered_words_that_an_outage_let_into_the_history_do_not_jam_it(world, ask):
    world.model.script = lambda request: Failure(401, "No key")
    await ask("the quince question")
    world.model.script = lambda r: (
        Failure(400, "Flagged", "content_filter") if "quince" in r.text else "Hello."
    )
    assert "content filter" in await ask("hello")
    assert await ask("hello") == "Hello."


async def test_a_tool_that_cancels_itself_has_failed(world, ask):
    world.model.script = using(call("give_up"))
    assert "give_up was cancelled" in await ask("go")
