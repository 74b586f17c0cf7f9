"""Keeps a folder's documents in the index. It polls, since mounts and containers may send no file events."""

import asyncio
import hashlib
import logging
import time
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from bots.backoff import wait_for
from bots.documents.contents import Unreadable
from bots.features.search.documents import pieces_of
from bots.features.search.folders import Folder
from bots.features.search.library import Library
from bots.features.search.secret_files import SecretFile
from memory.search import Database, Passage

log = logging.getLogger(__name__)

PAUSE_SECONDS = 5
WORK_SECONDS = 15  # The folder is then listed again, so that a changed file need not wait for all the others.
MAX_BYTES = 50 * 2**20
MAX_PROBLEMS = 100

Stamp = tuple[float, int, int, int]


class FolderState(BaseModel):
    files: int = 0
    unread: int = 0
    problems: dict[str, str] = {}
    skipped: dict[str, str] = {}  # This maps a file's name to the kind of secrets that it holds.


class FolderReader:
    def __init__(self, folder: Folder, library: Library, credentials: list[str]) -> None:
        self.folder = folder
        self._library = library
        self._credentials = credentials
        self._stamps: dict[str, Stamp] = {}  # This is each file's state when it was last read.
        self._problems: dict[str, str] = {}
        self._skipped: dict[str, str] = {}  # These files were skipped for their text, not for their names.
        self._state: FolderState | None = None
        self._is_read = asyncio.Event()
        # It is true until the first pass ends, and never in a worker, which reads no folders.
        self.is_behind = False

    async def wait(self, seconds: float) -> None:
        if self.is_behind:
            await wait_for(self._is_read, seconds)

    async def step(self) -> None:
        self.is_behind = not self._is_read.is_set()
        if not await self.update():
            self.is_behind = False
            self._is_read.set()
            await asyncio.sleep(PAUSE_SECONDS)

    async def update(self) -> int:
        """Indexes the files that have changed, and returns how many are still left to read."""
        source, unlisted, skipped = self.folder.source, dict[str, str](), dict[str, str]()
        files = await asyncio.to_thread(self._list_files, unlisted, skipped)
        indexed = await self._library.read(lambda engine: engine.database.versions(source))
        if gone := indexed.keys() - files.keys():
            await self._library.write(lambda database: [database.remove(source, item=name) for name in gone])
        # A file that the index has lost is read again.
        known = {*indexed, *self._problems, *self._skipped}
        self._stamps = {name: stamp for name, stamp in self._stamps.items() if name in known}
        self._skipped = {name: kind for name, kind in self._skipped.items() if name in files}
        self._problems = {name: problem for name, problem in self._problems.items() if name in files}
        due = [name for name, (_, stamp) in files.items() if self._stamps.get(name) != stamp]
        due.sort(key=lambda name: files[name][1])
        until = time.monotonic() + WORK_SECONDS
        while due and time.monotonic() < until:
            name = due.pop()  # The most recently changed file is read first.
            await self._index_file(name, *files[name], indexed.get(name))
        await self._save_state(len(files) - len(self._skipped), len(due), unlisted, skipped | self._skipped)
        return len(due)

    def _list_files(self, problems: dict[str, str], skipped: dict[str, str]) -> dict[str, tuple[Path, Stamp]]:
        return {
            name: (path, (stat.st_mtime, stat.st_size, stat.st_ctime_ns, stat.st_ino))
            for name, path, stat in self.folder.files(problems, skipped)
        }

    async def _index_file(self, name: str, path: Path, stamp: Stamp, indexed: str | None) -> None:
        source, (changed_at, size, _, _) = self.folder.source, stamp
        self._skipped.pop(name, None)
        try:
            if size > MAX_BYTES:
                raise Unreadable(f"it is larger than {MAX_BYTES // 2**20} MB")
            data, version = await asyncio.to_thread(_contents, path)
            if version != indexed:
                link_to = self.folder.link_to
                document = await pieces_of(name, data, self._credentials, link=link_to(name), link_to=link_to)
                new = document.passages(Passage(source, name, "", "", name, changed_at, version=version))
                await self._library.write(partial(Database.put, passages=new))
                self._set_problem(name, "; ".join(document.gaps))
        except (Unreadable, OSError) as error:
            await self._library.write(lambda database: database.remove(source, item=name))
            if isinstance(error, SecretFile):
                self._skipped[name] = str(error)
                self._set_problem(name, "")
            else:
                self._set_problem(name, getattr(error, "strerror", None) or str(error))
        self._stamps[name] = stamp

    def _set_problem(self, name: str, problem: str) -> None:
        self._problems.pop(name, None)
        if problem:
            self._problems[name] = problem
            log.warning("%s cannot be searched in full: %s", self.folder.path / name, problem)

    async def _save_state(
        self, files: int, unread: int, unlisted: dict[str, str], skipped: dict[str, str]
    ) -> None:
        before = self._state or FolderState()
        for name in unlisted.keys() - before.problems.keys():
            log.warning("%s cannot be searched: %s", self.folder.path / name, unlisted[name])
        for name in skipped.keys() - before.skipped.keys():
            log.info("%s is skipped, like all %s.", self.folder.path / name, skipped[name])
        problems = dict([*unlisted.items(), *sorted(self._problems.items())[:MAX_PROBLEMS]])
        skipped = dict(sorted(skipped.items()))
        state = FolderState(files=files, unread=unread, problems=problems, skipped=skipped)
        if state != self._state:
            text = state.model_dump_json()
            await self._library.write(lambda database: database.note(self.folder.source, text))
            self._state = state


def _contents(path: Path) -> tuple[bytes, str]:
    data = path.read_bytes()
    return data, hashlib.sha256(data).hexdigest()[:24]
