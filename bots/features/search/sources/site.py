"""A web site. It is read from its sitemap, or else by following links under the given path."""

import asyncio
import json
import re
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from aiohttp import encode_basic_auth
from yarl import URL

from bots import clock
from bots.documents import suffixes
from bots.documents.batches import run_in_shared_child
from bots.documents.contents import InputFile, Unreadable
from bots.documents.crawling import PageFacts, inspect_page, parse_robots, parse_sitemap
from bots.features.search.sources.base import Document, DocumentSource, Scan, SourceAway
from bots.features.search.sources.fetcher import (
    AGENT,
    LOGIN_REASON,
    Fetcher,
    Refused,
    Response,
    looks_like_login,
    parse_url,
)
from bots.features.search.sources.file_names import is_document
from bots.i18n import phrase

PAUSE_SECONDS = 0.25  # A site's robots.txt may set another pause, with Crawl-delay.
MAX_PAUSE_SECONDS = 60
MAX_PAGES = 10_000
MAX_TOTAL_BYTES = 2**30
MAX_SITEMAPS = 50
MAX_ROBOTS_BYTES = 500 * 2**10
MAX_FAILURES_IN_A_ROW = 5
MAX_MEMO_PAGES = 100
BATCH_PAGES, BATCH_BYTES, BATCH_SECONDS = 64, 8 * 2**20, 5
SCRIPT_REASON = phrase(
    "it needs JavaScript to show its text. Name the repository or folder that it is built from"
)
FILE_SUFFIXES = {".pdf", ".md", ".txt", *suffixes.HTML, *suffixes.OFFICE, *suffixes.CSV}
# Site generators add these beside the pages. They are copies of the pages, or lists of their words.
BY_PRODUCTS = re.compile(r"(?:^|/)(?:_sources/|_static/|(?:genindex|py-modindex|search|404|print)\.html$)")

# The sitemap of Read the Docs lists only the first page of each version, such as /en/stable/.
VERSION_ROOT = re.compile(r"/[a-z]{2}(?:[-_]\w+)?/[^/]+/$")


class Stamp(NamedTuple):
    url: str
    etag: str = ""
    modified: str = ""
    listed: str = ""  # This is the sitemap's `lastmod`.


class Site(DocumentSource):
    kind = "site"
    refresh_seconds = clock.DAY

    def __init__(self, url: URL) -> None:
        self.start = url.with_user(None).with_fragment(None)
        plain = self.start.with_query(None)
        self.is_sitemap = url.path.lower().endswith((".xml", ".xml.gz"))
        is_file = self.is_sitemap or url.suffix.lower() in FILE_SUFFIXES
        self.base = plain.join(URL(".")) if is_file else plain.with_path(f"{url.path.rstrip('/')}/")
        super().__init__(str(plain), f"{url.host_port_subcomponent}{self.base.path}".rstrip("/"))
        self.needs_credentials = bool(url.user or url.password)
        self._headers = {"Accept": "text/html, */*;q=0.8"}
        if self.needs_credentials:
            self._headers["Authorization"] = encode_basic_auth(url.user or "", url.password or "")

    async def changes(self, scan: Scan) -> AsyncIterator[Document]:
        async with Fetcher(self.base, PAUSE_SECONDS, self._headers) as fetcher:
            async for document in Crawl(self, scan, fetcher, BATCH_PAGES).documents():
                yield document

    async def check(self) -> str:
        async with Fetcher(self.base, PAUSE_SECONDS, self._headers) as fetcher:
            crawl = Crawl(self, Scan(), fetcher, batch_pages=1)
            async with aclosing(crawl.documents()) as documents:
                first = await anext(documents)
        found = f'read the page "{crawl.last_title or first.item}"'
        if not crawl.follows_links:
            return f"{found}, {len(crawl.listed):,} in its sitemap"
        if crawl.queue:
            return f"{found}, which links to {len(crawl.queue):,} more"
        return f"{found}, which links to no other under {self.base.path}. To read more, shorten the address"

    def is_named(self, key: str) -> bool:
        url = parse_url(key)
        return bool(url) and super().is_named(str(url))

    def link_to(self, item: str, published_at: str = "") -> str:
        return super().link_to(item) or f"{self.base}{quote(item.removesuffix('index.html'))}"

    def item_of(self, url: URL) -> str:
        """Names a page like a file, so that /a/ and /a/index.html are one page."""
        path = f"{url.path}/" if f"{url.path}/" == self.base.path else url.path
        name = path.removeprefix(self.base.path) + (f"?{url.query_string}" if url.query_string else "")
        if not name or name.endswith("/"):
            return f"{name}index.html"
        return name if PurePosixPath(name).suffix.lower() in FILE_SUFFIXES else f"{name}.html"


