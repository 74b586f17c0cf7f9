import asyncio
import gzip
from gettext import NullTranslations
from itertools import pairwise

import pytest
from aiohttp import encode_basic_auth, web

from bots.documents.batches import run_in_shared_child
from bots.documents.contents import Unreadable
from bots.features.search.doctor import check_search
from bots.features.search.sources.base import SourceAway
from bots.i18n import speaking
from bots.settings import Settings, SetupError
from tests.doubles.site import SiteDouble, redirect, status

FORWARD = '<noscript><meta http-equiv="refresh" content="1; url={}"></noscript><script></script>Redirecting'


def page(text, *links, head=""):
    anchors = "".join(f'<a href="{link}">more</a> ' for link in links)
    return f"<html><head><title>{text}</title>{head}</head><body><p>{text}</p>{anchors}</body></html>"


def sitemap(kind, entry, urls, extra=""):
    entries = "".join(f"<{entry}><loc>{url}</loc>{extra}</{entry}>" for url in urls)
    return f'<{kind} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{kind}>'


async def test_a_mkdocs_site_is_read_from_its_sitemap_and_then_only_what_changed(indexed):
    async with SiteDouble("mkdocs") as site:
        docs = indexed(f"{site.url}/docs")
        texts = await docs.refresh()
        assert texts.keys() == {"index.html", "guide/install/index.html", "guide/secrets/index.html"}
        [found] = [each for each in docs.passages() if "vinegar" in each.text]
        assert f"{found.address}#{found.anchor}" == f"{site.url}/docs/guide/install/#descaling-the-element"
        assert found.page_title == "Installing Kettle" and f"{site.url}/docs/guide/secrets/" in found.text
        assert "3 pages, up to date, refreshed" in docs.status() and docs.pause == 24 * 3600

        ids = docs.ids()
        site.pages["/docs/index.html"] += "<!-- built again -->"
        for downloads in (["/docs/"], []):
            site.requests.clear()
            docs.restart()
            await docs.refresh()
            assert site.asked_for(200) == ["/docs/sitemap.xml", *downloads] and docs.ids() == ids
        assert await docs.source.check() == 'read the page "Kettle", 3 in its sitemap'

    assert await docs.refresh() == texts and docs.pause == 60
    assert "out of reach (the connection failed" in docs.status() and "I cannot read" in docs.notices()[0]


async def test_a_sphinx_site_is_read_by_its_links(indexed):
    async with SiteDouble("sphinx") as site:
        docs = indexed(f"{site.url}/docs/index.html")
        assert (await docs.refresh()).keys() == {"index.html", "usage.html"}
        [found] = [each for each in docs.passages() if "crumb" in each.text]
        assert f"{found.address}#{found.anchor}" == f"{site.url}/docs/usage.html#emptying-the-tray"

        # A new page is found behind an unchanged one.
        site.pages["/docs/usage.html"] = page("Usage", "new.html")
        site.pages["/docs/new.html"] = page("New")
        site.requests.clear()
        docs.restart()
        assert (await docs.refresh()).keys() == {"index.html", "usage.html", "new.html"}
        assert site.asked_for(304) == ["/docs/index.html"]

        site.pages["/docs/usage.html"] = status(500)
        del site.pages["/docs/new.html"]
        assert (await docs.refresh()).keys() == {"index.html", "usage.html"}
        assert "usage.html: it answers with HTTP 500" in docs.status() and docs.pause == 60


async def test_a_crawl_obeys_the_site_and_stays_on_it(indexed):
    async with SiteDouble() as site, SiteDouble() as other:
        pages = {
            "hidden": page("Hidden", "behind", head='<meta name="ROBOTS" content="NOINDEX, follow">'),
            "behind": page("Behind", "unfollowed", head='<meta name="robots" content="nofollow">'),
            "tagged": lambda _: web.Response(
                text="x", content_type="text/html", headers={"X-Robots-Tag": "none"}
            ),
            "copy": page("Copy", head='<link rel="canonical" href="behind">'),
            "orphan": page("Orphan", head='<link rel="canonical" href="dead">'),
            "private/a": page("Private"),
            "to-private": redirect("/docs/private/a"),
            "away": redirect(f"{other.url}/docs/"),
            "loop": redirect("/docs/loop"),
        }
        site.pages = {f"/docs/{name}": each for name, each in pages.items()} | {
            "/robots.txt": "User-agent: *\nDisallow: /docs/private/\nCrawl-delay: 0.02",
            "/docs/index.html": page("Home", *pages, "/docs-old/", other.url, "?page=2", "a.png", "http://["),
        }
        texts = await indexed(f"{site.url}/docs/").refresh()

    assert texts.keys() == {"index.html", "behind.html", "orphan.html"} and not other.requests
    asked = {path for path, _ in site.requests}
    assert asked.isdisjoint({"/docs/private/a", "/docs-old/", "/docs/unfollowed", "/docs/a.png"})
    assert min(later - earlier for earlier, later in pairwise(site.times)) >= 0.019


