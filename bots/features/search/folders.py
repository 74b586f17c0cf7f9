"""The folders of BOT_DOCS: their rules, and which of their files count as documents."""

import mimetypes
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from bots.features.search.secret_files import KEYS_REASON, is_named_as_secret
from bots.features.search.sources.base import Document, DocumentSource, Scan
from bots.rules import FolderRules, Rules, nearest
from bots.settings import Settings, SetupError

# These are the assets of an exported site, archives, and the files of SQLite and Redis.
NOT_DOCUMENTS = {".css", ".js", ".map", ".lock", ".zip", ".gz", ".db", ".db-wal", ".db-shm", ".aof", ".rdb"}
IGNORED_TYPES = ("image/", "audio/", "video/", "font/")


class Folder(DocumentSource):
    kind = "folder"

    def __init__(self, path: Path, rules: FolderRules, left_out: tuple[Path, ...]) -> None:
        super().__init__(str(path), path.name or path.resolve().name)
        self.path, self.rules, self.left_out = path, rules, left_out

    def changes(self, scan: Scan) -> AsyncIterator[Document]:
        raise NotImplementedError

    async def check(self) -> str:
        raise NotImplementedError

    def files(
        self, problems: dict[str, str], skipped: dict[str, str] | None = None
    ) -> Iterator[tuple[str, Path, os.stat_result]]:
        """Yields each document's name within the folder, its path and its status.

        What cannot be listed goes into `problems`, and what is named like a file of secrets into `skipped`.
        """
        root = self.path.resolve()  # A sync tool may repoint a symbolic link, so this is not cached.
        left_out = {path for path in map(Path.resolve, self.left_out) if not root.is_relative_to(path)}

        def note(error: OSError) -> None:
            problems[_relative_name(Path(error.filename), root)] = error.strerror or "it cannot be opened"

        for parent, folders, files in os.walk(root, onerror=note):
            folders[:] = [
                each for each in folders if not _is_hidden(each) and Path(parent, each) not in left_out
            ]
            inside = Path(parent).relative_to(root).as_posix()
            for each in files:
                if is_named_as_secret(f"{inside}/{each}"):
                    if skipped is not None:
                        skipped[_relative_name(Path(parent, each), root)] = KEYS_REASON
                    continue
                if not _is_document(each):
                    continue
                path = Path(parent, each)
                try:
                    real = Path(os.path.realpath(path)) if path.is_symlink() else path
                    is_allowed = real == path or _may_follow_link(real, root, left_out)
                    if is_allowed and real not in left_out and real.is_file():
                        yield _relative_name(path, root), real, real.stat()
                except OSError as error:
                    note(error)


def configured_folders(settings: Settings, rules: Rules) -> list[Folder]:
    paths = list({(path := _expand_path(each)).resolve(): path for each in settings.bot_docs}.values())
    given: dict[Path, FolderRules] = {}
    for key, table in rules.folders.items() if paths else ():
        named = [path for path in paths if path.resolve() == _expand_path(key).resolve()]
        named = named or [path for path in paths if path.name == key]
        # A mistyped name would leave its folder open to everyone.
        if len(named) != 1 or named[0] in given:
            raise SetupError(
                f'[docs."{key}"] in twiceshy.toml must name one folder of BOT_DOCS, once; '
                f'did you mean "{nearest(key, map(str, paths))}"?'
            )
        given[named[0]] = table
    own = [settings.bot_data_dir, settings.bot_config or Path("twiceshy.toml"), settings.bot_mcp_config]
    return [Folder(path, given.get(path, FolderRules()), (*filter(None, own), *paths)) for path in paths]


def _expand_path(path: str) -> Path:
    return Path(os.path.expanduser(os.path.expandvars(path.strip("'\""))))  # noqa: PTH111


def _relative_name(path: Path, root: Path) -> str:
    return os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")


def _is_hidden(name: str) -> bool:
    # Office's lock files start with ~$.
    return name.startswith((".", "~$")) or name in ("__MACOSX", "node_modules")


def _is_document(name: str) -> bool:
    kind, suffix = mimetypes.guess_type(name)[0] or "", Path(name).suffix.lower()
    return not (_is_hidden(name) or suffix in NOT_DOCUMENTS or kind.startswith(IGNORED_TYPES))


def _may_follow_link(target: Path, root: Path, left_out: set[Path]) -> bool:
    if not target.is_relative_to(root) or left_out.intersection(target.parents):
        return False
    # Kubernetes mounts each file as a link into a folder whose name starts with two dots.
    folders = [name for name in target.relative_to(root).parts[:-1] if not name.startswith("..")]
    is_secret = is_named_as_secret(target.relative_to(root).as_posix())
    return _is_document(target.name) and not is_secret and not any(map(_is_hidden, folders))
