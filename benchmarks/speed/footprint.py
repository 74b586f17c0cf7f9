"""What the bot needs of a small host: its memory in use and at the peak, and its CPU when it is idle."""

import asyncio
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.recall import PAIRS
from benchmarks.rig import rig
from benchmarks.speed.features import MAX_MEGABYTES, Job, everything_on, run
from benchmarks.speed.report import report
from benchmarks.speed.tables import CHART, SUM, as_csv, orders, work_on
from memory.search import open_database
from tests.doubles.model import call
from tests.doubles.server import eventually

HOST_MEGABYTES = 512
FACTS = 60
IDLE_SECONDS = 180
MAX_IDLE_PERCENT = 1


async def recall_by_meaning(bench):
    """Keeps more facts than a prompt has room for. Choosing among them loads Mem0."""
    for fact, _ in PAIRS[:FACTS]:
        await run(bench, Job("Kept", [call("remember", fact=fact)], text=f"Remember that {fact}"))
    fact, question = PAIRS[0]

    async def is_recalled():
        await run(bench, Job(question, text=question))
        return fact in bench.model.requests[-1].text

    await eventually(is_recalled, "the oldest fact")


async def footprint(*apis):
    table = as_csv(orders(200_000))
    for api in apis or ["responses"]:
        async with everything_on(api=api) as bench:
            _report_memory(f"resident memory with everything on, `{api}`", bench.megabytes(), MAX_MEGABYTES)
            await recall_by_meaning(bench)
            _report_memory("the same, once facts are ranked by Mem0", bench.megabytes(), MAX_MEGABYTES)
            for people in (1, 3):
                outcome = await work_on(bench, "orders.csv", table, SUM + CHART, people)
                assert any(name.endswith(".png") for name in outcome.files)
                measure = f"peak of all processes, {len(table) / 2**20:.0f} MB of CSV and a chart"
                _report_memory(f"{measure}, {people} at once", outcome.peak, HOST_MEGABYTES)
            _report_memory("resident memory after that", bench.megabytes(), MAX_MEGABYTES)


async def idle(count=20_000):
    with tempfile.TemporaryDirectory() as folder:
        _write_pages(folder, int(count))
        async with rig(BOT_DOCS=folder) as bench:
            with closing(open_database(bench.bot.data_dir / "search.db")) as index:

                async def is_indexed():
                    await asyncio.sleep(1)
                    passages = sum(each.size for each in index.sources().values())
                    return passages == int(count) and not index.count_unembedded()

                await eventually(is_indexed, "the index", 3600)
            start, before = time.perf_counter(), bench.cpu_seconds()
            await asyncio.sleep(IDLE_SECONDS)
            percent = 100 * (bench.cpu_seconds() - before) / (time.perf_counter() - start)
            figure = f"{percent:.2f}% of a core, and {bench.megabytes():.0f} MB"
    measure = f"idle, with {int(count):,} files in a folder"
    report(measure, figure, f"{MAX_IDLE_PERCENT}%", percent <= MAX_IDLE_PERCENT)


def _write_pages(folder, count):
    for number in range(count):
        file = Path(folder, f"team-{number // 100}", f"note-{number}.md")
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"This is note {number}.")


def _report_memory(measure, megabytes, limit):
    report(measure, f"{megabytes:.0f} MB", f"{limit} MB", megabytes <= limit)
