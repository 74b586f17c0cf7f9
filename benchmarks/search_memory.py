"""The resident memory of a bot that searches documents. Linux only.

    python -m benchmarks.search_memory FOLDER [--api responses]

The real command runs against the doubles, with FOLDER as BOT_DOCS and the default embedder. It is measured
once every passage is embedded and ten questions have been searched. Exits with 1 if the target is missed.
"""

import argparse
import asyncio
import re
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.rig import APIS
from memory.search import open_database
from tests.doubles.bot import Bot
from tests.doubles.model import call
from tests.doubles.slack import SlackDouble

MAX_MEGABYTES = 280
QUESTIONS = 10


def script(request):
    return "See [1]" if request.tool_results else call("search", query="how do I set it up?")


async def wait_until_embedded(chat, user):
    while "up to date" not in (await chat.command(user, await chat.dm(user), "sources")).text:  # noqa: ASYNC110
        await asyncio.sleep(5)


async def measure(folder, api, directory):
    async with SlackDouble() as chat, APIS[api](script) as model:
        user, room = await chat.add_user("Ada"), await chat.add_channel("help")
        bot = Bot(directory, chat, model, BOT_DOCS=folder, BOT_RATE_LIMIT=0)
        await bot.start()
        try:
            await wait_until_embedded(chat, user)
            for _ in range(QUESTIONS):
                await chat.ask(user, room, "How do I set it up?")
            status = await asyncio.to_thread(Path(f"/proc/{bot.pid}/status").read_text)
        finally:
            bot.kill()
    with closing(open_database(bot.data_dir / "search.db")) as index:
        passages = sum(each.size for each in index.sources().values())
    now, peak = (int(re.search(rf"{name}:\s*(\d+)", status)[1]) / 1024 for name in ("VmRSS", "VmHWM"))
    print(f"{passages:,} passages: {now:.0f} MB (target {MAX_MEGABYTES}), and {peak:.0f} MB at the peak")
    return now <= MAX_MEGABYTES


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--api", choices=APIS, default="responses", help="as in BOT_MODEL_API")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not asyncio.run(measure(options.folder.resolve(), options.api, directory)))
