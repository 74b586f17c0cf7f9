"""The chaos run's documents and search index: their faults, and what must hold in spite of them."""

import asyncio
import shutil
from collections import Counter
from contextlib import closing, suppress

import psycopg

from bots.features.search.answers import INCOMPLETE_NOTE, STILL_READING_NOTE, UNAVAILABLE_RESULT
from bots.sessions.forgetting import WITHDRAWN_RESULT
from memory.search import SearchUnavailable, open_database
from memory.search.postgres_connection import WRITE_LOCK_ID
from tests.doubles.files import pdf
from tests.doubles.server import eventually

QUERY, ANSWER = "quince orders", "Quince orders go out on Mondays."
REFUSED_WORD = "unembeddable"  # The embeddings endpoint refuses any text that has it.
FILLER_FILES = 30
BROKEN_LIBRARY = "raise ImportError('libpdfium.so is missing', name='pypdfium2')"
BROKEN_LOG_LINE = "libpdfium.so is missing"
EXCUSES = (UNAVAILABLE_RESULT, STILL_READING_NOTE, INCOMPLETE_NOTE, WITHDRAWN_RESULT, "cannot be reached")


class SearchChaos:
    """Without a `postgres` server, the index is search.db. The reader of PDFs is broken throughout."""

    def __init__(self, directory, model, workspaces, key, postgres, longest_fault):
        self.docs, self.away = directory / "docs", directory / "docs-away"
        self.file, self.key = directory / "data" / "search.db", key
        self.model, self.postgres, self.longest_fault = model, postgres, longest_fault
        self.results = Counter()
        self.folder_fault, self.server_fault = asyncio.Lock(), asyncio.Lock()
        self.dead_writers = []
        self._write_documents()
        (directory / "broken").mkdir()
        (directory / "broken" / "pypdfium2.py").write_text(BROKEN_LIBRARY)
        (directory / "twiceshy.toml").write_text(f"[docs.docs]\nservers = {workspaces}")
        model.will_not_embed = lambda text: REFUSED_WORD in text
        self.env = {
            "BOT_DOCS": "docs",
            "BOT_SEARCH_CHANNELS": "all",
            "BOT_SEARCH_URL": postgres and postgres.url,
            "BOT_EMBEDDER": model.embedder,
            "BOT_EMBEDDER_URL": f"{model.url}/v1",
            "BOT_EMBEDDER_API_KEY": model.key,
            "PYTHONPATH": directory / "broken",
        }

    def _write_documents(self):
        self.docs.mkdir()
        (self.docs / "orders.md").write_text(ANSWER)
        (self.docs / "refused.md").write_text("padding " * 60 + REFUSED_WORD)
        (self.docs / "scan.pdf").write_bytes(pdf("A sound page"))
        for number in range(FILLER_FILES):
            (self.docs / f"{number}.md").write_text(" ".join(f"w{number * n}" for n in range(100)))

    def judge(self, result):
        """A search finds the document, or tells the model why it may not have."""
        verdict = (
            "found" if ANSWER in result else "away" if any(each in result for each in EXCUSES) else "wrong"
        )
        self.results[verdict] += 1
        if verdict == "wrong":
            print(f"  A search gave: {result[:300]!r}")

    async def until_complete(self, patience):
        """Wait until every document that can be read is in the index, with its vector."""

        def is_complete():
            where = self.postgres.url if self.postgres else self.file
            with suppress(SearchUnavailable), closing(open_database(where, self.key)) as database:
                documents = [each for each in database.find(author="") if each.item.endswith(".md")]
                return len({each.item for each in documents}) == FILLER_FILES + 2 and not (
                    database.count_unembedded()
                )
            return False

        async def check_slowly():
            await asyncio.sleep(0.5)
            return await asyncio.to_thread(is_complete)

        await eventually(check_slowly, "a complete index", patience)

    def violations(self, log):
        embedded = sum(ANSWER in text for text in self.model.embedded)
        return {
            "wrong search results": self.results["wrong"],
            # Only a damaged search.db is a reason to embed a document again.
            "embedded again": embedded - 1 if self.postgres else 0,
            "causes not logged": int(BROKEN_LOG_LINE not in log),
        }

    async def remove_folder(self, rng, meanwhile=None):
        """The folder vanishes, or leaves an empty mount point."""
        async with self.folder_fault:
            self.docs.rename(self.away)
            if rng.random() < 0.5:
                self.docs.mkdir()
            await (meanwhile() if meanwhile else asyncio.sleep(rng.uniform(0.5, 1) * self.longest_fault))
            shutil.rmtree(self.docs, ignore_errors=True)
            self.away.rename(self.docs)

    async def freeze_postgres(self, rng):
        async with self.server_fault:
            with self.postgres.frozen():
                await asyncio.sleep(rng.uniform(0.5, 1) * self.longest_fault)

    async def abandon_write_lock(self, rng):
        """The connection stays open and silent, as does that of a host that has lost its power."""
        async with self.server_fault:
            connection = await psycopg.AsyncConnection.connect(self.postgres.url)
            self.dead_writers.append(connection)
            await connection.execute("SELECT pg_advisory_xact_lock(%s)", [WRITE_LOCK_ID])

    async def without_sources(self, rng, restart):
        async with self.server_fault:
            if self.postgres:
                self.postgres.stop()
            await self.remove_folder(rng, restart)
            if self.postgres:
                self.postgres.start()

    def damage_file(self, rng):
        """Call it while no bot runs."""
        open_database(self.file, self.key).close()  # This moves the log's pages into the file.
        with self.file.open("r+b") as file:
            file.seek(int(self.file.stat().st_size * rng.uniform(0.2, 0.8)))
            file.write(rng.randbytes(9000))

    async def close(self):
        for connection in self.dead_writers:
            await connection.close()
