"""The manual's links lead somewhere, and its rules files are valid."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from bots.rules.reading import parse_rules

ROOT = Path(__file__).parent.parent
PAGES = {
    page: MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}


def links(page):
    for token in PAGES[page]:
        for each in [token, *(token.children or ())]:
            if each.type in ("link_open", "image"):
                yield each.attrs.get("href") or each.attrs["src"]
            elif each.type in ("html_block", "html_inline"):
                yield from re.findall(r'(?:href|src)="(.*?)"', each.content)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    tokens = PAGES[page]
    headings = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def target_of(page, link):
    path = unquote(urlsplit(link).path)
    return (page.parent / path).resolve() if path else page


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in links(page):
            address, target = urlsplit(link), target_of(page, link)
            if address.scheme:
                continue
            if not target.exists() or (address.fragment and address.fragment not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {readme} - {target_of(readme, link) for link in links(readme)} == set()


def test_every_toml_example_is_a_valid_rules_file():
    examples = [(page, each.content) for page in PAGES for each in PAGES[page] if each.info == "toml"]
    assert examples
    for page, text in examples:
        assert parse_rules(text, page).model_fields_set
