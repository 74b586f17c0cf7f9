"""What both stores promise."""

import asyncio
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory.store import FORMAT_VERSION, META, Bucket, NewerFormat, Record, open_store

NUMBERS = Bucket("numbers", int)
AWKWARD = ["", "a", "ab", "a/b", "a*", "[a]", "a\\", "1:a", "é", "字😀", "'\"\n", "false"]
COUNT_IN_A_PROCESS = """
import json, sys
from memory.store import Bucket, open_store
store, numbers = open_store(**json.loads(sys.argv[1])), Bucket("numbers", int)
print(flush=True)
sys.stdin.read()
for _ in range(100):
    store.transact(lambda tx: tx.put(numbers, "n", (tx.get(numbers, "n") or 0) + 1))
"""


def increment(tx):
    tx.put(NUMBERS, "n", (tx.get(NUMBERS, "n") or 0) + 1)


@pytest.mark.parametrize(("seed", "key"), [(0, ""), (1, ""), (2, "a key of some length")])
def test_behaves_like_a_dict(store_options, seed, key, request):
    rng, store = random.Random(seed), open_store(**store_options, key=key)
    request.addfinalizer(store.close)
    model = {record[:2]: record for record in store.dump()}

    def word():
        return rng.choice(AWKWARD)

    def moment():
        return rng.choice([None, 1_700_000_000 + rng.random()])

    def value_at(address):
        return model[address].value if address in model else None

    for _ in range(100):
        writes = [
            Record(word(), word(), rng.choice([None, word(), "\0"]), moment(), moment()) for _ in range(6)
        ]
        address = (word(), word())
        expected = rng.choice([value_at(address), value_at(address), None, ""])
        assert store.commit(writes, {address: expected}) == (expected == value_at(address))
        if expected == value_at(address):
            model |= {write[:2]: write for write in writes}
            model = {address: record for address, record in model.items() if record.value is not None}
        now, bucket = 1_700_000_000 + rng.random(), word()
        if rng.random() < 0.1:
            expired = [
                address for address, record in model.items() if record.expires and record.expires <= now
            ]
            assert store.purge(now) == len(expired)
            model = {address: record for address, record in model.items() if address not in expired}
        records = sorted(record for record in model.values() if record.bucket == bucket)
        due = sorted((record.due, record.key) for record in records if record.due and record.due <= now)
        assert store.get(*address) == value_at(address)
        assert list(store.read(bucket).items()) == [(record.key, record.value) for record in records]
        assert store.count(bucket) == len(records)
        assert store.due(bucket, now, 2) == [key for _, key in due[:2]]
        assert sorted(store.dump(bucket)) == sorted(r for r in model.values() if r.bucket.startswith(bucket))


def test_times_are_inclusive_and_purging_has_a_limit(store):
    store.commit([Record("b", key, "v", due=0, expires=0) for key in "xyz"], {})
    assert sorted(store.dump("b")) == [Record("b", key, "v", 0, 0) for key in "xyz"]
    assert sorted(store.due("b", 0, 9)) == sorted(store.due("b", float("inf"), 9)) == ["x", "y", "z"]
    assert [store.purge(-1), store.purge(0, limit=2), store.purge(0)] == [0, 2, 1]
    assert store.due("b", 0, 9) == []


def test_one_commit_holds_tens_of_thousands_of_records(store):
    keys = list(map(str, range(30_000)))
    assert store.commit([Record("b", key, "v", 1, 1) for key in keys], {("b", key): None for key in keys})
    assert store.count("b") == store.purge(1, limit=50_000) == len(keys)


def test_a_transaction_sees_its_writes_and_lands_whole_or_not_at_all(store):
    def work(tx):
        increment(tx)
        increment(tx)
        raise LookupError(tx.read(NUMBERS))

    with pytest.raises(LookupError, match="'n': 2"):
        store.transact(work)
    assert store.read("numbers") == {}


def test_a_transaction_runs_again_after_a_conflict_and_calls_back_once(store):
    committed = []

    def work(tx):
        seen = tx.get(NUMBERS, "n")
        if seen is None:
            store.transact(increment)
        tx.on_commit(lambda: committed.append(seen))
        increment(tx)

    store.transact(work)
    assert (store.get("numbers", "n"), committed) == ("2", [1])


def test_text_with_half_an_emoji_is_kept(store):
    notes = Bucket("notes", dict[str, list[object]])
    store.transact(lambda tx: tx.put(notes, "k", {"said": ["tea \ud83d 😀"]}))
    assert store.transact(lambda tx: tx.get(notes, "k")) == {"said": ["tea ? 😀"]}


async def test_threads_lose_no_update(store):
    with ThreadPoolExecutor(8) as threads:
        counting = [asyncio.wrap_future(threads.submit(store.transact, increment)) for _ in range(100)]
        await asyncio.gather(*counting, *(store.atransact(increment) for _ in range(100)))
    assert store.get("numbers", "n") == "200"


def test_processes_that_start_together_lose_no_update(store_options):
    command = [sys.executable, "-c", COUNT_IN_A_PROCESS, json.dumps(store_options)]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for process in processes:
        with process.stdout:
            process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0, 0]
    store = open_store(**store_options)
    assert store.get("numbers", "n") == "300"
    store.close()


def test_data_of_a_newer_format_is_refused_untouched(store, store_options):
    store.transact(increment)
    store.transact(lambda tx: tx.put(META, "format", FORMAT_VERSION + 1))
    before = sorted(store.dump())
    with pytest.raises(NewerFormat, match="Upgrade twiceshy"):
        open_store(**store_options)
    assert sorted(store.dump()) == before


def test_a_scan_gives_a_bucket_and_its_owners_but_no_namesake(store):
    def fill(tx):
        for number, bucket in enumerate(
            [NUMBERS, *map(NUMBERS.of, ("a", "a/b", "b")), Bucket("numbers-2", int)]
        ):
            tx.put(bucket, "n", number)

    store.transact(fill)
    assert list(NUMBERS.scan(store)) == [("", "n", 0), ("a", "n", 1), ("a/b", "n", 2), ("b", "n", 3)]
    assert list(NUMBERS.of("a").scan(store)) == [("", "n", 1), ("b", "n", 2)]
    assert list(NUMBERS.scan(store, first_owner="b")) == [("b", "n", 3)]
