"""Splits a long text into pages, and searches them by keywords."""

import math
import re
from unicodedata import normalize

from bots.documents.contents import blocks_of
from memory.search.terms import fold, terms
from memory.tokens import pack
from memory.words import split_runs

PAGE_TOKENS = 1500
PASSAGE_TOKENS = 250
MAX_PASSAGES = 5
MAX_TERMS = 150
# A piece is several short lines, or part of a long one. One piece for each line would use too much memory.
PIECE_PATTERN = re.compile(r"(?s:.){0,160}\n|[^\n]{1,160}(?:[ 。]|\Z)|[^\n]{1,160}")

Pages = list[list[str]]  # A page is a list of passages.


def paginate(text: bytes, tokens: int = PAGE_TOKENS) -> Pages:
    size = min(PASSAGE_TOKENS, tokens)
    passages = (pieces for block in blocks_of(text) for pieces in pack(PIECE_PATTERN.findall(block), size))
    return pack(map("".join, passages), tokens)


def search(pages: Pages, query: str, most: int = MAX_PASSAGES) -> str:
    """The passages that match best, by BM25. It needs no length factor, since passages are of one size.

    The query is split and stemmed as for the search index. The text is only scanned for those terms, because
    indexing a large file for one question would take many times longer.
    """
    passages = [(number, passage) for number, page in enumerate(pages, 1) for passage in page]
    texts = [fold(normalize("NFKC", passage)) for _, passage in passages]
    scores = [0.0] * len(texts)
    # The words also count as they were typed, since a stem such as "citi" is not the start of "city".
    typed = [word for _, word in split_runs(fold(normalize("NFKC", query))) if word]
    stems = [fold(term).removesuffix("*") for term in terms(query)]
    for term in list(dict.fromkeys([*stems, *typed]))[:MAX_TERMS]:
        # A word also matches longer forms of itself, but 17 must not match 170.
        literal = re.escape(term)
        pattern = re.compile(rf"{literal}(?<![a-z0-9]{literal})(?![0-9])" if term.isascii() else literal)
        hits = {index: len(pattern.findall(text)) for index, text in enumerate(texts) if term in text}
        hits = {index: count for index, count in hits.items() if count}
        for index, count in hits.items():
            scores[index] += math.log(1 + len(texts) / len(hits)) * count / (count + 0.5)
    best = sorted(range(len(texts)), key=lambda index: -scores[index])[:most]
    return "\n\n".join(f"[page {passages[i][0]}]\n{passages[i][1].strip()}" for i in best if scores[i])
