"""Reads the settings at the top of a Markdown page, which site generators do not show."""

import re
import tomllib
from typing import NamedTuple

import yaml

BLOCK = re.compile(r"\s{0,9}(---|\+\+\+)[ \t]*\n(.{0,20000}?)^(?:\1|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
ADDRESS_KEYS = ("permalink", "url", "slug")


class FrontMatter(NamedTuple):
    title: str = ""
    address: str = ""  # This is a whole URL, a path from the site's root, or the last part of a path.
    # Some site generators put these into the page's address.
    id: str = ""
    date: str = ""
    categories: tuple[str, ...] = ()


def split_front_matter(text: str) -> tuple[FrontMatter, str]:
    """Returns the front matter, and the text below it."""
    if not (block := BLOCK.match(text)):
        return FrontMatter(), text
    try:
        fields = tomllib.loads(block[2]) if block[1] == "+++" else yaml.load(block[2], yaml.BaseLoader)
    except (ValueError, yaml.YAMLError, RecursionError):
        # People often leave a colon in a title unquoted.
        fields = dict(re.findall(r"^(\w+): +(.*)", block[2], re.MULTILINE)) or block[2]
    if block[2].strip() and not isinstance(fields, dict):  # The page only starts with a horizontal rule.
        return FrontMatter(), text
    values = {key.lower(): value.strip() for key, value in (fields or {}).items() if isinstance(value, str)}
    address = next(filter(None, map(values.get, ADDRESS_KEYS)), "")
    title = " ".join(values.get("title", "").split())
    front = FrontMatter(
        title, address, values.get("id", ""), values.get("date", ""), _categories(fields or {})
    )
    return front, text[block.end() :]


def _categories(fields: dict[str, object]) -> tuple[str, ...]:
    """Jekyll takes one `category`, or `categories` as a list or with spaces between them."""
    given = fields.get("categories", [])
    several = given.split() if isinstance(given, str) else given if isinstance(given, list) else []
    return tuple(each for each in (fields.get("category"), *several) if isinstance(each, str))
