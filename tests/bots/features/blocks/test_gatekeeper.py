"""The gatekeeper as people and the operator meet it."""

import re

import pytest

from tests.doubles.bot import Bot
from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.end_to_end.control import answer_with, approval_in
from tests.end_to_end.world import ADMINS, World, using


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("bot"), BOT_ADMINS=ADMINS, BOT_GATE_EXEMPT="hang")
    world.alerts = await world.slack.add_channel("alerts")
    rules = f'[channels.{world.alerts.channel}]\nbots = ["BALERT"]\n'
    (world.directory / "twiceshy.toml").write_text(rules)
    async with world:
        yield world


async def blocked(world, chat, user, room, label):
    """Make a call fail, then ask for it again, and return the second answer."""
    world.model.script = using(call("fail", label=label, error="gone"))
    thread = (await chat.ask(user, room, "try it")).room
    return await chat.ask(user, thread, "once more")


@pytest.mark.parametrize("without_tools", ["It is gone.", ""])
async def test_a_model_that_repeats_a_failing_call_for_ever_costs_five_requests(
    world, chat, ada, channel, without_tools
):
    label = f"for-ever-{chat.name}-{len(without_tools)}"
    doomed = call("fail", label=label, error="no record 7")
    world.model.script = lambda request: doomed if request.tool_names else without_tools
    answer = await chat.ask(ada, channel, "go")
    assert answer.text.startswith(without_tools or "I could not finish")
    assert "I stopped using tools" in answer.text and answer.text.count("⛔") == 1
    assert [bool(request.tool_names) for request in world.model.requests] == [True] * 4 + [False]
    assert world.runs(label) == 1 and "no record 7" in world.model.requests[-1].last_user


async def test_try_anyway_gives_the_asker_one_probe(world, chat, ada, ben, channel):
    label = f"anyway-{chat.name}"
    answer = await blocked(world, chat, ada, channel, label)
    assert "⛔ Blocked" in answer.text
    assert "Only the person who asked" in (await chat.press(ben, answer, "Try anyway")).text
    assert world.runs(label) == 1

    await chat.press(ada, answer, "Try anyway")
    await chat.finished(answer.room, 3)
    assert "has been used" in (await chat.press(ada, answer, "Try anyway")).text
    assert "⛔ Blocked" in (await chat.ask(ada, answer.room, "and again")).text
    assert world.runs(label) == 2


async def test_anyone_who_may_use_the_bot_can_try_an_alerts_call_anyway(world):
    slack, doomed = world.slack, call("fail", label="alerted", error="gone")
    world.model.script = using(doomed, doomed)
    thread = (await slack.alert(world.alerts, "Disk full", "db1")).room
    answer = await eventually(
        lambda: next((m for m in slack.shown(thread) if "Try anyway" in m.buttons), None)
    )
    guest = await slack.add_user("Gus", guest=True)
    assert "Trying" not in (await slack.press(guest, answer, "Try anyway")).text
    assert "Trying" in (await slack.press(await slack.add_user("Ada"), answer, "Try anyway")).text
    await slack.finished(answer.room, 2)
    assert world.runs("alerted") == 2


async def test_a_notice_is_plain_and_in_the_askers_time(world):
    slack = world.slack
    ada, channel = await slack.add_user("Ada", timezone="Asia/Tokyo"), await slack.add_channel("c")
    notice = (await blocked(world, slack, ada, channel, "tokyo")).text.partition("⛔")[2]
    assert re.search(
        r"I didn't run fail.* seconds? ago.* in (59|60) minutes \(.*\d\d:\d\d Asia/Tokyo\)", notice
    )
    assert "Asia/Tokyo" in (await slack.command(ada, channel, "blocks")).text


