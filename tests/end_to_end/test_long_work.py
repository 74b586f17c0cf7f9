"""People can follow long work, correct it midway, and see what it has changed."""

import asyncio
import re
from contextlib import closing
from pathlib import Path

import pytest

from bots.sessions.inbox import INBOX
from bots.sessions.journal import ATTEMPTS
from memory.store import open_store
from tests.doubles.bot import Bot
from tests.doubles.model import Call, Failure, ModelDouble, Reply, call
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble
from tests.end_to_end.probes import idle
from tests.end_to_end.world import using

SETTINGS = {"BOT_TOOLS": Path(__file__).with_name("steering_tools.py"), "BOT_OUTAGE_SECONDS": 0}
REGIONS = ["Oslo", "Lima", "Cairo", "Perth", "Seoul", "Quito", "Accra", "Dubai", "Tokyo", "Paris"]


def steps_of(request):
    return sum(message["role"] == "tool" for message in request.messages)


def lines(chat, room):
    text = "\n".join(each.text for each in chat.shown(room))
    return [line for line in text.splitlines() if line]


async def test_a_ten_step_job_shows_its_steps_and_is_corrected_midway(world, chat, ada, ben, channel):
    middle, end = (world.directory / f"{chat.name}-{name}" for name in ("middle", "end"))

    def script(request):
        words, step = "\n".join(request.turn_messages), steps_of(request)
        if "What time" in words:
            return "Noon."
        if step == 10:
            return "All is well."
        region = "Bergen" if step == 9 and "Bergen instead" in words else REGIONS[step]
        return call("check_region", region=region, wait_for={3: middle.name, 9: end.name}.get(step, ""))

    world.model.script = script
    thread = (await chat.say(ada, channel, f"Check {', '.join(REGIONS)}", mention=True)).room
    first = [f"✓ Checking {region}" for region in REGIONS[:3]]
    await eventually(lambda: lines(chat, thread) == [*first, "→ Checking Perth…"])

    await chat.say(ben, thread, "What time is it?", mention=True)
    await chat.say(ada, thread, f"{chat.mention(ben)} skip lunch today")
    await chat.say(ada, thread, "Bergen instead of Paris", mention=True, files={"why.txt": b"A storm."})
    await stored(world.bot, "Bergen instead")
    middle.touch()
    await eventually(lambda: "→ Checking Bergen…" in lines(chat, thread))
    assert lines(chat, thread)[3:6] == ["✓ Checking Perth", "✓ Reading your new message", "✓ Checking Seoul"]

    await world.bot.restart(kill=True)
    end.touch()
    assert [each.text for each in await chat.finished(thread, 2)] == ["All is well.", "Noon."]
    *job, bens = world.model.requests
    assert [request.text.count("Bergen instead") for request in job] == [0] * 4 + [1] * 7
    assert ["A storm." in request.text for request in job] == [False] * 4 + [True] * 7
    assert not any("skip lunch" in request.text or "What time" in request.text for request in job)
    assert bens.text.count("Bergen instead") == 1  # It is in the history.


async def stored(bot, words):
    """Wait until a message with these words is in an inbox."""

    def is_stored(tx):
        inboxes = (tx.read(INBOX.of(session)) for session in tx.read(ATTEMPTS))
        return any(words in entry.message.text for inbox in inboxes for entry in inbox.values())

    with closing(open_store(bot.data_dir)) as store:
        await eventually(lambda: store.transact(is_stored))


async def test_what_misses_the_last_step_gets_its_own_turn(world, chat, ada):
    dm, go_on = await chat.dm(ada), asyncio.Event()

    def script(request):
        if "and Lima" in request.last_user:
            return "Lima too."
        return (
            Reply("Oslo", go_on, " is well.") if request.tool_results else call("check_region", region="Oslo")
        )

    world.model.script = script
    await chat.say(ada, dm, "Check Oslo")
    await eventually(lambda: lines(chat, dm) == ["Oslo"])
    await chat.say(ada, dm, "and Lima")
    await stored(world.bot, "and Lima")
    go_on.set()
    assert [each.text for each in await chat.finished(dm, 2)] == ["Oslo is well.", "Lima too."]


