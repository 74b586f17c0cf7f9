"""Sends messages to the real command while things break at random, and checks what people would see.

    python -m benchmarks.chaos [--short] [--seed N] [--only embedded|workers] [--set NAME=VALUE]

Slack, Discord and the model are the tests' doubles; SQLite and Redis are real. The seed fixes the messages
and the faults with their places, but not what each fault happens to hit. Exits with 1 on any violation.
"""

import argparse
import asyncio
import math
import random
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos_check import TAG, VIOLATIONS, check
from bots.jobs.queue import JOBS
from memory.store import open_store
from tests.doubles.bot import Bot
from tests.doubles.chat import ChatDouble, Room
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import CUT, Failure, ModelDouble, Reply, call
from tests.doubles.redis_server import RedisServer
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble

FULL, SHORT = (1000, 100), (120, 20)  # messages, sessions
MESSAGES_A_SECOND = 10
QUIET_SECONDS, PATIENCE_SECONDS = 3, 300


@dataclass
class Session:
    chat: ChatDouble
    people: list[str]
    room: Room
    is_dm: bool
    sent: int = 0


class Chaos:
    def __init__(self, seed, directory, with_workers, settings):
        self.seed, self.directory, self.with_workers = seed, directory, with_workers
        self.settings = {"BOT_RATE_LIMIT": 0, "BOT_EXTRACT_AFTER_SECONDS": 3600} | settings
        self.chats = SlackDouble(), DiscordDouble()
        self.model = ModelDouble(self.answer)
        self.model_random = random.Random(f"{seed} model")
        self.outage_until = 0
        self.sessions, self.channels, self.sent = [], [], []
        self.faults = Counter()

    def answer(self, request):
        tags, luck = re.findall(TAG, "\n".join(request.turn_messages)), self.model_random.random()
        if luck < 0.1 or time.monotonic() < self.outage_until:
            self.faults["failed model calls"] += 1
            limited = Failure(429, "Slow down", headers={"Retry-After": "0.2"})
            return self.model_random.choice([Failure(500), limited, Reply("re ", 0.3, CUT)])
        if luck < 0.25 and not request.tool_results:
            return call("current_time")
        echo = " ".join(f"s{session}m{number}" for session, number in tags)
        return Reply("re ", self.model_random.choice([0, 0, 0.4, 1.5]), echo, " end")

    async def run(self, messages, sessions):
        async with AsyncExitStack() as stack:
            doubles = [await stack.enter_async_context(each) for each in (*self.chats, self.model)]
            commands = [()]
            if self.with_workers:
                self.redis = stack.enter_context(RedisServer(self.directory))
                doubles.append(self.redis)
                commands = [("--no-worker",), *[("worker",)] * 3]
            self.bots = [Bot(self.directory, *doubles, args=args, **self.settings) for args in commands]
            for bot in self.bots:
                await bot.start(PATIENCE_SECONDS)
                stack.callback(bot.kill)
                stack.callback(asyncio.create_task(self.supervise(bot)).cancel)
            await self.open_sessions(sessions)
            await asyncio.gather(self.talk(messages), self.break_things(messages))
            await self.settle()
            rooms = [(each.chat, each.room) for each in self.sessions] + self.channels
            shown = [[each.text for each in chat.shown(room)] for chat, room in rooms]
            counts = check(
                [each.sent for each in self.sessions], shown, [len(each.people) for each in self.sessions]
            )
            counts["malformed requests"] = sum(len(each.refusals) for each in (*self.chats, self.model))
            return counts

    async def supervise(self, bot):
        while True:
            await eventually(lambda: bot.process.poll() is not None, timeout=math.inf)
            with suppress(AssertionError):  # it does not start while Redis is away
                await bot.start(PATIENCE_SECONDS)

    async def open_sessions(self, count):
        """Three in ten are DMs, two are threads with two people, and five are threads with one."""
        for chat in self.chats:
            channels = [await chat.add_channel(f"channel{number}") for number in range(3)]
            self.channels += [(chat, channel) for channel in channels]
            for number in range(count // 2):
                people = [await chat.add_user(f"Person{n}") for n in range(2 if number % 10 > 7 else 1)]
                is_dm = number % 10 < 3
                room = await chat.dm(people[0]) if is_dm else channels[number % 3]
                self.sessions.append(Session(chat, people, room, is_dm))
                # Discord gives a bot no list of its DMs, so catch-up reads only those that it has seen.
                if is_dm and chat.name == "discord":
                    await self.say(len(self.sessions) - 1)
                    await chat.finished(room)

    async def say(self, number):
        session = self.sessions[number]
        mention = not session.is_dm and (not session.sent or len(session.people) > 1)
        person = session.people[session.sent % len(session.people)]
        sent = await session.chat.say(person, session.room, f"s{number}m{session.sent}", mention=mention)
        session.room, session.sent = sent.room, session.sent + 1
        self.sent.append((session.chat, sent))

    async def talk(self, messages):
        rng, each = random.Random(f"{self.seed} talk"), messages // len(self.sessions)
        order = [number for number, session in enumerate(self.sessions) for _ in range(each - session.sent)]
        rng.shuffle(order)
        for number in order:
            await self.say(number)
            # Slower while nothing listens, or catch-up would do all the work and kills would hit no turn.
            await asyncio.sleep(rng.expovariate(MESSAGES_A_SECOND) * (1 if self.bots[0].is_ready else 6))

    async def break_things(self, messages):
        """Faults are spaced by messages, not by time, so that a slow machine sees the same ones."""
        rng = random.Random(f"{self.seed} faults")
        every = {self.redeliver: 5, self.fail_platform: 10, self.drop_socket: 100, self.stop_model: 250}
        every |= {self.kill_intake: 200 if self.with_workers else 100}
        if self.with_workers:
            every |= {self.kill_worker: 100, self.restart_redis: 250}

        async def repeat(fault, period, rng):
            count = max(1, messages // period)
            for slot in range(count):
                await self.until_sent((slot + rng.uniform(0.2, 0.9)) * messages / count)
                await fault(rng)
                self.faults[fault.__name__.replace("_", " ")] += 1

        await asyncio.gather(*(repeat(*each, random.Random(rng.random())) for each in every.items()))

    async def until_sent(self, count):
        await eventually(lambda: len(self.sent) >= count, timeout=math.inf)

    async def kill_intake(self, rng):
        await self.kill(self.bots[0])

    async def kill_worker(self, rng):
        await self.kill(rng.choice(self.bots[1:]))

    async def kill(self, bot):
        await eventually(lambda: bot.is_ready, "a process to kill", PATIENCE_SECONDS)
        bot.kill()

    async def drop_socket(self, rng):
        await rng.choice(self.chats).drop_sockets()

    async def redeliver(self, rng):
        chat, sent = self.sent[int(rng.random() * len(self.sent))]
        await chat.redeliver(sent)

    async def fail_platform(self, rng):
        status = rng.choice([429, 500, 503])
        lost_response = rng.random() < 0.5 and status != 429
        action = rng.choice(["post", "post", "edit", "read"])
        rng.choice(self.chats).fail(action, status, after_effect=lost_response)

    async def stop_model(self, rng):
        self.outage_until = time.monotonic() + rng.uniform(1, 8)

    async def restart_redis(self, rng):
        self.redis.stop(kill=True)
        await asyncio.sleep(rng.uniform(0, 3))
        self.redis.start()

    async def settle(self):
        """Wait until the bot is connected and owes nothing, so that a late second answer is seen too."""
        busy_at = time.monotonic()

        def is_quiet():
            nonlocal busy_at
            is_up = all(bot.is_ready for bot in self.bots) and all(chat.connections for chat in self.chats)
            owed = any(store.count(JOBS.of(chat.name).name) for chat in self.chats)
            if owed or not is_up or self.chats[0].events.pending:
                busy_at = time.monotonic()
            return time.monotonic() > busy_at + QUIET_SECONDS

        with closing(open_store(self.bots[0].data_dir, self.bots[0].env.get("REDIS_URL"))) as store:
            await eventually(is_quiet, "the bot to finish its work", PATIENCE_SECONDS)


async def main(arguments):
    size, passed = SHORT if arguments.short else FULL, True
    for mode in [arguments.only] if arguments.only else ["embedded", "workers"]:
        directory, start = Path(tempfile.mkdtemp(prefix="chaos-")), time.monotonic()
        chaos = Chaos(arguments.seed, directory, mode == "workers", dict(arguments.set))
        counts = await chaos.run(*size)
        print(f"{mode}, seed {arguments.seed}: {len(chaos.sent)} messages, {time.monotonic() - start:.0f} s")
        for title, numbers in (("faults", sorted(chaos.faults.items())), ("result", counts.items())):
            print(f"  {title}: " + ", ".join(f"{name} {count}" for name, count in numbers), flush=True)
        if any(counts[name] for name in (*VIOLATIONS, "malformed requests")):
            passed = False
            print(f"  FAILED. The logs and the data are in {directory}.")
        else:
            shutil.rmtree(directory)
    return 0 if passed else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--short", action="store_true", help="120 messages over 20 sessions, as in CI")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["embedded", "workers"])
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=lambda text: text.partition("=")[::2],
        metavar="NAME=VALUE",
        help="a setting for the bot; with BOT_CATCH_UP_SECONDS=0 the run should fail",
    )
    sys.exit(asyncio.run(main(parser.parse_args())))
