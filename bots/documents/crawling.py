"""Reads what a crawler needs from a site's pages, sitemaps and robots.txt. This runs in the capped child."""

import gzip
import io
import re
import zlib
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urljoin

import turbohtml
from lxml import etree
from protego import Protego

from bots.documents.contents import InputFile, Unreadable
from bots.documents.text import declared_charset
from bots.i18n import phrase

AGENT = "Twiceshy"
MAX_SITEMAP_BYTES = 50 * 2**20  # This is the sitemap protocol's own limit.
MAX_LINKS = 10_000
MAX_TITLE_CHARS = 200
# A page with less text than this may be only a shell for a script, or a form to sign in.
SHELL_CHARS, LOGIN_FORM_CHARS = 40, 600
NO_SITEMAP_REASON = phrase("it is damaged, or no sitemap")
APP_ROOTS = "#root, #app, #__next, #___gatsby, #__nuxt, app-root"
REFRESH_TARGET = re.compile(r"url\s*=\s*['\"]?([^'\"]+)", re.IGNORECASE)


class PageFacts(NamedTuple):
    title: str
    links: list[str]
    canonical: str
    moved_to: str  # This is where a <meta> tag sends the browser.
    robots: str  # These are the page's instructions to crawlers, such as "noindex".
    needs_script: bool
    needs_login: bool


class Sitemap(NamedTuple):
    pages: dict[str, str]  # This maps an address to its `lastmod`, which may be empty.
    sitemaps: list[str]


def inspect_page(file: InputFile) -> PageFacts:
    page = turbohtml.parse(file.data, encoding=declared_charset(file), detect_encoding=True)

    def values(selector: str, attribute: str) -> list[str]:
        return [(each.attr(attribute) or "").strip() for each in page.select(selector)]

    def absolute(links: list[str], base: str) -> list[str]:
        found = []
        for link in dict.fromkeys(each.partition("#")[0] for each in links):
            with suppress(ValueError):
                found.append(urljoin(base, link))
        return found[:MAX_LINKS]

    base = (*absolute(values("base[href]", "href"), file.url), file.url)[0]
    links = absolute(values("a[href]:not([rel~=nofollow i])", "href"), base)
    canonical = absolute(values("link[rel~=canonical i][href]", "href"), base)
    refresh = values("head > meta[http-equiv=refresh i]", "content")
    refresh_without_script = values("noscript meta[http-equiv=refresh i]", "content")
    robots = values(f"meta[name=robots i], meta[name={AGENT} i]", "content")
    title = page.select_one("head > title")
    has_script = bool(page.select_one("script"))
    for element in page.select("script, style, noscript, template"):
        element.extract()
    size = sum(len("".join(body.text.split())) for body in page.select("body"))
    has_empty_root = any(not each.text.strip() for each in page.select(APP_ROOTS))
    is_shell = size < SHELL_CHARS and not page.select_one("h1, p, a[href]")
    # The versioned sites of MkDocs forward in this way. A page that has a text of its own is read instead.
    if not page.select_one("h1, p") and not has_empty_root:
        refresh += refresh_without_script
    return PageFacts(
        title=" ".join(title.text.split())[:MAX_TITLE_CHARS] if title else "",
        links=links,
        canonical=(*canonical, "")[0],
        moved_to=(*absolute(REFRESH_TARGET.findall(" ".join(refresh)), base), "")[0],
        robots=",".join(robots),
        needs_script=has_script and (is_shell or (has_empty_root and size < LOGIN_FORM_CHARS)),
        needs_login=size < LOGIN_FORM_CHARS and bool(page.select_one("input[type=password i]")),
    )


def parse_sitemap(data: bytes) -> Sitemap:
    """Raises `Unreadable` if it is no sitemap. Many sites answer any address with a page."""
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_SITEMAP_BYTES)
        root = etree.fromstring(data.lstrip(), etree.XMLParser(resolve_entities=False))
    except (etree.XMLSyntaxError, OSError, EOFError, zlib.error):
        raise Unreadable(NO_SITEMAP_REASON) from None
    if etree.QName(root).localname not in ("urlset", "sitemapindex"):
        raise Unreadable(NO_SITEMAP_REASON)
    pages = {
        (each.findtext("{*}loc") or "").strip(): (each.findtext("{*}lastmod") or "").strip()
        for each in root.iterfind("{*}url")
    }
    return Sitemap(pages, [(each.text or "").strip() for each in root.iterfind("{*}sitemap/{*}loc")])


def parse_robots(data: bytes) -> Protego:
    return Protego.parse(data.decode("utf-8-sig", errors="replace"))
