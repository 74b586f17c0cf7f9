"""A web site. It is read from its sitemap, or else by following links under the given path."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from urllib.parse import quote

from aiohttp import encode_basic_auth
from yarl import URL

from bots import clock
from bots.documents.front_matter import FrontMatter
from bots.features.search.sources.base import NO_FRONT_MATTER, Document, DocumentSource, Scan
from bots.features.search.sources.crawl import BATCH_PAGES, Crawl
from bots.features.search.sources.fetcher import (
    Fetcher,
    parse_url,
)
from bots.features.search.sources.site_scope import SiteScope

PAUSE_SECONDS = 0.25  # A site's robots.txt may set another pause, with Crawl-delay.


class Site(DocumentSource):
    kind = "site"
    refresh_seconds = clock.DAY

    def __init__(self, url: URL) -> None:
        self._scope = SiteScope(url)
        super().__init__(str(self._scope.start), self._scope.name)
        self.needs_credentials = bool(url.user or url.password)
        self._headers = {"Accept": "text/html, */*;q=0.8"}
        if self.needs_credentials:
            self._headers["Authorization"] = encode_basic_auth(url.user or "", url.password or "")

    async def changes(self, scan: Scan) -> AsyncIterator[Document]:
        async with Fetcher(self._scope.base, PAUSE_SECONDS, self._headers) as fetcher:
            async for document in Crawl(self._scope, scan, fetcher, BATCH_PAGES).documents():
                yield document

    async def check(self) -> str:
        async with Fetcher(self._scope.base, PAUSE_SECONDS, self._headers) as fetcher:
            crawl = Crawl(self._scope, Scan(), fetcher, batch_pages=1)
            async with aclosing(crawl.documents()) as documents:
                first = await anext(documents)
        found = f'read the page "{crawl.last_title or first.item}"'
        if not crawl.follows_links:
            return f"{found}, {len(crawl.listed):,} in its sitemap"
        if crawl.queue:
            return f"{found}, which links to {len(crawl.queue):,} more"
        path = self._scope.base.path
        return f"{found}, which links to no other under {path}. To read more, shorten the address"

    def is_named(self, key: str) -> bool:
        url = parse_url(key)
        return bool(url) and super().is_named(str(url))

    def link_to(self, item: str, front: FrontMatter = NO_FRONT_MATTER) -> str:
        return super().link_to(item) or f"{self._scope.base}{quote(item.removesuffix('index.html'))}"
