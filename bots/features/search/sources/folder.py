"""A folder on this machine. It is polled, since mounts and containers may send no file events."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from bots import clock
from bots.features.search.secret_files import KEYS_REASON, is_named_as_secret
from bots.features.search.sources.base import Document, DocumentSource, Scan, SourceAway
from bots.features.search.sources.file_names import MAX_FILE_BYTES, TOO_LARGE_REASON, is_document, is_hidden
from bots.features.search.sources.generators import UNKNOWN, Config, config_candidates, find_generator
from bots.i18n import phrase

PAUSE_SECONDS = 5
IDLE_SHARE = 0.005  # A large folder is listed less often, so that listing takes only this share of a core.
WORK_SECONDS = 15  # The folder is then listed again, so that a changed file need not wait for all the others.
ABSENCE_SECONDS = 60  # The files of a subfolder that is empty or missing stay in the index for this long.


class File(NamedTuple):
    name: str  # This is its path within the folder.
    path: str
    stamp: str
    changed_at: float
    size: int


class Folder(DocumentSource):
    kind = "folder"

    def __init__(self, path: Path, left_out: tuple[Path, ...]) -> None:
        super().__init__(str(path), path.name or path.resolve().name)
        self.path = path
        self.refresh_seconds = PAUSE_SECONDS
        self._left_out = left_out  # These are the bot's own files, and folders that have rules of their own.

    def is_named(self, key: str) -> bool:
        return self.path.resolve() == expand_path(key).resolve()

    async def changes(self, scan: Scan) -> AsyncIterator[Document]:
        due = await asyncio.to_thread(self._changed_files, scan)
        until = time.monotonic() + WORK_SECONDS
        while due and time.monotonic() < until:
            file = due.pop()  # The most recently changed file is read first.
            scan.unread = len(due)
            try:
                data = await asyncio.to_thread(Path(file.path).read_bytes)
            except OSError as error:
                scan.keep_after_failure(file.name, _reason(error))
            else:
                yield Document(file.name, data, self.generator.stamped(file.stamp), file.changed_at)

    async def check(self) -> str:
        count = await asyncio.to_thread(lambda: sum(1 for _ in self.files(Scan())))
        return f"{count:,} to read" if count else ""

    def _changed_files(self, scan: Scan) -> list[File]:
        started, due = time.thread_time(), []
        files = list(self.files(scan))
        is_site = self.is_published
        self.generator = find_generator(self._config(), [each.name for each in files]) if is_site else UNKNOWN
        for file in files:
            if file.size > MAX_FILE_BYTES:
                scan.problems[file.name] = TOO_LARGE_REASON
                continue
            scan.present.add(file.name)
            if scan.stamps.get(file.name) != self.generator.stamped(file.stamp):
                due.append(file)
        if not scan.is_requested:
            self._wait_for_absent_folders(scan)
        self.refresh_seconds = max(PAUSE_SECONDS, (time.thread_time() - started) / IDLE_SHARE)
        return sorted(due, key=lambda file: file.changed_at)

    def _wait_for_absent_folders(self, scan: Scan) -> None:
        """A subfolder may be a mount point, and one that is unmounted looks like one that was deleted."""
        folder_of = {name: name.rpartition("/")[0] for name in scan.stamps.keys() - scan.present}
        absent = [each for each in sorted(set(folder_of.values())) if each and _is_absent(self.path / each)]
        now, noted = clock.now(), json.loads(scan.last_checkpoint or "{}")
        absent_since = {each: noted.get(each, now) for each in absent}
        recent = {each for each in absent if now < absent_since[each] + ABSENCE_SECONDS}
        scan.may_return = {name for name, folder in folder_of.items() if folder in recent}
        scan.checkpoint = json.dumps(absent_since)

    def _config(self) -> Config | None:
        """Finds the config file of the site generator, which is often just above the folder of pages."""
        for candidate, source_path in config_candidates(PurePosixPath(self.path.resolve())):
            with suppress(OSError):
                if (path := Path(candidate)).is_file():
                    return Config(path.name, path.read_text("utf-8-sig", errors="replace"), source_path)
        return None

    def files(self, scan: Scan) -> Iterator[File]:
        """Lists the documents. It works on strings, which are several times quicker than `Path`."""
        root = self.path.resolve()  # A sync tool may repoint a symbolic link, so this is not cached.
        left_out = {str(path) for path in map(Path.resolve, self._left_out) if not root.is_relative_to(path)}
        folders = [("", str(root))]
        for prefix, folder in folders:  # Each subfolder is added to this list.
            try:
                with os.scandir(folder) as listing:
                    entries = list(listing)
            except OSError as error:
                if not prefix:
                    raise SourceAway(_reason(error)) from None
                scan.keep_after_failure(prefix.rstrip("/"), _reason(error))
                scan.present.update(name for name in scan.stamps if name.startswith(prefix))
                continue
            for entry in entries:
                name = prefix + os.fsencode(entry.name).decode(errors="backslashreplace")
                try:
                    if entry.is_dir(follow_symlinks=False):
                        if not is_hidden(entry.name) and entry.path not in left_out:
                            folders.append((f"{name}/", entry.path))
                    elif is_named_as_secret(name):
                        scan.skipped[name] = KEYS_REASON
                    elif is_document(entry.name) and (path := _real_file(entry, root, left_out)):
                        stat = entry.stat()
                        stamp = f"{stat.st_mtime_ns}-{stat.st_size}-{stat.st_ctime_ns}-{stat.st_ino}"
                        yield File(name, path, stamp, stat.st_mtime, stat.st_size)
                except OSError as error:
                    scan.keep_after_failure(name, _reason(error))


def expand_path(path: str) -> Path:
    return Path(os.path.expanduser(os.path.expandvars(path.strip("'\""))))  # noqa: PTH111


def _is_absent(folder: Path) -> bool:
    try:
        return not any(folder.iterdir())
    except OSError:
        return True


def _reason(error: OSError) -> str:
    return phrase("it cannot be opened: {cause}", cause=error.strerror or type(error).__name__)


def _real_file(entry: os.DirEntry[str], root: Path, left_out: set[str]) -> str | None:
    """Returns the path of the regular file that the entry is or links to, if that file may be read."""
    if not entry.is_symlink():
        return entry.path if entry.is_file() and entry.path not in left_out else None
    target = Path(os.path.realpath(entry.path))
    if not target.is_relative_to(root) or left_out.intersection(map(str, [target, *target.parents])):
        return None
    inside = target.relative_to(root)
    # Kubernetes mounts each file as a link into a folder whose name starts with two dots.
    folders = [name for name in inside.parts[:-1] if not name.startswith("..")]
    is_refused = is_named_as_secret(inside.as_posix()) or any(map(is_hidden, folders))
    return str(target) if is_document(target.name) and not is_refused and target.is_file() else None
