"""What the index gets of a page or a table."""

import io
import json

import pytest
import xlsxwriter

from bots.features.search.documents import pieces_of
from memory.search import Passage
from memory.search.cutting import join
from memory.search.terms import terms_of

PAGE = """<!doctype html><title>Install - Acme</title><header>Acme home</header>
<nav><a href="/">Pricing</a></nav><main><section id="install">
<h1>Install<a class="headerlink" href="#install">¶</a></h1>
<p>See <a href="../billing/#plans" title="Plans">the plans</a>.</p><pre>handlers[0](event)</pre>
<h2 id="on-linux"><a href="#on-linux">On <code>Linux</code></a></h2><p>Run it.</p>
</section></main><footer>Copyright</footer>"""
GUIDE = """---
title: "Travel: the rules"
slug: /travel
owner: ops
---
<!-- a draft -->
Book a train\\. See [billing](../billing/README.md#cards), [the form][form] and ![a map](map.png).

## Hotels<a name="stay"></a>
Use `rooms[0](a\\.b)`.

## What's *not* paid
Wine.

[form]: https://forms.example.com/a
"""


async def passages_of(name, text, **options):
    document = await pieces_of(name, text if isinstance(text, bytes) else text.encode(), [], **options)
    return document.passages(Passage("docs", name, ""))


async def test_a_web_page_is_indexed_without_its_menus():
    link = "https://example.com/docs/install/"
    first, second = await passages_of("install", PAGE, link=link, media_type="text/html")
    assert first.text == (
        "See [the plans](<https://example.com/docs/billing/#plans>).\n\n```\nhandlers[0](event)\n```"
    )
    assert "bill" not in terms_of(first)
    assert (first.page_title, first.anchor, first.part, first.parts) == ("Install", "install", 1, 2)
    assert (second.title, second.anchor, second.text) == (
        "install › Install › On Linux",
        "on-linux",
        "Run it.",
    )


@pytest.mark.parametrize("saved", [GUIDE, "\ufeff" + GUIDE.replace("\n", "\r\n")])
async def test_front_matter_names_a_page_and_is_no_passage(saved):
    document = await pieces_of(
        "hr/travel.md", saved.encode(), [], link="https://x.test/travel", link_to="https://x.test/{}".format
    )
    assert document.front[:2] == ("Travel: the rules", "/travel")
    assert [each.anchor for each in document.pieces] == ["", "stay", ""]
    assert [each.text for each in document.pieces[:2]] == [
        "Book a train. See [billing](<https://x.test/billing/README.md#cards>), "
        "[the form](https://forms.example.com/a) and [picture: a map].",
        "Use `rooms[0](a\\.b)`.",
    ]


async def test_a_relative_link_without_an_address_is_plain_text():
    [passage] = await passages_of("a.md", "---\nSee [billing](b.md).\n\n---\nMore.")
    assert "See billing." in passage.text


@pytest.mark.parametrize(
    ("name", "lead", "row"),
    [
        ("a.md", "In euros:\n| Region | Soft cap |\n| --- | --- |\n", "| place {} | 41 |\n"),
        ("a.md", "Only on the replica:\n```sh\n", "restore --part {}\n"),
        ("a.md", "Never do these:\n", "- delete volume {}\n"),
        ("a.md", '=== "Windows"\n', "    Click button {}.\n"),
        ("a.md", ":::danger\n", "Step {} loses data.\n"),
        ("a.yaml", "staging:\n  limits:\n", "    queue{}: 5\n"),
        ("a.csv", "region,cap\n", "place {},41\n"),
    ],
)
async def test_each_piece_repeats_what_it_cannot_be_read_without(name, lead, row):
    text = lead + "".join(map(row.format, range(200)))
    passages = await passages_of(name, text)
    assert len(passages) > 2 and all(each.text.startswith(lead) for each in passages)
    assert join(passages) == text.rstrip()


async def test_a_tabs_label_ends_with_its_panel():
    steps = "<p>" + "Click here. " * 60 + "</p>"
    panels = "".join(f'<div role="tabpanel" title="{name}">{steps * 2}</div>' for name in ("Linux", "Mac"))
    passages = await passages_of("a.html", f"{panels}{steps * 2}")
    assert [("Linux" in each.text, "Mac" in each.text) for each in passages[1::2]] == [
        (True, True),
        (False, True),
        (False, False),
    ]


async def test_the_rows_of_a_large_csv_file_are_indexed():
    rows = "".join(f"{n};customer {n};{'a note ' * 9}\n" for n in range(7200))
    last = (await passages_of("a.csv", f"Export of March\nid;name;note\n{rows}"))[-1]
    assert last.text.startswith("id;name;note\n") and "7199;customer 7199" in last.text


