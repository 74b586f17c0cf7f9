import asyncio

import pytest

from tests.doubles.model import Reply, call
from tests.doubles.server import eventually
from tests.end_to_end.control import answer_with, approval_in, audited
from tests.end_to_end.world import World, echo, using

ADMINS, OPS = "7001", "7002"
RULES = """
[channels.{support}]
prompt = "Answer as a librarian."
model = "double-small"
tools = ["current_time"]
answer_without_mention = true

[channels.{alerts}]
bots = ["{alerter}"]
"""
TOOL_RULES = """
[tools.work]
roles = [{ops}]

[tools.whoami]
users = {users}
channels = ["dm"]
servers = ["{server}"]

[tools.run_python]
approvers = [{ops}]

[tools.deploy]
needs_approval = false
"""


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("bot"), BOT_ADMINS=ADMINS)
    world.model.models = [*world.model.models, "double-small"]
    world.ids, text = {}, ""
    for chat, alerter in ((world.slack, "BALERT"), (world.discord, world.discord._alerter)):
        ids = world.ids[chat] = {name: await chat.add_channel(name) for name in ("support", "alerts")}
        text += RULES.format(alerter=alerter, **{name: room.channel for name, room in ids.items()})
        ids |= {role: await chat.add_user("Staff", roles=[role]) for role in (ADMINS, OPS)}
    users = [ids[OPS] for ids in world.ids.values()]
    text += TOOL_RULES.format(ops=OPS, users=users, server=world.discord.guild)
    (world.directory / "twiceshy.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    async with world:
        yield world


@pytest.fixture
def ids(world, chat):
    return world.ids[chat]


async def refusal(chat, user):
    return (await eventually(lambda: chat.whispered(user), "a private refusal"))[0].text


async def test_a_channel_has_its_own_prompt_model_and_tools_and_needs_no_mention(
    world, chat, ada, channel, ids
):
    world.model.script = using(call("deploy", label=ada))
    await answer_with(chat, (await chat.say(ada, ids["support"], "hello")).room, "no such tool")
    request = world.model.requests[0]
    assert "librarian" in request.system and request.body["model"] == "double-small"
    assert request.tool_names == ["current_time"] and world.runs(ada) == 0
    await audited(world, ada, "tool:deploy", "unavailable")

    world.reset()
    await chat.say(ada, channel, "not for the bot")
    await chat.ask(ada, channel, "hello")
    (request,) = world.model.requests
    assert "librarian" not in request.system and request.body["model"] == "double-chat"


async def test_a_help_desk_shows_typing_only_once_an_answer_is_coming(world, chat, ada, ids):
    begin, go_on = asyncio.Event(), asyncio.Event()
    world.model.script = lambda request: Reply(begin, "On the", go_on, " shelf.")
    chat.typing.clear()
    thread = (await chat.say(ada, ids["support"], "I need the atlas.")).room
    await world.asked("atlas")
    assert not chat.typing
    begin.set()
    # On Discord the thread is opened only with the answer, so the channel shows the typing.
    await eventually(lambda: (thread if chat is world.slack else ids["support"]) in chat.typing)
    assert not chat.shown(thread)
    go_on.set()
    assert [each.text for each in await chat.finished(thread)] == ["On the shelf."]


async def test_a_help_desk_shows_typing_while_a_slow_model_thinks_about_a_question(world, chat, ada, ids):
    thought = asyncio.Event()
    world.model.script = lambda request: Reply(thought, "In the hall.")
    chat.typing.clear()
    thread = (await chat.say(ada, ids["support"], "Where is the globe?")).room
    await eventually(lambda: chat.typing)
    assert not chat.shown(thread)
    thought.set()
    await chat.finished(thread)


async def test_without_read_file_even_a_long_answer_says_that_a_file_was_cut(world, chat, ada, ids):
    world.model.script = lambda request: "word " * 5000
    sent = await chat.say(ada, ids["support"], "read it", files={"big.txt": b"heron " * 20_000})
    assert "attached file" in (await answer_with(chat, sent.room, "only parts of the files")).text


async def test_a_listed_bot_starts_turns_in_its_channel_only(world, chat, ada, channel, ids):
    ignored = [await chat.alert(room, "Ignored", "CPU") for room in (channel, ids["support"])]
    alert = await chat.alert(ids["alerts"], "Disk full", "db1")
    await chat.finished(alert.room)
    await chat.ask(ada, channel, "later")
    assert "Disk full" in world.model.requests[0].last_user and len(world.model.requests) == 2
    assert not any(chat.shown(each.room) for each in ignored)


async def test_two_bots_cannot_keep_each_other_talking(world, chat, ada, ids):
    world.model.script = echo
    thread = (await chat.alert(ids["alerts"], "Ping", "0")).room
    for count in range(1, 5):
        await chat.finished(thread, min(count, 3))
        if chat is world.slack:
            chat.inject(thread, {"bot_id": "BALERT", "text": "<@UBOT> ping"})
        else:
            await chat.say(chat._alerter, thread, "ping", mention=True)
    await chat.say(ada, thread, "enough", mention=True)
    await answer_with(chat, thread, "enough")
    assert len(chat.shown(thread)) == 4


async def test_a_tool_is_for_those_whom_its_rule_names(world, chat, ada, channel, ids):
    async def offered(user, room):
        await chat.ask(user, room, "hello")
        return {"work", "whoami"} & set(world.model.requests[-1].tool_names)

    assert await offered(ada, channel) == await offered(ada, await chat.dm(ada)) == set()
    assert await offered(ids[OPS], await chat.dm(ids[OPS])) == {"work", "whoami"}
    assert await offered(ids[OPS], channel) == ({"work", "whoami"} if chat is world.discord else {"work"})
    world.model.script = using(call("work", label=ada))
    assert "no such tool" in (await chat.ask(ada, channel, "call it anyway")).text
    assert world.runs(ada) == 0


async def test_the_file_names_approvers_and_waives_a_mark(world, chat, ada, channel, ids):
    world.model.script = using(call("deploy", label=ada), call("run_python", code="6*7"))
    request = await approval_in(chat, (await chat.say(ada, channel, "go", mention=True)).room, "6*7")
    assert world.runs(ada) == 1 and "approvers" in (await chat.press(ada, request, "Approve")).text
    await chat.press(ids[OPS], request, "Approve")
    await answer_with(chat, request.room, "42")


@pytest.mark.parametrize("standing", ["guest", "outsider"])
async def test_slack_guests_and_outsiders_are_refused(world, standing):
    chat = world.slack
    user, channel = await chat.add_user("Visitor", **{standing: True}), await chat.add_channel("shared")
    sent = await chat.say(user, channel, "hello", mention=True)
    assert "not allowed" in await refusal(chat, user)
    assert "not allowed" in (await chat.command(user, channel, "show")).text
    assert world.model.requests == chat.shown(sent.room) == []


async def test_a_strangers_dm_is_refused(world, chat):
    stranger = await chat.add_user("Stranger", outsider=True)
    await chat.say(stranger, await chat.dm(stranger), "hello")
    assert "not allowed" in await refusal(chat, stranger)
    assert world.model.requests == []


async def test_an_admin_sees_everyones_usage_in_their_workspace(world, chat, channel, ids):
    world.model.script = lambda request: Reply("OK", usage={"prompt_tokens": 1200, "completion_tokens": 34})
    spender = await chat.add_user(f"Spender{chat.name}")
    await chat.ask(spender, channel, "hello")
    assert "Everyone" not in (await chat.command(spender, channel, "usage")).text
    listed = (await chat.command(ids[ADMINS], channel, "usage")).text
    assert f"Spender{chat.name}: 1,234" in listed and listed.count("Spender") == 1


async def test_a_typo_is_refused_at_start(world, tmp_path, monkeypatch):
    (tmp_path / "rules.toml").write_text('[channels.C1]\npromt = "a"')
    monkeypatch.setitem(world.bot.env, "BOT_CONFIG", tmp_path / "rules.toml")
    result = await world.bot.run()
    assert result.returncode and '[channels.C1] unknown key "promt"; did you mean "prompt"?' in result.stderr
