"""A git repository, as `git+URL`. As in pip, `@branch` and `#subdirectory=docs` may follow the address."""

import asyncio
import hashlib
import os
import re
import shutil
from collections.abc import AsyncIterator, Callable
from pathlib import Path, PurePosixPath
from typing import TypeVar
from urllib.parse import quote

from yarl import URL

from bots.documents.child import run_in_child
from bots.documents.contents import Unreadable
from bots.documents.front_matter import FrontMatter
from bots.documents.git_copy import Head, Remote, Tree, find_head, read_files, update_copy
from bots.features.search.secret_files import KEYS_REASON, is_named_as_secret
from bots.features.search.sources.base import NO_FRONT_MATTER, Document, DocumentSource, Scan, SourceAway
from bots.features.search.sources.file_names import MAX_FILE_BYTES, TOO_LARGE_REASON, is_document, is_hidden
from bots.features.search.sources.generators import (
    UNKNOWN,
    Config,
    Generator,
    config_candidates,
    find_generator,
)
from bots.i18n import phrase

A = TypeVar("A")
R = TypeVar("R")

SUBDIRECTORY = re.compile(r"(?:^|&)subdirectory=([^&]*)")
BATCH_FILES, BATCH_BYTES = 500, 8 * 2**20
EMPTY_FILE_ID = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"  # Code has many, which are not worth a warning.
PASSED_VARIABLES = ("SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "SSL_CERT_FILE", "SSL_CERT_DIR")
# This is where a host shows a file. GitHub and GitLab use "blob".
FILE_VIEWS = {"bitbucket.org": "src", "codeberg.org": "src", "gitea.com": "src", "git.sr.ht": "tree"}


class Repository(DocumentSource):
    kind = "repository"
    refresh_seconds = 3600

    def __init__(self, url: URL, copies: Path, keeps_copy: bool) -> None:
        path, _, branch = url.path.partition("@")
        folder = "".join(SUBDIRECTORY.findall(url.fragment)[:1]).removeprefix("./").strip("/")
        is_ssh = url.scheme == "ssh"
        self._url = url.with_user(None).with_path(path.rstrip("/")) if url.host else URL(Path(path).as_uri())
        address = f"git+{self._url}" + (f"@{branch}" if branch else "")
        name = self._url.name.removesuffix(".git") or self._url.parent.name
        super().__init__(address + (f"#subdirectory={folder}" if folder else ""), name)
        self.needs_credentials = is_ssh or bool(url.user or url.password)
        environment = {
            name: value
            for name, value in os.environ.items()
            if name in PASSED_VARIABLES or name.lower().endswith("_proxy")
        }
        location = str(self._url.with_user(url.user) if is_ssh else self._url)
        password = (url.password or "") if self.needs_credentials else None
        self._prefix = f"{folder}/" if folder else ""
        self._remote = Remote(location, url.user, password, branch, self._prefix, environment)
        self._branch = branch or "HEAD"
        self._last: tuple[Head, Tree] | None = None
        self._keeps_copy = keeps_copy
        self.copy: Path = copies / hashlib.sha256(self.address.encode()).hexdigest()[:16]

    def link_to(self, item: str, front: FrontMatter = NO_FRONT_MATTER) -> str:
        url = self._url
        if self.rules.url or not url.host:
            return super().link_to(item, front)
        origin = f"https://{url.host}" if url.scheme == "ssh" else url.origin()
        project = f"{origin}{url.raw_path.removesuffix('.git')}"
        path = item[1:] if item.startswith("/") else self._prefix + item
        if not project.endswith(".wiki"):
            return f"{project}/{FILE_VIEWS.get(url.host, 'blob')}/{quote(f'{self._branch}/{path}')}"
        if item.startswith("/"):  # In a wiki, such a link starts at the host's root.
            return ""
        page = PurePosixPath(path).with_suffix("")
        view = f"-/wikis/{page}" if "gitlab" in url.host else f"wiki/{page.name}"
        return f"{project.removesuffix('.wiki')}/{quote(view)}"

    async def check(self) -> str:
        head = await _in_child(find_head, self._remote)
        return f"{head.branch} is at {head.commit[:7]}"

    async def changes(self, scan: Scan) -> AsyncIterator[Document]:
        head = await _in_child(find_head, self._remote)
        self._branch, self._prefix = head.branch, head.folder
        known = self._last[1] if self._last and self._last[0] == head else None
        if known and not await asyncio.to_thread(self._changed_files, known, scan):
            return
        try:
            tree = await _in_child(update_copy, (self._remote, head.commit, self.copy))
            self.generator = await self._find_generator(tree) if self.is_published else UNKNOWN
            self._last = head, tree
            due = await asyncio.to_thread(self._changed_files, tree, scan)
            while due:
                ids = [id for _, id in due[:BATCH_FILES]]
                for data in await _in_child(read_files, (self.copy, ids, MAX_FILE_BYTES, BATCH_BYTES)):
                    name, id = due.pop(0)
                    scan.unread = len(due)
                    if data is None:
                        scan.present.remove(name)
                        scan.problems[name] = TOO_LARGE_REASON
                    else:
                        yield Document(name, data, self.generator.stamped(id), tree.committed_at)
        finally:
            if not self._keeps_copy:
                await asyncio.to_thread(shutil.rmtree, self.copy, ignore_errors=True)

    async def _find_generator(self, tree: Tree) -> Generator:
        for path, source_path in config_candidates(PurePosixPath(self._prefix)):
            if id := tree.files.get(str(path)):
                [data] = await _in_child(read_files, (self.copy, [id], MAX_FILE_BYTES, BATCH_BYTES))
                return find_generator(
                    Config(path.name, (data or b"").decode(errors="replace"), source_path), ()
                )
        return find_generator(None, [path for path in tree.files if path.startswith(self._prefix)])

    def _changed_files(self, tree: Tree, scan: Scan) -> list[tuple[str, str]]:
        due = []
        for path, id in tree.files.items():
            *folders, file = (name := path.removeprefix(self._prefix)).split("/")
            if not path.startswith(self._prefix) or any(map(is_hidden, folders)):
                continue
            if is_named_as_secret(path):
                scan.skipped[name] = KEYS_REASON
            elif is_document(file) and id != EMPTY_FILE_ID:
                scan.present.add(name)
                if scan.stamps.get(name) != self.generator.stamped(id):
                    due.append((name, id))
        if self._prefix and not (scan.present or scan.stamps):
            raise SourceAway(phrase("it has no document under {folder}", folder=self._prefix))
        return due


async def _in_child(function: Callable[[A], R], argument: A) -> R:
    try:
        return await run_in_child(function, argument, person=None)
    except Unreadable as error:
        raise SourceAway(str(error)) from None