async def test_a_sitemap_index_is_read_and_a_redesign_does_not_empty_the_index(indexed):
    async with SiteDouble() as site, SiteDouble() as other:
        names = [f"/p{number}" for number in range(6)]
        listed = sitemap(
            "urlset",
            "url",
            [other.url, *(site.url + each for each in names)],
            "<lastmod>2020-01-01</lastmod>",
        )
        site.pages = {name: page(name) for name in names} | {
            "/robots.txt": f"Sitemap: {site.url}/all.xml",
            "/all.xml": sitemap("sitemapindex", "sitemap", [f"{site.url}/a.xml.gz", f"{other.url}/b.xml"]),
            "/a.xml.gz": gzip.compress(listed.encode()),
        }
        docs = indexed(site.url)
        texts = await docs.refresh()
        assert len(texts) == 6 and not other.requests

        site.pages |= dict.fromkeys(names[1:], '<div id="root"></div><script src="app.js"></script>')
        site.requests.clear()
        await docs.refresh()
        assert not any(path in names for path, _ in site.requests)  # The sitemap says that nothing changed.

        docs.reader.refresh_now()
        assert await docs.refresh() == texts
        assert "5 documents have vanished" in docs.status() and "JavaScript" in docs.status()
        assert "sources prune" in docs.notices()[0]

        docs.reader.refresh_now(prune=True)
        assert (await docs.refresh()).keys() == {"p0.html"} and not docs.notices()


@pytest.mark.parametrize(
    ("pages", "reason"),
    [
        (
            {"/docs/index.html": '<noscript>Turn it on</noscript><div id="app"></div><script>1</script>'},
            "JavaScript",
        ),
        ({"/docs/index.html": redirect("/login"), "/login": "<p>Sign in"}, "needs a login"),
        ({"/docs/index.html": "<form><input type=password></form>"}, "needs a login"),
        ({"*": status(401)}, "needs a login"),
        ({"/robots.txt": "User-agent: twiceshy\nDisallow: /"}, "robots.txt forbids"),
        ({"/robots.txt": status(503)}, "HTTP 503"),
        ({}, "no page at that address"),
        ({"/docs/index.html": FORWARD.format("../2.0/")}, "redirects to /2.0/, which is not under /docs/"),
        ({"/docs/index.html": redirect("http://127.0.0.1:1/new/?key=a")}, r"to http://127.0.0.1:1/new/\. If"),
    ],
)
async def test_a_site_that_cannot_be_read_says_why(indexed, pages, reason):
    async with SiteDouble() as site:
        site.pages = pages
        with pytest.raises(SourceAway, match=reason):
            await indexed(f"{site.url}/docs/").source.check()


async def test_a_login_in_the_address_is_sent_and_never_kept(indexed, caplog):
    def members_only(request):
        if request.headers.get("Authorization") != encode_basic_auth("ada", "s3cret/word"):
            return web.Response(status=401)
        return web.Response(text=page("The word is s3cret/word", "a"), content_type="text/html")

    async with SiteDouble() as site:
        site.pages = {"/index.html": members_only, "/a": status(500)}
        docs = indexed(site.url.replace("//", "//ada:s3cret%2Fword@"))
        assert "[redacted]" in (await docs.refresh())["index.html"]
    await docs.refresh()

    kept = [docs.passages(), docs.database.sources(), docs.notices(), docs.status(), caplog.text]
    assert docs.notices() and "s3cret" not in str(kept) and "ada" not in docs.source.source
    assert docs.source.is_off_on("discord") and not docs.source.is_off_on("slack")


async def test_a_site_stays_off_on_discord_while_the_index_holds_what_a_removed_login_read(indexed):
    def members_only(request):
        if "Authorization" not in request.headers:
            return web.Response(status=401)
        return web.Response(text=page("Salaries"), content_type="text/html")

    async with SiteDouble() as site:
        listed = sitemap("urlset", "url", [f"{site.url}/a", f"{site.url}/b"], "<lastmod>2020-01-01</lastmod>")
        pages = site.pages = {"/sitemap.xml": listed, "/a": page("Welcome"), "/b": members_only}
        assert len(await indexed(site.url.replace("//", "//ada:password@")).refresh()) == 2

        site.pages, docs = {"*": status(401)}, indexed(site.url)
        await docs.reader.wait(0)
        assert docs.source.is_off_on("discord")
        site.pages = {"*": status(502)}
        assert len(await docs.refresh()) == 2 and docs.source.is_off_on("discord")
        site.pages = pages
        assert await docs.refresh() == {"a.html": "Welcome"} and not docs.source.is_off_on("discord")


