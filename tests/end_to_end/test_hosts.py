"""What a host does to the bot: it wipes the disk, loses the rules file, or has a small Redis."""

import asyncio
import base64
import random
import time
from contextlib import closing

import pytest

from bots.jobs.queue import JobQueue
from bots.sessions.journal import ATTEMPTS
from bots.sessions.session import turn_job
from memory.store import open_store
from tests.doubles.model import Failure
from tests.doubles.redis_server import RedisServer
from tests.doubles.server import eventually
from tests.end_to_end.world import World, echo


@pytest.fixture
def small_redis(tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "8mb") as server:
        yield server


def on(server):
    return {"REDIS_URL": server.url.replace("redis:", "valkey:")}


def noise(megabytes):
    """Text that compression cannot shrink."""
    return base64.encodebytes(random.Random(1).randbytes(int(megabytes * 2**20)))


async def test_a_start_is_refused_where_data_or_rules_would_be_lost(tmp_path):
    rules = tmp_path / "twiceshy.toml"
    rules.write_text('[access]\nusers = ["U0123ABCD"]\n')
    async with World(tmp_path) as world:
        bot = world.bot
        assert f"Rules: {rules}" in bot.output
        await bot.stop()

        bot.env["DYNO"] = "web.1"
        refused = await bot.run()
        assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
        assert "Set REDIS_URL" in refused.stderr
        del bot.env["DYNO"]

        rules.unlink()
        for command in [], ["chat"], []:  # a supervisor's restart must not get through
            refused = await bot.run(*command)
            assert refused.returncode == 1 and "has run with rules" in refused.stderr
        rules.touch()
        await bot.start()
        rules.unlink()
        await bot.restart()
        assert "Rules: none" in bot.output


@pytest.mark.parametrize("platform", ["slack", "discord"])
async def test_a_file_that_would_fill_the_store_is_left_out(tmp_path, small_redis, platform):
    async with World(tmp_path, DYNO="web.1", **on(small_redis)) as world:
        chat = getattr(world, platform)
        ada = await chat.add_user("Ada")
        room = await chat.dm(ada)
        answers = [
            (await chat.ask(ada, room, "read this", files={f"{number}.txt": noise(0.7)})).text
            for number in range(6)
        ]
        assert answers[0] == "OK"
        assert answers[-1].startswith("OK") and "`5.txt`: my storage is full" in answers[-1]
        assert "my storage is full" in world.model.requests[-1].last_user
        assert "too full for a file" in world.bot.output
        assert (await chat.ask(ada, room, "still there?")).text == "OK"


async def test_people_hear_once_of_a_full_store_and_are_answered_when_there_is_room(tmp_path, small_redis):
    async with World(tmp_path, **on(small_redis)) as world:
        world.model.script = echo
        rooms = {}
        for chat in (world.slack, world.discord):
            ada = await chat.add_user("Ada")
            rooms[chat] = ada, (await chat.ask(ada, await chat.dm(ada), "one")).room
        with closing(open_store(redis_url=small_redis.url)) as store:
            await eventually(lambda: not store.count("attempts"))
        small_redis.client.config_set("maxmemory", 1)

        def notices(chat):
            return [each for each in chat.whispered(rooms[chat][0]) if "storage is full" in each.text]

        for chat, (ada, room) in rooms.items():
            await chat.say(ada, room, "two")
            await chat.say(ada, room, "three")
        await eventually(lambda: all(map(notices, rooms)))
        assert "is full. Raise its maxmemory" in world.bot.output
        small_redis.client.config_set("maxmemory", 0)
        for chat, (_, room) in rooms.items():
            await eventually(lambda c=chat, r=room: any("three" in each.text for each in c.shown(r)))
            assert len(notices(chat)) == 1


async def test_a_person_whose_turn_cannot_start_in_a_full_store_is_told(tmp_path, small_redis):
    async with World(tmp_path, **on(small_redis)) as world:
        world.model.script = lambda request: Failure(503)
        ada = await world.slack.add_user("Ada")
        await world.slack.say(ada, await world.slack.dm(ada), "hello")
        with closing(open_store(redis_url=small_redis.url)) as store:

            def is_postponed():
                return any(not each.running for _, _, each in ATTEMPTS.scan(store))

            await eventually(is_postponed)
            [(_, session, _)] = ATTEMPTS.scan(store)
            store.transact(lambda tx: JobQueue().schedule(tx, turn_job(session), time.time() + 2))
        small_redis.client.config_set("maxmemory", 1)
        await eventually(lambda: any("storage is full" in each.text for each in world.slack.whispered(ada)))


async def test_a_person_whose_turn_is_running_when_the_store_fills_is_told(tmp_path, small_redis):
    async with World(tmp_path, **on(small_redis)) as world:
        chat, is_full = world.discord, asyncio.Event()
        world.model.script = lambda request: [is_full, "Here it is."]
        ada = await chat.add_user("Ada")
        room = await chat.dm(ada)
        await chat.say(ada, room, "hello")
        await eventually(lambda: world.model.requests)
        small_redis.client.config_set("maxmemory", 1)
        is_full.set()
        await eventually(lambda: any("storage is full" in each.text for each in chat.whispered(ada)))
        small_redis.client.config_set("maxmemory", 0)
        await eventually(lambda: any(each.text == "Here it is." for each in chat.shown(room)))
        assert len(world.model.requests) == 1
