"""Times reading a site, and the idle cost of a large folder.

python -m benchmarks.sources --site FOLDER    serves a folder of HTML pages on loopback, with pacing off
python -m benchmarks.sources --files 20000
"""

import argparse
import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bots.features.search.library import Library
from bots.features.search.source_reader import SourceReader
from bots.features.search.sources.configured import configured_sources
from bots.settings import Settings
from bots.turns.feature import Core
from memory.search import Database
from tests.doubles.site import SiteDouble


@asynccontextmanager
async def reading(docs: str, scratch: Path) -> AsyncIterator[tuple[SourceReader, Database]]:
    core = Core(Settings(bot_docs=(docs,), bot_data_dir=scratch / "data"))
    library = Library(core)
    [source] = configured_sources(core.settings, core.rules)
    yield SourceReader(source, core, library), library.engine.database
    await library.close()
    core.store.close()


def cpu_seconds() -> float:
    """This includes the children that parse."""
    return sum(os.times()[:4])


async def time_site(pages: dict[str, bytes], scratch: Path) -> None:
    async with SiteDouble() as site, reading(site.url, scratch) as (reader, database):
        entries = "".join(f"<url><loc>{site.url}{path}</loc></url>" for path in pages)
        site.pages = {
            "/robots.txt": "User-agent: *\nCrawl-delay: 0",
            "/sitemap.xml": f"<urlset>{entries}</urlset>",
        }
        for name, suffix in (("first reading", b""), ("unchanged", b""), ("rebuilt, same text", b"<!-- -->")):
            site.pages |= {path: data + suffix for path, data in pages.items()}
            site.requests.clear()
            last_id, started, cpu = database.last_id(), time.monotonic(), cpu_seconds()
            await reader.update()
            took = f"{time.monotonic() - started:.1f} s, {cpu_seconds() - cpu:.1f} CPU s"
            passages = database.find(reader.source.source)
            print(
                f"{name}: {took}; {len({each.item for each in passages})} of {len(pages)} pages indexed, "
                f"{len(pages.keys() & set(site.asked_for(200)))} downloaded, "
                f"{sum(each.id > last_id for each in passages)} passages to embed"
            )


async def time_idle_folder(scratch: Path) -> None:
    async with reading(str(scratch / "docs"), scratch) as (reader, _):
        cpu = cpu_seconds()
        while not await reader.update():
            pass
        print(f"first reading: {cpu_seconds() - cpu:.1f} CPU s")
        cpu = cpu_seconds()
        pauses = [await reader.update() for _ in range(10)]
        print(f"idle: {(cpu_seconds() - cpu) / sum(pauses):.2%} of a core, every {sum(pauses) / 10:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site", type=Path)
    parser.add_argument("--files", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if site := arguments.site:
            pages = {f"/{each.relative_to(site)}": each.read_bytes() for each in site.rglob("*.html")}
            asyncio.run(time_site(pages, Path(scratch)))
        for number in range(arguments.files):
            file = Path(scratch, "docs", f"team-{number // 100}", f"note-{number}.md")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"# Note {number}\n\nThis is note {number}.\n")
        if arguments.files:
            asyncio.run(time_idle_folder(Path(scratch)))


if __name__ == "__main__":
    main()
