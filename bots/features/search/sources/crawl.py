"""One pass over a site: it fetches the pages that changed, and decides which of them are documents."""

import asyncio
import hashlib
import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from yarl import URL

from bots import clock
from bots.documents.batches import run_in_shared_child
from bots.documents.contents import InputFile, Unreadable
from bots.documents.crawling import PageFacts, inspect_page
from bots.features.search.sources.base import Document, Scan, SourceAway
from bots.features.search.sources.fetcher import (
    AGENT,
    LOGIN_REASON,
    Fetcher,
    Missing,
    Refused,
    Response,
    looks_like_login,
    parse_url,
    redirect_reason,
)
from bots.features.search.sources.file_names import is_document
from bots.features.search.sources.site_scope import FILE_SUFFIXES, MAX_PAGES, SiteScope
from bots.features.search.sources.sitemaps import listed_pages, obey_robots
from bots.i18n import phrase

MAX_TOTAL_BYTES = 2**30
MAX_FAILURES_IN_A_ROW = 5
MAX_MEMO_PAGES = 100
BATCH_PAGES, BATCH_BYTES, BATCH_SECONDS = 64, 8 * 2**20, 5
SCRIPT_REASON = phrase(
    "it needs JavaScript to show its text. Name the repository or folder that it is built from"
)
# Site generators add these beside the pages. They are copies of the pages, or lists of their words.
BY_PRODUCTS = re.compile(
    r"(?:^|/)(?:_sources/|_static/|_modules/|(?:genindex|py-modindex|search|404|print)\.html$)"
)


class Stamp(NamedTuple):
    url: str
    etag: str = ""
    modified: str = ""
    listed: str = ""  # This is the sitemap's `lastmod`.
    digest: str = ""


class Crawl:
    def __init__(self, site: SiteScope, scan: Scan, fetcher: Fetcher, batch_pages: int) -> None:
        self._site, self._scan, self._fetcher, self._batch_pages = site, scan, fetcher, batch_pages
        self._stamps = {item: Stamp(*json.loads(stamp)) for item, stamp in scan.stamps.items()}
        self.queue: deque[URL] = deque()
        self._queued: set[str] = set()
        self._settled: set[str] = set()  # These items have given a clear answer in this pass.
        self._unindexed: list[str] = []  # These pages are not in the index, but may lead to others.
        self._copies: dict[URL, str] = {}  # These pages name another item as their canonical one.
        self._depths: dict[str, int] = {}  # This maps a page's digest to the length of its first path.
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
            scan.checkpoint = json.dumps(self._unindexed)

    async def _plan(self) -> None:
        site, scan = self._site, self._scan
        declared = await obey_robots(site, self._fetcher)
        if (pages := await listed_pages(site, self._fetcher, scan, declared)) is not None:
            self.listed = {site.item_of(url): modified for url, modified in pages.items()}
            self._enqueue(pages)
            if not self.queue:
                raise SourceAway(phrase("its sitemap lists no page on this host that robots.txt allows"))
            if scan.problems:  # Some sitemap was not read, so the pages that it listed are asked for too.
                self._enqueue(filter(None, (parse_url(each.url) for each in self._stamps.values())))
            return
        self.follows_links = True
        self.queue.append(site.start)
        self._queued.add(site.item_of(site.start))
        # An unchanged page does not repeat its links, so the last pass must say where they led.
        self._is_conditional = bool(scan.last_checkpoint)
        known = [*(stamp.url for stamp in self._stamps.values()), *json.loads(scan.last_checkpoint or "[]")]
        self._enqueue(filter(None, map(parse_url, known)))

    def _enqueue(self, urls: Iterable[URL]) -> None:
        for url in (each for each in urls if each in self._site):
            item = self._site.item_of(url)
            # A sitemap may list a page whose name looks like a file's, such as /guides/next.js.
            is_page = is_document(url.name) or (item in self.listed and url.suffix == ".js")
            if item in self._queued or BY_PRODUCTS.search(item) or not is_page:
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
                response.require_page()
            if response.url not in site:
                raise Refused(self._redirect_reason(response.url))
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
            if stamp:
                self._depths.setdefault(stamp.digest, len(response.url.parts))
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
        if self.follows_links and self._is_fallback(url, _digest(response)):
            return None
        robots = _instructions(response.headers.get("X-Robots-Tag", ""), facts.robots if facts else "")
        if facts and self.follows_links and robots.isdisjoint({"nofollow", "none"}):
            # A link with a query is usually a search, a sort order or a calendar, and those have no end.
            links = (each for each in facts.links if "?" not in each)
            self._enqueue(filter(None, map(parse_url, links)))
        if facts and (moved := parse_url(facts.moved_to)) and site.item_of(moved) != item:
            self._enqueue([moved])
            if moved not in site:
                scan.problems[item] = self._redirect_reason(moved)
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

    def _is_fallback(self, url: URL, digest: str) -> bool:
        """Some servers give their front page for any address. Its relative links would lead ever deeper."""
        return self._depths.setdefault(digest, len(url.parts)) < len(url.parts)

    def _redirect_reason(self, target: URL) -> str:
        if looks_like_login(target) or not self._fetcher.is_own(target):
            return redirect_reason(target)
        return phrase(
            "it redirects to {page}, which is not under {path}", page=target.path, path=self._site.base.path
        )

    def _other_page(self, address: str, item: str) -> URL | None:
        url = parse_url(address)
        return url if url and url in self._site and self._site.item_of(url) != item else None

    def _as_document(self, item: str, response: Response) -> Document:
        etag, modified = (response.headers.get(name, "") for name in ("ETag", "Last-Modified"))
        stamp = Stamp(
            str(response.url), etag, modified, _if_final(self.listed.get(item, "")), _digest(response)
        )
        changed_at = clock.now()
        with suppress(ValueError):
            changed_at = min(changed_at, parsedate_to_datetime(modified).timestamp())
        media_type = response.headers.get("Content-Type", "")
        return Document(item, response.body, json.dumps(stamp), changed_at, media_type, str(response.url))


def _digest(response: Response) -> str:
    return hashlib.sha256(response.body).hexdigest()[:16]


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
