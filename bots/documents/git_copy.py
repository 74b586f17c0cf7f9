"""Keeps a shallow, bare copy of a git repository. This runs in the capped child.

Nothing is checked out, so no hook, filter, link or submodule of the repository can take effect.
"""

import errno
import os
import resource
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from dulwich.client import (
    GitClient,
    HTTPUnauthorized,
    default_urllib3_manager,
    get_transport_and_path_from_url,
)
from dulwich.errors import NotGitRepository
from dulwich.object_store import iter_tree_contents, peel_sha
from dulwich.objects import Commit, ObjectID
from dulwich.refs import Ref
from dulwich.repo import Repo

from bots.documents.contents import Unreadable
from bots.i18n import phrase

MAX_DOWNLOAD_BYTES = 200 * 2**20
MAX_FILES = 100_000
MAX_PACKS = 20  # Each update adds a pack, so a copy with more than these is fetched afresh.
TIMEOUT_SECONDS = 30
# With BatchMode, ssh fails where it would ask for a passphrase or about an unknown host.
SSH_COMMAND = f"ssh -o BatchMode=yes -o ConnectTimeout={TIMEOUT_SECONDS} -o ServerAliveInterval=15"
COPY_REF = Ref(b"refs/heads/copy")


class Remote(NamedTuple):
    url: str  # This holds no password.
    user: str | None
    password: str | None
    branch: str  # This is a branch or a tag. If it is empty, the repository's default branch is read.
    folder: str  # Only this folder is read. It ends in a slash, or is empty.
    environment: dict[str, str]  # These are the proxies, certificates and ssh agent to use.


class Head(NamedTuple):
    branch: str
    commit: str
    folder: str


class Tree(NamedTuple):
    committed_at: float
    files: dict[str, str]  # This maps each path to the id of its contents.


def find_head(remote: Remote) -> Head:
    with _connected(remote) as (client, path):
        found = client.get_refs(path.encode())
    if remote.branch:
        return _named_head(remote, found.refs)
    if (commit := found.refs.get(Ref(b"HEAD"))) is None:
        raise Unreadable(phrase("it has no commit"))
    default = found.symrefs.get(Ref(b"HEAD"), b"HEAD").decode(errors="replace").removeprefix("refs/heads/")
    return Head(default, commit.decode(), remote.folder)


def _named_head(remote: Remote, refs: Mapping[Ref, ObjectID | None]) -> Head:
    """In an address such as /tree/release/1.x/docs, only the refs tell where the branch's name ends."""
    branch, folder = remote.branch, remote.folder
    while True:
        for kind in ("heads", "tags"):
            if commit := refs.get(Ref(f"refs/{kind}/{branch}".encode())):
                return Head(branch, commit.decode(), folder)
        if not folder:
            raise Unreadable(phrase("it has no branch or tag {name}", name=remote.branch))
        name, _, folder = folder.partition("/")
        branch += f"/{name}"


def update_copy(request: tuple[Remote, str, Path]) -> Tree:
    """Fetches one commit into the folder, unless it is there already, and lists its regular files."""
    remote, commit, folder = request
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_DOWNLOAD_BYTES, MAX_DOWNLOAD_BYTES))
    with _connected(remote) as (client, path):
        if 0 < len(list(folder.glob("objects/pack/*.pack"))) <= MAX_PACKS:
            with suppress(Exception):  # A crash may have damaged the copy, and a fresh one mends that.
                return _fetch(client, path, ObjectID(commit.encode()), Repo(folder))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700, parents=True)
        return _fetch(client, path, ObjectID(commit.encode()), Repo.init_bare(folder))


def read_files(request: tuple[Path, list[str], int, int]) -> list[bytes | None]:
    """Reads files by id, until they total `room` bytes. One that is over `max_bytes` gives None."""
    folder, ids, max_bytes, room = request
    files: list[bytes | None] = []
    with Repo(folder) as copy:
        for each in ids:
            data = copy.object_store.get_raw(ObjectID(each.encode()))[1]
            files.append(data if len(data) <= max_bytes else None)
            if (room := room - len(data)) < 0:
                break
    return files


def _fetch(client: GitClient, path: str, wanted: ObjectID, copy: Repo) -> Tree:
    if wanted not in copy.object_store:
        client.fetch(path, copy, lambda refs, depth=None: [wanted], depth=1)
    commit = peel_sha(copy.object_store, wanted)[1]
    assert isinstance(commit, Commit)
    copy.refs[COPY_REF] = commit.id
    files = {}
    for count, entry in enumerate(iter_tree_contents(copy.object_store, commit.tree)):
        if count >= MAX_FILES:
            raise Unreadable(phrase("it has more than {count:,} files", count=MAX_FILES))
        if stat.S_ISREG(entry.mode):
            files[entry.path.decode(errors="backslashreplace")] = entry.sha.decode()
    return Tree(commit.commit_time, files)


@contextmanager
def _connected(remote: Remote) -> Iterator[tuple[GitClient, str]]:
    """Failures get fixed wording, because a server's or a proxy's own text may repeat a password."""
    os.environ.update(remote.environment)
    options: dict[str, Any] = {"ssh_command": os.environ.get("GIT_SSH_COMMAND", SSH_COMMAND)}
    if remote.url.startswith("http"):
        options = {"username": remote.user, "password": remote.password, "pool_manager": _pool(remote.url)}
    try:
        yield get_transport_and_path_from_url(remote.url, quiet=True, **options)
    except Unreadable:
        raise
    except HTTPUnauthorized:
        raise Unreadable(phrase("it needs a login, and has none or a wrong one in its address")) from None
    except NotGitRepository:
        raise Unreadable(phrase("there is no repository at that address, or it is private")) from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.EFBIG:
            reason = phrase("one commit of it is larger than {size} MB", size=MAX_DOWNLOAD_BYTES // 2**20)
        elif remote.url.startswith("ssh"):
            reason = phrase("it could not be fetched. Check that ssh reaches it without asking anything")
        else:
            reason = phrase("it could not be fetched ({error})", error=type(error).__name__)
        raise Unreadable(reason) from None


def _pool(url: str) -> Any:
    """Returns connections that refuse to leave the repository's origin. A redirect passes `urlopen` too."""
    pool: Any = default_urllib3_manager(None, base_url=url, timeout=TIMEOUT_SECONDS)
    urlopen = pool.urlopen

    def open_within_origin(method: str, target: str, *arguments: Any, **options: Any) -> Any:
        if urlsplit(target)[:2] != urlsplit(url)[:2]:
            raise Unreadable(phrase("it redirects to another host, {host}", host=urlsplit(target).hostname))
        return urlopen(method, target, *arguments, **options)

    pool.urlopen = open_within_origin
    return pool
