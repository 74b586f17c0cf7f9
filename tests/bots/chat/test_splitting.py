import random
import re

import pytest
from markdown_it import MarkdownIt

from bots.chat.splitting import split_markdown

FAMILY = "👨‍👩‍👧‍👦"
LINK = "[the full guide](https://example.com/a_(b)?c=1)"
WORDS = ["word", "Done.", "長い文章です。", FAMILY, "🇵🇹", "e\u0301", LINK, "`a b`", "\n", "\n\n", "x" * 30]
NOISE = [*"`~ \n\r\t[]().a😀。", "```", "\n```\n", "\n```py\n", "\n~~~~", "- ", "http://", "\u200d", "\ud83d"]


def units(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def answer(rng):
    blocks = []
    for _ in range(rng.randint(1, 6)):
        if rng.random() < 0.4:
            fence = rng.choice(["```", "````", "~~~"])
            code = "\n".join(" " * rng.choice([0, 4]) + f"n = {n}" for n in range(rng.randint(1, 30)))
            blocks.append(f"{fence}python\n{code}\n{fence}")
        else:
            blocks.append(" ".join(rng.choices(WORDS, k=rng.randint(1, 25))))
    return "\n\n".join(blocks)


def code_in(text):
    return [token.content for token in MarkdownIt().parse(text) if token.type == "fence"]


def without_fences(text):
    return "".join(re.sub(r"(?m)^(```|~~~).*", "", text).split())


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("", []),
        (" \n" * 40, []),
        ("x" * 30, ["x" * 30]),
        ("😀" * 16, ["😀" * 15, "😀"]),
        ("First paragraph.\n\nOne\ntwo. Three four", ["First paragraph.", "One\ntwo. Three four"]),
        ("First paragraph.\r\n\r\nOne\r\ntwo. Three four", ["First paragraph.", "One\ntwo. Three four"]),
        ("The first line\n  One. Two three four", ["The first line", "  One. Two three four"]),
        ("A whole sentence. And then some more", ["A whole sentence.", "And then some more"]),
        ("あ" * 15 + "。」" + "い" * 20, ["あ" * 15 + "。」", "い" * 20]),
        ("several words without any full stop", ["several words without any", "full stop"]),
        ("see [a b c d e f](http://x.y/zzzz)", ["see", "[a b c d e f](http://x.y/zzzz)"]),
        ("あ" * 28 + "https://x.y/z", ["あ" * 28, "https://x.y/z"]),
        (FAMILY * 3, [FAMILY * 2, FAMILY]),
        ("🇵🇹" * 8, ["🇵🇹" * 7, "🇵🇹"]),
        ("```py\nx = 1", ["```py\nx = 1\n```"]),
        ("```not a fence``` here", ["```not a fence``` here"]),
    ],
)
def test_cuts_at_the_best_place(text, parts):
    assert split_markdown(text, 30) == parts


def test_a_fence_in_a_list_is_closed_at_its_indent():
    assert split_markdown("1. ```py\n   x = 1\n", 100) == ["1. ```py\n   x = 1\n   ```"]


def test_a_fence_inside_a_longer_one_is_code():
    assert split_markdown("````md\n```\nx", 100) == ["````md\n```\nx\n````"]


@pytest.mark.parametrize("language", ["python", "x" * 1900], ids=["python", "long tag"])
def test_long_code_is_closed_and_reopened(language):
    parts = split_markdown(f"```{language}\n" + "total += 1\n" * 400 + "```", 2000)
    assert len(parts) <= 4
    assert all(1 <= len(part) <= 2000 and part.count("```") == 2 for part in parts)
    assert "".join(code for part in parts for code in code_in(part)) == "total += 1\n" * 400
    assert parts[-1].startswith("```python\n" if language == "python" else "```\n")


@pytest.mark.parametrize("seed", range(4))
def test_answers_arrive_whole(seed):
    rng = random.Random(seed)
    for _ in range(50):
        text, limit = answer(rng), rng.randint(60, 300)
        parts = split_markdown(text, limit)
        assert all(1 <= units(part) <= limit for part in parts)
        assert without_fences("\n".join(parts)) == without_fences(text)
        code = [code for part in parts for code in code_in(part + "\n\nprose")]
        assert all(code)
        assert "".join(code) == "".join(code_in(text))
        for whole in (FAMILY, "🇵🇹", "e\u0301", LINK, "`a b`"):
            assert sum(part.count(whole) for part in parts) == text.count(whole)


@pytest.mark.parametrize("seed", range(6))
def test_earlier_parts_stay_while_text_streams(seed):
    rng = random.Random(seed)
    for text in (answer(rng)[:300], *("".join(rng.choices(NOISE, k=80)) for _ in range(3))):
        limit = rng.randint(20, 70)
        final = split_markdown(text, limit)
        for end in range(len(text)):
            earlier = split_markdown(text[:end], limit)[:-1]
            assert earlier == final[: len(earlier)]


@pytest.mark.parametrize("seed", range(4))
def test_any_text_fits_any_limit(seed):
    rng = random.Random(seed)
    for _ in range(100):
        text, limit = "".join(rng.choices(NOISE, k=100)), rng.randint(2, 80)
        parts = split_markdown(text, limit)
        assert all(part.strip() and units(part) <= limit for part in parts)
        shown = iter("".join(parts))
        assert all(character in shown for character in "".join(text.split()))


def test_a_limit_that_cannot_hold_a_character_is_refused():
    with pytest.raises(ValueError, match="at least 2"):
        split_markdown("😀", 1)
