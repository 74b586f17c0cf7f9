import random
import re

import pytest

from bots.chat.markdown import as_text
from bots.slack.mrkdwn import render


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("half \ud83d", "half ?"),
        ("x < 3 & y > 1", "x &lt; 3 &amp; y &gt; 1"),
        ("<https://example.com|guide>", "<https://example.com|guide>"),
        ("[A > B](https://example.com)", "<https://example.com|A &gt; B>"),
        ("[https://a.test](https://a.test)", "<https://a.test>"),
        ("See https://a.test/__init__.py?a=1&b=2.", "See <https://a.test/__init__.py?a=1&amp;b=2>."),
        ("(https://a.test/Go_(game))", "(<https://a.test/Go_(game)>)"),
        ("![chart](https://a.test/c.png)", "<https://a.test/c.png|chart>"),
        ("**bold**, *slanted*, ~~gone~~", "*bold*, _slanted_, ~gone~"),
        ("**run `a<b` now**", "*run `a&lt;b` now*"),
        ("snake_case_name and 2 * 3 * 4", "snake_case_name and 2 * 3 * 4"),
        ("## A **plan**\n- one\n  * two\n1. three\n> said", "*A plan*\n• one\n  • two\n1. three\n> said"),
        (
            "これは**重要**です\n```py\nf(**a, **b)\n```",
            "これは\u200b*重要*\u200bです\n```\nf(**a, **b)\n```",
        ),
        ("这是**「重点」**啊", "这是\u200b*\u200b「重点」\u200b*\u200b啊"),
        ("**一**，**二**。", "*一*\u200b，\u200b*二*\u200b。"),
        ("```\n<!here> https://a.test\n\n# x", "```\n&lt;!here&gt; https://a.test\n\n# x\n```"),
        ("<!channel> <!here|here> <@U1>", "@\u200bchannel @\u200bhere @\u200bU1"),
        ("[x](!channel) &lt;!here&gt;", "x (!channel) &lt;!here&gt;"),
        (as_text("*not bold* [a](b)"), "\xad*not bold\xad* [a](b)"),
    ],
)
def test_markdown_looks_native(markdown, mrkdwn):
    assert render(markdown) == [mrkdwn]


def test_a_table_becomes_a_code_block():
    [part] = render("| Item | Qty |\n|---|---|\n| Pen | 2 |")
    assert part.startswith("```") and part.endswith("```") and "|" not in part
    assert re.findall(r"\w+", part) == ["Item", "Qty", "Pen", "2"]


def test_long_code_keeps_its_lines_and_fences():
    lines = [f"total <<= {number}" for number in range(900)]
    parts = render("```python\n" + "\n".join(lines) + "\n```")
    assert all(len(part) <= 3000 and part.count("```") == 2 for part in parts)
    assert [line for part in parts for line in part.splitlines()[1:-1]] == [
        s.replace("<", "&lt;") for s in lines
    ]


def test_any_text_fits_and_opens_only_web_links():
    atoms = [
        *"<>!@#&|`*_[]()\\\n\0 図。😀",
        "```",
        "**",
        "<!here>",
        "<@U1>",
        "https://a.test/",
        "&lt;",
        "](!here)",
        "word",
    ]
    for seed in range(150):
        rng = random.Random(seed)
        text = "".join(rng.choices(rng.sample(atoms, 8), k=rng.choice([5, 40, 40, 40, 1200])))
        for part in render(text):
            assert part.strip() and len(part) <= 3000, seed
            assert not re.search(r"<(?!https://)|\0", part), seed
