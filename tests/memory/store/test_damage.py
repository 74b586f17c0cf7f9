from contextlib import closing

import pytest

from memory.store import Bucket, Record, StoreFull, StoreUnavailable, open_store
from memory.store.damage import DAMAGED
from memory.store.guarded import KEYRING

KEY = "the first key of ours"
NOTES = [Record("notes", str(n), f'"quince {n}"', n, 2e9) for n in range(3)]
DAMAGE = {
    "a changed letter": lambda value: value[:30] + (b"B" if value[30:31] == b"A" else b"A") + value[31:],
    "cut short": lambda value: value[:-3],
    "only its start": lambda value: value[:16],
    "empty": lambda value: b"",
    "its prefix": lambda value: b"~aeS" + value[4:],
    "not UTF-8": lambda value: value[:20] + b"\xff" + value[21:],
    "zeroed": lambda value: bytes(len(value)),
    "an unknown key and body": lambda value: b"~aes:deadbeef:" + b"A" * 60,
}


def damage(store, bucket, key, change=DAMAGE["cut short"]):
    """Change the stored bytes, past the store's own code."""
    backend = store._backend
    value = change(backend.get(bucket, key).encode())
    if store.is_embedded:
        for table in ("unscrubbed", "records"):  # A scrub that is under way moves it in this direction.
            query = f"UPDATE {table} SET value = ? WHERE bucket = ? AND key = ?"
            backend._db.execute(query, (value, bucket, key))
    else:
        backend._redis.hset(f"twiceshy:records:{bucket}", key, value)
    return value


def set_aside(store):
    return list(store.transact(lambda tx: tx.read(DAMAGED)).values())


@pytest.fixture
def keyed(store_options):
    with closing(open_store(**store_options, key=KEY)) as store:
        store.commit(NOTES, {})
        yield store


def test_every_kind_of_damage_is_named_and_kept_however_it_is_met(keyed, caplog):
    ways = (
        lambda: keyed.get("notes", "1") is None,
        lambda: list(keyed.read("notes")) == ["0", "2"],
        lambda: sorted(each.bucket for each in keyed.dump()) == ["damaged", "meta", "notes", "notes"],
        lambda: keyed.encrypt_all() >= 2,
    )
    for meet in ways:
        for name, change in DAMAGE.items():
            keyed.commit(NOTES, {})
            value = damage(keyed, "notes", "1", change)
            assert meet(), name
            [kept] = set_aside(keyed)
            assert (kept.name, kept.stored) == ("notes 1", value.decode(errors="backslashreplace"))
            assert keyed.due("notes", 9, 9) == ["0", "2"]
            keyed.transact(lambda tx: tx.empty(DAMAGED))
    assert caplog.text.count("the record notes 1 is damaged") == len(ways) * len(DAMAGE)


def test_a_plain_record_is_set_aside_too_and_expires_as_it_would_have(store):
    store.commit(NOTES, {})
    damage(store, "notes", "1")
    assert list(store.transact(lambda tx: tx.read(Bucket("notes", str)))) == ["0", "2"]
    assert set_aside(store)[0].stored == '"quince'
    store.purge(3e9)
    assert set_aside(store) == []


def test_a_value_whose_key_id_alone_is_damaged_is_still_read(keyed):
    damage(keyed, "notes", "1", lambda value: b"~aes:deadbeef" + value[13:])
    assert sorted(keyed.dump("notes")) == NOTES


def test_records_whose_keys_are_gone_are_not_taken_for_damage(keyed, store_options):
    keyed._backend.commit([Record(*KEYRING, None)], {})
    for key in ("", "another key altogether"):
        with closing(open_store(**store_options, key=key)) as store:
            store.commit([Record("other", "", "1")], {})  # With a key, this starts a new keyring.
            with pytest.raises(StoreUnavailable, match="are gone"):
                list(store.dump())
            assert (store.count("notes"), store.count(DAMAGED.name)) == (3, 0)


def test_a_full_store_with_a_damaged_record_can_be_backed_up(keyed, monkeypatch):
    def refuse(*arguments):
        raise StoreFull

    damage(keyed, "notes", "1")
    monkeypatch.setattr(keyed._backend, "commit", refuse)
    assert sorted(each.bucket for each in keyed.dump()) == ["damaged", "meta", "notes", "notes"]


def test_replacing_everything_is_whole_or_nothing(keyed):
    many = [Record("größe/x", f"{n:04}", f'"{"x" * 3000}"', n, 1e9) for n in range(1200)]

    def cut_off():
        yield from many
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        keyed.replace_all(cut_off())
    assert sorted(each for each in keyed.dump() if each.bucket != "meta") == NOTES
    keyed.replace_all(many)
    assert sorted(keyed.dump()) == many and keyed.due("notes", 9, 9) == []
    assert keyed.purge(3e9, 5000) == len(many) and list(keyed.dump()) == []
