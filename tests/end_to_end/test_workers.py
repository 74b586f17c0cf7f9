"""An intake and three workers with one model slot each, on a host's Redis: self-signed, 20 connections."""

import asyncio
import signal
from contextlib import AsyncExitStack

import pytest

from bots.jobs.queue import JOBS
from tests.doubles.bot import Bot
from tests.doubles.model import Reply, call
from tests.doubles.redis_server import RedisServer
from tests.doubles.server import eventually
from tests.end_to_end.probes import answered, cast, idle, store_of, texts
from tests.end_to_end.world import World, echo, said, using

OWN_CONNECTIONS = 2  # the test's


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    limit = ("--maxclients", str(20 + OWN_CONNECTIONS))
    with RedisServer(tmp_path_factory.mktemp("redis"), *limit, password="p4ss-w0rd", tls=True) as server:
        yield server


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory, redis):
    settings = redis.env | {"REDIS_VERIFY_TLS": "false", "BOT_CONCURRENCY": 1}
    async with (
        World(tmp_path_factory.mktemp("bot"), args=["--no-worker"], **settings) as world,
        AsyncExitStack() as stack,
    ):
        world.workers = [Bot(world.directory, args=["worker"], **world.bot.env) for _ in range(3)]
        await asyncio.gather(*map(stack.enter_async_context, world.workers))
        yield world


@pytest.fixture(autouse=True)
def _echo(world):
    world.model.script = echo


def queued(redis):
    return redis.client.xlen("twiceshy-docket:stream")


async def hold_one_turn_on_each_worker(world, redis, chat):
    await eventually(lambda: redis.client.info("clients")["blocked_clients"] == 3, "three idle workers")
    free = asyncio.Event()
    world.model.script = lambda request: Reply("re ", free, said(request))
    ada, channel = await cast(chat)
    rooms = []
    for number in range(3):
        rooms.append((await chat.say(ada, channel, f"held{number}", mention=True)).room)
        await eventually(lambda: texts(chat, rooms[-1]) == ["re"], "a worker with room to take it")
    return rooms, free


async def test_work_spreads_over_workers_that_need_no_socket_and_few_connections(world, redis, chat):
    rooms, free = await hold_one_turn_on_each_worker(world, redis, chat)
    ben, channel = await cast(chat, "Ben")
    waiting = [(await chat.say(ben, channel, f"w{n}", mention=True)).room for n in range(20)]
    await eventually(lambda: any("in the queue" in str(texts(chat, room)) for room in waiting))
    assert len(world.model.requests) == 3
    free.set()
    await eventually(lambda: all(answered(chat, room) for room in rooms + waiting))
    await idle(world.bot)

    assert [answered(chat, room) for room in waiting] == [[f"w{n}"] for n in range(20)]
    assert chat.connections == 1
    assert "turn answered" not in world.bot.output
    assert redis.client.info("stats")["rejected_connections"] == 0
    await eventually(lambda: not queued(redis) and not redis.client.keys("twiceshy-docket:runs:*"))
    assert len(redis.client.xinfo_consumers("twiceshy-docket:stream", "docket-workers")) == 1


async def test_an_approval_pressed_at_the_intake_reaches_a_worker(world):
    chat = world.slack
    world.model.script = using(call("deploy", label="shared"))
    ada, channel = await cast(chat)
    card = await chat.ask(ada, channel, "ship it")
    await chat.press(ada, card, "Approve")
    await eventually(lambda: "deployed" in texts(chat, card.room))
    assert world.runs("shared") == 1


async def test_nothing_is_lost_when_redis_is_away_or_forgets_the_queue(world, redis):
    people = {chat: await chat.add_user("Ada") for chat in (world.slack, world.discord)}
    rooms = {chat: await chat.dm(ada) for chat, ada in people.items()}

    async def say(word):
        for chat, ada in people.items():
            await chat.say(ada, rooms[chat], word)

    async def all_answered(word):
        await eventually(lambda: all(word in answered(chat, room) for chat, room in rooms.items()), word)

    redis.stop(kill=True)
    await say("one")
    await eventually(lambda: all("the store is away" in worker.output for worker in world.workers))
    redis.start()
    await say("two")
    await all_answered("two")
    await idle(world.bot)

    for worker in world.workers:
        worker.process.send_signal(signal.SIGSTOP)
    words = [f"absent{n}" for n in range(10)]
    for word in words:
        await say(word)
    await eventually(lambda: sum(map(redis.client.hlen, redis.client.keys("*:inbox/*"))) == 20)
    assert queued(redis) <= 2
    redis.client.delete(*redis.client.keys("twiceshy-docket:*"))
    for worker in world.workers:
        worker.process.send_signal(signal.SIGCONT)
    await all_answered(words[-1])
    await idle(world.bot)
    assert [answered(chat, room) for chat, room in rooms.items()] == [["one", "two", *words]] * 2
    assert not any("p4ss-w0rd" in each.output for each in (world.bot, *world.workers))


async def test_a_killed_and_a_frozen_worker_lose_their_sessions_and_the_frozen_one_adds_nothing(world, redis):
    chat, (killed, frozen, _) = world.discord, world.workers
    rooms, free = await hold_one_turn_on_each_worker(world, redis, chat)
    finished = frozen.output.count("turn answered")
    with store_of(world.bot) as store:
        await eventually(lambda: all('"handles":["' in each for each in store.read("attempts").values()))
        killed.kill()
        frozen.process.send_signal(signal.SIGSTOP)
        # Every lease ends within 12 s, and a sweep follows within one more.
        assert len(store.due(JOBS.of("discord").name, redis.client.time()[0] + 12, 10)) == 3
    world.model.script = lambda request: f"taken over {said(request)}"
    free.set()
    await idle(world.bot)
    before = [list(shown.versions) for room in rooms for shown in chat.shown(room)]
    assert sorted(versions[-1].split()[0] for versions in before) == ["re", "taken", "taken"]

    frozen.process.send_signal(signal.SIGCONT)
    assert await frozen.stop() == 0  # it first finishes whatever it still runs
    assert [shown.versions for room in rooms for shown in chat.shown(room)] == before
    assert frozen.output.count("turn answered") == finished
    world.workers[:2] = []


async def test_a_second_intake_that_also_works_causes_no_second_answer(world):
    for worker in world.workers:
        assert await worker.stop() == 0
    async with Bot(world.directory, **world.bot.env):
        for chat in (world.slack, world.discord):
            assert chat.connections == 2
            ada, channel = await cast(chat)
            sent = [await chat.say(ada, channel, f"m{n}", mention=True) for n in range(10)]
            for each in sent:
                await chat.redeliver(each)
            await eventually(lambda chat=chat, sent=sent: all(answered(chat, each.room) for each in sent))
            await idle(world.bot)
            assert [texts(chat, each.room) for each in sent] == [[f"re Ada: m{n}"] for n in range(10)]
