import json
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from memory import MemoryGatekeeper
from memory.store import (
    FORMAT_VERSION,
    META,
    Record,
    StoreUnavailable,
    WrongKey,
    base,
    migrations,
    open_store,
)
from memory.store.base import ENCRYPTED_PREFIX

KEY, NEW_KEY = "the first key of ours", "the second key of ours"
NOTES = [Record("notes", str(n), f'"quince {n}"', n, 2e9) for n in range(5)]


@pytest.fixture
def opened(store_options):
    with ExitStack() as stack:
        yield lambda key="", **more: stack.enter_context(
            closing(open_store(**store_options, key=key, **more))
        )


def raw(store):
    return sorted(store._backend.dump())


def notes(store):
    return sorted(store.dump("notes"))


def test_values_are_unreadable_and_never_alike(opened):
    store = opened(KEY)
    store.commit(NOTES, {})
    first = raw(store)
    store.commit(NOTES, {})
    assert notes(opened(KEY)) == NOTES
    assert "quince" not in str(first) and KEY not in str(first)
    assert {record.bucket for record in set(first) & set(raw(store))} == {"meta", "keyring"}
    assert (store.is_encrypted, store.needs_encrypting()) == (True, False)


@pytest.mark.parametrize(("key", "cause"), [("", "is encrypted"), (NEW_KEY, "is not the key")])
def test_a_missing_or_wrong_key_changes_nothing(opened, key, cause):
    (store := opened(KEY)).commit(NOTES, {})
    before = raw(store)
    with pytest.raises(WrongKey, match=cause):
        opened(key, old_key="not the old one either")
    assert raw(store) == before


def test_release_0_1_finds_a_format_that_it_refuses(opened):
    (store := opened(KEY)).commit(NOTES, {})
    store.encrypt_all()
    assert int(store._backend.get(META.name, "format")) == FORMAT_VERSION > 1


def test_a_value_cannot_be_moved_to_another_record(opened):
    (store := opened(KEY)).commit(NOTES, {})
    store._backend.commit([Record("notes", "1", store._backend.get("notes", "0"))], {})
    assert store.get("notes", "1") is None


def test_plain_data_works_with_a_key_and_reading_ties_it_to_none(opened):
    opened().commit(NOTES, {})
    stray = opened(NEW_KEY)
    stray.check_writes()
    assert notes(stray) == notes(opened()) == NOTES
    (store := opened(KEY)).commit([Record("notes", "0", '"pear"')], {("notes", "0"): NOTES[0].value})
    assert "pear" not in str(raw(store))
    assert list(store.read("notes").values()) == ['"pear"', *(note.value for note in NOTES[1:])]
    assert stray.is_encrypted and store.needs_encrypting()


@pytest.mark.parametrize("old_key", ["", KEY])
def test_encrypting_can_be_cut_off_after_any_commit(opened, old_key, monkeypatch, store_options):
    monkeypatch.setattr(base, "BATCH_RECORDS", 2)
    (first := opened(old_key)).commit(NOTES, {})
    old_values = [record.value for record in raw(first) if record.bucket != META.name]
    store = opened(NEW_KEY, old_key=old_key)
    commit, allowed = store._backend.commit, []
    monkeypatch.setattr(store._backend, "commit", lambda *args: allowed.pop() and commit(*args))
    for commits in range(10):
        allowed[:] = [True] * commits
        with suppress(IndexError):
            store.encrypt_all()
            break
        later = opened(NEW_KEY)
        assert notes(later) == NOTES and later.needs_encrypting()

    assert commits > 3 and notes(opened(NEW_KEY)) == NOTES and not store.needs_encrypting()
    assert (
        len({each.value.split(":")[1] for each in raw(store) if each.value.startswith(ENCRYPTED_PREFIX)}) == 1
    )
    left = json.dumps(raw(store)).encode()
    if store.is_embedded:
        left += b"".join(path.read_bytes() for path in Path(store_options["data_dir"]).iterdir())
    assert [value for value in ["quince", *old_values] if value.encode() in left] == []
    with pytest.raises(WrongKey):
        opened(old_key)


@pytest.mark.parametrize("old_key", ["", KEY])
def test_a_process_with_the_earlier_key_stops_and_one_with_the_new_key_follows(opened, old_key):
    (running := opened(old_key)).commit(NOTES, {})
    command, restarted = opened(NEW_KEY, old_key=old_key), opened(NEW_KEY)
    command.encrypt_all()
    for action in (
        lambda: running.get("notes", "0"),
        lambda: running.commit(NOTES, {}),
        running.check_writes,
    ):
        with pytest.raises(StoreUnavailable, match="Restart it"):
            action()
    assert restarted.commit(NOTES[:1], {("notes", "1"): NOTES[1].value})
    assert notes(command) == NOTES


def test_encrypting_keeps_a_due_time_that_was_moved_meanwhile(opened):
    opened().commit(NOTES, {})
    store = opened(KEY)
    records = notes(store)
    store.commit([moved := NOTES[0]._replace(due=99)], {})
    migrations.rewrite(store, records, lambda record: record)
    assert notes(store) == [moved, *NOTES[1:]]


def test_a_stand_alone_gatekeeper_takes_the_key_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("BOT_ENCRYPTION_KEY", KEY)
    with closing(MemoryGatekeeper(data_dir=tmp_path)) as gate:
        gate.record("find", {"name": "quince"}, False, "404: no quince")
        assert not gate.check("find", {"name": "quince"})[0]
        assert b"quince" not in b"".join(path.read_bytes() for path in tmp_path.glob("twiceshy.db*"))
    monkeypatch.delenv("BOT_ENCRYPTION_KEY")
    with pytest.raises(WrongKey, match="Set BOT_ENCRYPTION_KEY"):
        MemoryGatekeeper(data_dir=tmp_path)


@pytest.mark.parametrize("key", ["", KEY])
def test_a_flushed_redis_is_reported_once_and_what_follows_can_be_read(redis_url, redis_server, key, caplog):
    with closing(open_store(redis_url=redis_url, key=key)) as store:
        store.commit(NOTES, {})
        redis_server.client.flushall()
        for note in NOTES[:3]:
            assert store.commit([note], {})
    assert caplog.text.count("was emptied while in use") == 1
    with closing(open_store(redis_url=redis_url, key=key)) as store:
        assert notes(store) == NOTES[:3] and not store.needs_encrypting()
