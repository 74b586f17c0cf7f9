"""Splitting text into words, in any script. Facts and search share it."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import regex

from memory.facts.audience import Fact

# Scripts in which spaces do not mark off words. In Korean they do, but each word carries its particles.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_RUN = regex.compile(rf"(?V1)([[{_UNSPACED}]--\p{{P}}]+)|([[\p{{L}}\p{{M}}\p{{N}}_]--[{_UNSPACED}]]+[+#]*)")
_UNSEEN = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)


def one_line(text: str) -> str:
    """Without line breaks, or characters that would hide text from a person who reads it."""
    return " ".join(_UNSEEN.sub(" ", text).split())


def plain(text: str) -> str:
    """What a text has in common with its repeats."""
    return unicodedata.normalize("NFKC", one_line(text)).casefold().rstrip(".!。 ")


def runs(text: str) -> list[tuple[str, str]]:
    """Pairs of which one half is empty: a stretch of a script without spaces, or a word."""
    return _RUN.findall(text)


def words(text: str) -> list[str]:
    """In a script without spaces, each character counts as a word."""
    return [each for unspaced, word in runs(plain(text)) for each in unspaced or [word]]


def stems(text: str) -> set[str]:
    """Rough enough that a plural meets its singular, but "is" stays apart from "I"."""
    return {word[:3] + word[3:].removesuffix("s")[:3] for word in words(text)}


def matching(facts: Sequence[Fact], text: str) -> list[Fact]:
    """The facts that say just this; failing that, those that have all its words."""
    wanted = set(words(text))
    exact = [fact for fact in facts if plain(fact.text) == plain(text)]
    return exact or [fact for fact in facts if wanted and wanted <= set(words(fact.text))]


def overlap(facts: Sequence[Fact], text: str) -> dict[str, float]:
    """By id, from 0 to 1: how much of the text's wording a fact has. Rare words count for more."""
    wanted = stems(text)
    shared = {fact.id: wanted & stems(f"{fact.name} {fact.text}") for fact in facts}
    counts = Counter(stem for found in shared.values() for stem in found)
    weights = {stem: math.log((len(facts) + 1) / count) for stem, count in counts.items()}
    total = sum(weights.values()) or 1
    return {key: sum(weights[stem] for stem in found) / total for key, found in shared.items()}


def closest(facts: Sequence[Fact], text: str, limit: int) -> list[Fact]:
    """The facts that share the most words with the text, then the newest."""
    scores = overlap(facts, text)
    return sorted(facts, key=lambda fact: (scores[fact.id], fact.at), reverse=True)[:limit]


def survives_edit(fact: str, old: str, new: str) -> bool:
    """Whether an edit changed two words at most, and none of the fact's."""
    before, after = set(words(old)), set(words(new))
    lost = before - after
    return max(len(lost), len(after - before)) <= 2 and lost.isdisjoint(words(fact))
