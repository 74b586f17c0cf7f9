"""Ranks passages by their words and their meaning. docs/search.md has the method."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from memory.index import Index, IndexUnavailable
from memory.search.copies import without_copies
from memory.search.database import Database
from memory.search.keywords import MAX_CANDIDATES, MAX_QUERY_TERMS, KeywordMatches, match_keywords
from memory.search.meaning import Meaning, language_of
from memory.search.neighbours import neighbours
from memory.search.passages import Hit, Passage, Query
from memory.search.terms import author_terms, terms, visible
from memory.search.vectors import Ids, cosines, quantise, source_mask

MAX_QUERY_CHARS = 2000
SHORTLIST_SIZE = 1000  # This many are picked by their vectors' signs, and then ranked by exact cosine.
WORDS_WEIGHT = 2.0
MEANING_WEIGHT_IN_DOCUMENTS = 4 / 3  # In messages, it is 1.
SHARE_TO_NEXT = (0.5, 0.25)  # The next two passages get these shares of a passage's score.
SHARE_TO_PREVIOUS = (0.25, 0.25)
SHARE_TO_THREAD = 0.6  # Each message gets this share of the best score in its thread.
NAMED_AUTHOR_BOOST = 1.5
SAME_DOCUMENT_FACTOR = 0.85
# A margin is how much of the gap between an unrelated text's cosine and 1 a passage closes.
MIN_MARGIN = 0.22  # Below this, meaning alone does not find a passage.
ON_TOPIC_SHARE = 0.7  # A passage with this share of the query's terms is a match, whatever the embedder says.
ON_TOPIC_MARGIN = 0.35  # So is one with this margin, whatever its words.
ON_TOPIC_EVIDENCE = 0.5  # Otherwise, half the best share and the best margin must add up to this.
LANGUAGE_SAMPLE = 5  # The language of the sources is told from this many of the best passages.


@dataclass
class _Nearest:
    """The passages that are nearest to a query in meaning."""

    scores: dict[int, float]  # These are cosines, scaled from 0 to 1.
    margins: dict[int, float]


class Engine:
    """Searches the index, from any thread. Every method blocks, and may raise `SearchUnavailable`."""

    def __init__(self, database: Database, embedder: Index | None = None) -> None:
        self.database = database
        self._embedder = embedder
        self._meaning = Meaning(embedder) if embedder else None
        self._is_warm = False

    def search(self, query: Query, sources: Collection[str], limit: int = 10) -> list[Hit]:
        """The best passages of these sources. What other sources hold has no effect on the result."""
        allowed = [each for name, each in self.database.sources().items() if name in sources and each.size]
        if not allowed:
            return []
        numbers = np.array([source.number for source in allowed], np.int64)
        among = self._filtered_ids(query, numbers)
        text = query.text[:MAX_QUERY_CHARS]
        keywords = match_keywords(self.database, text, numbers, among, sum(each.size for each in allowed))
        for id in query.without:
            keywords.shares.pop(id, None)
        by_words = self.database.passages(keywords.shares)
        own = {id: WORDS_WEIGHT * keywords.score(passage) for id, passage in by_words.items()}
        if among is not None and not terms(text):  # The query has only filters: "what did Ada say on Monday?"
            own = dict.fromkeys(set(np.sort(among)[-MAX_CANDIDATES:].tolist()) - query.without, 1)

        last_resort: list[Hit] = []
        sample = [by_words[id] for id in sorted(by_words, key=own.__getitem__)[-LANGUAGE_SAMPLE:]]
        if nearest := self._nearest(query, numbers, among, sample):
            found = self.database.passages(
                [id for id in nearest.scores if id not in own and nearest.margins[id] > MIN_MARGIN]
            )
            if self.database.lack_vectors(by_words) or self.database.has_backlog(numbers):
                # A passage that has a vector would beat a better one that has none yet. So words decide.
                last_resort = [Hit(each, nearest.margins[id]) for id, each in found.items()]
            elif not query.is_narrowed and _is_off_topic(keywords, nearest):
                return []
            else:
                own |= {id: WORDS_WEIGHT * keywords.score(passage) for id, passage in found.items()}
                for id, passage in (by_words | found).items():
                    weight = MEANING_WEIGHT_IN_DOCUMENTS if passage.is_document else 1
                    own[id] += weight * nearest.scores.get(id, 0)

        hits = self._with_neighbours(own, query, numbers, among)
        listed = {hit.passage.id for hit in hits}
        hits = _spread_over_documents(without_copies(hits, text))
        lowest = hits[-1].score if hits else 1
        rest = [
            Hit(hit.passage, hit.score * lowest / 2) for hit in last_resort if hit.passage.id not in listed
        ]
        return [*hits, *without_copies(_best_first(rest), text)][:limit]

    def around(self, passages: Collection[Passage]) -> dict[int, list[Passage]]:
        """Map each passage's id to the passages next to it."""
        near = neighbours(self.database, [each.id for each in passages])
        ids = {id: [*each.before[:1], *each.after] for id, each in near.items()}
        found = self.database.passages({id for each in ids.values() for id in each})
        return {id: [found[other] for other in each if other in found] for id, each in ids.items()}

    def embed_more(self, limit: int = 64) -> int:
        """Embed the newest passages that lack a vector, and return how many. May raise `IndexUnavailable`."""
        if not self._embedder or not (passages := self.database.unembedded(self._embedder.name, limit)):
            return 0
        vectors = self._embedder.embed([_text_to_embed(each) for each in passages])
        made = {each.id: quantise(vector) for each, vector in zip(passages, vectors, strict=True)}
        self.database.put_vectors(self._embedder.name, made)
        return len(made)

    def unembedded(self) -> dict[str, int]:
        """Map each source that has passages still to embed to their number."""
        if not self._embedder:
            return {}
        if self.database.embedder() != self._embedder.name:
            return {name: source.size for name, source in self.database.sources().items() if source.size}
        return self.database.count_unembedded()

    def warm_up(self) -> None:
        """Load what a search by meaning needs, so that the first one does not wait for it."""
        if not self._is_warm:
            self._is_warm = self._nearest(Query("ready"), np.zeros(1, np.int64), None, []) is not None

    def _filtered_ids(self, query: Query, sources: Ids) -> Ids | None:
        """The passages of the author and the period, if the query names either."""
        sets = [self.database.with_term(term) for term in author_terms(query.author)[:MAX_QUERY_TERMS]]
        if math.isfinite(query.since) or math.isfinite(query.until):
            sets.append(self.database.between(sources, query.since, query.until))
        if not sets:
            return None
        among = sets[0][source_mask(sets[0], sources)]
        for others in sets[1:]:
            among = among[source_mask(among, sources, others)]
        return among

    def _nearest(
        self, query: Query, sources: Ids, among: Ids | None, sample: list[Passage]
    ) -> _Nearest | None:
        """Returns None if the embedder is away, or does not know the query's or the `sample`'s language."""
        text = query.text[:MAX_QUERY_CHARS]
        if not (self._embedder and self._meaning and text.strip()):
            return None
        if self.database.embedder() != self._embedder.name:
            return None
        try:
            languages = {language_of(text), language_of(" ".join(map(visible, sample)) or text)}
            if not all(map(self._meaning.knows, languages)):
                return None
            asked, chance = self._meaning.embed(text)
        except IndexUnavailable:
            return None
        shortlist = self.database.vectors(self.database.nearest(asked, sources, among, SHORTLIST_SIZE))
        if not (vectors := {id: each for id, each in shortlist.items() if id not in query.without}):
            return _Nearest({}, {})
        best = sorted(zip(cosines(list(vectors.values()), asked).tolist(), vectors, strict=True))
        best = best[-MAX_CANDIDATES:]
        gap = max(1 - chance, 0.01)
        low = best[0][0] if len(best) == MAX_CANDIDATES else min(best[0][0], chance)
        spread = max(best[-1][0], chance + MIN_MARGIN * gap) - low or 1
        return _Nearest(
            {id: (cosine - low) / spread for cosine, id in best},
            {id: (cosine - chance) / gap for cosine, id in best},
        )

    def _with_neighbours(
        self, own: dict[int, float], query: Query, sources: Ids, among: Ids | None
    ) -> list[Hit]:
        """An answer often shares no word with the query, but stands next to a passage that does."""
        # A message gets the sum of its neighbours' shares. A passage of a document gets only the best share,
        # or the middle of a page on the subject would beat the answer.
        sums, greatest = dict(own), dict(own)
        for id, near in neighbours(self.database, own).items():
            for other, part in (*zip(near.after, SHARE_TO_NEXT), *zip(near.before, SHARE_TO_PREVIOUS)):  # noqa: B905
                sums[other] = sums.get(other, 0) + part * own[id]
                greatest[other] = max(greatest.get(other, 0), part * own[id])
        ids = np.fromiter(sums.keys() - query.without, np.int64)
        found = self.database.passages(ids[source_mask(ids, sources, among)].tolist()).values()
        best_in: dict[tuple[str, str], float] = {}
        for each in found:
            best_in[each.conversation] = max(best_in.get(each.conversation, 0), own.get(each.id, 0))
        named = set(author_terms(query.text[:MAX_QUERY_CHARS]))
        hits = []
        for each in found:
            if each.is_document:  # It is scaled as a message that is alone in its thread would be.
                score = (1 + SHARE_TO_THREAD) * greatest[each.id]
            else:
                score = sums[each.id] + SHARE_TO_THREAD * best_in[each.conversation]
            boost = 1 if named.isdisjoint(author_terms(each.name)) else NAMED_AUTHOR_BOOST
            hits.append(Hit(each, score * boost))
        return _best_first(hits)


def _is_off_topic(keywords: KeywordMatches, nearest: _Nearest) -> bool:
    """Some passage is always the best. It counts only if its words, its meaning or their sum make a match."""
    if keywords.has_what_is_named or not nearest.margins:
        return False
    share, margin = max(keywords.shares.values(), default=0), max(nearest.margins.values())
    return share < ON_TOPIC_SHARE and margin < ON_TOPIC_MARGIN and share / 2 + margin < ON_TOPIC_EVIDENCE


def _spread_over_documents(hits: list[Hit]) -> list[Hit]:
    """A document's second passage tells less that is new than another document's first."""
    earlier = Counter[tuple[str, str]]()
    spread = []
    for hit in hits:
        key = hit.passage.source, hit.passage.item
        spread.append(Hit(hit.passage, hit.score * SAME_DOCUMENT_FACTOR ** min(earlier[key], 3)))
        earlier[key] += hit.passage.is_document
    return sorted(spread, key=lambda hit: -hit.score)


def _best_first(hits: list[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-hit.score, -hit.passage.at, hit.passage.id))


def _text_to_embed(passage: Passage) -> str:
    said = f"{passage.name}: {visible(passage)}" if passage.name else visible(passage)
    return f"{passage.title}\n{said}".lstrip()
