"""Splitting text into words, in any script. Facts and search share it."""

import re
import unicodedata

import regex

# In these scripts, spaces do not mark off words. In Korean they do, but each word carries its particles.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_RUN = regex.compile(rf"(?V1)([[{_UNSPACED}]--\p{{P}}]+)|([[\p{{L}}\p{{M}}\p{{N}}_]--[{_UNSPACED}]]+[+#]*)")
_INVISIBLE_PATTERN = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)
QUESTION_MARK = re.compile(r"\?(?![\w=&])|[？؟]")  # This does not match the one in a URL.


def one_line(text: str) -> str:
    """Remove line breaks, and characters that would hide text from a person who reads it."""
    return " ".join(_INVISIBLE_PATTERN.sub(" ", text).split())


def normalise(text: str) -> str:
    """Normalise text for comparison, so that case, spacing and a final full stop make no difference."""
    return unicodedata.normalize("NFKC", one_line(text)).casefold().rstrip(".!。 ")


def split_runs(text: str) -> list[tuple[str, str]]:
    """Split text into pairs: (text, "") for a script without spaces, and ("", word) for a word."""
    found: list[tuple[str, str]] = _RUN.findall(text)
    return found


def words(text: str) -> list[str]:
    """In a script without spaces, each character counts as a word."""
    return [each for unspaced, word in split_runs(normalise(text)) for each in unspaced or [word]]


def stems(text: str) -> set[str]:
    """Cut words to rough stems, so that a plural matches its singular, but "is" does not match "I"."""
    return {word[:3] + word[3:].removesuffix("s")[:3] for word in words(text)}
