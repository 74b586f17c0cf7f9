"""Tells which site generator publishes a folder, and at which address it puts each page."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import PurePosixPath
from typing import NamedTuple

from bots.documents.front_matter import FrontMatter
from bots.documents.headings import AnchorStyle

CONFIG_NAMES = (
    "mkdocs.yml",
    "mkdocs.yaml",
    *(f"docusaurus.config.{suffix}" for suffix in ("js", "ts", "mjs", "cjs")),
    "_config.yml",
    "_config.yaml",
)
MAX_FOLDERS_UP = 2  # The pages may be in docs/en, with the config file two folders above them.
FOLDER_PAGES = ("index", "_index", "readme")  # Site generators publish these at their folder's address.
# Docusaurus takes "01-" for a position in the sidebar, but keeps "1.2-" and "2026-03-".
NUMBER_PREFIX = re.compile(r"^(?!\d+[-_.]\d)\d+\s*[-_.]+\s*(?=[^-_.\s])")
DATED_NAME = re.compile(r"(?P<folder>.*)(?P<date>\d{4}[-/]\d\d?[-/]\d\d?)[-/]?(?P<name>.*)")
DATE = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)")
JEKYLL_POST = re.compile(r"(?P<folders>(?:.*/)?)_posts/(?:.*/)?(?P<date>\d{4}-\d\d?-\d\d?)-(?P<name>[^/]+)")
JEKYLL_PERMALINK = re.compile(r"""^permalink *: *["']?([^\s"'#]+)""", re.MULTILINE)
JEKYLL_STYLES = {
    "date": "/:categories/:year/:month/:day/:title.html",
    "pretty": "/:categories/:year/:month/:day/:title/",
    "ordinal": "/:categories/:year/:y_day/:title.html",
    "weekdate": "/:categories/:year/W:week/:short_day/:title.html",
    "none": "/:categories/:title.html",
}
JEKYLL_DATE_FORMATS = {
    "year": "%Y",
    "short_year": "%y",
    "month": "%m",
    "i_month": "%-m",
    "short_month": "%b",
    "long_month": "%B",
    "week": "%V",
    "day": "%d",
    "i_day": "%-d",
    "y_day": "%j",
    "short_day": "%a",
}
# Hexo and Jupyter Book have a _config.yml too, and these keys give them away.
NOT_JEKYLL = re.compile(r"^(?:new_post_name|execute|sphinx) *:", re.MULTILINE)


class Page(NamedTuple):
    path: PurePosixPath  # It is relative to the source, and has no suffix.
    address: str = ""  # This overrides the path. It is a URL, a path from the site's root, or a slug.


class Config(NamedTuple):
    name: str
    text: str
    source_path: str  # This leads from the config file to the source. It ends in a slash, or is empty.


@dataclass(frozen=True)
class Generator:
    """An unknown generator, which is assumed to do only what most of them do."""

    anchors: AnchorStyle = AnchorStyle.COMMON
    source_path: str = ""

    def page(self, path: PurePosixPath, front: FrontMatter) -> Page | None:
        """Returns None if the page's address cannot be told."""
        return Page(path, front.address)

    def stamped(self, stamp: str) -> str:
        """The index holds each passage's link, so another generator makes every file count as changed."""
        return stamp if self == UNKNOWN else f"{stamp} {self}"


UNKNOWN = Generator()


class MkDocs(Generator):
    def page(self, path: PurePosixPath, front: FrontMatter) -> Page:
        return Page(path)  # It takes no address from the front matter.


class Docusaurus(Generator):
    def page(self, path: PurePosixPath, front: FrontMatter) -> Page:
        # A slug is relative to docs/ or blog/, and not to the site's root.
        section = "" if self.source_path or not path.parent.name else f"/{path.parts[0]}"
        if f"{self.source_path}{path}".startswith("blog/"):
            if dated := DATED_NAME.fullmatch(f"/{path}".removeprefix(f"{section}/")):
                day = dated["date"].replace("-", "/")
                path = PurePosixPath(section[1:], day, dated["folder"] + dated["name"])
            return Page(path, front.address and f"{section}/{front.address.lstrip('/')}")
        folder = PurePosixPath(*(NUMBER_PREFIX.sub("", each) for each in path.parent.parts))
        is_index = path.name.lower() in (*FOLDER_PAGES, path.parent.name.lower())
        name = "index" if is_index else front.id or NUMBER_PREFIX.sub("", path.name)
        return Page(folder / name, section + front.address if front.address[:1] == "/" else front.address)


@dataclass(frozen=True)
class Jekyll(Generator):
    permalink: str = "date"

    def page(self, path: PurePosixPath, front: FrontMatter) -> Page | None:
        if "/" in front.address:
            return Page(path, front.address)
        if not (post := JEKYLL_POST.fullmatch(f"{self.source_path}{path}")):
            if not re.match("_[^/]+/", f"{self.source_path}{path}"):
                return Page(path)
            # A collection, such as _docs, loses its underscore. Its index.md is a page like any other.
            return Page(PurePosixPath(str(path).removeprefix("_")), path.name)
        title = re.sub(r"[^\w.~!$&'()+,;=@]+", "-", front.address or post["name"]).strip("-")
        categories = dict.fromkeys(each.lower() for each in (*post["folders"].split("/"), *front.categories))
        values = {
            "categories": "/".join(categories),
            "title": title,
            "slug": re.sub(r"[\W_]+", "-", title).strip("-").lower(),
            "output_ext": ".html",
        }
        try:
            day = date(*map(int, DATE.findall(f"{front.date} {post['date']}")[0]))
            values |= {name: day.strftime(form) for name, form in JEKYLL_DATE_FORMATS.items()}
            template = JEKYLL_STYLES.get(self.permalink, self.permalink)
            address = re.sub(r":([a-z_]*[a-z])", lambda found: values[found[1]], template)
        except (ValueError, KeyError):  # There is no such day, or the template needs more than is known here.
            return None
        return Page(path, re.sub("/+", "/", f"/{address}"))


def config_candidates(folder: PurePosixPath) -> Iterator[tuple[PurePosixPath, str]]:
    """Yields each place where the config file may be, nearest first, and the path from there to `folder`."""
    for above in [folder, *folder.parents][: MAX_FOLDERS_UP + 1]:
        source_path = "".join(f"{name}/" for name in folder.relative_to(above).parts)
        yield from ((above / name, source_path) for name in CONFIG_NAMES)


def find_generator(config: Config | None, items: Collection[str]) -> Generator:
    """Without a config file, as when only the pages are mounted, their names may still tell."""
    if config is None:
        if any("_category_." in item for item in items):
            return Docusaurus(AnchorStyle.DOCUSAURUS, "docs/")
        return Jekyll() if any("/_posts/" in f"/{item}" for item in items) else UNKNOWN
    if config.name.startswith("mkdocs"):
        # The config may name another function for the anchors.
        return MkDocs(AnchorStyle.COMMON if "slugify" in config.text else AnchorStyle.MKDOCS)
    if config.name.startswith("docusaurus"):
        return Docusaurus(AnchorStyle.DOCUSAURUS, config.source_path)
    if NOT_JEKYLL.search(config.text):
        return UNKNOWN
    return Jekyll(AnchorStyle.GITHUB, config.source_path, *JEKYLL_PERMALINK.findall(config.text)[:1])
