"""One process with one model slot, while its platforms, its model and its disk fail."""

import asyncio
import re
import resource
import sys
import time
from pathlib import Path

import pytest

from bots.jobs.queue import JobQueue
from bots.sessions.inbox import SEEN
from bots.turns import housekeeping
from tests.doubles.model import Failure, ModelDouble, Reply, call
from tests.doubles.server import eventually
from tests.doubles.slack import web_api
from tests.end_to_end.control import answer_with
from tests.end_to_end.probes import answered, cast, idle, store_of, texts
from tests.end_to_end.world import World, echo, said, using

RATE_LIMIT = 6


@pytest.fixture(scope="module")
async def spare():
    async with ModelDouble(key="sk-spare-0123456789abcdef", model="spare") as model:
        yield model


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory, spare):
    async with World(
        tmp_path_factory.mktemp("bot"),
        BOT_CONCURRENCY=1,
        BOT_RATE_LIMIT=RATE_LIMIT,
        BOT_TOOLS=Path(__file__).with_name("planted_bug.py"),
        BOT_FALLBACK_MODEL=spare.model,
        BOT_FALLBACK_BASE_URL=spare.env["OPENAI_BASE_URL"],
        BOT_FALLBACK_API_KEY=spare.key,
    ) as world:
        yield world


@pytest.fixture(autouse=True)
def _echo(world):
    world.model.script = echo


@pytest.mark.parametrize(("status", "went_through"), [(429, False), (503, False), (503, True)])
async def test_a_post_that_fails_in_passing_is_shown_once(world, chat, ada, channel, status, went_through):
    chat.fail("post", status, after_effect=went_through)
    sent = await chat.say(ada, channel, "hello", mention=True)
    await chat.finished(sent.room)
    await idle(world.bot)
    assert texts(chat, sent.room) == ["re Ada: hello"]


async def test_rate_limits_drop_and_double_no_part_of_a_streamed_answer(world, chat, ada, channel):
    count, parts = (1600, 2) if chat is world.slack else (800, 3)  # a message holds more on Slack
    rest, words = asyncio.Event(), [f"word{n}" for n in range(count)]
    world.model.script = lambda request: Reply("Begun ", rest, " ".join(words))
    sent = await chat.say(ada, channel, "at length", mention=True)
    await eventually(lambda: "Begun" in texts(chat, sent.room))
    chat.fail("post", 429)
    chat.fail("edit", 429)
    rest.set()
    await idle(world.bot)
    assert len(chat.shown(sent.room)) >= parts
    assert " ".join(texts(chat, sent.room)).split() == ["Begun", *words]


@pytest.mark.parametrize("status", [403, 404], ids=["no permission", "deleted thread"])
async def test_an_answer_that_cannot_be_posted_ends_in_one_notice(world, chat, ada, channel, status):
    thread = (await chat.ask(ada, channel, "one")).room
    await idle(world.bot)
    logged = world.bot.output.count("could not deliver")
    hold = asyncio.Event()
    world.model.script = lambda request: Reply(hold, echo(request))
    await chat.say(ada, thread, "two")
    await world.asked("two")
    if chat is world.slack:
        chat.fail("post", status, times=3)
    elif status == 403:
        chat.deny(channel, "send_messages_in_threads")
    else:
        del chat.world.channels[thread.thread]
    hold.set()
    await idle(world.bot)
    world.slack.api.faults.clear()
    [notice] = chat.whispered(ada)
    assert "I could not deliver my answer" in notice.text
    assert world.bot.output.count("could not deliver") == logged + 1


async def test_a_member_whom_slack_cannot_look_up_for_a_while_is_answered_in_order(world, monkeypatch):
    chat = world.slack
    monkeypatch.setattr(chat.events, "retry_delays", ())  # Slack has given up
    ada = await chat.add_user("Ada")
    room = await chat.dm(ada)
    chat.fail("users.info", 500, times=6)
    await chat.say(ada, room, "one")
    await eventually(lambda: not chat.api.faults["users.info"])
    await chat.say(ada, room, "two")
    await eventually(lambda: "two" in answered(chat, room))
    assert answered(chat, room) == ["one", "two"]


async def test_dropped_sockets_and_a_poison_message_stall_nothing(world):
    rooms = {}
    for chat in (world.slack, world.discord):
        (ada, channel), ben = await cast(chat), await chat.add_user("Ben")
        rooms[chat] = (await chat.say(ada, channel, "poison", mention=True)).room
        await chat.drop_sockets()
        await chat.say(ben, rooms[chat], "next", mention=True)
    for chat, room in rooms.items():
        notice, answer = await chat.finished(room, 2)
        assert "set it aside" in notice.text
        assert answer.text == "re Ben: next"
    assert world.bot.output.count("turn set aside") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's files")
async def test_messages_that_meet_a_full_disk_are_answered_when_there_is_room(world):
    rooms = {}
    await idle(world.bot)
    logged = len(world.bot.output)
    # The log can grow a little more. The database's journal is far past this size.
    limits = resource.prlimit(world.bot.pid, resource.RLIMIT_FSIZE)
    with store_of(world.bot) as store:
        store.scrub()
        store.transact(lambda tx: tx.put(SEEN, "x" * 10 * logged, "handled", expires=0))
    resource.prlimit(world.bot.pid, resource.RLIMIT_FSIZE, (logged + 20_000, limits[1]))
    try:
        for chat in (world.slack, world.discord):
            ada = await chat.add_user("Ada")
            rooms[chat] = await chat.dm(ada)
            for word in ("one", "two"):
                await chat.say(ada, rooms[chat], word)
        await eventually(lambda: "event was not stored" in world.bot.output[logged:])
        await eventually(lambda: "Discord event will be tried again" in world.bot.output[logged:])
    finally:
        resource.prlimit(world.bot.pid, resource.RLIMIT_FSIZE, limits)
    await eventually(lambda: all("two" in answered(chat, room) for chat, room in rooms.items()))
    await idle(world.bot)
    assert [answered(chat, room) for chat, room in rooms.items()] == [["one", "two"]] * 2


