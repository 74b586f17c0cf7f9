import random

import pytest

from bots.chat.citations import Citation, link_citations

KNOWN = {
    1: Citation("Alpha", "https://x.test/a (1).md", "docs", "a.md"),
    2: Citation("Beta", "", "docs", "b.md", 1),
    3: Citation("Beta", "", "docs", "b.md", 2),
}
MANY = {number: Citation(f"Page {number}", "") for number in range(1, 601)}
ONE = "[[1]](https://x.test/a%20%281%29.md)"


def body(written, known=KNOWN, quoted=""):
    return link_citations(written, known, quoted).linked.partition("\n\nSources: ")[0]


@pytest.mark.parametrize(
    "form",
    [
        *("[1]", "[[1]]", "[^1]", "[#1]", "[ 1 ]", r"\[1\]", "[S1]", "[1, p. 4]", "[1, 9]"),
        *("[Source 1]", "[source: 1]", "[SOURCE #1]", "[Sources 1 and 9]", "[Source 1, Source 9]"),
        *("(Source 1)", "[Source 1: Alpha]", "[Doc 1]", "[ref. 1]", "[cite: 1]", "[citation:1]"),
        *("[Quelle 1]", "[来源1]", "【1】", "［1］", "【1†source】", "【1†L3-L5】", "【1:0†a.md】"),
        *("<sup>1</sup>", "<sup>[1]</sup>", "[1](https://made.up/x)", "[[1]](https://made.up/y)", "[1][1]"),
        *("<cite>1</cite>", "[see 1]", "(Source [1])", "[Source: [1]]"),
    ],
)
def test_each_form_of_citation_becomes_a_link_or_goes(form):
    assert body(f"Yes {form}.") == f"Yes {ONE}."
    assert link_citations(f"Yes {form}.", KNOWN).bare == "Yes."
    assert body(f"Yes {form}.", {}) == "Yes."


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Yes[1][9][2]", f"Yes{ONE} [2]"),
        ("Yes [1], [2], and more", f"Yes {ONE} [2], and more"),
        ("Yes [9] [1]", f"Yes {ONE}"),
        ("Yes [1, 9; 2]", f"Yes {ONE} [2]"),
        ("Yes ([9]), no (see [8]), so (see [1])", f"Yes, no, so (see {ONE})"),
        ("Yes [^1]\n\n[^1]: Alpha", f"Yes {ONE}"),
        ("Yes [1]\n\n[1]: https://made.up/x", f"Yes {ONE}"),
        ("They differ.\n\n[1]: use a train", f"They differ.\n\n{ONE}: use a train"),
        ("On [502, 503][1]", f"On [502, 503]{ONE}"),
        ("Yes [2-4]", "Yes [1]"),
        ("是的【1】。不【8】。", f"是的{ONE}。不。"),
        ("As the runbook[1] says", f"As the runbook{ONE} says"),
    ],
)
def test_known_numbers_become_links_and_others_go(written, shown):
    assert body(written) == shown


@pytest.mark.parametrize(
    "text",
    [
        "It retries on [502, 503], and waits [10-20] seconds.",
        "Wait [2-5] minutes, for a value in [0, 1].",
        "In [2024], argv[0], sys.argv[1], rows[2].name and `a[1]`\n```\nb [1]\n```",
        "- [ ] one\n- [x] two, see [the docs](https://x.test/1) or [1.2.3]",
    ],
)
def test_other_numbers_in_brackets_stay(text):
    assert link_citations(text, KNOWN) == (text, text, [])


@pytest.mark.parametrize(
    "text",
    [
        "It retries on [502, 503], and waits [10-20] seconds.",
        "Set replicas to [3].",
        "Use hosts[2], grid[1][2] or [[1, 2]].",
    ],
)
def test_numbers_that_are_repeated_from_a_source_stay_even_if_they_are_also_hits(text):
    assert body(f"{text} [7]", MANY, quoted=f"| {text}") == f"{text} [1]"


def test_a_footnote_in_a_source_does_not_hide_a_citation():
    assert (
        body("It is the capital [1].", quoted="It is the capital[1] and a port [1].")
        == f"It is the capital {ONE}."
    )


def test_an_earlier_answer_that_was_read_does_not_hide_a_citation():
    quoted = "Run it [[1]](https://x.test/old)\nSources: [1] Old"
    assert body("Run it [1], with `sudo` [1].", quoted=quoted) == f"Run it {ONE}, with `sudo` {ONE}."


def test_sources_are_numbered_from_1_and_listed_once_each_as_text():
    assert link_citations("B [3], A [1], B [2]", KNOWN).linked == (
        f"B [1], A {ONE.replace('[1]', '[2]')}, B [1]\n\nSources: [1] Beta · [2] Alpha"
    )
    assert "<!here>" not in link_citations("[1]", {1: Citation("<!here>", "")}).linked


def test_the_models_own_list_of_sources_is_replaced():
    cited = link_citations("Yes [2].\n\n**Sources:**\n- [2] b.md\n- [1] a.md\n", KNOWN)
    assert cited.linked == f"Yes [1].\n\n{ONE.replace('[1]', '[2]')}\n\nSources: [1] Beta · [2] Alpha"
    assert cited.bare == "Yes."
    assert "the wiki" in body("Yes.\n\nSources:\n[1] a.md\nthe wiki")
    assert "Restart it" in body("Here.\n\nResults:\n[1] Restart it")


def test_the_numbers_in_an_answer_have_no_gaps_and_its_words_stay():
    chance = random.Random(1)
    for _ in range(200):
        numbers = chance.choices(range(1, 40), k=chance.randint(1, 8))
        cited = link_citations(" ".join(f"word [{each}]." for each in numbers), MANY)
        order = list(dict.fromkeys(numbers))
        assert cited.linked.startswith(" ".join(f"word [{order.index(each) + 1}]." for each in numbers))
        assert cited.used == [MANY[each] for each in order] and cited.bare == " ".join(
            ["word."] * len(numbers)
        )