async def test_nobody_approves_a_call_that_is_blocked_or_held_by_a_lesson(world, admins):
    chat = world.discord  # where a DM belongs to no server
    ada, ben, channel = await chat.add_user("Ada"), await chat.add_user("Ben"), await chat.add_channel("c")
    world.model.script = using(call("deploy", label=["walrus"]), call("deploy", label="walrus"))
    dm = await chat.dm(ada)
    await chat.say(ada, dm, "deploy")
    for asked in ('"label": [', '"label": "walrus"'):
        await chat.press(ada, await approval_in(chat, dm, asked), "Approve")
    await answer_with(chat, dm, "deployed")

    world.model.script = using(call("deploy", label=["walrus"]), call("deploy", label=["seal"]))
    answer = await chat.ask(ben, channel, "deploy")
    assert "Write label as a string, not as a list." in answer.text and "⛔ Blocked" in answer.text
    listing = (await chat.command(ben, channel, "blocks")).text
    assert "walrus" not in answer.text + listing and "deploy is blocked, because it failed" in listing
    [lesson] = re.findall(r"`(\w+)` deploy: Write label", listing)
    assert (await chat.command(admins["discord"], channel, f"blocks lift {lesson}")).text == "Lifted."
    assert "Write label" not in (await chat.command(ben, channel, "blocks")).text


async def test_a_failure_in_a_dm_blocks_in_a_channel_without_its_words(world, chat, ada, ben, channel):
    label = f"private-{chat.name}"
    await blocked(world, chat, ada, await chat.dm(ada), label)
    answer = await chat.ask(ben, channel, "try it")
    told = world.model.requests[-1].tool_results[0]
    assert "Blocked" in told
    assert "resignation" not in told + answer.text + (await chat.command(ben, channel, "blocks")).text
    assert "resignation" in (await chat.command(ada, await chat.dm(ada), "blocks")).text


async def test_a_calls_words_are_listed_only_to_its_caller_and_operators(
    world, chat, ada, ben, channel, admins
):
    await blocked(world, chat, ada, channel, label := f"own-{chat.name}")
    for reader in ada, ben, admins[chat.name]:
        listing = (await chat.command(reader, channel, "blocks")).text
        assert (label in listing) == ("resignation" in listing) == (reader != ben)


async def test_only_an_admin_lifts_a_block(world, chat, ada, channel, admins):
    label = f"lift-{chat.name}"
    answer = await blocked(world, chat, ada, channel, label)
    listing = (await chat.command(ada, channel, "blocks")).text
    [block] = re.findall(rf"`(\w+)` fail.*{label}.* is blocked, .*It found nothing", listing)
    assert "Only the bot" in (await chat.command(ada, channel, f"blocks lift {block}")).text

    admin = admins[chat.name]
    assert (await chat.command(admin, channel, f"blocks LIFT {block}")).text == "Lifted."
    await chat.ask(ada, answer.room, "now?")
    assert world.runs(label) == 2
    assert f"what=lift:{block} outcome=lifted" in world.bot.output


async def test_the_operator_sees_and_lifts_while_the_bot_runs(world):
    slack = world.slack
    ada = await slack.add_user("Ada")
    answer = await blocked(world, slack, ada, await slack.add_channel("c"), "operator")
    [block] = re.findall(r"(\w+)  fail.*operator", (await world.bot.run("memory", "blocks")).stdout)
    assert re.search(
        r"Calls saved: [1-9].*threshold", (await world.bot.run("memory", "decisions")).stdout, re.DOTALL
    )
    assert (await world.bot.run("memory", "blocks", "lift", block)).returncode == 0
    await slack.ask(ada, answer.room, "now?")
    assert world.runs("operator") == 2


async def test_an_exempt_tool_is_never_stopped(world):
    world.model.script = using(call("hang", label="exempt"), call("hang", label="exempt"))
    await world.slack.ask(await world.slack.add_user("Ada"), await world.slack.add_channel("c"), "go")
    (world.directory / "exempt.go").touch()
    assert world.runs("exempt") == 2


async def test_bad_code_blocks_that_code_and_not_the_sandbox(world):
    codes = ["raise Exception('503 rate limit')", "raise Exception('503 rate limit!')", "1+1"]
    world.model.script = using(*(call("run_python", code=code) for code in codes))
    answer = await world.slack.ask(
        await world.slack.add_user("Ada"), await world.slack.add_channel("c"), "go"
    )
    assert answer.text == "2"


async def test_log_only_lets_every_call_run_and_another_agent_id_knows_nothing(world):
    world.model.script = using(call("fail", label="modes", error="404"))
    await world.slack.ask(await world.slack.add_user("Ada"), await world.slack.add_channel("c"), "go")
    for runs, settings in enumerate([{"BOT_GATE_LOG_ONLY": "true"}, {"BOT_AGENT_ID": "other"}], start=2):
        await Bot(world.directory, **world.bot.env | settings).run("chat", stdin="go")
        assert world.runs("modes") == runs
