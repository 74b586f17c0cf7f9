import json

import pytest

from memory.store import FORMAT_VERSION, META, Record, base
from memory.store.migrations import Migration, migrate, rewrite


def rename_field(record):
    fields = {"text" if name == "txt" else name: value for name, value in json.loads(record.value).items()}
    return record._replace(value=json.dumps(fields))


def rename_bucket(record):
    return record._replace(bucket=record.bucket.replace("notes", "memos"))


def test_steps_that_are_cut_off_anywhere_end_alike(store, monkeypatch):
    monkeypatch.setattr(base, "BATCH_RECORDS", 2)
    monkeypatch.setattr("memory.store.guarded.FORMAT_VERSION", FORMAT_VERSION + 2)
    steps = [
        Migration(FORMAT_VERSION + 1, "spell text out", ("notes",), rename_field),
        Migration(FORMAT_VERSION + 2, "call notes memos", ("notes",), rename_bucket),
    ]
    other = Record("notes-of-others", "1", '{"txt": 1}')
    store.commit([other, *(Record(f"notes/{n}", "k", f'{{"txt": {n}}}', n, n + 1) for n in range(5))], {})
    commit, allowed = store.commit, []

    def cut_off(writes, expected):
        allowed.pop()
        return commit(writes, expected)

    monkeypatch.setattr(store, "commit", cut_off)
    for commits in (0, 1, 2, 3, 4, 1):
        allowed[:] = range(commits)
        with pytest.raises(IndexError):
            migrate(store, steps)
    monkeypatch.setattr(store, "commit", commit)
    migrate(store, steps)
    assert sorted(store.dump()) == [
        *(Record(f"memos/{n}", "k", f'{{"text": {n}}}', n, n + 1) for n in range(5)),
        Record(META.name, "format", str(FORMAT_VERSION + 2)),
        other,
    ]


def test_a_rewrite_does_not_undo_what_was_written_or_deleted_meanwhile(store):
    store.commit([Record("b", key, "1") for key in "xyz"], {})
    records = list(store.dump("b"))
    store.commit([Record("b", "x", None), Record("b", "y", "3")], {})
    assert rewrite(store, records, lambda record: record._replace(value="2")) == 1
    assert store.read("b") == {"y": "3", "z": "2"}
