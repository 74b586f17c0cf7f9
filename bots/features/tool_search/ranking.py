"""Which tools fit a query: by their words, and also by meaning when the embedder is there."""

import re
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing, suppress

from langchain_core.tools import BaseTool

from memory.index import Index, IndexUnavailable, Vector

MAX_QUERY_CHARS = 500
EMBEDDED_CHARS = 200  # a description says what the tool does first, and how to call it after
WORD_WEIGHTS = "4.0, 1.0, 0.3"  # name, description, arguments
MEANING_WEIGHT = 2.0
EMBEDDER_WAIT_SECONDS = 120  # it may have to be downloaded
# What people say, and what tools call it.
FORMAL_WORDS = {"ticket": "issue", "pr": "pull request", "repo": "repository", "folder": "directory"}
INFORMAL_WORD = re.compile(rf"\b({'|'.join(FORMAL_WORDS)})s?\b", re.IGNORECASE | re.ASCII)


class Ranker:
    def __init__(self, index: Index | None) -> None:
        self._index = index
        self._vectors: dict[str, Vector] = {}  # by the text that was embedded
        self._embedding = threading.Lock()  # or each search that comes meanwhile would embed them all again

    def rank(self, query: str, tools: Sequence[BaseTool]) -> list[BaseTool]:
        """The best first. This blocks."""
        query = INFORMAL_WORD.sub(lambda m: f"{m[0]} {FORMAL_WORDS[m[1].lower()]}", query[:MAX_QUERY_CHARS])
        scores = _by_words(query, tools)
        with suppress(IndexUnavailable):
            for position, cosine in self._by_meaning(query, tools).items():
                scores[position] = scores.get(position, 0) + MEANING_WEIGHT * cosine
        named = set(re.findall(r"[\w-]*[_-][\w-]*", query))  # the model may know the name already
        order = sorted(scores, key=lambda at: (tools[at].name not in named, -scores[at]))
        return [tools[position] for position in order]

    def _by_meaning(self, query: str, tools: Sequence[BaseTool]) -> dict[int, float]:
        if self._index is None:
            return {}
        texts = [f"{spaced(tool.name)}: {tool.description[:EMBEDDED_CHARS]}" for tool in tools]
        with self._embedding:
            new = [text for text in texts if text not in self._vectors]
            wanted, *vectors = self._index.embed([spaced(query), *new], EMBEDDER_WAIT_SECONDS)
            self._vectors.update(zip(new, vectors, strict=True))
        candidates = {str(position): self._vectors[text] for position, text in enumerate(texts)}
        return {
            int(key): cosine for key, cosine in self._index.search("tools", candidates, wanted, len(tools))
        }


def _by_words(query: str, tools: Sequence[BaseTool]) -> dict[int, float]:
    """BM25 by position, where the best is 1. SQLite has it, with a stemmer, and 400 tools take 20 ms."""
    words = dict.fromkeys(re.findall(r"[^\W_]+", spaced(query).lower()))
    if not words:
        return {}
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE tools USING fts5(name, description, arguments, tokenize=porter)")
        db.executemany(
            "INSERT INTO tools(rowid, name, description, arguments) VALUES (?, ?, ?, ?)",
            [(at, spaced(tool.name), tool.description, _arguments(tool)) for at, tool in enumerate(tools)],
        )
        found = db.execute(
            f"SELECT rowid, -bm25(tools, {WORD_WEIGHTS}) FROM tools WHERE tools MATCH ?",
            [" OR ".join(f'"{word}"' for word in words)],
        ).fetchall()
    best = max((score for _, score in found), default=1)
    return {position: score / best for position, score in found}


def _arguments(tool: BaseTool) -> str:
    """With their descriptions, where a tool that does many things lists them."""
    return " ".join(
        f"{spaced(name)} {schema.get('description', '')} {schema.get('enum', '')}"
        for name, schema in tool.args.items()
        if isinstance(schema, dict)
    )


def spaced(name: str) -> str:
    """`listPull_requests` as words."""
    return re.sub(r"[_-]+|(?<=[a-z]{4})(?=[A-Z])", " ", name)
