"""Opens the search index on first use, and runs reads and writes off the event loop."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import TypeVar

from bots.features.search.location import known_server, local_file, note_server
from bots.turns.feature import Core
from memory.search import Database, Engine, IndexLost, SearchUnavailable, ServerAway, open_database

log = logging.getLogger(__name__)

R = TypeVar("R")

PROBE_PAUSE_SECONDS = 1
SERVER_MISSING_ERROR = (
    "messages were indexed in {server}, and erase must be able to remove them. If that server is gone for "
    "good, or you have dropped its search_ tables, run `twiceshy memory detach-index`"
)


class Library:
    """Its methods may raise `SearchUnavailable`.

    While the server is away they raise it at once, so that only one probe waits for a deadline.
    An index that is lost is replaced by an empty one at the next use.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        self._url = core.settings.bot_search_url.get_secret_value()
        self._file = local_file(core.settings)
        self._key = core.settings.bot_encryption_key.get_secret_value()
        self._engine: Engine | None = None
        self._opening, self._noting_outage = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        self._outage = ""  # This says why the server is away.
        self._must_note_server = bool(self._url and core.settings.bot_search_channels)
        # The pools are separate, so that a search never queues behind a write.
        self._readers = ThreadPoolExecutor(4, thread_name_prefix="search")
        self._writers = ThreadPoolExecutor(2, thread_name_prefix="indexing")
        self.was_written = asyncio.Event()  # This wakes the task that embeds new passages.
        self.on_loss: Callable[[], object] = lambda: None  # Any thread calls this if the index is lost.

    @property
    def engine(self) -> Engine:
        with self._opening:
            if self._closed.is_set():
                raise SearchUnavailable("the index is closed")
            if self._engine is None:
                self._engine = Engine(open_database(self._url or self._file, self._key), self._core.index)
            return self._engine

    def use(self, work: Callable[[Engine], R]) -> R:
        """Runs `work` in this thread."""
        if outage := self._outage:
            raise ServerAway(outage)
        try:
            return self._run(work)
        except ServerAway as error:
            with self._noting_outage:
                if not (self._outage or self._closed.is_set()):
                    self._outage = str(error)
                    threading.Thread(target=self._probe_until_back, name="search-probe", daemon=True).start()
            raise

    def _run(self, work: Callable[[Engine], R]) -> R:
        engine = self.engine
        try:
            return work(engine)
        except IndexLost:
            with self._opening:
                if is_first := self._engine is engine:
                    self._engine = None
            if is_first:
                self.on_loss()
                engine.database.close()
            raise

    def _probe_until_back(self) -> None:
        while not self._closed.is_set():
            try:
                self._run(_ping)
            except ServerAway:
                self._closed.wait(PROBE_PAUSE_SECONDS)
                continue
            except SearchUnavailable:  # The server answered, if only with an error, so the outage is over.
                pass
            except Exception:  # If this thread died, search would stay away until a restart.
                log.exception("could not probe the search server")
                self._closed.wait(PROBE_PAUSE_SECONDS)
                continue
            log.info("The search server answers again.")
            self._outage = ""
            return

    async def read(self, work: Callable[[Engine], R]) -> R:
        return await asyncio.get_running_loop().run_in_executor(self._readers, self.use, work)

    async def write(self, work: Callable[[Database], R]) -> R:
        """Runs `work` in one transaction, so that an erase cannot come between its checks and its writes."""

        def transact(engine: Engine) -> R:
            self.note_server()
            with engine.database.writing():
                return work(engine.database)

        result = await asyncio.get_running_loop().run_in_executor(self._writers, self.use, transact)
        self.was_written.set()
        return result

    async def is_usable(self) -> bool:
        with suppress(SearchUnavailable):
            await self.read(_ping)
            return True
        return False

    def in_every_copy(self, work: Callable[[Database], R]) -> list[R]:
        """Runs `work` on the index, and on any local file from before BOT_SEARCH_URL was set. It blocks."""
        results = []
        if self._url and self._file.exists():
            # A damaged file is deleted, which leaves nothing in it to export or to erase.
            with suppress(IndexLost), closing(open_database(self._file, self._key)) as earlier:
                results.append(work(earlier))
        if self._url or self._file.exists():
            try:
                results.append(self.use(lambda engine: work(engine.database)))
            except IndexLost:  # Another process may have begun to fill the new one.
                results.append(self.use(lambda engine: work(engine.database)))
        self.require_known_server()
        return results

    async def close(self) -> None:
        """The database is closed without waiting for the threads, which ends their waits for a server."""
        self._closed.set()
        for threads in (self._readers, self._writers):
            threads.shutdown(wait=False, cancel_futures=True)
        if engine := self._engine:
            await asyncio.to_thread(engine.database.close)

    def note_server(self) -> None:
        """Records where messages are indexed. Call it once the server has answered: a URL may be mistyped."""
        if self._must_note_server:
            note_server(self._core.store, self._server_location())
            self._must_note_server = False

    def require_known_server(self) -> None:
        server = known_server(self._core.store)
        if server and server != self._server_location():
            raise SearchUnavailable(SERVER_MISSING_ERROR.format(server=server))

    def _server_location(self) -> str:
        if not self._url:
            return ""
        from memory.search.postgres import server_location  # Its library is loaded only for a server.

        return server_location(self._url)


def _ping(engine: Engine) -> None:
    engine.database.embedder()
