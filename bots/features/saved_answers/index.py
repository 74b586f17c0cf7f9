"""Matches a query with saved answers, by words and by meaning. It is built from the store, in memory."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from bots.features.saved_answers.records import SavedAnswer
from memory.index import Index, IndexUnavailable
from memory.search.engine import MAX_QUERY_CHARS
from memory.search.meaning import EMBEDDER_WAIT_SECONDS, Meaning, language_of
from memory.search.questions import subject_terms
from memory.search.vectors import Quantised, cosines, quantise

# A score is from 0 to 1. It is the cosine of two texts' terms, or of their vectors beyond what chance gives.
SAME_SCORE, RELATED_SCORE = 0.6, 0.35
CLOSING_SCORE = 0.85  # To close someone else's open question, the words must be nearly the same.
EMBED_BATCH = 16


class Match(NamedTuple):
    answer: SavedAnswer
    score: float

    @property
    def is_same_question(self) -> bool:
        return self.score >= SAME_SCORE


def is_same_question(one: str, other: str) -> bool:
    return _overlap(subject_terms(one), subject_terms(other)) >= CLOSING_SCORE


class AnswerIndex:
    """Its methods block. An answer's score does not depend on the others, so they cannot show through it."""

    def __init__(self, embedder: Index) -> None:
        self._embedder, self._meaning = embedder, Meaning(embedder)
        self._terms: dict[str, set[str]] = {}  # These two are keyed by text.
        self._vectors: dict[str, Quantised] = {}
        self._embedding: threading.Thread | None = None
        self._lock = threading.Lock()

    def keep_only(self, answers: Sequence[SavedAnswer]) -> None:
        texts = {text for each in answers for text in (each.question, each.answer)}
        for derived in (self._terms, self._vectors):
            for text in set(derived) - texts:
                derived.pop(text, None)

    def embed(self, texts: Sequence[str]) -> None:
        with suppress(IndexUnavailable):  # The embedder logs its own failure.
            for start in range(0, len(texts), EMBED_BATCH):
                batch = texts[start : start + EMBED_BATCH]
                self._vectors.update(zip(batch, map(quantise, self._embedder.embed(batch)), strict=True))

    def search(self, query: str, answers: Sequence[SavedAnswer]) -> list[Match]:
        """The best match comes first, and of two equal ones the newer."""
        query = query[:MAX_QUERY_CHARS]
        asked, meaning = subject_terms(query), self._by_meaning(query, [each.question for each in answers])
        matches = [
            Match(each, max(self._by_words(asked, each), meaning.get(each.question, 0))) for each in answers
        ]
        related = [each for each in matches if each.score >= RELATED_SCORE]
        return sorted(related, key=lambda each: (-each.score, -each.answer.at))

    def _by_words(self, asked: set[str], saved: SavedAnswer) -> float:
        question, answer = self._terms_of(saved.question), self._terms_of(saved.answer)
        # A long message may hold the whole question, and a short query may name what only the answer has.
        is_contained = any(
            part and len(part & whole) >= 0.75 * len(part)
            for part, whole in ((question, asked), (asked, question | answer))
        )
        return max(_overlap(asked, question), RELATED_SCORE if is_contained else 0)

    def _terms_of(self, text: str) -> set[str]:
        if (known := self._terms.get(text)) is None:
            known = self._terms[text] = subject_terms(text)
        return known

    def _by_meaning(self, query: str, questions: Sequence[str]) -> dict[str, float]:
        """Until a question has its vector, it is matched by words alone."""
        self._embed_missing(questions)
        vectors = dict(self._vectors)
        known = [each for each in questions if each in vectors]
        try:
            if not (known and query.strip() and self._meaning.knows(language_of(query))):
                return {}
            asked, chance = self._meaning.embed(query)
        except IndexUnavailable:
            return {}
        scores = (cosines([vectors[each] for each in known], asked) - chance) / max(1 - chance, 0.01)
        return dict(zip(known, scores.tolist(), strict=True))

    def _embed_missing(self, texts: Sequence[str]) -> None:
        """After a restart that can take seconds, so it runs on while only one search waits a little."""
        with self._lock:
            missing = [each for each in texts if each not in self._vectors]
            if not missing or (self._embedding and self._embedding.is_alive()):
                return
            thread = threading.Thread(target=self.embed, args=[missing], name="saved-answers", daemon=True)
            self._embedding = thread
            thread.start()
        thread.join(EMBEDDER_WAIT_SECONDS)


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / math.sqrt(len(one) * len(other)) if one and other else 0