class Crawl:
    """One pass over a site."""

    def __init__(self, site: Site, scan: Scan, fetcher: Fetcher, batch_pages: int) -> None:
        self._site, self._scan, self._fetcher, self._batch_pages = site, scan, fetcher, batch_pages
        self._stamps = {item: Stamp(*json.loads(stamp)) for item, stamp in scan.stamps.items()}
        self.queue: deque[URL] = deque()
        self._queued: set[str] = set()
        self._settled: set[str] = set()  # These items have given a clear answer in this pass.
        self._unindexed: list[str] = []  # These pages are not in the index, but may lead to others.
        self._copies: dict[URL, str] = {}  # These pages name another item as their canonical one.
        self._failures = 0
        self._is_conditional = True
        self.listed: dict[str, str] = {}
        self.follows_links = False
        self.last_title = ""

    async def documents(self) -> AsyncGenerator[Document]:
        scan = self._scan
        await self._plan()
        for obeys_canonical in (True, False):
            while self.queue:
                responses = await self._fetch_some()
                inspected = await asyncio.gather(*map(_inspect, responses))
                scan.unread = len(self.queue)
                for response, facts in zip(responses, inspected, strict=True):
                    if document := self._document_of(response, facts, obeys_canonical):
                        yield document
            # A copy is read after all if the page that it names as canonical could not be.
            self.queue.extend(url for url, item in self._copies.items() if item not in scan.present)
            self._settled -= {self._site.item_of(url) for url in self.queue}
            self._copies.clear()
        scan.unread = 0
        if scan.has_failures and self.follows_links:  # A page that failed may be the only way to others.
            scan.present |= self._stamps.keys() - self._settled
        if not scan.present and (scan.problems or not self._stamps):
            raise SourceAway(next(iter(scan.problems.values()), phrase("it has no page that may be indexed")))
        if self.follows_links and len(self._unindexed) <= MAX_MEMO_PAGES:
            scan.memo = json.dumps(self._unindexed)

    async def _plan(self) -> None:
        site, scan = self._site, self._scan
        declared = await self._obey_robots()
        usual = [site.base / "sitemap.xml", *declared, site.base.with_path("/sitemap.xml")]
        for sitemap in [site.start] if site.is_sitemap else dict.fromkeys(usual):
            pages = await self._read_sitemap(sitemap)
            lists_versions = all(VERSION_ROOT.search(url.path) for url in pages)
            if site.is_sitemap or (len(pages) > 1 and not lists_versions):
                self.listed = {site.item_of(url): modified for url, modified in pages.items()}
                self._enqueue(pages)
                if not self.queue:
                    raise SourceAway(phrase("its sitemap lists no page on this host that robots.txt allows"))
                return
        self.follows_links = True
        self.queue.append(site.start)
        self._queued.add(site.item_of(site.start))
        # An unchanged page does not repeat its links, so the last pass must say where they led.
        self._is_conditional = bool(scan.last_memo)
        known = [*(stamp.url for stamp in self._stamps.values()), *json.loads(scan.last_memo or "[]")]
        self._enqueue(filter(None, map(parse_url, known)))

    async def _obey_robots(self) -> list[URL]:
        """Returns the sitemaps that robots.txt names."""
        try:
            response = await self._fetcher.get(self._site.base.with_path("/robots.txt"))
            _require_answer(response)
            if response.status != 200:
                return []
            robots = await run_in_shared_child(parse_robots, response.body[:MAX_ROBOTS_BYTES])
        except Refused:
            return []
        except Unreadable as error:
            raise SourceAway(_cannot_read("/robots.txt", error)) from None
        self._fetcher.may_fetch = lambda url: robots.can_fetch(str(url), AGENT)
        if (delay := robots.crawl_delay(AGENT)) is not None:
            self._fetcher.pause_seconds = min(delay, MAX_PAUSE_SECONDS)
        return [url for each in robots.sitemaps if (url := parse_url(each)) and self._fetcher.is_own(url)]

    async def _read_sitemap(self, first: URL) -> dict[URL, str]:
        pages, sitemaps = dict[URL, str](), [first]
        for url in sitemaps:  # A sitemap index adds to this list.
            try:
                response = await self._fetcher.get(url)
                _require_page(response)
                sitemap = await run_in_shared_child(parse_sitemap, response.body)
            except (Refused, Unreadable) as error:
                if url == first and not self._site.is_sitemap:
                    return {}
                raise SourceAway(_cannot_read(url.path, error)) from None
            pages |= await asyncio.to_thread(self._pages_in_scope, sitemap.pages)
            for more in filter(None, map(parse_url, sitemap.sitemaps[: MAX_SITEMAPS + 1])):
                if self._fetcher.is_own(more) and more not in sitemaps:
                    sitemaps.append(more)
            if sitemaps[MAX_SITEMAPS + 1 :]:
                self._scan.problems[first.name] = phrase(
                    "only its first {count} sitemaps are read", count=MAX_SITEMAPS
                )
                del sitemaps[MAX_SITEMAPS + 1 :]
            if len(pages) > MAX_PAGES:
                break
        return pages

    def _pages_in_scope(self, listed: dict[str, str]) -> dict[URL, str]:
        return {url: at for text, at in listed.items() if (url := parse_url(text)) and self._is_in_scope(url)}

    def _is_in_scope(self, url: URL) -> bool:
        is_under = self._site.is_sitemap or f"{url.path}/".startswith(self._site.base.path)
        return self._fetcher.is_own(url) and is_under

    def _enqueue(self, urls: Iterable[URL]) -> None:
        for url in filter(self._is_in_scope, urls):
            item = self._site.item_of(url)
            if item in self._queued or BY_PRODUCTS.search(item) or not is_document(url.name):
                continue
            if len(self._queued) >= MAX_PAGES:
                self._scan.problems[self._site.name] = phrase(
                    "only its first {count:,} pages are read", count=MAX_PAGES
                )
                return
            if self._fetcher.may_fetch(url):
                self._queued.add(item)
                self.queue.append(url)

    async def _fetch_some(self) -> list[Response]:
        responses: list[Response] = []
        until, enough = clock.now() + BATCH_SECONDS, self._fetcher.total_bytes + BATCH_BYTES
        while self.queue and len(responses) < self._batch_pages:
            if self._fetcher.total_bytes > MAX_TOTAL_BYTES:
                self._scan.problems[self._site.name] = phrase(
                    "at most {size} GB is read at a time", size=MAX_TOTAL_BYTES // 2**30
                )
                self._scan.present |= self._stamps.keys() - self._settled
                self.queue.clear()
            elif response := await self._fetch(self.queue.popleft()):
                responses.append(response)
            if clock.now() > until or self._fetcher.total_bytes > enough:
                break
        return responses

    async def _fetch(self, url: URL) -> Response | None:
        """Returns the page if it is new or has changed."""
        site, scan = self._site, self._scan
        item = site.item_of(url)
        stamp = self._stamps.get(item) if self._is_conditional else None
        if stamp and stamp.listed and stamp.listed == self.listed.get(item) and not scan.is_requested:
            scan.present.add(item)
            return None
        try:
            response = await self._fetcher.get(url, _conditions(stamp))
            if response.status != 304:
                _require_page(response)
            if not self._is_in_scope(response.url):
                elsewhere = phrase(
                    "it redirects to {page}, which is not under {path}",
                    page=response.url.path,
                    path=site.base.path,
                )
                raise Refused(LOGIN_REASON if looks_like_login(response.url) else elsewhere)
        except Refused as error:
            self._failures = 0
            self._settled.add(item)
            if not (isinstance(error, Missing) and url != site.start):  # A dead link is nothing to report.
                scan.problems[item] = str(error)
            return None
        except SourceAway as error:
            self._failures += 1
            if self._failures >= MAX_FAILURES_IN_A_ROW or error.retry_seconds or url == site.start:
                raise
            scan.keep_after_failure(item, str(error))
            self._unindexed.append(str(url))
            return None
        self._failures = 0
        if response.status != 304:
            return response
        if site.item_of(response.url) == item:
            scan.present.add(item)
        else:  # The page has moved, and the answer was about its new address.
            self._enqueue([response.url])
        return None

    def _document_of(
        self, response: Response, facts: PageFacts | Unreadable | None, obeys_canonical: bool
    ) -> Document | None:
        site, scan, url = self._site, self._scan, response.url
        item = site.item_of(url)
        if item in self._settled:  # Several addresses redirect to this page.
            return None
        self._settled.add(item)
        self._queued.add(item)
        if isinstance(facts, Unreadable):
            scan.problems[item] = str(facts)
            return None
        robots = _instructions(response.headers.get("X-Robots-Tag", ""), facts.robots if facts else "")
        if facts and self.follows_links and robots.isdisjoint({"nofollow", "none"}):
            # A link with a query is usually a search, a sort order or a calendar, and those have no end.
            links = (each for each in facts.links if "?" not in each)
            self._enqueue(filter(None, map(parse_url, links)))
        if facts and (moved := parse_url(facts.moved_to)) and site.item_of(moved) != item:
            self._enqueue([moved])
        elif facts and (facts.needs_login or facts.needs_script):
            scan.problems[item] = LOGIN_REASON if facts.needs_login else SCRIPT_REASON
        elif facts and obeys_canonical and (canonical := self._other_page(facts.canonical, item)):
            self._enqueue([canonical])
            self._copies[url] = site.item_of(canonical)
        elif robots.isdisjoint({"noindex", "none"}) and _is_readable(response):
            scan.present.add(item)
            self.last_title = facts.title if facts else ""
            return self._as_document(item, response)
        self._unindexed.append(str(url))
        return None

    def _other_page(self, address: str, item: str) -> URL | None:
        url = parse_url(address)
        return url if url and self._is_in_scope(url) and self._site.item_of(url) != item else None

    def _as_document(self, item: str, response: Response) -> Document:
        etag, modified = (response.headers.get(name, "") for name in ("ETag", "Last-Modified"))
        stamp = Stamp(str(response.url), etag, modified, _if_final(self.listed.get(item, "")))
        changed_at = clock.now()
        with suppress(ValueError):
            changed_at = min(changed_at, parsedate_to_datetime(modified).timestamp())
        media_type = response.headers.get("Content-Type", "")
        return Document(item, response.body, json.dumps(stamp), changed_at, media_type, str(response.url))


