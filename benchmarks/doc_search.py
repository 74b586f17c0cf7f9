"""How often search finds the right page in a folder of documents.

    python -m benchmarks.doc_search FOLDER [--off-topic FILE] [--words-only] [--stages N] [--embedder NAME]

FOLDER has `docs/`, and `questions.jsonl` with a `question` and the `file` in `docs/` that answers it.
The documents are read, cut, embedded and searched as one BOT_DOCS folder. Recall at k is the share of
questions with a passage of their file among the first k. FILE has more rows with a `question`, which the
documents do not answer. The index is also scored while it is only partly embedded.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import mean

from benchmarks.search import rows_of
from bots.features.search.finder import MAX_HITS, _best
from bots.features.search.library import Library
from bots.features.search.source_reader import SourceReader
from bots.features.search.sources.configured import configured_sources
from bots.settings import Settings
from bots.turns.feature import Core
from memory.index import IndexUnavailable
from memory.search import Engine, Query


def scores_of(engine, questions, off_topic):
    sources = set(engine.database.sources())

    def files(row):
        hits = engine.search(Query(row["question"]), sources, 10 * MAX_HITS)
        return [passage.item for passage in _best([hit.passage for hit in hits], 10)]

    def percent(values):
        return round(100 * mean(values), 1)

    began = time.process_time()
    found = [files(row) for row in questions]
    seconds = time.process_time() - began
    ranks = [
        each.index(row["file"]) + 1 if row["file"] in each else float("inf")
        for row, each in zip(questions, found, strict=True)
    ]
    scores = {
        "recall_at_5": percent(rank <= 5 for rank in ranks),
        "recall_at_10": percent(rank <= 10 for rank in ranks),
        "mrr": round(mean(1 / rank for rank in ranks), 2),
        "on_topic_without_hits": percent(not each for each in found),
        "cpu_ms_a_search": round(1000 * seconds / len(questions)),
    }
    if off_topic:
        scores["off_topic_with_hits"] = percent(bool(files(row)) for row in off_topic)
    return scores


async def measure(core, questions, off_topic, stages):
    library = Library(core)
    try:
        [source] = configured_sources(core.settings, core.rules)
        reader = SourceReader(source, core, library)
        while not await reader.update():
            pass
        engine = library.engine
        results = {
            "passages": sum(each.size for each in engine.database.sources().values()),
            "words": scores_of(Engine(engine.database), questions, off_topic),
        }
        seconds, done = 0, 0
        for stage in range(1, stages + 1):
            began = time.process_time()
            while (due := results["passages"] * stage // stages - done) > 0:
                done += engine.embed_more(min(due, 64))
            seconds += time.process_time() - began
            name = "with_embedder" if stage == stages else f"{100 * stage // stages}%_embedded"
            results[name] = scores_of(engine, questions, off_topic)
        if done:
            results["cpu_ms_to_embed_a_passage"] = round(1000 * seconds / done, 1)
        return results
    finally:
        await library.close()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--off-topic", type=Path, metavar="FILE")
    parser.add_argument("--words-only", action="store_true", help="skip the embedder, which takes minutes")
    parser.add_argument(
        "--stages", type=int, default=2, metavar="N", help="score after each Nth of the passages is embedded"
    )
    parser.add_argument("--embedder", default="", help="as in BOT_EMBEDDER")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    questions = rows_of(options.folder / "questions.jsonl")
    off_topic = rows_of(options.off_topic) if options.off_topic else []
    stages = 0 if options.words_only else max(options.stages, 1)
    docs = options.folder / "docs"
    if not (questions and docs.is_dir() and any(docs.iterdir())):
        sys.exit(f"{options.folder} needs documents in docs/, and at least one question.")
    with tempfile.TemporaryDirectory() as data:
        # The settings are not read from the environment, so that no running bot's store or index is used.
        settings = Settings.model_construct(
            bot_docs=[str(docs)], bot_data_dir=Path(data), bot_embedder=options.embedder
        )
        with closing((core := Core(settings)).store):
            try:
                results = asyncio.run(measure(core, questions, off_topic, stages))
            except IndexUnavailable as error:
                sys.exit(str(error))
    if options.json:
        print(json.dumps(results))
        return
    for name, value in results.items():
        shown = (
            ", ".join(f"{key} {each}" for key, each in value.items()) if isinstance(value, dict) else value
        )
        print(f"{name}: {shown}".replace("_", " "))


if __name__ == "__main__":
    main()
