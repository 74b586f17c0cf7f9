"""Speed and memory of search over many messages.

    python -m benchmarks.search_scale [--messages 1000000] [--postgres] [--encrypted]

Messages are made-up words with the frequencies of natural text, in 500 channels of which 400 are searched.
Vectors are random, and the times leave out the embedder. `--postgres` starts a server of its own.
"""

import argparse
import base64
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from memory.search import Engine, Passage, Query, open_database

CHANNELS, ALLOWED, PEOPLE, DIMENSIONS = 500, 400, 2000, 384
VOCABULARY, STOP_WORDS = 100_000, 60
PAGE = 1000  # messages in one write, as from one page of history
QUERIES = 100
START, YEAR = 1_750_000_000, 365 * 86_400


class Talk:
    """Zipf's law. The most frequent ranks are stop words, as they are in English."""

    def __init__(self):
        self.random = np.random.default_rng(1)
        letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
        self.words = [
            "".join(self.random.choice(letters, size)) for size in self.random.integers(3, 11, VOCABULARY)
        ]
        self.words[:STOP_WORDS] = ["the", "to", "and", "we", "is", "of"] * (STOP_WORDS // 6)
        self.shares = np.cumsum(1 / np.arange(1, VOCABULARY + 1))

    def say(self, length):
        ranks = np.searchsorted(self.shares, self.random.random(length) * self.shares[-1])
        return " ".join([self.words[rank] for rank in ranks])

    def page(self, first, total):
        channel = f"channel-{self.random.integers(CHANNELS)}"
        return [
            Passage(
                channel,
                str(n),
                self.say(5 + n * 7 % 31),
                thread=str(n - n % 5) if n % 5 else "",
                at=START + YEAR * n / total,
                author=f"person-{n * 13 % PEOPLE}",
                name=self.words[-1 - n * 13 % PEOPLE],
                version="1",
            )
            for n in range(first, min(first + PAGE, total))
        ]


class RandomEmbedder:
    name = "random"
    random = np.random.default_rng(2)

    def embed(self, texts, wait=None):
        vectors = self.random.standard_normal((len(texts), DIMENSIONS), np.float32).astype("<f2")
        return [base64.b64encode(vector.tobytes()).decode() for vector in vectors]


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return np.array([time.perf_counter() - wall, time.process_time() - cpu])


def build(where, key, total):
    talk = Talk()
    before = peak_mb()
    with closing(open_database(where, key)) as database:
        pages = (talk.page(first, total) for first in range(0, total, PAGE))
        wall, cpu = sum(timed(lambda page=page: database.put(page)) for page in pages)
        print(
            f"indexed by words: {total / wall:,.0f} a second ({total / cpu:,.0f} by this process's CPU time)"
        )
        print(f"more memory while indexing: {peak_mb() - before:.0f} MB", flush=True)
        engine = Engine(database, RandomEmbedder())
        while engine.embed_more(5000):
            pass
        if not isinstance(where, Path):
            with database.reading() as sql:
                sql("ANALYZE")  # autovacuum's job, within a minute


def ask(where, key):
    talk = Talk()
    sources = {f"channel-{n}" for n in range(ALLOWED)}
    before = peak_mb()
    with closing(open_database(where, key)) as database:
        both = Engine(database, RandomEmbedder())
        print(f"first search: {timed(lambda: both.search(Query(talk.say(10)), sources))[0]:.1f} s")
        for label, engine, narrowed in (
            ("by words", Engine(database), {}),
            ("by words and meaning", both, {}),
            ("the same, within a month", both, {"since": START + YEAR * 11 / 12}),
        ):
            queries = [Query(talk.say(10), **narrowed) for _ in range(QUERIES)]
            times = [timed(lambda each=each, engine=engine: engine.search(each, sources)) for each in queries]
            (p50, cpu50), (p95, cpu95) = np.percentile(times, [50, 95], axis=0) * 1000
            print(
                f"{label}: p50 {p50:.0f} ms, p95 {p95:.0f} ms (this process's CPU: {cpu50:.0f}, {cpu95:.0f})"
            )
        print(f"more memory while searching: {peak_mb() - before:.0f} MB")
        wall, cpu = timed(lambda: (database.remove(author="person-7"), database.scrub()))
        print(f"erasing a person: {wall:.1f} s ({cpu:.1f} s of this process's CPU)", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--encrypted", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        where = Path(stack.enter_context(tempfile.TemporaryDirectory()), "search.db")
        if options.postgres:
            from tests.doubles.postgres_server import PostgresServer

            where = stack.enter_context(PostgresServer(durable=True)).new_database()
        key = "a key for the benchmark" if options.encrypted else ""
        # Each step in a new process, so that its peak memory is its own.
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
            processes.submit(build, where, key, options.messages).result()
            processes.submit(ask, where, key).result()
        if not options.postgres:
            print(f"on disk: {where.stat().st_size / 2**20:,.0f} MB")


if __name__ == "__main__":
    main()
