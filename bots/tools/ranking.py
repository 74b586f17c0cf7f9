"""Ranks tools or skills for a query by keywords, and also by meaning when the embedder is available."""

import asyncio
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from bots.tools.keywords import OPENING_CHARS, Described, scores_by_words, split_name
from memory.index import Index, IndexUnavailable

if TYPE_CHECKING:
    from memory.search.vectors import Quantised

T = TypeVar("T", bound=Described)

MAX_QUERY_CHARS = 500
SEARCH_SECONDS = 5
MEANING_WEIGHT = 3.0
EMBEDDER_WAIT_SECONDS = 120  # The embedding model may have to be downloaded.


class Ranker:
    def __init__(self, index: Index | None) -> None:
        self._index = index
        self._vectors: dict[str, Quantised] = {}  # The keys are the embedded texts.
        self._embedding = threading.Lock()  # Concurrent searches would otherwise embed the same texts.

    async def rank_in_time(self, query: str, tools: Sequence[T]) -> list[T]:
        """Ranks by keywords alone if the embedder is slow, as it is while it loads."""
        try:
            async with asyncio.timeout(SEARCH_SECONDS):
                return await asyncio.to_thread(self.rank, query, tools)
        except TimeoutError:
            return await asyncio.to_thread(Ranker(None).rank, query, tools)

    def rank(self, query: str, tools: Sequence[T]) -> list[T]:
        """Returns the best match first. This blocks."""
        query = query[:MAX_QUERY_CHARS]
        scores = scores_by_words(query, tools)
        with suppress(IndexUnavailable):
            for position, cosine in self._scores_by_meaning(query, tools).items():
                scores[position] = scores.get(position, 0) + MEANING_WEIGHT * cosine
        named = set(re.findall(r"[\w-]*[_-][\w-]*", query))  # The model may know a tool's name already.
        order = sorted(scores, key=lambda at: (tools[at].name not in named, -scores[at]))
        return [tools[position] for position in order]

    def _scores_by_meaning(self, query: str, tools: Sequence[Described]) -> dict[int, float]:
        if self._index is None or not tools:
            return {}
        from memory.search.vectors import cosines, quantise  # A bot with few tools never needs this package.

        texts = [_text_to_embed(tool) for tool in tools]
        with self._embedding:
            new = [text for text in texts if text not in self._vectors]
            embedded = self._index.embed([split_name(query), *new], EMBEDDER_WAIT_SECONDS)
            wanted, *vectors = map(quantise, embedded)
            self._vectors.update(zip(new, vectors, strict=True))
        found = cosines([self._vectors[text] for text in texts], wanted)
        return dict(enumerate(found.tolist()))


def _text_to_embed(tool: Described) -> str:
    first_sentence = re.split(r"(?<=\.)\s|\n", tool.description.strip()[:OPENING_CHARS])[0]
    return f"{split_name(tool.name)}: {first_sentence}"