class Missing(Refused):
    """The server has no such page."""


def _cannot_read(path: str, error: Exception) -> str:
    return phrase("{file} cannot be read: {reason}", file=path, reason=str(error))


def _status_reason(response: Response) -> str:
    return phrase("it answers with HTTP {status}", status=response.status)


def _require_answer(response: Response) -> None:
    if response.status >= 500 or response.status in (408, 429):
        raise SourceAway(_status_reason(response), response.retry_seconds)


def _require_page(response: Response) -> None:
    _require_answer(response)
    if response.status in (404, 410):
        raise Missing(phrase("there is no page at that address (HTTP {status})", status=response.status))
    if response.status in (401, 403):
        raise Refused(phrase("it needs a login, or turns bots away (HTTP {status})", status=response.status))
    if response.status != 200:
        raise Refused(_status_reason(response))


def _is_html(response: Response) -> bool:
    return "html" in response.headers.get("Content-Type", "html").partition(";")[0].lower()


def _is_readable(response: Response) -> bool:
    """Feeds, data and downloads are left out."""
    return _is_html(response) or response.url.suffix.lower() in FILE_SUFFIXES


async def _inspect(response: Response) -> PageFacts | Unreadable | None:
    if not _is_html(response):
        return None
    file = InputFile(response.body, "", response.headers.get("Content-Type", ""), str(response.url))
    try:
        return await run_in_shared_child(inspect_page, file)
    except Unreadable as error:
        return error


def _conditions(stamp: Stamp | None) -> dict[str, str]:
    headers = {"If-None-Match": stamp.etag, "If-Modified-Since": stamp.modified} if stamp else {}
    return {name: value for name, value in headers.items() if value}


def _instructions(header: str, in_page: str) -> set[str]:
    """The header may address its instructions to one crawler, as in "googlebot: noindex"."""
    addressed = re.match(r"\s*(?!max-|unavailable_after)([\w-]+)\s*:", header, re.IGNORECASE)
    if addressed and addressed[1].lower() != AGENT.lower():
        header = ""
    text = re.sub(r"max-[\w-]+\s*:\s*\w+", "", f"{header},{in_page}".lower())
    return set(re.findall(r"\w+", text))


def _if_final(listed: str) -> str:
    """A date without a time would hide a second change on that day, so a recent one is dropped."""
    with suppress(ValueError):
        if "T" in listed or datetime.fromisoformat(listed).replace(tzinfo=UTC).timestamp() < (
            clock.now() - 2 * clock.DAY
        ):
            return listed
    return ""
