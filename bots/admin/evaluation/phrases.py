"""Finds a phrase in a text, whatever its case, spacing, punctuation or Markdown."""

import re

import regex

from memory.words import words

# A comma or a semicolon also parts phrases, or `never` would pass unless a whole list leaked in that order.
PHRASE_SEPARATOR = re.compile(r"[|;\n，；、]|(?<!\d),|,(?!\d)")
THOUSANDS_MARK = re.compile(r"(?<=\d)[,’'\u202f](?=\d{3}(?!\d))")
DECIMAL_MARK = re.compile(r"(?<=\d)[.,](?=\d)")
INVISIBLE = regex.compile(r"\p{Cf}")
CONTEXT_WORDS = 6


def split_phrases(cell: str) -> tuple[str, ...]:
    return tuple(filter(None, (" ".join(each.split()) for each in PHRASE_SEPARATOR.split(cell))))


def fold(text: str, *, whole_numbers: bool = True) -> str:
    """Reduce a text to its words in lower case, with a space before each. 1,234.5 is one word, or three."""
    text = INVISIBLE.sub("", text).replace("_", " ")
    if whole_numbers:
        text = DECIMAL_MARK.sub("_", THOUSANDS_MARK.sub("", text))
    return "".join(f" {word}" for word in words(text))


def find(phrase: str, folded: str, *, whole_numbers: bool = True) -> str | None:
    """Return the phrase with the words around it, if it is in the folded text.

    Its last word may go on, so that "refund" finds "refunds". A number may not: 30 does not find 300.
    """
    wanted = fold(phrase, whole_numbers=whole_numbers)
    ending = r"(?![\d_])" if wanted[-1:].isdigit() else ""
    if not (found := re.search(rf"{re.escape(wanted)}{ending}\S*", folded)):
        return None
    before = folded[: found.start()].rsplit(maxsplit=CONTEXT_WORDS)[-CONTEXT_WORDS:]
    after = folded[found.end() :].split(maxsplit=CONTEXT_WORDS)[:CONTEXT_WORDS]
    return " ".join([*before, found[0].strip(), *after]).replace("_", ".")
