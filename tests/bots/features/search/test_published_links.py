"""A link leads to the page and the heading that the folder's site generator makes."""

from pathlib import Path

import pytest

from bots.documents.headings import AnchorStyle, markdown_headings_with_ids
from tests.bots.features.search.test_folders import write
from tests.bots.features.search.test_repositories_and_issues import commit

DOCUSAURUS, JEKYLL = {"docusaurus.config.ts": "// site"}, {"_config.yml": "title: Site"}
POST = "_posts/2024-01-02-Hello.md"


def rules(name, url="{page}/"):
    return f'[docs.{name}]\nurl = "https://x.test/{url}"'


@pytest.mark.parametrize(
    ("others", "source", "file", "front", "link"),
    [
        (DOCUSAURUS, "docs", "docs/02-guides/01 - intro.md", "", "guides/intro/"),
        (DOCUSAURUS, "docs", "docs/1.2-notes/2026-03-plan.md", "", "1.2-notes/2026-03-plan/"),
        (DOCUSAURUS, "docs", "docs/2-use/2-use.md", "", "use/"),
        (DOCUSAURUS, "docs", "docs/2-use/1-a.md", "id: b", "use/b/"),
        (DOCUSAURUS, "docs", "docs/2-use/1-a.md", "slug: c", "use/c/"),
        (DOCUSAURUS, "", "docs/2-use/1-a.md", "slug: /c", "docs/c/"),
        (DOCUSAURUS, "", "blog/2024-01-02-hello/index.md", "", "blog/2024/01/02/hello/"),
        (DOCUSAURUS, "blog", "blog/2024-01-02-hello.md", "slug: hi", "hi/"),
        ({"docs/2-use/_category_.json": "{}"}, "docs", "docs/2-use/1-a.md", "", "use/a/"),
        (JEKYLL, "", POST, "", "2024/01/02/Hello.html"),
        (JEKYLL, "_posts", POST, "date: 2024-03-04 10:00:00\nslug: hi", "2024/03/04/hi.html"),
        (JEKYLL, "", f"news/{POST}", "categories: Tea pots", "news/tea/pots/2024/01/02/Hello.html"),
        (JEKYLL, "", POST, "permalink: /hi/", "hi/"),
        (JEKYLL, "", "_docs/a/index.md", "", "docs/a/index/"),
        (JEKYLL, "", "_docs/01-a.md", "", "docs/01-a/"),
        ({"_config.yml": "permalink: pretty"}, "", POST, "category: tea", "tea/2024/01/02/Hello/"),
        ({"_config.yml": "permalink: '/b/:i_month/:slug/' # short"}, "", POST, "", "b/1/hello/"),
        ({"_config.yml": "permalink: /:hour/:title/"}, "", POST, "", None),
        ({}, "", POST, "", "2024/01/02/Hello.html"),
        ({"mkdocs.yml": "site_name: Site"}, "docs", "docs/01-a.md", "slug: b", "01-a/"),
        ({}, "docs", "docs/01-a.md", "", "01-a/"),
    ],
)
async def test_a_page_is_linked_where_its_generator_puts_it(indexed, others, source, file, front, link):
    files = others | {file: f"---\n{front}\n---\nTake the train."}
    write({f"site/{name}": text for name, text in files.items()})
    await (docs := indexed(f"site/{source}", rules(source or "site"))).refresh()
    [passage] = docs.passages(item=file.removeprefix(f"{source}/"))
    assert passage.address == (f"https://x.test/{link}" if link else "")


async def test_links_follow_a_repository_that_changes_its_generator(indexed):
    commit({"mkdocs.yml": "site_name: Site", "docs/1-a.md": "## Q & A\nSee [it](2-b.md)."})
    docs = indexed(f"git+{Path.cwd().as_uri()}/kettle.git#subdirectory=docs", rules("kettle"))
    assert await docs.refresh() == {"1-a.md": "See [it](<https://x.test/2-b/>)."}
    assert [(each.address, each.anchor) for each in docs.passages()] == [("https://x.test/1-a/", "q-a")]

    commit({"mkdocs.yml": None, **DOCUSAURUS})
    assert await docs.refresh() == {"1-a.md": "See [it](<https://x.test/b/>)."}
    assert [(each.address, each.anchor) for each in docs.passages()] == [("https://x.test/a/", "q--a")]


async def test_a_link_to_the_file_itself_keeps_its_name(indexed):
    write({"docs/_category_.json": "{}", "docs/1-a.md": "---\nslug: b\n---\n## Q & A\nAsk."})
    await (docs := indexed("docs", '[docs.docs]\nurl = "https://github.com/a/b/blob/v1/{page}.md"')).refresh()
    [passage] = docs.passages(item="1-a.md")
    assert (passage.address, passage.anchor) == ("https://github.com/a/b/blob/v1/1-a.md", "q--a")


HEADINGS = [  # Each has its id on GitHub, in MkDocs, and where the generator is not known.
    ("Set **up**", "set-up", "set-up", "set-up"),
    ("Set up", "set-up-1", "set-up_1", ""),
    ("What's new in 1.2?", "whats-new-in-12", "whats-new-in-12", ""),
    ("The `--dry-run` flag", "the---dry-run-flag", "the-dry-run-flag", ""),
    ("`__init__`", "__init__", "__init__", ""),
    ("Café", "café", "cafe", ""),
    ("हिन्दी", "हिन्दी", "", ""),
    ("Now -- or never", "", "", ""),
    ("An _odd_ one", "", "", ""),
    ("Keys <small>new</small>", "", "", ""),
]


@pytest.mark.parametrize(("column", "style"), list(enumerate(["github", "mkdocs", "common"], 1)))
def test_a_heading_gets_its_generators_id_or_none(column, style):
    found = markdown_headings_with_ids([f"## {row[0]}" for row in HEADINGS], AnchorStyle(style))
    assert [each.anchor for each in found] == [row[column] for row in HEADINGS]
