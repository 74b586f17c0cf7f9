"""Which files count as documents, by their names."""

import mimetypes
from functools import lru_cache

from bots.i18n import phrase

# These are the assets of an exported site, archives, and the files of SQLite and Redis.
NOT_DOCUMENTS = {".css", ".js", ".map", ".lock", ".zip", ".gz", ".db", ".db-wal", ".db-shm", ".aof", ".rdb"}
LOCK_FILES = {"package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "packages.lock.json", "go.sum"}
IGNORED_TYPES = ("image/", "audio/", "video/", "font/")
MAX_FILE_BYTES = 50 * 2**20
TOO_LARGE_REASON = phrase("it is larger than {size} MB", size=MAX_FILE_BYTES // 2**20)


def is_hidden(name: str) -> bool:
    # Office's lock files start with ~$.
    return name.startswith((".", "~$")) or name in ("__MACOSX", "node_modules")


def is_document(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    return not (is_hidden(name) or name in LOCK_FILES or (dot and _is_ignored(f".{suffix.lower()}")))


@lru_cache(maxsize=1024)
def _is_ignored(suffix: str) -> bool:
    return suffix in NOT_DOCUMENTS or (mimetypes.guess_type(f"a{suffix}")[0] or "").startswith(IGNORED_TYPES)
