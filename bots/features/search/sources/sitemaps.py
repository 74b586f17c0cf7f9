"""Reads what a site tells crawlers: its robots.txt and its sitemaps."""

import asyncio
import re

from yarl import URL

from bots.documents.batches import run_in_shared_child
from bots.documents.contents import Unreadable
from bots.documents.crawling import parse_robots, parse_sitemap
from bots.features.search.sources.base import Scan, SourceAway
from bots.features.search.sources.fetcher import (
    AGENT,
    Fetcher,
    Refused,
    parse_url,
)
from bots.features.search.sources.site_scope import MAX_PAGES, SiteScope
from bots.i18n import phrase

MAX_PAUSE_SECONDS = 60
MAX_SITEMAPS = 50
MAX_ROBOTS_BYTES = 500 * 2**10
# The sitemap of Read the Docs lists only the first page of each version, such as /en/stable/.
VERSION_ROOT = re.compile(r"/[a-z]{2}(?:[-_]\w+)?/[^/]+/$")


async def obey_robots(site: SiteScope, fetcher: Fetcher) -> list[URL]:
    """Gives the fetcher the rules and the pause of robots.txt. Returns the sitemaps that it names."""
    try:
        response = await fetcher.get(site.base.with_path("/robots.txt"))
        response.require_answer()
        if response.status != 200:
            return []
        robots = await run_in_shared_child(parse_robots, response.body[:MAX_ROBOTS_BYTES])
    except Refused:
        return []
    except Unreadable as error:
        raise SourceAway(_cannot_read("/robots.txt", error)) from None
    fetcher.may_fetch = lambda url: robots.can_fetch(str(url), AGENT)
    if (delay := robots.crawl_delay(AGENT)) is not None:
        fetcher.pause_seconds = min(delay, MAX_PAUSE_SECONDS)
    return [url for each in robots.sitemaps if (url := parse_url(each)) and fetcher.is_own(url)]


async def listed_pages(
    site: SiteScope, fetcher: Fetcher, scan: Scan, declared: list[URL]
) -> dict[URL, str] | None:
    """Returns each page's `lastmod`, or None if no sitemap is of use."""
    if site.is_sitemap:
        return await _read_sitemap(site.start, site, fetcher, scan)
    for sitemap in dict.fromkeys([site.base / "sitemap.xml", *declared, site.base.with_path("/sitemap.xml")]):
        pages = await _read_sitemap(sitemap, site, fetcher, scan)
        if len(pages) > 1 and not all(VERSION_ROOT.search(url.path) for url in pages):
            return pages
    return None


async def _read_sitemap(first: URL, site: SiteScope, fetcher: Fetcher, scan: Scan) -> dict[URL, str]:
    pages, sitemaps = dict[URL, str](), [first]
    for url in sitemaps:  # A sitemap index adds to this list.
        try:
            response = await fetcher.get(url)
            response.require_page()
            sitemap = await run_in_shared_child(parse_sitemap, response.body)
        except (Refused, Unreadable) as error:
            if url == first and site.is_sitemap:
                raise SourceAway(_cannot_read(url.path, error)) from None
            if url != first:  # An index may name a sitemap that is long gone, which must not stop the others.
                scan.problems[url.path] = str(error)
            continue
        pages |= await asyncio.to_thread(_pages_of, site, sitemap.pages)
        for more in filter(None, map(parse_url, sitemap.sitemaps[: MAX_SITEMAPS + 1])):
            if fetcher.is_own(more) and more not in sitemaps:
                sitemaps.append(more)
        if sitemaps[MAX_SITEMAPS + 1 :]:
            scan.problems[first.name] = phrase("only its first {count} sitemaps are read", count=MAX_SITEMAPS)
            del sitemaps[MAX_SITEMAPS + 1 :]
        if len(pages) > MAX_PAGES:
            break
    return pages


def _pages_of(site: SiteScope, listed: dict[str, str]) -> dict[URL, str]:
    return {url: at for text, at in listed.items() if (url := parse_url(text)) and url in site}


def _cannot_read(path: str, error: Exception) -> str:
    return phrase("{file} cannot be read: {reason}", file=path, reason=str(error))
