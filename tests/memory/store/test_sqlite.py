import resource
import sqlite3
from contextlib import closing

import pytest

from memory.store import Record, StoreUnavailable, open_store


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


def test_only_the_owner_can_read_the_data(store, tmp_path):
    paths = [tmp_path / "data", *(tmp_path / "data").glob("twiceshy.db*")]
    assert {path.stat().st_mode & 0o077 for path in paths if path.suffix != ".lock"} == {0}


def test_a_file_that_is_no_database_is_named_and_kept(tmp_path):
    (tmp_path / "twiceshy.db").write_text("notes " * 100)
    with pytest.raises(StoreUnavailable, match=r"twiceshy\.db: file is not a database"):
        open_store(tmp_path)
    assert (tmp_path / "twiceshy.db").read_text() == "notes " * 100
