import json
from dataclasses import field, make_dataclass
from functools import partial
from typing import Literal

import pytest

from memory.store import Bucket, migrations
from memory.store.migrations import MIGRATIONS
from tests.memory.store.schemas import SNAPSHOT, shape, shapes, unmigrated

Migration = partial(migrations.Migration, change=None)
Inner = make_dataclass("Inner", [("at", float)])
NOTE = {"text": (str,), "kind": (Literal["a", "b"],), "parts": (list[Inner],), "pair": (tuple[str, int],)}
NOTE |= {"seen": (int | None, None)}


def test_no_stored_bucket_or_field_has_changed_without_a_migration():
    problems = unmigrated(json.loads(SNAPSHOT.read_text()), shapes(), MIGRATIONS)
    assert problems == [], "undo these, or add a step to memory/store/migrations.py"


def problems_after(changes, name="notes", migrations=()):
    def shape_of(fields):
        kept = [(key, *each) for key, each in fields.items() if each]
        return shape(Bucket("notes", make_dataclass("Note", kept, kw_only=True)))

    snapshot = {"format": 2, "buckets": {"notes": shape_of(NOTE)}}
    return unmigrated(snapshot, {name: shape_of(NOTE | changes), "new": {"$": "string"}}, migrations)


@pytest.mark.parametrize(
    "changes",
    [
        {"seen": None},
        {"seen": None, "read": (int | None, None)},
        {"seen": (int, 0)},
        {"seen": (int | None,)},
        {"text": (int,)},
        {"kind": (Literal["a"],)},
        {"pair": (tuple[str, int, int],)},
        {"more": (str,)},
        {"parts": (list[make_dataclass("Inner", [("when", float, 0)])],)},
        {"parts": (list[make_dataclass("Inner", [("at", float), ("by", str)])],)},
    ],
)
def test_a_change_that_loses_old_records_needs_a_migration_of_that_bucket(changes):
    assert problems_after(
        changes, migrations=[Migration(2, "old", ("notes",)), Migration(3, "x", ("other",))]
    )
    assert not problems_after(changes, migrations=[Migration(3, "reshape notes", ("notes",))])


def test_a_renamed_bucket_needs_one_too():
    assert problems_after({}, name="memos") == ["notes: the bucket is gone"]


@pytest.mark.parametrize(
    "changes",
    [
        {"more": (str, "")},
        {"more": (list[Inner], field(default_factory=list))},
        {"kind": (Literal["a", "b", "c"],)},
        {"kind": (str,)},
        {"text": (str | None, None)},
        {"parts": (list[make_dataclass("Renamed", [("at", float)])],)},
    ],
)
def test_an_addition_passes(changes):
    assert problems_after(changes) == []
