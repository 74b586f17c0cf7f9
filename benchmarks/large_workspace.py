"""A large Slack workspace and Discord server, with the rate limits on, against the installed command.

python -m benchmarks.large_workspace [PART ...]

Slack's double counts each method's limit over a sliding minute, allows no bursts, and has no network delay.
A restart is timed from the start of the process, and its sessions are written straight into the store.
`restart-to-the-end` takes twelve minutes, so it runs only by name. Exits with 1 if a target is missed.
"""

import argparse
import asyncio
import socket
import sys
import tempfile
import time
from contextlib import asynccontextmanager, closing, suppress
from types import SimpleNamespace

import aiohttp

from benchmarks import large_server
from bots.chat import Place
from bots.sessions.session import Session
from memory.store import open_store
from tests.doubles.bot import Bot
from tests.doubles.chat import Room
from tests.doubles.model import ModelDouble, Reply
from tests.doubles.server import eventually
from tests.doubles.slack import TEAM, SlackDouble

PEOPLE, CHANNELS, THREADS = 2000, 300, 2000
READS = ("users.conversations", "conversations.history", "conversations.replies")


@asynccontextmanager
async def workspace(channels=1, **settings):
    with tempfile.TemporaryDirectory() as directory:
        async with SlackDouble(rate_limits=True) as slack, ModelDouble(lambda request: "FIN") as model:
            people = [await slack.add_user(f"Person{number}") for number in range(PEOPLE)]
            rooms = [await slack.add_channel(f"channel-{number}") for number in range(channels)]
            bot = Bot(directory, slack, model, **settings)
            await bot.start()
            try:
                yield SimpleNamespace(slack=slack, model=model, bot=bot, people=people, rooms=rooms)
            finally:
                bot.kill()
            assert slack.refusals == [], slack.refusals


def is_answered(slack, room):
    shown = slack.shown(room)
    return bool(shown) and shown[-1].text.endswith("FIN") and not shown[-1].buttons


async def seconds_to_answer(slack, user, room, after=0):
    await asyncio.sleep(after)
    start = time.monotonic()
    sent = await slack.say(user, room, "What do you think?", mention=True)
    await eventually(lambda: is_answered(slack, sent.room), "an answer", timeout=300)
    return time.monotonic() - start


def row(measure, result, most, unit=""):
    shown = f"{result:.2f}" if isinstance(result, float) else f"{result:,}"
    return measure, f"{shown} {unit}".strip(), f"at most {most} {unit}".strip(), result <= most


async def crowd():
    async with workspace() as w:
        for person in w.people[:300]:
            await w.slack.say(person, w.rooms[0], "congrats")
            await asyncio.sleep(0.1)
        seconds = await seconds_to_answer(w.slack, w.people[300], w.rooms[0])
        await w.slack.settled()
        return [
            row("a mention after 300 congratulations in 30 s", seconds, 2, "s"),
            row("events that missed their acknowledgement", w.slack.events.retries, 0),
        ]


async def renewal():
    async with workspace(CHANNELS) as w:
        slack, dm = w.slack, await w.slack.dm(w.people[0])
        await seconds_to_answer(slack, w.people[1], w.rooms[0])
        reads = sum(slack.api.calls[method] for method in READS)
        renewing = asyncio.create_task(slack.events.renew(2))
        payload = {
            "command": "/memory",
            "text": "help",
            "user_id": w.people[1],
            "channel_id": w.rooms[0].channel,
        }
        lost = 0
        while not renewing.done():
            lost += not await slack.events.send("slash_commands", payload)
            await asyncio.sleep(0.1)
        seconds = await seconds_to_answer(slack, w.people[0], dm)
        await asyncio.sleep(2)
        return [
            row("commands lost while the socket is renewed", lost, 0),
            row(
                "reads of history that it causes", sum(slack.api.calls[method] for method in READS) - reads, 0
            ),
            row("a DM just after it", seconds, 2, "s"),
        ]


async def sockets():
    async with workspace() as w:
        before = w.slack.api.calls["apps.connections.open"]
        await asyncio.sleep(3)
        w.slack.events.other_connections = 10
        await w.slack.drop_sockets()
        await asyncio.sleep(10)
        unsaid = sum(words not in w.bot.output for words in ("too_many_websockets", "second copy"))
        return [
            row(
                "connections in 10 s of too_many_websockets",
                w.slack.api.calls["apps.connections.open"] - before,
                3,
            ),
            row("of its cause and the second copy, missing from the log", unsaid, 0),
        ]


async def _stop_among_old_threads(w):
    """The bot has answered in each. Returns them, the latest first."""
    await w.bot.stop()
    now, threads = time.time(), []
    with closing(open_store(w.bot.data_dir)) as store:
        for number in range(THREADS):
            at, person = now - 600 - 60 * number, w.people[number % PEOPLE]
            sent = await w.slack.say(person, w.rooms[number % CHANNELS], "Hello", mention=True, at=at)
            await w.slack.say(person, sent.room, "Thanks", at=at + 30)
            channel = sent.room.channel
            place = Place("slack", f"slack:{TEAM}:{channel}:{sent.id}", TEAM, channel, sent.id)
            people = {f"slack:{TEAM}:{person}"}
            store.transact(Session(place, at, at, people=people, turns=1, backfilled=True, synced_at=at).save)
            threads.append((person, sent.room))
    return threads


