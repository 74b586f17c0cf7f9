"""An overlay behaves like the store below it, and leaves that store as it was."""

import random
from contextlib import closing
from functools import partial

import pytest

from memory.store import Record, open_store
from memory.store.overlay import OverlayStore

BUCKETS, KEYS = ("a", "a/b", "ab"), "wxyz"


def seen_in(store):
    return [
        *((store.read(name), store.count(name), store.due(name, 0.5, 2)) for name in BUCKETS),
        [store.get(name, key) for name in BUCKETS for key in KEYS],
        sorted(store.dump("a")),
    ]


@pytest.mark.parametrize("key", ["", "a long enough key for the store's own records"])
def test_it_acts_like_a_real_store_but_nothing_reaches_the_one_below(store_options, tmp_path, key):
    def write(*stores):
        value = chance.choice([None, str(chance.random())])
        record = Record(chance.choice(BUCKETS), chance.choice(KEYS), value, due=chance.random())
        is_stale = chance.random() < 0.2
        for each in stores:
            expected = {record[:2]: "other" if is_stale else each.get(*record[:2])}
            assert each.commit([record], expected) != is_stale

    chance = random.Random(1)
    with (
        closing(open_store(**store_options, key=key)) as live,
        closing(open_store(tmp_path / "twin", key=key)) as twin,
        closing(open_store(**store_options, key=key, wrap=OverlayStore)) as overlay,
    ):
        for _ in range(20):
            write(live, twin)
        before = seen_in(live)
        for _ in range(40):
            write(overlay, twin)
            assert seen_in(overlay) == seen_in(twin)
        assert seen_in(live) == before != seen_in(overlay)


def test_a_hidden_bucket_is_empty_for_every_owner(store, store_options):
    store.commit([Record(name, "k", "1") for name in BUCKETS], {})
    with closing(open_store(**store_options, wrap=partial(OverlayStore, hidden=["a"]))) as overlay:
        assert [overlay.get(name, "k") for name in BUCKETS] == [None, None, "1"]
        assert [overlay.read(name) for name in BUCKETS] == [{}, {}, {"k": "1"}]
        assert [each.bucket for each in overlay.dump("a")] == ["ab"]