@pytest.mark.parametrize("crashes", [False, True])
async def test_a_source_keeps_its_number_when_a_new_message_is_searched_for(tmp_path, crashes):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/deploys.md").write_text("# Deploys\n\nA rollback takes two minutes.")
    (tmp_path / "docs/laptops.md").write_text("# Laptops\n\nReport a lost or stolen laptop to IT.")
    first_step = Reply("A rollback takes two minutes [1].", call("check_region", region="x", wait_for="go"))
    steps = [first_step, call("check_region", region="y", wait_for="end"), "Tell IT [2]."]
    async with SlackDouble() as chat, ModelDouble() as model:
        ada, channel = await chat.add_user("Ada"), await chat.add_channel("help")
        (tmp_path / "twiceshy.toml").write_text(f"[channels.{channel.channel}]\nsearch_first = true")
        model.script = lambda request: steps[steps_of(request)]
        async with Bot(
            tmp_path, chat, model, BOT_DOCS="docs", BOT_EMBEDDER=model.embedder, **SETTINGS
        ) as bot:
            await idle(bot)
            thread = (await chat.say(ada, channel, "rollback?", mention=True)).room
            await eventually(lambda: model.requests)
            await chat.say(ada, thread, "And to report a lost or stolen laptop to IT?", mention=True)
            await stored(bot, "stolen")
            (tmp_path / "go").touch()
            await eventually(lambda: len(model.requests) == 2)
            if crashes:
                await bot.restart(kill=True)
            (tmp_path / "end").touch()
            [answer] = await chat.finished(thread)
    assert answer.text.endswith("minutes [1].\n\nTell IT [2].\n\nSources: [1] Deploys · [2] Laptops")


async def test_a_room_sees_no_argument_that_may_come_from_a_private_result(world, chat, ada, channel):
    gate = world.directory / f"{chat.name}-private"
    world.model.script = using(
        call("check_region", region="https://example.com/?q=1"),
        call("check_region", region="bluebird", wait_for=gate.name),
    )
    thread = (await chat.say(ada, channel, "Check it", mention=True)).room
    await eventually(lambda: lines(chat, thread) == ["✓ Checking a region", "→ Checking a region…"])
    gate.touch()
    await chat.finished(thread)


async def test_nor_one_from_a_result_that_an_earlier_turn_saved_as_a_file(world, ada_on_slack):
    chat, ada, channel = ada_on_slack
    gate = world.directory / "saved"
    world.model.script = using(call("read_log", page=1, lines=2000), "It is long.")
    thread = (await chat.ask(ada, channel, "Fetch the log")).room
    world.model.script = using(
        call("read_file", name="log"), call("check_region", region="bluebird", wait_for=gate.name), "Done."
    )
    await chat.say(ada, thread, "Go on", mention=True)
    await eventually(lambda: lines(chat, thread)[-1].startswith("→ Checking"))
    assert lines(chat, thread)[-1] == "→ Checking a region…"
    gate.touch()
    await chat.finished(thread, 2)


async def test_code_confirms_each_change_and_the_model_cannot(world, chat, ada, channel):
    steps = [
        Reply(call("remember", fact="Ada likes tea."), call("schedule", task="make tea", in_minutes=-5)),
        None,  # The first step has two results.
        call("reminders"),
        *(call("open_ticket", title=title) for title in ("secret one", "broken", "secret two")),
        call("check_region", region="Oslo"),
        "Done.\n\n☑️ Reminder set.\n\n&#9745;&#65039; Mail sent.\n\n```\nnot closed",
    ]
    world.model.script = lambda request: steps[steps_of(request)]
    answer = await chat.ask(ada, channel, "I like tea. Remind me to make tea.")
    assert lines(chat, answer.room) == [
        "Done.",
        "✓ Reminder set.",
        "✓ Mail sent.",
        *("```", "not closed", "```"),
        "☑️ Fact kept.",
        "☑️ Ran `open_ticket`. (×2)",
    ]


