"""A turn with each feature on each platform, at the usual size and at ten times that, with everything on."""

import asyncio
import base64
import json
import os
import random
import tempfile
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from aiohttp import web

from benchmarks.rig import LONG_ANSWER, rig
from benchmarks.speed.report import heading, report, row
from memory.search import open_database
from tests.doubles import mcp_raw
from tests.doubles.files import docx, pdf
from tests.doubles.model import call
from tests.doubles.server import Server, eventually

SIZES = (1, 10)
REPEATS = 4
MAX_MEGABYTES = 350
WORDS = ["the", "deploy", "queue", "broker", "region", "cache", "alert", "owner", "budget", "review", "and"]
RULES = '[docs."docs"]\nservers = {servers}\n[tools."notes_*"]\nroles = {servers}'
MESSAGE = "The egret rollout is planned for week 38."
NEEDLE = "The heron service listens on port 7421."


def prose(words, seed=0):
    pick = random.Random(seed)
    return " ".join(" ".join(pick.choices(WORDS, k=10)).capitalize() + "." for _ in range(words // 10))


@dataclass
class Job:
    """What a person asks, the tools that the model then calls, and what must have reached the model."""

    evidence: str
    calls: list = field(default_factory=list)
    text: str = "Please look into this."
    files: dict | None = None


def jobs(size, site, number):
    """The jobs at that size. `number` makes each call a new one."""
    pages = [NEEDLE, *(prose(300, page) for page in range(2 * size))]
    table = "item,amount\n" + "bolt,3\n" * 1000 * size
    total = "import csv\nprint(sum(int(row['amount']) for row in csv.DictReader(open('/data/t.csv'))))"
    chart = f"chart('line', range({20 * size}), {{'y': range({20 * size})}}, 'Trend')\nprint('dr' + 'awn')"
    fact = f"I own rollout {number} of the heron service"
    url = f"{site}/{size}?{number}"
    return {
        "a plain question": Job("7421", text=f"{prose(15 * size)} {NEEDLE}"),
        "`search` of documents": Job("7421", [call("search", query="port of the heron service")]),
        "`search`, then `read_source`": Job(
            "7421", [call("search", query="port of the heron service"), call("read_source", number=1)]
        ),
        "`search` of messages": Job("week 38", [call("search", query="when is the egret rollout")]),
        "`read_channel`": Job("week 38", [call("read_channel")]),
        "`fetch_url`": Job("7421", [call("fetch_url", url=url)], text=f"Read {url}"),
        "a PDF": Job("7421", files={"plan.pdf": pdf(*pages)}),
        "a Word file": Job("7421", files={"plan.docx": docx(" ".join(pages))}),
        "a CSV, summed": Job(
            f"{3000 * size}", [call("run_python", code=total)], files={"t.csv": table.encode()}
        ),
        "a chart": Job("drawn", [call("run_python", code=chart)]),
        "`use_skill`": Job("7421", [call("use_skill", name="skill-0")]),
        "`remember`": Job("Kept", [call("remember", fact=fact)], text=f"Remember that {fact}."),
        "`schedule`": Job("Set, with id", [call("schedule", task=fact, in_minutes=600 + number)]),
        "an MCP tool": Job("7421", [call("notes_read", query=f"note {number}")]),
        "an MCP tool fails, and the gate stops its repeat": Job(
            "was not made", [call("notes_broken", query=f"note {number}")] * 2
        ),
    }


def write_sources(folder, size):
    """Writes documents, skills and an MCP server's answers, and returns the settings that name them."""
    files = {f"docs/page-{n}.md": f"# Page {n}\n\n{prose(200, n)}" for n in range(20 * size)}
    files["docs/heron.md"] = f"# Heron\n\n{NEEDLE}\n\n{prose(200 * size)}"
    for n in range(3 * size):
        files[f"skills/skill-{n}/SKILL.md"] = (
            f"---\nname: skill-{n}\ndescription: {prose(10, n)}\n---\n{NEEDLE} {prose(200 * size)}"
        )
    files["mcp.json"] = json.dumps({"mcpServers": {"notes": mcp_raw.entry(folder / "notes.json")}})
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    tools = [
        {"name": name, "description": prose(10), "inputSchema": schema, "annotations": {"readOnlyHint": True}}
        for name in ("read", "broken", *(f"other_{n}" for n in range(3 * size)))
    ]
    mcp_raw.write(
        folder / "notes.json",
        listing={"tools": tools},
        read={"content": [{"type": "text", "text": f"{NEEDLE} {prose(300 * size)}"}]},
        broken={"content": [{"type": "text", "text": "404: no such note"}], "isError": True},
    )
    return {
        "BOT_DOCS": folder / "docs",
        "BOT_SKILLS": folder / "skills",
        "BOT_MCP_CONFIG": folder / "mcp.json",
    }


async def page(request):
    text = f"<title>Heron</title><p>{NEEDLE}</p>" + f"<p>{prose(100)}</p>" * 10 * int(
        request.match_info["size"]
    )
    return web.Response(text=text, content_type="text/html")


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
        embedder = bench.index.embedder()
        return embedder and not bench.index.unembedded(embedder, 1) and bench.cpu_seconds() - before < 0.03

    await eventually(is_idle, "the index", 300)


async def run(bench, job):
    """Returns the seconds until the answer stood."""

    def script(request):
        step = len(request.tool_results)
        return job.calls[step] if step < len(job.calls) else LONG_ANSWER

    bench.model.script = script
    _, _, seconds = await bench.turn(text=job.text, files=job.files)
    last = bench.model.requests[-1]
    assert job.evidence in (seen := last.tool_results[-1] if job.calls else last.text), seen
    return seconds


async def features(*sizes):
    cells, megabytes = {}, {}
    for size in map(int, sizes or SIZES):
        async with everything_on(size) as bench:
            for chat in (bench.slack, bench.discord):
                await move_to_busy_channel(bench, chat)
                rounds = [jobs(size, bench.site, bench.asked + number) for number in range(REPEATS)]
                for name in rounds[0]:
                    before = bench.cpu_seconds()
                    seconds = median([await run(bench, each[name]) for each in rounds])
                    cpu = (bench.cpu_seconds() - before) / REPEATS
                    cells.setdefault(name, {})[f"{chat.name.title()}, {size}×"] = seconds, cpu
            await indexed(bench)
            megabytes[size] = bench.megabytes()
    for size, used in megabytes.items():
        measure = f"resident memory with everything on, at {size}× the size"
        report(measure, f"{used:.0f} MB", f"{MAX_MEGABYTES} MB", used <= MAX_MEGABYTES)
    heading("a turn, in ms (and its CPU)", *cells["a plain question"])
    for name, times in cells.items():
        row(name, *(f"{seconds * 1000:.0f} ({cpu * 1000:.0f})" for seconds, cpu in times.values()))
