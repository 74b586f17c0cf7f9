"""Splits text into the terms that are indexed and searched. A change here needs a new `database.FORMAT`."""

import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import chain, pairwise

import regex
from py_rust_stemmers import SnowballStemmer

from memory.search.passages import Passage
from memory.words import split_runs, words

MAX_TERM_CHARS = 48
MAX_CACHED_CHARS = 24
PREFIX_CHARS = 5
# These words are too common to tell passages apart. Other languages' common words just get a low weight.
STOP_WORDS = frozenset(
    """a about after an and any are as at be been being but by can could d did do does doing for from had has
    have he her hers him his how i if in into is it its ll m me my of on or our re s she should so some t than
    that the their them then there these they this those to us ve was we were what when where which who whom
    whose why will with would you your""".split()  # noqa: SIM905
)
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
# A word's script selects its stemmer. Other Latin-script languages than English match by their prefixes.
STEMMERS = {"LATIN": "english", "CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "TAMIL": "tamil"}
_stemmer = cache(SnowballStemmer)

_NAME_BREAK_PATTERN = regex.compile(r"_+|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
_INNER_UNDERSCORES = regex.compile(r"(?<=\p{L})_++(?=\p{L})")
# People often leave out accents, and the vowel signs of Hebrew and Arabic, when they type.
_OPTIONAL_MARK = regex.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe00-\ufe0f]")
_IDEOGRAPH = regex.compile(r"\p{Han}")
_RESOLVED_LINK = regex.compile(r"\]\(<[^<>\s]*+>\)")
_NUMBER_GROUP = regex.compile(r"(?<![0-9])[0-9]++(?:[-.:/_][0-9]++)++")  # as in 1.2.3, 10.0.0.1 or 2026-03-01
_CODE = regex.compile(r"(?<![A-Za-z0-9])([A-Za-z]++)([-_‐–#]?)([0-9]++)(?![A-Za-z])")
_SPACED_CODE = regex.compile(r"(?<![A-Za-z0-9])([A-Za-z]++)\s++#?([0-9]{3,}+)(?![A-Za-z])")
_HYPHENATED = regex.compile(r"(?<!\w)\p{L}++(?:[-‐]\p{L}++)++(?!\w)")
_IDENTIFIER_TERM = regex.compile(r"[0-9]+(?:_[0-9]+)+|[a-z]+[0-9]{3,}")


def terms(text: str) -> list[str]:
    """The text's terms in order of first use, without repeats."""
    return list(dict.fromkeys(every_term(text)))


def every_term(text: str) -> Iterator[str]:
    return chain.from_iterable(
        _cached_split(each) if len(each) <= MAX_CACHED_CHARS else _split(each) for each in text.split()
    )


def visible(passage: Passage) -> str:
    """The passage's text without the addresses that were filled in for its relative links."""
    return _RESOLVED_LINK.sub("]", passage.text) if passage.parts else passage.text


def is_identifier(term: str) -> bool:
    """Whether the term is a whole version, date or code, such as 1.2.3 or ERR-4031."""
    return bool(_IDENTIFIER_TERM.fullmatch(term))


def joined_words(text: str) -> list[str]:
    """The terms of the text's hyphenated words, each written as one word."""
    joined = (regex.sub("[-‐]", "", each[: 2 * MAX_TERM_CHARS]) for each in _HYPHENATED.findall(text))
    return [_stem(word)[:MAX_TERM_CHARS] for word in map(fold, joined) if word]


def spaced_codes(text: str) -> list[str]:
    """The terms that words such as "err 4031" would have if they were a code, such as ERR-4031."""
    return [(letters.lower() + digits)[:MAX_TERM_CHARS] for letters, digits in _SPACED_CODE.findall(text)]


@lru_cache(4096)
def author_terms(name: str) -> tuple[str, ...]:
    """A name's terms, marked with @ to differ from the text's, so that a search can filter by author."""
    return tuple(f"@{fold(word)[:MAX_TERM_CHARS]}" for word in words(name))


def terms_of(passage: Passage) -> list[str]:
    about = f"{passage.title} {passage.name}"
    if passage.author:  # Only messages are found by date. A document's date is just that of its file.
        day = datetime.fromtimestamp(passage.at, UTC)
        about += f" {day.day} {MONTHS[day.month - 1]} {day.year}"
    return [*terms(f"{about} {visible(passage)}"), *author_terms(passage.name)]


def _split(text: str) -> tuple[str, ...]:
    found: list[str] = []
    text = unicodedata.normalize("NFKC", text)
    for unspaced, word in split_runs(text):
        found += _word_terms(word[: 2 * MAX_TERM_CHARS]) if word else _unspaced_terms(unspaced)
    if not text.isalpha():
        found += (each[:MAX_TERM_CHARS] for each in _identifier_terms(text))
    return tuple(found)


def _identifier_terms(text: str) -> Iterator[str]:
    """Keeps 1.2.3 apart from 3.2.1, and gives ERR4031, ERR-4031 and ERR 4031 terms in common.

    It also lets "dryrun" find --dry-run.
    """
    yield from joined_words(text)
    for group in _NUMBER_GROUP.findall(text):
        yield regex.sub(r"\D", "_", group)
    for letters, separator, digits in _CODE.findall(text):
        if separator:
            yield letters.lower() + digits
        elif len(digits) > 1:
            yield from (_stem(letters.lower()), digits) if len(letters) > 1 else [digits]


_cached_split = lru_cache(16_384)(_split)


def _unspaced_terms(run: str) -> list[str]:
    # Pairs of characters stand in for words. An ideograph can also be a word by itself.
    return [*map("".join, pairwise(run)), *_IDEOGRAPH.findall(run)] or [run]


def _word_terms(word: str) -> list[str]:
    """A name from code, such as `maxPoolSize`, is found whole and by its parts.

    The whole name has no underscores, so `max_pool_size` and `MAXPOOLSIZE` find it too.
    """
    found = []
    for part in [word] if word.isalpha() and word[1:].islower() else [word, *_NAME_BREAK_PATTERN.split(word)]:
        folded = fold(part)
        is_acronym = len(part) > 1 and part.isupper()
        if not folded.strip("_+#") or (folded in STOP_WORDS and not is_acronym):
            continue
        stem = _stem(_INNER_UNDERSCORES.sub("", folded))
        found.append(stem[:MAX_TERM_CHARS])
        if len(stem) >= PREFIX_CHARS and stem.isalpha() and "_" not in part:
            found.append(f"{stem[:PREFIX_CHARS]}*")
    return found


def fold(word: str) -> str:
    """In lower case and without accents, so that "cafe" finds "Café"."""
    if word.isascii():
        return word.lower()
    return unicodedata.normalize("NFC", _OPTIONAL_MARK.sub("", unicodedata.normalize("NFD", word.casefold())))


def _stem(word: str) -> str:
    language = STEMMERS.get(unicodedata.name(word[0], "").partition(" ")[0])
    return (language and _stemmer(language).stem_word(word)) or word
