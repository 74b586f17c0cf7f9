"""Which addresses belong to a site, and what each page is called in the index."""

from pathlib import PurePosixPath

from yarl import URL

from bots.documents import suffixes
from bots.features.search.sources.fetcher import is_same_origin

MAX_PAGES = 10_000
FILE_SUFFIXES = {".pdf", ".md", ".txt", *suffixes.HTML, *suffixes.OFFICE, *suffixes.CSV}


class SiteScope:
    def __init__(self, url: URL) -> None:
        self.start = url.with_user(None).with_fragment(None)
        self.is_sitemap = url.path.lower().endswith((".xml", ".xml.gz"))
        is_file = self.is_sitemap or url.suffix.lower() in FILE_SUFFIXES
        self.base = self.start.join(URL(".")) if is_file else self.start.with_path(f"{url.path.rstrip('/')}/")
        self.name = f"{url.host_port_subcomponent}{self.base.path}".rstrip("/")

    def __contains__(self, url: URL) -> bool:
        is_under = self.is_sitemap or f"{url.path}/".startswith(self.base.path)
        return is_same_origin(url, self.base) and is_under

    def item_of(self, url: URL) -> str:
        """Names a page like a file, so that /a/ and /a/index.html are one page."""
        path = f"{url.path}/" if f"{url.path}/" == self.base.path else url.path
        name = path.removeprefix(self.base.path) + (f"?{url.query_string}" if url.query_string else "")
        if not name or name.endswith("/"):
            return f"{name}index.html"
        return name if PurePosixPath(name).suffix.lower() in FILE_SUFFIXES else f"{name}.html"
