"""Plain turns on Slack, beside the baseline bot, and how their cost grows."""

import asyncio
import json
import tempfile
import time
from contextlib import AsyncExitStack
from itertools import pairwise
from os.path import commonprefix
from pathlib import Path
from statistics import median

from benchmarks.rig import APIS, LONG_ANSWER, ONE_LINE, Baseline, rig
from benchmarks.speed.report import compare, report
from memory.tokens import count_tokens
from tests.doubles.bot import Bot
from tests.doubles.redis_server import RedisServer
from tests.end_to_end.world import is_turn

THREADS = 30
EARLIER_TURNS = 8
# Each answer's chunks, and the most that its CPU may be of the baseline's.
ANSWERS = {
    "one line": (ONE_LINE, 1),
    "40 chunks": (LONG_ANSWER, 1),
    "400 chunks": (["word "] * 360 + LONG_ANSWER, 0.5),
}


async def start():
    seconds, megabytes = {Bot: [], Baseline: []}, {Bot: [], Baseline: []}
    for kind in (Bot, Baseline) * 3:
        async with rig(kind) as each:
            await asyncio.sleep(1)
            seconds[kind].append(each.start_seconds)
            megabytes[kind].append(each.megabytes())
    compare("start to connected", median(seconds[Bot]), median(seconds[Baseline]), "s", 1)
    compare("memory when idle", median(megabytes[Bot]), median(megabytes[Baseline]), "MB", 1.1)


async def turn(*apis):
    for api in apis or APIS:
        async with rig(api=api) as ours, rig(Baseline, api) as baseline:
            ours.chunks = baseline.chunks = ONE_LINE
            threads = {each: await each.conversations(THREADS, EARLIER_TURNS) for each in (ours, baseline)}
            await asyncio.sleep(1.5)
            for name, (chunks, limit) in ANSWERS.items():
                ours.chunks = baseline.chunks = chunks
                cpu, delays = await more_turns(threads, rounds=3 if chunks is ONE_LINE else 1)
                compare(f"`{api}`: CPU per turn, {name}", *cpu, "ms", limit)
                if chunks is ONE_LINE:
                    compare(f"`{api}`: event to model request, p50", *delays, "ms", 1.2)


async def more_turns(threads, rounds):
    """Each bot's CPU for a turn and its delay to the model, in ms. They take turns, to share any noise."""
    before, delays = {each: each.cpu_seconds() for each in threads}, {each: [] for each in threads}
    for number in [*range(THREADS)] * rounds:
        for each, rooms in threads.items():
            delays[each].append((await each.turn(rooms[number]))[1] * 1000)
        assert len({len(each.model.requests[-1].messages) for each in threads}) == 1, "the histories differ"
    await asyncio.sleep(1.5)  # What is written behind counts too.
    cpu = [(each.cpu_seconds() - before[each]) * 1000 / (THREADS * rounds) for each in threads]
    return cpu, map(median, delays.values())


async def burst():
    async with rig(BOT_CONCURRENCY=200) as ours, rig(Baseline) as baseline:
        seconds = {ours: [], baseline: []}
        for each in (ours, baseline) * 3:
            each.model_seconds = 2
            begun = time.perf_counter()
            await each.conversations(200, turns=1, at_once=200)
            seconds[each].append(time.perf_counter() - begun)
            await asyncio.sleep(1)
    compare(
        "200 threads at once, model taking 2 s", median(seconds[ours]), median(seconds[baseline]), "s", 1.25
    )


async def prompt():
    async with rig() as ours:
        await ours.conversations(1, turns=100)
    requests = list(filter(is_turn, ours.model.requests))
    report("model calls for a plain turn", f"{len(requests) / 100:g}", "1", len(requests) == 100)
    # In the order in which a server's template, and so its cache, sees them.
    texts = [json.dumps([each.body["tools"], each.messages], ensure_ascii=False) for each in requests]
    tokens = count_tokens(texts[0])
    report("first prompt", f"{len(texts[0])} characters, {tokens} tokens", "< 4,000", len(texts[0]) < 4000)
    repeated = sum(len(commonprefix(pair)) for pair in pairwise(texts))  # noqa: RUF071
    share = repeated / sum(map(len, texts))
    report("prompt bytes that repeat the last prefix", f"{share:.1%}", "≥ 85%", share >= 0.85)


async def scale():
    async with rig() as large, rig() as small:
        await small.conversations(200, turns=1)
        await large.conversations(2000, turns=1)
        times = [[(await each.turn())[2] * 1000 for each in (large, small)] for _ in range(100)]
        compare("a turn at 2,000 sessions against 200", *map(median, zip(*times, strict=True)), "ms", 1.2)
    async with rig() as late, rig() as early:
        threads = {late: (await late.conversations(1, 950))[0], early: (await early.conversations(1, 50))[0]}
        times = [[(await each.turn(room))[2] * 1000 for each, room in threads.items()] for _ in range(100)]
        compare("turns around 1,000 against around 100", *map(median, zip(*times, strict=True)), "ms", 1.2)


async def memory():
    async with rig() as ours:
        await ours.conversations(50, turns=20)
        before = ours.megabytes()
        await ours.conversations(450, turns=20)
        compare("memory after 10,000 turns against 1,000", ours.megabytes(), before, "MB", 1.2)


async def workers():
    for count in (1, 2, 4):
        async with AsyncExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            settings = {"REDIS_URL": stack.enter_context(RedisServer(directory)).url, "BOT_CONCURRENCY": 2}
            intake = await stack.enter_async_context(rig(args=["--no-worker"], **settings))
            for _ in range(count):
                worker = Bot(directory, intake.slack, intake.model, args=["worker"], **settings)
                await worker.start()
                stack.callback(worker.kill)
            intake.model_seconds = 1
            await intake.conversations(2 * count, turns=1)
            begun = time.perf_counter()
            await intake.conversations(48, turns=1, at_once=48)
            rate = 48 / (time.perf_counter() - begun)
            report(f"turns a second with {count} worker(s), of at most {2 * count}", f"{rate:.2f}")
