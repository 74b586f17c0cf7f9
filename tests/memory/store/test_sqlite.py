import itertools
import random
import resource
import sqlite3
from contextlib import closing

import pytest

from memory.store import Record, StoreFull, StoreUnavailable, open_store, sqlite


@pytest.fixture
def store_options(tmp_path):
    return {"data_dir": tmp_path / "data"}


def on_disk(tmp_path):
    return b"".join(path.read_bytes() for path in (tmp_path / "data").iterdir())


def say_and_delete(store):
    for n in range(200):
        store.commit([Record("b", f"quince{n}", "quince " * n * 5, n), Record("b", f"{n}", "pear" * n)], {})
    store.commit([Record("b", f"quince{n}", None) for n in range(200)], {})


def test_scrubbing_leaves_no_deleted_text(store, tmp_path):
    say_and_delete(store)
    assert b"quince" in on_disk(tmp_path)
    assert store.scrub()
    assert b"quince" not in on_disk(tmp_path)
    assert store.count("b") == 200


def test_scrubbing_owns_up_while_a_reader_is_open(store, tmp_path):
    with closing(sqlite3.connect(store.location)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM records").fetchall()
        say_and_delete(store)
        assert not store.scrub()
        reader.rollback()
        assert store.scrub()
        assert b"quince" not in on_disk(tmp_path)


def test_a_full_disk_takes_none_of_a_commit(store):
    writes = [Record("b", "small", "v"), Record("b", "large", "v" * 8_000_000)]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, limits[1]))
    try:
        with pytest.raises(StoreUnavailable, match="disk"):
            store.commit(writes, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert store.count("b") == 0
    assert store.commit(writes, {})


def test_no_space_is_told_apart_and_deleted_records_count_as_free(tmp_path):
    with closing(sqlite.SqliteStore(tmp_path / "small.db")) as store:
        store.commit([Record("b", "large", "x" * 1_000_000)], {})
        assert store.space().used > 1_000_000
        store._db.execute("PRAGMA max_page_count = 1")  # SQLite then answers as it does on a full disk
        with pytest.raises(StoreFull, match="Free some space"):
            store.commit([Record("b", "next", "x" * 100_000)], {})
        store.commit([Record("b", "large", None)], {})
        assert store.space().used < 100_000


def test_only_the_owner_can_read_the_data(store, tmp_path):
    paths = [tmp_path / "data", *(tmp_path / "data").glob("twiceshy.db*")]
    assert {path.stat().st_mode & 0o077 for path in paths if path.suffix != ".lock"} == {0}


def test_a_file_that_is_no_database_is_named_and_kept(tmp_path):
    (tmp_path / "twiceshy.db").write_text("notes " * 100)
    with pytest.raises(StoreUnavailable, match=r"twiceshy\.db is damaged"):
        open_store(tmp_path)
    assert (tmp_path / "twiceshy.db").read_text() == "notes " * 100


def churn(store, rng, model):
    """Grow and shrink rows until SQLite has rebalanced its pages, then delete the quinces."""
    for _ in range(30):
        words = rng.choices(["quince", "pear"], k=100)
        writes = [Record("b", f"{w}{rng.randrange(400)}", f"{w} " * rng.randrange(60), 1, 2) for w in words]
        store.commit(writes, {})
        model |= {write.key: write for write in writes}
    store.commit([Record("b", model.pop(key).key, None) for key in list(model) if "quince" in key], {})


def test_scrubbing_reaches_the_stale_copies_that_deleting_leaves(store, tmp_path):
    churn(store, random.Random(31), model := {})
    with closing(sqlite3.connect(store.location)) as other:
        other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert b"quince" in on_disk(tmp_path)
    assert store.scrub()
    assert b"quince" not in on_disk(tmp_path)
    assert list(store.dump("b")) == sorted(model.values())


def test_work_goes_on_between_the_steps_of_a_scrub_and_after_one_was_cut_off(store, tmp_path, monkeypatch):
    rng, model, steps = random.Random(2), {}, itertools.count()
    churn(store, rng, model)

    def between_steps(seconds):
        first, second, third = rng.sample(sorted(model), 3)
        model[first], model[second] = Record("b", first, "new", 0, 2), Record("b", second, "v", None, 1)
        writes = [model[first], model[second], Record("b", third, None)]
        assert other.commit(writes, {("b", third): model.pop(third).value})
        assert other.purge(1) == 1 and model.pop(second)
        assert list(other.dump("b")) == sorted(model.values())
        assert other.read("b") == {key: record.value for key, record in model.items()}
        assert other.count("b") == len(other.due("b", 1, 10**6)) == len(model)
        assert model[other.due("b", 1, 1)[0]].due == 0
        if next(steps) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(sqlite, "SCRUB_STEP_ROWS", 50)
    monkeypatch.setattr(sqlite.time, "sleep", between_steps)
    with closing(open_store(tmp_path / "data")) as other:
        with pytest.raises(KeyboardInterrupt):
            store.scrub()
        with closing(sqlite3.connect(store.location)) as release:
            assert release.execute(
                "SELECT 1 FROM records WHERE bucket = 'meta' AND key = 'format'"
            ).fetchall()
        churn(store, rng, model)
        assert store.scrub()
    assert b"quince" not in on_disk(tmp_path)


def test_a_dump_is_of_one_moment_and_holds_up_no_commit(store):
    store.commit([Record("b", key, "old") for key in "wxyz"], {})
    records = store.dump("b")
    next(records)
    store.commit([Record("b", "z", "new")], {})
    assert [record.value for record in records] == ["old"] * 3