async def test_the_rows_of_a_large_sheet_are_indexed_and_a_hidden_one_is_not():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet, hidden = book.add_worksheet("Stock"), book.add_worksheet("Pay")
        sheet.write_row(0, 0, ["Item", "Password", *"abcdefghijklmno"])
        for n in range(1, 3001):
            sheet.write_row(n, 0, [f"item {n}", "hunter2x9", *range(15)])
        hidden.write_column(0, 0, ["Salary", 1, 2])
        hidden.hide()
    passages = await passages_of("a.xlsx", file.getvalue())
    assert passages[-1].title == "a.xlsx › Stock"
    assert passages[-1].text.startswith("| Item | Password |") and "item 3000" in passages[-1].text
    assert not any("Salary" in each.text or "hunter2" in each.text for each in passages)


@pytest.mark.parametrize(
    ("name", "text", "anchor"),
    [
        (
            "a.rst",
            "======\nKettle\n======\nHi.\n\n2. Care\n=======\n\nOn ``v1.2``, café\n~~~~~~~~~~~~~~~~~\n"
            "Run::\n\n   # as root\n   descale\n\n----\n\nDone.\n\nLast\n====\nBye.",
            "on-v1-2-cafe",
        ),
        (
            "a.adoc",
            "= Kettle\nHi.\n\n== 2. Care\n\n=== On `v1.2`, café\nRun:\n----\n# as root\n= 1\ndescale\n----\n"
            "Done.\n\n[[last]]\n== Last\nBye.",
            "_on_v1_2_café",
        ),
    ],
)
async def test_the_sources_of_sphinx_and_asciidoctor_have_titles_and_link_to_headings(name, text, anchor):
    first, care, last = await passages_of(name, text)
    assert (first.page_title, first.text) == ("Kettle", "Hi.")
    assert (care.title, care.anchor) == (f"{name} › Kettle › 2. Care › On v1.2, café", anchor)
    assert "# as root" in care.text and care.text.endswith("Done.")
    assert (last.title, last.anchor, last.text) == (f"{name} › Kettle › Last", "last", "Bye.")


async def test_a_notebook_is_indexed_as_its_reader_sees_it():
    outputs = [{"text": ["1\n"]}, {"data": {"image/png": "iVBOR" * 999}}, {"data": {"text/plain": "2"}}]
    cells = [
        {"cell_type": "markdown", "source": ["# Tuning\n", "Try it."]},
        {"cell_type": "code", "source": "# a comment\nprint(1)", "outputs": outputs},
    ]
    [passage] = await passages_of("a.ipynb", json.dumps({"cells": cells}))
    assert passage.page_title == "Tuning"
    assert passage.text.split("\n\n") == [
        *("Try it.", "````\n# a comment\nprint(1)\n````"),
        *("````output\n1\n````", "[picture]", "````output\n2\n````"),
    ]


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        ("<td class=linenos><pre>1\n2</pre><td><div>{}</div>", "```\nif full:\n    pour()\n```"),
        ("<td><pre>9\n10</pre><td>{}", "```\nif full:\n    pour()\n```"),
        ("<td>Linux<td>{}", "| Linux | `if full: ⏎     pour()` |"),
    ],
)
async def test_code_in_a_table_keeps_its_lines(cells, shown):
    row = cells.format("<pre><code>if full:\n    pour()\n</code></pre>")
    [passage] = await passages_of("a.html", f"<table><tr>{row}</table>")
    assert passage.text.startswith(shown)


async def test_each_entry_of_a_sphinx_reference_is_a_section():
    def entry(name, inner=""):
        return f"<dl><dt class=sig id={name}>{name}()<dd><p>About {name}.</p>{inner}</dl>"

    page = f"<h1 id=api>API</h1>{entry('Pot', entry('Pot.boil'))}{entry('pour')}<p>All are safe.</p>"
    assert [(each.title, each.anchor, each.text) for each in await passages_of("a.html", page)] == [
        ("a.html › API › Pot", "Pot", "Pot()\n\nAbout Pot."),
        ("a.html › API › Pot › Pot.boil", "Pot.boil", "Pot.boil()\n\nAbout Pot.boil."),
        ("a.html › API › pour", "pour", "pour()\n\nAbout pour."),
        ("a.html › API", "api", "All are safe."),
    ]


@pytest.mark.parametrize(
    ("top", "header", "row"),
    [
        ("======== ===\n", "Region   Cap\n======== ===\n", "place{}   41\n"),
        ("+----+----+\n", "| Region | Cap |\n+====+====+\n", "| place{} | 41 |\n+----+----+\n"),
        ("", "Region | Cap\n-------+----\n", "place{} | 41\n"),
    ],
)
async def test_each_piece_of_a_ruled_table_has_its_header(top, header, row):
    passages = await passages_of("a.rst", top + header + "".join(map(row.format, range(200))))
    assert len(passages) > 2 and all(header in each.text for each in passages)
