"""A turn with each feature on each platform and model API, at the usual size and at ten times that."""

import asyncio
import base64
import os
import tempfile
import time
from contextlib import asynccontextmanager, closing
from pathlib import Path
from statistics import median

from benchmarks.rig import APIS, LONG_ANSWER, family, rig
from benchmarks.speed.jobs import MESSAGE, Command, Job, jobs, page, prose, write_sources
from benchmarks.speed.report import heading, row
from memory.search import open_database
from tests.doubles.server import PATIENCE_SECONDS, Server, eventually

SIZES = ("1", "10")
REPEATS = 3
MAX_MEGABYTES = 350
RULES = '[docs."docs"]\nservers = {servers}\n[tools."notes_*"]\nroles = {servers}'


@asynccontextmanager
async def everything_on(size=1, api="responses"):
    """Both platforms, search of documents and channels, skills, MCP and encryption, each used once."""
    site = Server()
    site.app.router.add_get("/{size}", page)
    with tempfile.TemporaryDirectory() as folder:
        key = base64.urlsafe_b64encode(os.urandom(32)).decode()
        settings = write_sources(Path(folder), size) | {
            "BOT_SEARCH_CHANNELS": "all",
            "BOT_ENCRYPTION_KEY": key,
            "BOT_FETCH_ALLOW": "127.0.0.1",
            "BOT_EXTRACT_AFTER_SECONDS": 3600,
        }
        async with site, rig(api=api, with_discord=True, rules=RULES, **settings) as bench:
            bench.size, bench.site = size, site.url
            with closing(open_database(bench.bot.data_dir / "search.db", key)) as index:
                bench.index = index
                await move_to_busy_channel(bench, bench.slack)
                for job in jobs(size, site.url, 0).values():
                    await run(bench, job)
                yield bench


async def move_to_busy_channel(bench, chat):
    await bench.move_to(chat)
    for text in (*(prose(20, number) for number in range(20 * bench.size)), MESSAGE):
        await chat.say(bench.user, bench.channel, text)
    await indexed(bench)


async def indexed(bench):
    """Waits until everything has its vector, so that no job is charged for that."""

    async def is_idle():
        before = bench.cpu_seconds()
        await asyncio.sleep(0.3)
        if family(bench.bot.pid)[2:]:  # Besides the bot and its MCP server, a reader of files is running.
            return False
        embedder = bench.index.embedder()
        return embedder and not bench.index.unembedded(embedder, 1) and bench.cpu_seconds() - before < 0.03

    await eventually(is_idle, "the index", 300)


async def run(bench, job: Job | Command):
    """Checks that the job was done, and returns the seconds until its answer and its file were there."""
    chat, start = bench.chat, time.perf_counter()
    if isinstance(job, Command):
        seen = (await chat.command(bench.user, bench.channel, job.text)).text
    else:
        await _ask(bench, job)
        last = bench.model.requests[-1]
        seen = last.tool_results[-1] if job.calls else last.text
    assert job.evidence in seen, seen
    return time.perf_counter() - start


async def _ask(bench, job):
    def script(request):
        step = len(request.tool_results)
        return job.calls[step] if step < len(job.calls) else LONG_ANSWER

    async def shown_with(has):
        async with asyncio.timeout(PATIENCE_SECONDS):  # `eventually` would round each time up to 20 ms.
            while not (found := next(filter(has, chat.shown(sent.room)), None)):  # noqa: ASYNC110
                await asyncio.sleep(0.002)
        return found

    chat, bench.model.script = bench.chat, script
    bench.asked += 1
    text = f"{bench.asked}. {job.text}"
    sent = await chat.say(bench.user, bench.channel, text, mention=True, files=job.files)
    if job.needs_approval:
        await chat.press(bench.user, await shown_with(lambda each: "Approve" in each.buttons), "Approve")
    await shown_with(lambda each: "".join(LONG_ANSWER[-2:]) in each.text and "Stop" not in each.buttons)
    if job.has_upload:
        await shown_with(lambda each: each.files)


async def features(*chosen):
    """`chosen` may name APIs and sizes, as in `features=gemini,10`."""
    sizes = [each for each in chosen if each not in APIS] or SIZES
    for api in [each for each in chosen if each in APIS] or APIS:
        columns = {}
        for size in map(int, sizes):
            async with everything_on(size, api) as bench:
                for chat in (bench.slack, bench.discord):
                    await move_to_busy_channel(bench, chat)
                    columns[f"{chat.name.title()}, {size}×"] = await _time_jobs(bench)
        heading(f"on `{api}`, in ms (and of CPU)", *columns)
        for name in next(iter(columns.values())):
            row(name, *(column[name] for column in columns.values()))


async def _time_jobs(bench):
    cells = {}
    rounds = [jobs(bench.size, bench.site, bench.asked + number) for number in range(REPEATS)]
    for name, job in rounds[0].items():
        before = bench.cpu_seconds()
        seconds = median([await run(bench, each[name]) for each in rounds])
        if getattr(job, "files", None):  # Search indexes a shared file, and the next job must not pay for it.
            await indexed(bench)
        cells[name] = f"{seconds * 1000:.0f} ({(bench.cpu_seconds() - before) / REPEATS * 1000:.0f})"
    return cells
