"""Evidence recall of the product's search, on a folder of labelled conversations.

    python -m benchmarks.search FOLDER [--json] [--embedder multilingual] [--url postgresql://…]

The folder has `messages.jsonl` (conversation, id, date, speaker, text) and `questions.jsonl` (conversation,
question, evidence). Each conversation is a channel, and each sitting, the part of an id before its colon, a
thread. Questions are asked as they stand, of all channels.
"""

import argparse
import json
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean

from memory.index import Embedder, Index, IndexUnavailable
from memory.search import Engine, Passage, Query, open_database

K = 10


def rows_of(path):
    try:
        return [json.loads(line) for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot read {path}: {error}")


def passage(row):
    sent = datetime.fromisoformat(row["date"])
    return Passage(
        source=row["conversation"],
        item=row["id"],
        text=row["text"],
        thread=row["id"].partition(":")[0],
        at=sent.replace(tzinfo=sent.tzinfo or UTC).timestamp(),
        author=f"{row['conversation']}:{row['speaker']}",
        name=row["speaker"],
    )


def recall(engine, questions):
    sources = set(engine.database.sources())

    def score(question):
        hits = engine.search(Query(question["question"]), sources, K)
        found = {hit.passage.item for hit in hits if hit.passage.source == question["conversation"]}
        return len(found.intersection(question["evidence"])) / len(set(question["evidence"]))

    return round(100 * mean(score(each) for each in questions if each["evidence"]), 1)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--embedder", default="", help="as in BOT_EMBEDDER")
    parser.add_argument("--url", help="an empty PostgreSQL database, in place of SQLite")
    options = parser.parse_args()
    messages, questions = (rows_of(options.folder / f"{name}.jsonl") for name in ("messages", "questions"))
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(open_database(options.url or Path(folder, "search.db"))) as database,
    ):
        if database.sources():
            sys.exit("That database already holds an index. Give an empty one.")
        database.put(map(passage, messages))
        scores = {"words": recall(Engine(database), questions), "with_embedder": None}
        engine = Engine(database, Index(Embedder(options.embedder)))
        try:
            while engine.embed_more():
                pass
            scores["with_embedder"] = recall(engine, questions)
        except IndexUnavailable as error:
            print(error, file=sys.stderr)
        for source in database.sources():
            database.drop(source)
    if options.json:
        print(json.dumps(scores))
    else:
        print(f"{len(questions)} questions, {len(messages)} messages. Evidence recall at {K}, in %:")
        print(f"by words {scores['words']}, with the embedder {scores['with_embedder']}")


if __name__ == "__main__":
    main()
