"""The base class of folders, sites, repositories and issues. Each lists the documents that have changed."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import ClassVar, Literal
from urllib.parse import quote, urljoin

from bots.documents.front_matter import FrontMatter
from bots.documents.headings import AnchorStyle
from bots.features.search.sources.generators import FOLDER_PAGES, UNKNOWN
from bots.rules import FolderRules

SOURCE_PREFIX = "docs:"  # The name of a source of documents in the index starts with this.
NOTION_ID = re.compile(r"(?<=\S) [0-9a-f]{32}(?=(?:_all)?(?:\.\w+)?(?:/|$))(?:_all)?")
NO_FRONT_MATTER = FrontMatter()


class SourceAway(Exception):
    """The source cannot be read for now. The text is a clause for chat, and holds no credentials."""

    def __init__(self, reason: str, retry_seconds: float = 0) -> None:
        super().__init__(reason)
        self.retry_seconds = retry_seconds  # The source has asked not to be tried before then.


@dataclass(frozen=True)
class Document:
    item: str  # This is its name within the source, such as a file's path.
    data: bytes
    stamp: str  # The source gets this back in the next scan, to tell whether the document has changed.
    changed_at: float
    media_type: str = ""
    link: str = ""  # It is set if the address does not follow from the name.


@dataclass
class Scan:
    """One pass over a source. The reader gives the first three fields, and the source fills in the rest."""

    stamps: Mapping[str, str] = field(default_factory=dict)  # These are the items that were read before.
    is_requested: bool = False  # An admin asked for this pass, so it takes no short cuts.
    last_checkpoint: str = ""  # This is the `checkpoint` of the previous pass, if that pass was finished.
    checkpoint: str = ""  # A source puts here whatever else it needs to know in its next pass.
    present: set[str] = field(default_factory=set)  # The source has these items now.
    may_return: set[str] = field(default_factory=set)  # These items are gone, but stay in the index for now.
    problems: dict[str, str] = field(default_factory=dict)  # Each is a clause for chat, by item.
    skipped: dict[str, str] = field(default_factory=dict)  # This maps an item to the secrets that it holds.
    unread: int = 0  # This many items are known to be waiting.
    has_failures: bool = False

    def keep_after_failure(self, item: str, reason: str) -> None:
        """The item stays in the index as it is, and is tried again soon."""
        if item in self.stamps:
            self.present.add(item)
        self.problems[item] = reason
        self.has_failures = True


class DocumentSource(ABC):
    kind: ClassVar[Literal["folder", "site", "repository", "issues"]]
    anyone_can_write: ClassVar[bool] = False  # If so, it ranks as members' posts do.
    refresh_seconds: float
    copy: Path | None = None  # This is where it keeps files of its own, if it does.

    def __init__(self, address: str, name: str) -> None:
        self.address = address  # This is the entry of BOT_DOCS, without any credentials.
        self.name = name
        self.rules = FolderRules()
        self.generator = UNKNOWN  # This is the site generator that publishes it at the `url` of its rules.
        self.needs_credentials = False
        self.was_private = False  # The index may still hold what was read with credentials.

    @property
    def source(self) -> str:
        """Its name in the index."""
        return f"{SOURCE_PREFIX}{self.address}"

    @abstractmethod
    def changes(self, scan: Scan) -> AsyncIterator[Document]:
        """Yields the documents that are new or changed. It raises `SourceAway` if it cannot see them all."""

    @abstractmethod
    async def check(self) -> str:
        """Reads a little and says what it found, for `doctor`. It is empty if there is no document."""

    def is_named(self, key: str) -> bool:
        """Whether `key`, from a `[docs."…"]` table, is this source's address."""
        return key.rstrip("/") == self.address.rstrip("/")

    def is_off_on(self, platform: str) -> bool:
        """Anyone may be able to join a Discord server, so a private source must name its audience there."""
        names_audience = self.rules.servers is not None or self.rules.channels is not None
        return platform == "discord" and (self.needs_credentials or self.was_private) and not names_audience

    def label(self, item: str) -> str:
        """An item's name as its readers know it."""
        return NOTION_ID.sub("", item)

    @property
    def is_published(self) -> bool:
        """Whether its links lead to pages that were built from its files, and not to the files."""
        _, has_page, after = self.rules.url.partition("{page}")
        return bool(has_page) and not after.startswith(".md")

    def anchor_style(self, link: str) -> AnchorStyle:
        return AnchorStyle.GITHUB if link.startswith("https://github.com/") else self.generator.anchors

    def link_to(self, item: str, front: FrontMatter = NO_FRONT_MATTER) -> str:
        """Returns the address at which people can read the item, or "" if that is not known.

        An `item` with a slash in front is a link from the source's root, which only a repository knows.
        """
        url = "" if item.startswith("/") else self.rules.url
        if "{page}" not in url:
            return url and f"{url.rstrip('/')}/{quote(item)}"
        before, _, after = url.partition("{page}")
        front = front if self.is_published else NO_FRONT_MATTER
        if not (page := self.generator.page(PurePosixPath(item).with_suffix(""), front)):
            return ""
        path = page.path
        if page.address:
            return _published_link(before, after, path, page.address)
        if path.name.lower() not in FOLDER_PAGES:
            return before + quote(str(path)) + after
        if after.startswith("."):  # The pages keep a suffix, so only the generator's name for it differs.
            is_source = after.startswith(PurePosixPath(item).suffix) and path.name.lower() != "index"
            return before + quote(str(path if is_source else path.with_name("index"))) + after
        return before + quote(str(path.parent)) + after if path.parent.name else before + after.lstrip("/")

    @property
    def missing_servers_warning(self) -> str:
        return (
            f"{self.address} is not searched: the bot is in several workspaces or servers, so a source must "
            f"name its own. {self._how_to_name_servers}"
        )

    @property
    def off_on_discord_warning(self) -> str:
        return (
            f"{self.address} is not searched on Discord: it needs credentials, and a server may be open to "
            f"anyone. {self._how_to_name_servers}"
        )

    @property
    def _how_to_name_servers(self) -> str:
        return (
            f'In twiceshy.toml, under [docs."{self.name}"], add servers = ["ID"]. '
            "The id is the first one in the address bar, in Slack's or Discord's web app."
        )


def _published_link(before: str, after: str, path: PurePosixPath, given: str) -> str:
    """A slug replaces the file's name, and a path starts at the site's root. No other host is linked to."""
    if "://" in given:
        is_own = given.startswith(urljoin(before, "/"))
        return quote(given, safe=":/%") if is_own else before + quote(str(path)) + after
    page = quote(given.strip("/") if "/" in given else str(path.parent / given), safe="/%")
    if given.startswith("/") and f"/{page}/".startswith(base := "/" + before.split("/", 3)[-1]):
        page = f"/{page}/".removeprefix(base).rstrip("/")  # The path already holds the site's own folder.
    if not page or given.endswith(("/", ".html")):
        return before + page + ("/" if page and given.endswith("/") else "")
    return before + page + after
