"""Scores passages by the words that they share with a query."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from memory.search.database import Database
from memory.search.passages import Passage
from memory.search.terms import every_term, is_identifier, joined_words, spaced_codes, terms, visible
from memory.search.vectors import SOURCE_BITS, Ids, source_mask

MAX_QUERY_TERMS = 64
MAX_CANDIDATES = 100
VARIANT_WEIGHT = 0.25
IDENTIFIER_WEIGHT = 2.0
SATURATION = 1.0  # This is BM25's k1. With a higher one, repeating a word would count for more.
USUAL_CHARS = 600
MIN_SHARE_WITH_NAMES = 0.33


@dataclass
class KeywordMatches:
    weights: dict[str, float] = field(default_factory=dict)  # These are the query's terms. They sum to 1.
    shares: dict[int, float] = field(default_factory=dict)  # Each candidate has terms of this total weight.
    # An embedder makes little of a name or a code, such as one row's in a table. So finding it is enough.
    has_what_is_named: bool = False

    def score(self, passage: Passage) -> float:
        """A message scores its share. A document's passage scores more if it repeats the terms, as in BM25.

        Both score 1 if they have each term once, and are of the usual length.
        """
        if not passage.is_document:
            return self.shares.get(passage.id, 0)
        text = visible(passage)
        counts, title = Counter(every_term(text)), set(every_term(passage.title))
        length = 0.5 + 0.5 * len(text) / USUAL_CHARS
        score = 0.0
        for term, weight in self.weights.items():
            frequency = counts[term] / length + (term in title)
            score += weight * (1 + SATURATION) * frequency / (frequency + SATURATION)
        return score


def match_keywords(
    database: Database, text: str, sources: Ids, among: Ids | None, total: int
) -> KeywordMatches:
    """Finds the passages that have most of the query's terms. Rare terms count for more."""
    found, weights = {}, {}
    asked, joined = terms(text), joined_words(text)
    for term in [*asked, *spaced_codes(text)][:MAX_QUERY_TERMS]:
        ids = database.with_term(term)
        ids = ids[source_mask(ids, sources)]
        if term not in asked and not len(ids):  # The word and the number were no code after all.
            continue
        weight = math.log(1 + (max(total - len(ids), 0) + 0.5) / (len(ids) + 0.5))
        if term.endswith("*") or term in joined:  # Other terms of the query already stand for the same word.
            weight *= VARIANT_WEIGHT
        elif is_identifier(term) and len(ids):
            weight *= IDENTIFIER_WEIGHT
        weights[term] = weight
        if len(ids := ids if among is None else ids[source_mask(ids, sources, among)]):
            found[term] = ids
    if not found:
        return KeywordMatches()
    # An id's high bits count up from 1, so they serve as positions.
    size = int(max(ids.max() for ids in found.values()) >> SOURCE_BITS) + 1
    sums, id_at = np.zeros(size, np.float32), np.zeros(size, np.int64)
    for term, ids in found.items():
        sums[ids >> SOURCE_BITS] += weights[term]
        id_at[ids >> SOURCE_BITS] = ids
    matched = np.flatnonzero(sums)
    if len(matched) > MAX_CANDIDATES:
        matched = matched[sums[matched] >= np.partition(sums[matched], -MAX_CANDIDATES)[-MAX_CANDIDATES]]
    best = matched[np.argsort(sums[matched], kind="stable")[-MAX_CANDIDATES:]]
    whole = sum(weights.values())
    return KeywordMatches(
        {term: weight / whole for term, weight in weights.items()},
        dict(zip(id_at[best].tolist(), (sums[best] / whole).tolist(), strict=True)),
        _has_what_is_named(text, found, id_at[best[sums[best] >= MIN_SHARE_WITH_NAMES * whole]]),
    )


def _has_what_is_named(text: str, found: dict[str, Ids], good: Ids) -> bool:
    """Whether the query's code or version is anywhere, or all its names are in one of the `good` passages."""
    if any(map(is_identifier, found)):
        return True
    names = terms(" ".join(word for word in text.split()[1:] if not word.islower()))
    for term in names:
        good = good[np.isin(good, found.get(term, []))]
    return bool(names) and len(good) > 0
