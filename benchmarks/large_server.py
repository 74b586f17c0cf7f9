"""The installed command in a large Discord server, and in many servers, with Discord's rate limits on.

    python -m benchmarks.large_server [PART ...]

Discord and the model are the tests' doubles; the model answers at once. A seed fixes who is in which server.
"""

import asyncio
import random
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager

from tests.doubles.bot import Bot
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import ModelDouble
from tests.doubles.server import eventually

MEMBERS, CHANNELS, THREADS, SERVERS = 50_000, 300, 2_000, 500
PATIENCE_SECONDS = 300


@asynccontextmanager
async def running(populate):
    """Gives the double, the bot once it is idle, and what `populate` returned."""
    async with AsyncExitStack() as stack:
        discord = await stack.enter_async_context(DiscordDouble(rate_limits=True))
        model = await stack.enter_async_context(ModelDouble())
        model.script = lambda request: "Here is the answer."
        made = await populate(discord)
        bot = Bot(stack.enter_context(tempfile.TemporaryDirectory()), discord, model)
        await bot.start()
        stack.callback(bot.kill)
        await eventually(lambda: discord.rest.commands)
        await answered(discord, await discord.add_user("First"), await discord.add_channel("warm-up"))
        discord.calls.clear()
        yield discord, bot, made


async def answered(discord, user, room):
    """Mention the bot, and return the seconds until its answer stands."""
    began = time.monotonic()
    await answer_to(discord, await discord.say(user, room, "When is the release?", mention=True))
    return time.monotonic() - began


async def answer_to(discord, sent):
    await eventually(
        lambda: any(not each.buttons for each in discord.shown(sent.room)), "an answer", PATIENCE_SECONDS
    )


async def large_server(discord):
    people = [await discord.add_user(f"member{number}") for number in range(MEMBERS)]
    channels = [await discord.add_channel(f"channel-{number}") for number in range(CHANNELS)]
    threads, long_ago = [], time.time() - 86_400
    for number in range(THREADS):
        starter = await discord.say(people[number], channels[number % CHANNELS], "hi", at=long_ago + number)
        await discord.say(people[number], starter.room, "hello", at=long_ago + number + 0.5)
        threads.append(starter.room)
    return people, channels, threads


async def many_servers(discord):
    rng = random.Random(1)
    servers = [discord.world.add_guild(f"server {number}") for number in range(SERVERS - 1)]
    for server in servers:
        await discord.add_channel("general", guild=server)
        for _ in range(rng.randrange(1, 20)):
            discord.world.join(server, discord.world.add_user("member"))
    people = [await discord.add_user(f"writer{number}", outsider=True) for number in range(3)]
    for user in people:
        discord.world.join(rng.choice(servers), user)
    return people


def seconds(measure, value, target):
    return measure, f"{value:.1f} s", f"{target} s", value <= target


def refusals(measure, discord):
    return f"{measure}: refusals with 429", str(discord.rate_limited), "under 20", discord.rate_limited < 20


async def crowd():
    async with running(large_server) as (discord, _, (people, channels, _)):
        for user in people[:300]:
            await discord.say(user, channels[0], "congrats")
            await asyncio.sleep(0.01)
        after_crowd = await answered(discord, people[300], channels[0])
        look_ups = discord.calls.count("member")
        waits = await asyncio.gather(*(answered(discord, people[n], channels[n]) for n in range(100, 200)))
        return [
            seconds("a mention after 300 people wrote within seconds", after_crowd, 2),
            ("look-ups of those people", str(look_ups), "0", not look_ups),
            seconds("100 mentions at once: the last answer", max(waits), 20),
            refusals("100 mentions at once", discord),
        ]


async def restart():
    async with running(large_server) as (discord, bot, (people, channels, threads)):
        await bot.stop()
        for number, user in enumerate(people[:3000]):
            await discord.say(user, channels[number % CHANNELS], "congrats")
        oldest = await discord.say(people[0], threads[0], "Anyone?", mention=True)
        for number in range(100, 400):
            await discord.say(people[number], threads[number], "congrats")
        recent = [await discord.say(people[n], threads[n], "Anyone?", mention=True) for n in range(1, 51)]
        await bot.start()
        began = time.monotonic()
        await asyncio.sleep(2)
        live = await answered(discord, people[-1], await discord.add_channel("live"))
        for sent in recent:
            await answer_to(discord, sent)
        first_fifty = time.monotonic() - began
        await answer_to(discord, oldest)
        return [
            seconds("restart: the 50 most recently active threads are answered", first_fifty, 60),
            seconds("restart: a thread behind 350 others", time.monotonic() - began, 120),
            seconds("restart: a live mention meanwhile", live, 2),
            ("restart: look-ups of members", str(n := discord.calls.count("member")), "under 200", n < 200),
            refusals("restart", discord),
        ]


async def dms():
    async with running(many_servers) as (discord, _, people):

        async def write(user):
            return await answered(discord, user, await discord.dm(user))

        began = time.monotonic()
        writing = asyncio.gather(*map(write, people))
        await asyncio.sleep(2)
        beside = await answered(discord, await discord.add_user("Ada"), await discord.add_channel("live"))
        await writing
        strangers = time.monotonic() - began
        known = await discord.add_user("Ben", outsider=True)
        discord.world.join(far := discord.world.joined()[-1], known)
        await discord.say(known, await discord.add_channel("chat", guild=far), "hello all")
        return [
            refusals("three DMs to a bot in 500 servers", discord),
            seconds("those DMs, from people whom it has never seen: the last answer", strangers, 60),
            seconds("a mention meanwhile", beside, 2),
            seconds("a DM from someone who has written in a server", await write(known), 2),
        ]


PARTS = {"crowd": crowd, "restart": restart, "dms": dms}


async def main(names):
    if unknown := set(names) - PARTS.keys():
        sys.exit(f"There is no part {unknown.pop()!r}. Choose from: {', '.join(PARTS)}.")
    print("| measure | result | target |\n|---|---|---|")
    for name in names or PARTS:
        for measure, result, target, is_met in await PARTS[name]():
            print(f"| {measure} | {result}{'' if is_met else ' (missed)'} | {target} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