async def test_a_sitemap_of_versions_is_passed_over_and_doctor_notices_a_lone_page(indexed):
    async with SiteDouble() as site:
        site.pages = {
            "/sitemap.xml": sitemap("urlset", "url", [f"{site.url}/en/stable/", f"{site.url}/en/v1.0/"]),
            "/index.html": redirect("/en/stable/"),
            "/en/stable/index.html": page("Home", "usage"),
            "/en/stable/usage": page("Usage"),
        }
        docs = indexed(site.url)
        assert await docs.source.check() == 'read the page "Home", which links to 1 more'
        assert (await docs.refresh()).keys() == {"en/stable/index.html", "en/stable/usage.html"}
        assert "shorten the address" in await indexed(f"{site.url}/en/stable/usage").source.check()


async def test_a_stored_reason_is_shown_in_the_readers_language(indexed, monkeypatch):
    german = {"it answers with HTTP {status}": "Antwort: HTTP {status}"}
    async with SiteDouble() as site:
        site.pages = {"*": status(502)}
        await (docs := indexed(site.url)).refresh()
    with speaking("de"):
        monkeypatch.setattr("gettext.NullTranslations.gettext", lambda _, text: german.get(text, text))
        monkeypatch.setattr("bots.i18n._catalogue", lambda _: NullTranslations())
        assert "(Antwort: HTTP 502)" in docs.status()


async def test_one_file_that_kills_a_shared_child_does_not_fail_the_others():
    results = await asyncio.gather(
        *(run_in_shared_child(int, each) for each in "1x3"), return_exceptions=True
    )
    assert results[::2] == [1, 3] and isinstance(results[1], Unreadable)


async def test_a_server_that_gives_its_front_page_for_any_address_is_no_endless_site(indexed):
    async with SiteDouble() as site:
        site.pages = {"*": page("Home", "guide/a"), "/guide/a": page("Guide", "dead", "../", "../old/")}
        site.pages["/old/index.html"] = FORWARD.format("../guide/a")
        docs = indexed(site.url)
        assert (await docs.refresh()).keys() == {"index.html", "guide/a.html"}
        site.pages["/guide/a"] += "Changed"
        assert (await docs.refresh()).keys() == {"index.html", "guide/a.html"}
        assert ("/", 304) in site.requests and len(site.requests) < 15


async def test_a_dead_sitemap_in_an_index_neither_stops_the_others_nor_loses_its_pages(indexed):
    async with SiteDouble() as site:
        site.pages = {name: page(name) for name in ("/a", "/c")} | {
            "/sitemap.xml": sitemap("sitemapindex", "sitemap", [f"{site.url}/{n}.xml" for n in "123"]),
            "/1.xml": sitemap("urlset", "url", [f"{site.url}/a", f"{site.url}/vue.js"]),
            "/2.xml": sitemap("urlset", "url", [f"{site.url}/c"]),
            "/vue.js": lambda _: web.Response(text=page("Vue"), content_type="text/html"),
        }
        texts = await (docs := indexed(site.url)).refresh()
        assert texts.keys() == {"a.html", "vue.js.html", "c.html"} and "/3.xml: there is no" in docs.status()
        del site.pages["/2.xml"]
        assert await docs.refresh() == texts


async def test_doctor_names_every_source_that_fails(tmp_path):
    async with SiteDouble() as site:
        site.pages = {"/a/index.html": page("Fine"), "/b/index.html": status(401)}
        settings = Settings(bot_data_dir=tmp_path, bot_docs=[f"{site.url}/{each}/" for each in "abc"])
        with pytest.raises(SetupError, match=r'/b/, but it needs a login.*\n.*/c/, but .*\n.*/a/: .*"Fine"'):
            await asyncio.to_thread(check_search, settings)


@pytest.mark.parametrize("password", ["12/abc", "/abc", "12#abc", "abc/def", "abc,def"])
def test_a_password_that_breaks_its_address_is_not_repeated(indexed, password):
    with pytest.raises(SetupError, match="In a password, write") as raised:
        indexed(f"https://ada:{password}@docs.example.com/")
    assert "abc" not in str(raised.value)
