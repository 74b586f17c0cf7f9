"""Scores tools by keywords, with SQLite's BM25 and stemmer. That takes 30 ms for 400 tools."""

import math
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from typing import Any, Protocol

from memory.search.terms import STOP_WORDS

# Each field is scored separately, or a tool's many arguments would dilute a match in its name.
FIELD_WEIGHTS = {"name": 1.0, "opening": 0.5, "rest": 0.3}
SYNONYM_WEIGHT = 0.8
OPENING_CHARS = 200  # A description first says what the tool does, and then how to call it.
SYNONYMS = (
    "get read show fetch retrieve view see",
    "search find look query",
    "create make new start post",
    "update edit change set modify patch replace fix",
    "delete remove drop",
    "issue ticket bug",
    "comment reply",
    "repository repo",
    "directory folder",
    "status state",
    "user people person member account",
)
SYNONYMS_OF = {word: group.split() for group in SYNONYMS for word in group.split()} | {"pr": ["pull request"]}


class Described(Protocol):
    """A tool, or something else that is chosen by its name and description, such as a skill."""

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def args(self) -> dict[str, Any]: ...


def scores_by_words(query: str, tools: Sequence[Described]) -> dict[int, float]:
    """Returns a score for each matching tool's position in `tools`. The best score is 1."""
    words = [word for word in re.findall(r"[^\W_]+", split_name(query).lower()) if word not in STOP_WORDS]
    joined = ["".join(pair) for pair in pairwise(words)]  # "Data source" must match "datasource".
    scores: dict[int, float] = {}
    with closing(sqlite3.connect(":memory:")) as db:
        for field, texts in zip(FIELD_WEIGHTS, zip(*map(_fields, tools), strict=True), strict=False):
            db.execute(f"CREATE VIRTUAL TABLE {field} USING fts5(text, tokenize=porter)")
            db.executemany(f"INSERT INTO {field}(rowid, text) VALUES (?, ?)", enumerate(texts))
        for word in dict.fromkeys([*words, *joined]) if tools else ():
            for position, score in _scores_for(db, word).items():
                scores[position] = scores.get(position, 0) + score
    best = max(scores.values(), default=1)
    return {position: score / best for position, score in scores.items()}


def _scores_for(db: sqlite3.Connection, word: str) -> dict[int, float]:
    """Scores each tool by the word or its best synonym. The square root lets two words beat a rare one."""
    best: dict[int, float] = {}
    for each in {word, *SYNONYMS_OF.get(word, SYNONYMS_OF.get(word.removesuffix("s"), ()))}:
        scores: dict[int, float] = {}
        for field, weight in FIELD_WEIGHTS.items():
            found = db.execute(f"SELECT rowid, -rank FROM {field} WHERE {field} MATCH ?", [f'"{each}"'])
            for position, score in found:
                scores[position] = scores.get(position, 0) + weight * score
        for position, score in scores.items():
            weighted = math.sqrt(score) * (1 if each == word else SYNONYM_WEIGHT)
            best[position] = max(best.get(position, 0), weighted)
    return best


def _fields(tool: Described) -> tuple[str, str, str]:
    """Arguments are included, because a tool that does many things lists them there."""
    arguments = [
        f"{split_name(name)} {schema.get('description', '')} {schema.get('enum', '')}"
        for name, schema in tool.args.items()
        if isinstance(schema, dict)
    ]
    return split_name(tool.name), tool.description[:OPENING_CHARS], " ".join([tool.description, *arguments])


def split_name(name: str) -> str:
    """Splits a name such as `listPull_requests` into words."""
    return re.sub(r"[_-]+|(?<=[a-z]{4})(?=[A-Z])", " ", name)
