import asyncio

from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.end_to_end.world import echo, said, using

SUMS = [call("run_python", code=f"{n}+{n}") for n in range(1, 6)]


async def test_tool_results_stay_in_their_turn_and_the_thread_survives_a_restart(world):
    threads = []
    for chat in (world.slack, world.discord):
        ada, channel = await chat.add_user("Ada"), await chat.add_channel("sums")
        world.reset()
        world.model.script = lambda r: (
            SUMS[len(r.tool_results)] if len(r.tool_results) < 5 else "It ends at 10."
        )
        answer = await chat.ask(ada, channel, "work out 1+1 to 5+5")
        assert answer.text == "It ends at 10."
        assert [r.tool_results for r in world.model.requests] == [
            ["2", "4", "6", "8", "10"][:n] for n in range(6)
        ]

        world.model.script = lambda request: "30"
        await chat.ask(ada, answer.room, "the previous result times 3")
        request = world.model.requests[-1]
        assert [message["role"] for message in request.messages] == ["system", "user", "assistant", "user"]
        assert request.messages[1:3] == [
            {"role": "user", "content": "Ada: work out 1+1 to 5+5"},
            {"role": "assistant", "content": "It ends at 10."},
        ]

        await chat.ask(ada, channel, "something else")
        assert len(world.model.requests[-1].messages) == 2
        assert "1+1" not in world.model.requests[-1].text
        threads.append((chat, ada, answer.room))

    await world.bot.restart()
    for chat, ada, thread in threads:
        await chat.ask(ada, thread, "and now?")
        contents = [message["content"] for message in world.model.requests[-1].messages[1:-1]]
        assert contents == [
            "Ada: work out 1+1 to 5+5",
            "It ends at 10.",
            "Ada: the previous result times 3",
            "30",
        ]


async def test_a_rate_limited_tool_runs_once_whatever_the_turn_thread_platform_or_restart(world):
    doomed = call("fail", label="limited", error="busy")
    world.model.script = using(doomed, doomed)

    async def ask(chat):
        answer = await chat.ask(await chat.add_user("Ada"), await chat.add_channel("api"), "call the API")
        assert "Blocked" in world.model.requests[-1].tool_results[-1]
        assert "⛔ Blocked" in answer.text
        assert not answer.buttons  # inside a stated retry time

    for chat in (world.slack, world.slack, world.discord):
        await ask(chat)
    await world.bot.restart()
    await ask(world.discord)
    assert world.runs("limited") == 1


async def test_a_cleared_word_is_in_no_later_prompt(world, chat, ada, channel):
    world.model.script = echo
    thread = (await chat.ask(ada, channel, "topic is walnut")).room
    assert "Cleared this conversation" in (await chat.command(ada, thread, "clear")).text
    world.model.requests.clear()
    await chat.ask(ada, thread, "what was the topic?")
    assert not any("walnut" in request.text for request in world.model.requests)


async def test_a_hundred_threads_at_once_get_their_own_answers(world, chat, ada, channel):
    all_asked = asyncio.Event()

    async def script(request):
        await all_asked.wait()
        return echo(request)

    world.model.script = script
    sent = [await chat.say(ada, channel, f"word{n}x", mention=True) for n in range(100)]
    await eventually(lambda: len(world.model.requests) == 100, "100 turns side by side")
    all_asked.set()
    for n, each in enumerate(sent):
        assert [shown.text for shown in await chat.finished(each.room)] == [f"re Ada: word{n}x"]
    assert sorted(map(said, world.model.requests)) == sorted(f"Ada: word{n}x" for n in range(100))
    assert all(
        request.text.count("word") - request.system.count("word") == 1 for request in world.model.requests
    )
    assert chat.shown(channel) == []