async def _ask_while_down(w, threads):
    for person, room in threads:
        await w.slack.say(person, room, "And then?", at=time.time())


async def _seconds_until_answered(w, threads, start, timeout):
    with suppress(AssertionError):
        await eventually(lambda: all(is_answered(w.slack, room) for _, room in threads), timeout=timeout)
    return time.monotonic() - start


async def restart():
    async with workspace(CHANNELS) as w:
        threads = await _stop_among_old_threads(w)
        await _ask_while_down(w, threads[:50])
        start = time.monotonic()
        await w.bot.start()
        first = await _seconds_until_answered(w, threads[:1], start, 60)
        live = await seconds_to_answer(w.slack, w.people[0], Room(w.rooms[-1].channel), after=15)
        return [
            row("after a restart, the latest thread is answered in", first, 60, "s"),
            row(
                "the 50 latest, all with news",
                await _seconds_until_answered(w, threads[:50], start, 90),
                60,
                "s",
            ),
            row("a new question meanwhile", live, 2, "s"),
        ]


async def restart_to_the_end():
    async with workspace(CHANNELS) as w:
        threads = await _stop_among_old_threads(w)
        asked = threads[:10] + threads[99::100]
        await _ask_while_down(w, asked)
        start = time.monotonic()
        await w.bot.start()
        await asyncio.sleep(200)
        await w.bot.restart(kill=True)
        seconds = await _seconds_until_answered(w, asked, start, 900)
        wrong = sum(len(w.slack.shown(room)) != 1 for _, room in asked)
        return [
            row("with a kill on the way, the last of 2,000 threads", seconds / 60, 15, "min"),
            row("threads not answered exactly once", wrong, 0),
        ]


async def dms():
    async with workspace() as w:
        w.model.script = lambda request: Reply(1.5, "Let me ", 0.5, "see. ", 1.0, "FIN")
        people = w.people[:120]
        rooms = [await w.slack.dm(person) for person in people]
        waits = await asyncio.gather(
            *(seconds_to_answer(w.slack, people[number], rooms[number], number / 2) for number in range(120))
        )
        return [
            row("the slowest of 120 DMs in a minute, the model taking 3 s", max(waits), 10, "s"),
            row("refusals with 429", w.slack.api.rate_limited.total(), 0),
        ]


async def long_answers():
    async with workspace() as w:
        paragraph = "Some **words** about the deploy, which went well enough. " * 4 + "\n\n"
        w.model.script = lambda request: Reply(*[paragraph[-225:], 0.25] * 40, "FIN")
        waits = await asyncio.gather(
            *(seconds_to_answer(w.slack, each, w.rooms[0]) for each in w.people[:30])
        )
        return [
            row("the slowest of 30 answers of 9,000 characters in one channel", max(waits), 45, "s"),
            row("refusals with 429", w.slack.api.rate_limited.total(), 0),
        ]


async def table():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    async with workspace(PORT=port, BOT_HOST="127.0.0.1") as w, aiohttp.ClientSession() as client:
        await seconds_to_answer(w.slack, w.people[0], w.rooms[0])
        head = "|" + f"{'heading ' * 7}|" * 50 + "\n|" + "---|" * 50 + "\n"
        w.model.script = lambda request: Reply(head, *[("|" + "x|" * 50 + "\n") * 20, 0.5] * 10, "\nFIN")
        sent, longest = await w.slack.say(w.people[0], w.rooms[0], "A table", mention=True), 0.0
        async with asyncio.timeout(60):
            while not any("attached file" in each.text for each in w.slack.shown(sent.room)):
                start = time.monotonic()
                await (await client.get(f"http://127.0.0.1:{port}/healthz")).read()
                longest = max(longest, time.monotonic() - start)
                await asyncio.sleep(0.005)
        return [
            row("the longest wait for /healthz under a table of 50 wide columns", longest * 1000, 100, "ms")
        ]


PARTS = {
    "crowd": crowd,
    "renewal": renewal,
    "sockets": sockets,
    "restart": restart,
    "dms": dms,
    "long": long_answers,
    "table": table,
} | {f"discord-{name}": part for name, part in large_server.PARTS.items()}
SLOW_PARTS = {"restart-to-the-end": restart_to_the_end}


async def main():
    parts = PARTS | SLOW_PARTS
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(parts)}")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}. Choose from: {', '.join(parts)}")
    is_met = True
    print("| part | measure | result | target |\n|---|---|---|---|")
    for name in names:
        for measure, result, target, met in await parts[name]():
            print(f"| {name} | {measure} | {result} | {target}{'' if met else ', MISSED'} |", flush=True)
            is_met &= met
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
