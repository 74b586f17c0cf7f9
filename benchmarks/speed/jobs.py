"""What people ask of each feature, and the documents, skills, pages and MCP server that this needs."""

import csv
import io
import json
import random
from dataclasses import dataclass, field
from functools import cache

import xlsxwriter
from aiohttp import web
from PIL import Image

from tests.doubles import mcp_raw
from tests.doubles.files import docx, pdf
from tests.doubles.model import call

WORDS = ["the", "deploy", "queue", "broker", "region", "cache", "alert", "owner", "budget", "review", "and"]
MESSAGE = "The egret rollout is planned for week 38."
NEEDLE = "The heron service listens on port 7421."
READ_TABLE = "import csv\nrows = list(csv.DictReader(open('/data/t.csv')))\n"
TOTAL = READ_TABLE + "print(sum(int(row['amount']) for row in rows))"


@dataclass
class Job:
    """What a person asks, the tools that the model then calls, and what must have reached the model."""

    evidence: str
    calls: list = field(default_factory=list)
    text: str = "Please look into this."
    files: dict | None = None
    needs_approval: bool = False
    has_upload: bool = False


@dataclass
class Command:
    """A `/memory` command, and what its answer must hold."""

    evidence: str
    text: str


def jobs(size, site, number):
    """The jobs at that size. `number` makes each call a new one."""
    return (
        {"a plain question": Job("7421", text=f"{prose(15 * size)} {NEEDLE}")}
        | _with_sources(f"{site}/{size}?{number}")
        | _with_files(size)
        | _with_other_tools(number)
        | _commands()
    )


def _with_sources(url):
    search = call("search", query="port of the heron service")
    return {
        "`search` of documents": Job("7421", [search]),
        "`search`, then `read_source`": Job("7421", [search, call("read_source", number=1)]),
        "`search` of messages": Job("week 38", [call("search", query="when is the egret rollout")]),
        "`read_channel`": Job("week 38", [call("read_channel")]),
        "`fetch_url`": Job("7421", [call("fetch_url", url=url)], text=f"Read {url}"),
        "`use_skill`": Job("7421", [call("use_skill", name="skill-0")]),
        "`read_guide`": Job("/memory", [call("read_guide")]),
    }


@cache
def _with_files(size):
    pages = [NEEDLE, *(prose(300, page) for page in range(2 * size))]
    rows = [["item", "amount"], *[["bolt", 3]] * 1000 * size]
    table, total = {"t.csv": as_csv(rows)}, call("run_python", code=TOTAL)
    chart = f"chart('line', range({20 * size}), {{'y': range({20 * size})}}, 'Trend')"
    save = READ_TABLE + "save_table('all.xlsx', rows)"
    return {
        "a PDF": Job("7421", files={"plan.pdf": pdf(*pages)}),
        "a Word file": Job("7421", files={"plan.docx": docx(" ".join(pages))}),
        "a picture": Job("is image 1", files={"photo.jpg": _photo(megapixels=size)}),
        "a text, and `read_file`": Job(
            "7421",
            [call("read_file", name="plan.txt", search="heron")],
            files={"plan.txt": "\n\n".join(pages).encode()},
        ),
        "a CSV, summed": Job(f"{3000 * size}", [total], files=table),
        "an XLSX, summed": Job(f"{3000 * size}", [total], files={"t.xlsx": as_xlsx(rows)}),
        "a chart": Job("will be attached", [call("run_python", code=chart)], has_upload=True),
        "`save_table`": Job(
            f"{1000 * size:,} rows", [call("run_python", code=save)], files=table, has_upload=True
        ),
        "`attach_file`": Job(
            "will be attached", [call("attach_file", name="a.md", content=" ".join(pages))], has_upload=True
        ),
    }


def _with_other_tools(number):
    fact, note = f"I own rollout {number} of the heron service", f"note {number}"
    return {
        "`remember`": Job("Kept", [call("remember", fact=fact)], text=f"Remember that {fact}."),
        "`forget`": Job("Forgotten", [call("forget", fact=fact)]),
        "`schedule`": Job("Set, with id", [call("schedule", task=fact, in_minutes=600 + number)]),
        "`reminders`": Job(fact, [call("reminders")]),
        "`current_time`": Job("Asia/Tokyo", [call("current_time", timezone="Tokyo")]),
        "`configure_channel`": Job(
            "not an admin", [call("configure_channel", prompt="Be brief.")], text="Change your settings."
        ),
        "`find_tools`": Job("notes_read", [call("find_tools", query="read a note")]),
        "an MCP tool": Job("7421", [call("notes_read", query=note)]),
        "an MCP tool, approved": Job("Written", [call("notes_write", query=note)], needs_approval=True),
        "an MCP tool fails, and the gate stops its repeat": Job(
            "was not made", [call("notes_broken", query=note)] * 2
        ),
    }


def _commands():
    evidence = {"reminders": "heron", "sources": "docs", "skills": "skill-0", "usage": "tokens"}
    return {f"`/memory {name}`": Command(text, name) for name, text in evidence.items()}


def prose(words, seed=0):
    pick = random.Random(seed)
    return " ".join(" ".join(pick.choices(WORDS, k=10)).capitalize() + "." for _ in range(words // 10))


def as_csv(rows):
    csv.writer(output := io.StringIO()).writerows(rows)
    return output.getvalue().encode()


def as_xlsx(rows):
    with xlsxwriter.Workbook(output := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return output.getvalue()


def _photo(megapixels):
    side = int(1000 * megapixels**0.5)
    Image.radial_gradient("L").resize((side, side)).convert("RGB").save(output := io.BytesIO(), "JPEG")
    return output.getvalue()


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
        {
            "name": name,
            "description": f"Use it to {name} a note. {prose(30)}",
            "inputSchema": schema,
            "annotations": {"readOnlyHint": name != "write"},
        }
        for name in ("read", "write", "broken", *(f"other_{n}" for n in range(20 * size)))
    ]
    mcp_raw.write(
        folder / "notes.json",
        listing={"tools": tools},
        read={"content": [{"type": "text", "text": f"{NEEDLE} {prose(300 * size)}"}]},
        write={"content": [{"type": "text", "text": "Written."}]},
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
