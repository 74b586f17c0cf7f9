"""How much slower a question is answered while the history is being read for the first time.

    python -m benchmarks.search_live

The real command runs against the doubles, with the platforms' rate limits on and the default embedder. Each
question makes the model search. Questions are timed first with one small channel indexed, and then while the
bot reads channels that it has just been added to.
"""

import asyncio
import tempfile
import time
from contextlib import closing
from statistics import median

from benchmarks.search_scale import Talk
from bots.features.search.places import place_states
from memory.search import open_database
from tests.doubles.bot import Bot
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import ModelDouble, call
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble

CHANNELS, THREADS, REPLIES = 4, 150, 4
QUESTIONS, PAUSE_SECONDS = 6, 3
MONTH = 30 * 86_400


def script(request):
    return "NATS [1]" if request.tool_results else call("search", query="message broker")


async def timed_questions(chat, user, room):
    times = []
    for _ in range(QUESTIONS):
        await asyncio.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        answer = await chat.ask(user, room, "What did we decide about the broker?")
        times.append(time.perf_counter() - start)
        assert "Sources" in answer.text, answer.text
    return times


async def add_history(chat, user):
    talk, rooms = Talk(), []
    for number in range(CHANNELS):
        rooms.append(room := await chat.add_channel(f"archive-{number}"))
        for thread in range(THREADS):
            at = time.time() - MONTH + thread * 3600
            opening = await chat.say(user, room, talk.say(20), at=at)
            for reply in range(1, REPLIES + 1):
                await chat.say(user, opening.room, talk.say(20), at=at + reply)
    for room in rooms:  # which makes the bot notice it
        await chat.say(user, room, "hello")


async def measure(double):
    with tempfile.TemporaryDirectory() as directory:
        async with double(rate_limits=True) as chat, ModelDouble(script) as model:
            user, room = await chat.add_user("Ada"), await chat.add_channel("general")
            await chat.say(user, room, "The message broker is NATS.", at=time.time() - MONTH)
            bot = Bot(directory, chat, model, BOT_SEARCH_CHANNELS="all", BOT_RATE_LIMIT=0)
            await bot.start()
            try:
                with closing(open_database(bot.data_dir / "search.db")) as index:
                    await eventually(index.embedder, "the embedder")
                    await asyncio.sleep(5)
                    idle = await timed_questions(chat, user, room)
                    await add_history(chat, user)
                    busy = await timed_questions(chat, user, room)
                    sources = index.sources()
            finally:
                bot.kill()
    assert any(state.first for state in place_states(sources).values()), (
        "the reading ended before the questions did"
    )
    print(
        f"{chat.name}: median {median(idle):.2f} s, worst {max(idle):.2f} s when idle; "
        f"{median(busy):.2f} s and {max(busy):.2f} s during the first reading, "
        f"which had got {sum(source.size for source in sources.values()):,} messages in"
    )


if __name__ == "__main__":
    for double in (SlackDouble, DiscordDouble):
        asyncio.run(measure(double))
