"""How often search's first hit is the right paragraph, within a language and against English text.

    python -m benchmarks.search_languages FOLDER [--embedder multilingual] [--every 4]

FOLDER has XQuAD's `xquad.en.json`, and the same for other languages. Each article is a document, without
its title. Exits with 1 if the embedder makes any figure more than a point worse than words alone.

The published figures for `multilingual` come from an export of the publisher's weights, made with
`torch.onnx.export` and ONNX Runtime's `quantize_dynamic` (unsigned, symmetric, per channel).
"""

import argparse
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from memory.index import Embedder, Index, IndexUnavailable
from memory.search import Engine, Passage, Query, open_database
from memory.search.cutting import cut

MAX_POINTS_LOST = 1


def paragraphs_of(path):
    try:
        articles = json.loads(path.read_bytes())["data"]
        return [each | {"file": article["title"]} for article in articles for each in article["paragraphs"]]
    except (OSError, ValueError, KeyError) as error:
        sys.exit(f"Cannot read {path}: {error}")


def passages(language, paragraphs):
    for number, paragraph in enumerate(paragraphs):
        for piece in cut(paragraph["context"], is_markdown=False):
            yield Passage(
                language, paragraph["file"], piece.text, thread=paragraph["file"], address=str(number)
            )


def first_hits(engine, questions, language):
    def is_right(number, question):
        return any(
            hit.passage.address == str(number) for hit in engine.search(Query(question), [language], 1)
        )

    return 100 * sum(is_right(*each) for each in questions) / len(questions)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embedder", default="", help="as in BOT_EMBEDDER")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask only every Nth question")
    options = parser.parse_args()
    languages = ["en", *sorted(file.name.split(".")[1] for file in options.folder.glob("xquad.*.json"))]
    texts = {each: paragraphs_of(options.folder / f"xquad.{each}.json") for each in languages}
    met = True
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(open_database(Path(folder, "search.db"))) as database,
    ):
        for language, paragraphs in texts.items():
            database.put(passages(language, paragraphs))
        engine = Engine(database, Index(Embedder(options.embedder)))
        try:
            while engine.embed_more():
                pass
        except IndexUnavailable as error:
            sys.exit(str(error))
        for asked, paragraphs in texts.items():
            questions = [(at, qa["question"]) for at, each in enumerate(paragraphs) for qa in each["qas"]]
            questions = questions[:: max(options.every, 1)]
            for written in dict.fromkeys([asked, "en"]):
                words, both = (first_hits(each, questions, written) for each in (Engine(database), engine))
                met &= both >= words - MAX_POINTS_LOST
                print(
                    f"{len(questions)} questions in {asked}, text in {written}: {words:.1f}% by words, "
                    f"{both:.1f}% with the embedder",
                    flush=True,
                )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