@pytest.mark.parametrize("status", [429, 503])
async def test_the_fallback_model_takes_over_with_its_own_key(world, spare, status):
    world.model.script = lambda request: Failure(status)
    spare.script = lambda request: "From the spare."
    assert (await world.slack.ask(*await cast(world.slack), "hello")).text == "From the spare."
    assert spare.refusals == []


async def test_a_flood_does_not_starve_others_and_those_who_wait_are_told(world):
    chat, free = world.discord, asyncio.Event()
    world.model.script = lambda request: Reply(free, echo(request))
    world.model.peak_concurrency = 0
    ada, channel = await cast(chat)
    flood = [await chat.say(ada, channel, f"flood{n}", mention=True) for n in range(RATE_LIMIT + 3)]
    [notice] = await eventually(lambda: chat.whispered(ada))
    assert f"{RATE_LIMIT} messages a minute" in notice.text
    other = await chat.say(await chat.add_user("Ben"), channel, "just one", mention=True)
    await eventually(lambda: "in the queue" in str(texts(chat, other.room)))

    free.set()
    await idle(world.bot)
    assert [said(request) for request in world.model.requests].index("Ben: just one") <= 2
    assert [len(answered(chat, each.room)) for each in flood] == [1] * RATE_LIMIT + [0] * 3
    assert world.model.peak_concurrency == 1
    assert len(chat.whispered(ada)) == 1


async def test_a_turn_leaves_only_a_seen_id_that_expires_after_the_catch_up_age(world):
    await world.slack.ask(*await cast(world.slack), "hello")
    await idle(world.bot)
    with store_of(world.bot) as store:
        assert [*store.dump("inbox"), *store.dump("attempts")] == []
        expiries = {record.key: record.expires for record in store.dump("seen") if ":" in record.key}
        assert min(expiries.values()) > time.time() + 86_400
        store.transact(lambda tx: tx.put(SEEN, "old", "handled", expires=time.time()))
        store.transact(lambda tx: JobQueue().schedule(tx, housekeeping.JOB))
        await eventually(lambda: store.read("seen").keys() == expiries.keys())


async def test_a_second_bot_is_refused_while_the_commands_and_the_chat_work_beside_the_first(world):
    second, show, chat = await asyncio.gather(
        world.bot.run(), world.bot.run("memory", "show"), world.bot.run("chat", stdin="hello\n")
    )
    assert second.returncode == 1
    assert "use Redis" in second.stderr
    assert (show.returncode, chat.returncode) == (0, 0)
    assert chat.stdout.strip().endswith("hello")
    assert (await world.slack.ask(*await cast(world.slack), "still there?")).text == "re Ada: still there?"


async def test_a_follow_up_that_overtakes_its_opener_is_answered(world):
    chat = world.slack
    ada, channel = await cast(chat)
    sockets = dict(chat.events.sockets)
    chat.events.sockets.clear()
    opener = await chat.say(ada, channel, "opener", mention=True)
    chat.events.sockets.update(sockets)
    await chat.say(ada, opener.room, "details")
    with store_of(world.bot) as store:
        await eventually(lambda: store.count("strays"))
    await chat.redeliver(opener)
    await eventually(lambda: answered(chat, opener.room) == ["opener", "details"])


async def test_answers_wait_for_a_new_token(world, monkeypatch):
    rooms = {}
    for chat in (world.slack, world.discord):
        ada = await chat.add_user("Ada")
        rooms[chat] = ada, (await chat.ask(ada, await chat.dm(ada), "one")).room
    await idle(world.bot)
    logged = len(world.bot.output)
    with monkeypatch.context() as revoked:
        revoked.setattr(web_api, "BOT_TOKEN", "xoxb-another")
        revoked.setattr(world.discord, "token", "another")
        for chat, (ada, room) in rooms.items():
            await chat.say(ada, room, "two")
        for name in ("SLACK_BOT_TOKEN", "DISCORD_TOKEN"):
            await eventually(lambda name=name: re.search(f"retrying.*{name}", world.bot.output[logged:]))
    world.reset()
    await eventually(lambda: all(answered(chat, room) == ["one", "two"] for chat, (_, room) in rooms.items()))


async def test_slack_goes_on_without_discord(world):
    await world.bot.restart(DISCORD_TOKEN="revoked-token")
    assert "cannot use discord" in world.bot.output
    assert (await world.slack.ask(*await cast(world.slack), "hello")).text == "re Ada: hello"


STORE_AWAY_ONCE = '''
from langchain.tools import tool
from memory.store import StoreUnavailable

outages = [StoreUnavailable("it does not answer")]

@tool
def look_up() -> str:
    """Read the store."""
    if outages:
        raise outages.pop()
    return "a quince"

look_up.metadata = {"safe_to_repeat": True, "read_only": True}
'''


async def test_a_tool_that_meets_an_outage_of_the_store_waits_and_is_not_blamed(tmp_path):
    (tools := tmp_path / "store_tools.py").write_text(STORE_AWAY_ONCE)
    async with World(tmp_path, BOT_TOOLS=tools) as world:
        world.model.script = using(call("look_up"))
        room = await world.slack.dm(ada := await world.slack.add_user("Ada"))
        await world.slack.say(ada, room, "Look it up")
        await answer_with(world.slack, room, "a quince")
        assert "outcome=failed" not in world.bot.output
