"""Sends messages to the real command while things break at random, and checks what people would see.

    python -m benchmarks.chaos [--short] [--seed N] [--only embedded|workers] [--set NAME=VALUE]

Slack, Discord and the model are the tests' doubles; SQLite, Redis and PostgreSQL are real. Search and
encryption are on. The seed fixes the messages and the faults with their places, but not what each fault
happens to hit. Exits with 1 on any violation.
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
from benchmarks.chaos_search import QUERY, SearchChaos
from bots.jobs.queue import JOBS
from memory.store import open_store
from tests.doubles.bot import Bot
from tests.doubles.chat import ChatDouble, Room
from tests.doubles.discord import DiscordDouble
from tests.doubles.files import pdf
from tests.doubles.model import CUT, Failure, ModelDouble, Reply, call
from tests.doubles.postgres_server import PostgresServer
from tests.doubles.redis_server import RedisServer
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble
from tests.memory.store.test_damage import damage

FULL, SHORT = (1000, 100, 20), (120, 20, 3)  # messages, sessions, and the seconds of the longest fault
KEY = "the key of the chaos run"
FILE_EVERY = 40  # One message in this many has a PDF.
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
        self.settings = {"BOT_RATE_LIMIT": 0, "BOT_EXTRACT_AFTER_SECONDS": 3600, "BOT_ENCRYPTION_KEY": KEY}
        self.settings |= settings
        self.chats = SlackDouble(), DiscordDouble()
        self.model = ModelDouble(self.answer)
        self.model_random = random.Random(f"{seed} model")
        self.outage_until = 0
        self.sessions, self.channels, self.sent = [], [], []
        self.faults, self.failed_commands = Counter(), 0
        self.store_fault, self.intake_fault = asyncio.Lock(), asyncio.Lock()

    def answer(self, request):
        tags, luck = re.findall(TAG, "\n".join(request.turn_messages)), self.model_random.random()
        if luck < 0.1 or time.monotonic() < self.outage_until:
            self.faults["failed model calls"] += 1
            limited = Failure(429, "Slow down", headers={"Retry-After": "0.2"})
            return self.model_random.choice([Failure(500), limited, Reply("re ", 0.3, CUT)])
        if QUERY in request.last_user and not request.tool_results:
            return call("search", query=QUERY)
        if luck < 0.4 and not request.tool_results:
            return call("current_time") if luck < 0.2 else call("search", query=QUERY)
        if request.tool_results and QUERY in str(request.messages[-2].get("tool_calls")):
            self.search.judge(request.tool_results[-1])
        echo = " ".join(f"s{session}m{number}" for session, number in tags)
        return Reply("re ", self.model_random.choice([0, 0, 0.4, 1.5]), echo, " end")

    async def run(self, messages, sessions, longest_fault):
        self.longest_fault = longest_fault
        async with AsyncExitStack() as stack:
            doubles = [await stack.enter_async_context(each) for each in (*self.chats, self.model)]
            commands, postgres = [()], None
            if self.with_workers:
                self.redis = stack.enter_context(RedisServer(self.directory))
                doubles.append(self.redis)
                postgres = stack.enter_context(PostgresServer())
                commands = [("--no-worker",), *[("worker",)] * 3]
            workspaces = ["T1", str(self.chats[1].guild)]
            self.search = SearchChaos(self.directory, self.model, workspaces, KEY, postgres, longest_fault)
            stack.push_async_callback(self.search.close)
            doubles.append(self.search)
            self.bots = [Bot(self.directory, *doubles, args=args, **self.settings) for args in commands]
            for bot in self.bots:
                stack.callback(lambda bot=bot: bot.process and bot.kill())
            await asyncio.gather(*(bot.start(PATIENCE_SECONDS) for bot in self.bots))
            for bot in self.bots:
                stack.callback(asyncio.create_task(self.supervise(bot)).cancel)
            await self.search.until_complete(PATIENCE_SECONDS)
            await self.open_sessions(sessions)
            await asyncio.gather(self.talk(messages), self.break_things(messages))
            await asyncio.gather(self.settle(), self.search.until_complete(PATIENCE_SECONDS))
            await eventually(self.finds_the_document, "search to work again", PATIENCE_SECONDS)
            rooms = [(each.chat, each.room) for each in self.sessions] + self.channels
            shown = [[each.text for each in chat.shown(room)] for chat, room in rooms]
            counts = check(
                [each.sent for each in self.sessions], shown, [len(each.people) for each in self.sessions]
            )
            (self.directory / "shown.txt").write_text("\n".join(map(repr, shown)), "utf-8")
            others = self.search.violations("".join(bot.output for bot in self.bots))
            others["malformed requests"] = sum(len(each.refusals) for each in (*self.chats, self.model))
            others["failed commands"] = self.failed_commands
            return {**counts, **others}, not any([*(counts[name] for name in VIOLATIONS), *others.values()])

    async def finds_the_document(self):
        chat, before = self.chats[0], self.search.results["found"]
        person = await chat.add_user("Last")
        await chat.ask(person, await chat.dm(person), QUERY)
        return self.search.results["found"] > before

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
        files = {"scan.pdf": pdf("A sound page")} if len(self.sent) % FILE_EVERY == FILE_EVERY - 1 else None
        text = f"s{number}m{session.sent}"
        sent = await session.chat.say(person, session.room, text, mention=mention, files=files)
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
        every |= {self.damage_record: 250, self.search.remove_folder: 250, self.restart_without_sources: 500}
        if self.with_workers:
            every |= {self.kill_intake: 250, self.kill_worker: 100}
            every |= {self.restart_redis: 250, self.freeze_redis: 500}
            every |= {self.search.freeze_postgres: 333, self.search.abandon_write_lock: 500}
        else:
            every |= {self.kill_intake: 150, self.damage_index: 333}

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
        async with self.intake_fault:
            await self.kill(self.bots[0])

    async def damage_index(self, rng):
        async with self.intake_fault:
            await self.kill(self.bots[0])
            self.search.damage_file(rng)

    async def restart_without_sources(self, rng):
        async def restart():
            async with self.intake_fault:
                await self.kill(self.bots[0])
                await eventually(lambda: self.bots[0].is_ready, "a start without sources", PATIENCE_SECONDS)

        await self.search.without_sources(rng, restart)

    async def damage_record(self, rng):
        """A stored turn is damaged. A backup must still work, and name it."""
        async with self.store_fault:
            with closing(self.open_store()) as store:
                turns = await eventually(lambda: list(store.dump("history/")), "a turn", PATIENCE_SECONDS)
                damage(store, *(address := rng.choice(turns)[:2]))
            done = await self.bots[0].run("memory", "backup", "backup.jsonl")
        if done.returncode or " ".join(address) not in done.stderr:
            self.failed_commands += 1
            print(f"  A backup with damage in {address} gave {done.returncode}: {done.stderr!r}")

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
        async with self.store_fault:
            self.redis.stop(kill=True)
            await asyncio.sleep(rng.uniform(0, 3))
            self.redis.start()

    async def freeze_redis(self, rng):
        async with self.store_fault:
            with self.redis.frozen():
                await asyncio.sleep(rng.uniform(0.5, 1) * self.longest_fault)

    def open_store(self):
        return open_store(self.bots[0].data_dir, self.bots[0].env.get("REDIS_URL"), key=KEY)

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

        with closing(self.open_store()) as store:
            await eventually(is_quiet, "the bot to finish its work", PATIENCE_SECONDS)


async def run_mode(mode, arguments):
    directory, start = Path(tempfile.mkdtemp(prefix="chaos-")), time.monotonic()
    chaos = Chaos(arguments.seed, directory, mode == "workers", dict(arguments.set))
    counts, is_sound = await chaos.run(*(SHORT if arguments.short else FULL))
    print(f"{mode}, seed {arguments.seed}: {len(chaos.sent)} messages, {time.monotonic() - start:.0f} s")
    faults, searches = sorted(chaos.faults.items()), sorted(chaos.search.results.items())
    for title, numbers in (("faults", faults), ("searches", searches), ("result", counts.items())):
        print(f"  {title}: " + ", ".join(f"{name} {count}" for name, count in numbers), flush=True)
    if is_sound:
        shutil.rmtree(directory)
    else:
        print(f"  FAILED. The logs, the data and what was shown are in {directory}.")
    return is_sound


async def main(arguments):
    """The two modes run side by side, since each spends most of its time waiting."""
    modes = [arguments.only] if arguments.only else ["embedded", "workers"]
    return 0 if all(await asyncio.gather(*(run_mode(mode, arguments) for mode in modes))) else 1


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