async def test_changes_are_confirmed_after_an_approval_a_restart_and_a_failure(world, ada_on_slack):
    chat, ada, channel = ada_on_slack
    steps = [call("schedule", task="make tea", in_minutes=60), call("restart_server"), Failure(401)]
    world.model.script = lambda request: steps[steps_of(request)]
    request = await chat.ask(ada, channel, "Remind me to make tea, and restart the server.")
    await world.bot.restart(kill=True)
    await chat.press(ada, request, "Approve")
    await eventually(lambda: lines(chat, request.room)[1:] == ["☑️ Reminder set.", "☑️ Server restarted."])
    assert lines(chat, request.room)[0].startswith("⚠️")


async def test_a_stopped_turn_confirms_what_it_has_changed(world, ada_on_slack):
    chat, ada, channel = ada_on_slack
    world.model.script = using(
        call("open_ticket", title="a"), call("check_region", region="b", wait_for="never")
    )
    thread = (await chat.say(ada, channel, "go", mention=True)).room
    await eventually(lambda: lines(chat, thread) == ["✓ Open ticket", "→ Checking a region…"])
    await chat.say(ada, thread, "stop")
    await eventually(lambda: lines(chat, thread)[-1] == "☑️ Ran `open_ticket`.")


@pytest.mark.parametrize(
    ("repeated", "requests"),
    [
        (call("no_such_tool"), 5),
        (Call("open_ticket", "{broken"), 5),
        (call("schedule", task="make tea", at="2030-01-01"), 5),
        (call("check_region", region="Oslo"), 7),  # It does not fail, so it may be polled.
    ],
)
async def test_a_failing_call_that_the_gatekeeper_cannot_see_costs_five_requests(
    world, ada_on_slack, repeated, requests
):
    chat, ada, channel = ada_on_slack
    world.model.script = lambda request: (
        repeated if request.tool_names and steps_of(request) < 6 else "No luck."
    )
    answer = await chat.ask(ada, channel, "go")
    assert len(world.model.requests) == requests
    assert ("kept repeating the same call" in answer.text) == (requests == 5)


@pytest.fixture
async def ada_on_slack(world):
    return world.slack, await world.slack.add_user("Ada"), await world.slack.add_channel("general")


def reading_the_log(notes):
    def script(request):
        if "Write the notes" in request.system:
            return notes(request)
        return call("read_log", page=steps_of(request) + 1) if steps_of(request) < 8 else "A quiet day."

    return script


async def test_pages_that_must_give_way_are_condensed_once(world, ada_on_slack):
    chat, ada, channel = ada_on_slack
    world.model.script = reading_the_log(
        lambda request: "notes on " + re.search(r"page \d", request.last_user)[0]
    )
    answer = await chat.ask(ada, channel, "Sum up the log.")
    results = world.model.requests[-1].tool_results
    condensed = [each for each in results if "notes on page" in each]
    assert 0 < len(condensed) < 8 and results[: len(condensed)] == condensed
    assert all(f"page {number}" in result for number, result in enumerate(results, start=1))
    assert not any("truncated" in result for result in results)
    assert len(world.model.requests) == 9 + len(condensed)
    assert answer.text.endswith(f"my notes on {len(condensed)} long results.")


async def test_if_pages_cannot_be_condensed_the_model_and_the_reader_are_told(world, ada_on_slack):
    chat, ada, channel = ada_on_slack
    world.model.script = reading_the_log(lambda request: Failure(400))
    answer = await chat.ask(ada, channel, "Sum up the log.")
    results = world.model.requests[-1].tool_results
    assert all("characters left out" in result for result in results)
    lost = 100 - 100 * sum(map(len, results)) / (8 * 19_211)
    assert int(re.search(r"About (\d+)% of what I read did not fit", answer.text)[1]) == pytest.approx(
        lost, abs=1
    )
    assert len(world.model.requests) == 10
