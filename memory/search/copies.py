"""Keeps copies of one page, such as those in a site's old versions, from filling the list of hits."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from memory.search.passages import Hit, Passage
from memory.search.terms import terms, visible

MIN_OVERLAP = 0.5  # Two versions of a passage have at least this share of their terms in common.
NEAR_TIE = 0.85  # An older version stays in front only if the newest scores less than this share of it.
TITLE_SEPARATOR = " › "
CURRENT_WORDS = {"latest", "stable", "current"}
OTHER_WORDS = {
    "old",
    "legacy",
    "archive",
    "archived",
    "backup",
    "bak",
    "deprecated",
    "copy",
    "nightly",
    "next",
}
_NUMBER = re.compile(r"v?(\d{1,9}(?:\.\d{1,9})*)(?:\.x)?")
_PATH_WORD = re.compile(rf"{_NUMBER.pattern}(?![^\W_])|[^\W_]+")
# A plain number in a file's name, as in invoice-17.pdf, tells documents apart. A year or a "(2)" does not.
_SERIAL_NUMBER = re.compile(r"(?<![^-_ #])(?!(?:19|20)\d\d(?!\d))\d++(?!\.[\dx](?![a-z]))")


@dataclass
class _Copy:
    hit: Hit
    text: str
    words: set[str]  # These are the words of its path.

    @cached_property
    def terms(self) -> set[str]:
        return set(terms(self.text))

    def is_copy_of(self, other: "_Copy") -> bool:
        """Pages that are merely alike, such as one country's rules and another's, are no copies."""
        if self.text == other.text:
            return True
        is_versioned = any(map(_names_version, self.words ^ other.words))
        return is_versioned and len(self.terms & other.terms) >= MIN_OVERLAP * len(self.terms | other.terms)


def without_copies(hits: list[Hit], query: str) -> list[Hit]:
    """`hits` come best first. A passage's newest version takes the place of its best one.

    Older versions follow after all other hits, and those that repeat another's text are left out.
    """
    groups: list[list[_Copy]] = []
    by_section: dict[object, list[list[_Copy]]] = {}
    for hit in hits:
        passage = hit.passage
        copy = _Copy(hit, visible(passage), _path_words(f"{passage.source}/{passage.item}"))
        similar = [] if passage.author or passage.name else by_section.setdefault(_section(passage), [])
        for group in similar:
            if all(each.words != copy.words for each in group) and copy.is_copy_of(group[0]):
                group.append(copy)
                break
        else:
            groups.append([copy])
            similar.append(groups[-1])
    asked = _path_words(query)
    kept: list[Hit] = []
    older: list[Hit] = []
    for group in groups:
        best, *_ = group
        shared = set.intersection(*(each.words for each in group))
        newest, *rest = sorted(group, key=lambda each: _recency(each.words - shared, asked), reverse=True)
        front = [newest] if newest.hit.score >= NEAR_TIE * best.hit.score else [best, newest]
        texts = set()
        for position, each in enumerate([*front, *rest]):
            if each.text not in texts:
                texts.add(each.text)
                if position < len(front):
                    kept.append(replace(each.hit, score=best.hit.score))
                else:
                    older.append(replace(each.hit, score=hits[-1].score / 2))
    return kept + older


def _section(passage: Passage) -> tuple[frozenset[str], str]:
    """The file's name without any version, and the passage's own heading."""
    name = passage.item.rstrip("/").rpartition("/")[2]
    _, _, heading = passage.title.removeprefix(passage.item).rpartition(TITLE_SEPARATOR)
    words = {word for word in _path_words(name) if not _names_version(word)}
    return frozenset(words.union(_SERIAL_NUMBER.findall(name))), heading


def _path_words(path: str) -> set[str]:
    return {found[1] or found[0] for found in _PATH_WORD.finditer(path.lower())}


def _names_version(word: str) -> bool:
    return word in CURRENT_WORDS or word in OTHER_WORDS or bool(_NUMBER.fullmatch(word))


def _recency(words: set[str], asked: set[str]) -> tuple[object, ...]:
    """What the query names comes first, then what is called current or has no version, then the highest."""
    numbers = [tuple(map(int, found[1].split("."))) for word in words if (found := _NUMBER.fullmatch(word))]
    is_current = bool(words & CURRENT_WORDS)
    return (
        bool(words & asked),
        is_current,
        not words & OTHER_WORDS,
        not numbers,
        sorted(numbers, reverse=True),
    )
