"""What is particular to each database."""

import random
from contextlib import ExitStack, closing

import numpy as np
import psycopg
import pytest

from memory.search import (
    Engine,
    IndexLost,
    Passage,
    Query,
    SearchUnavailable,
    ServerAway,
    open_database,
    postgres_connection,
)
from memory.search.sqlite import MAX_WIPED_SINGLY
from tests.doubles.postgres_server import PASSWORD


def on_disk(path):
    return b"".join(file.read_bytes() for file in path.parent.glob("search.db*"))


@pytest.mark.parametrize("count", [5, MAX_WIPED_SINGLY + 1])
def test_an_erase_leaves_no_byte_of_words_name_or_vector(tmp_path, count):
    rng, path = random.Random(count), tmp_path / "search.db"
    secrets = ["".join(rng.choices("0123456789", k=24)) for _ in range(count)]
    vector = np.arange(1, 65, dtype=np.int8)
    with closing(open_database(path)) as database:
        for n, secret in enumerate(secrets):
            others = Passage("c", f"b{n}", f"filler {rng.random()}", author="bob")
            database.put([Passage("c", f"a{n}", secret, author="key-of-zq", name="Zqxjkvw"), others])
        database.unembedded("any", 1)
        database.put_vectors("any", {each.id: vector for each in database.find(author="key-of-zq")})
        # The word index keeps only the end in which a word differs from the one before it.
        traces = [*(each[8:].encode() for each in secrets), b"qxjkvw", b"key-of-zq", vector.tobytes()]
        before = on_disk(path)
        assert all(trace in before for trace in traces)

        database.remove(author="key-of-zq")
        assert database.scrub()

        after = on_disk(path)
        assert [trace for trace in traces if trace in after] == []
        assert Engine(database).search(Query("filler"), ["c"])


def test_a_key_hides_the_words_and_another_key_starts_afresh(tmp_path, capfd):
    path, key = tmp_path / "search.db", 'it\'s a "key" of 16+'
    with closing(open_database(path, key)) as database:
        database.put([Passage("c", "1", "aubergine")])
        assert b"aubergin" not in on_disk(path)
        assert database.scrub()
    with closing(open_database(path, key)) as database:
        assert Engine(database).search(Query("aubergine"), ["c"])
    with closing(open_database(path)) as database:
        assert database.sources() == {}
    assert path.stat().st_mode & 0o077 == 0
    assert "sqlcipher" not in capfd.readouterr().err


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SearchUnavailable, match=r"search\.db"):
        open_database(tmp_path / "file" / "search.db")


def test_a_wrong_password_or_url_is_named_without_the_password(postgres_url):
    with pytest.raises(SearchUnavailable, match="password authentication failed") as refused:
        open_database(postgres_url.replace(PASSWORD, "wrong-secret"))
    with pytest.raises(SearchUnavailable, match="no PostgreSQL URL") as unreadable:
        open_database("wrong-secret")
    assert not isinstance(refused.value, ServerAway)
    assert "wrong-secret" not in f"{refused.value} {unreadable.value}"


@pytest.mark.parametrize(
    "query", ["pgbouncer=true", "pgbouncer=true&connection_limit=1&sslmode=disable", "schema=public"]
)
def test_a_hosts_options_for_other_clients_are_left_out(postgres_url, query):
    with closing(open_database(f"{postgres_url}&{query}")) as database:
        assert database.sources() == {}


def test_other_options_still_hold_and_an_unknown_one_is_named(postgres_url):
    with pytest.raises(SearchUnavailable, match="SSL"):
        open_database(f"{postgres_url}&pgbouncer=true&sslmode=require")
    with pytest.raises(SearchUnavailable, match="no option sslaccept"):
        open_database(f"{postgres_url}&sslaccept=strict")


def test_it_carries_on_after_a_restart_of_postgres(postgres_server, postgres_url):
    with closing(open_database(postgres_url)) as database:
        database.put([Passage("c", "1", "kept")])
        postgres_server.stop()
        postgres_server.start()
        assert Engine(database).search(Query("kept"), ["c"])


def filled(path, key=""):
    with closing(open_database(path, key)) as database:
        database.put(Passage("c", str(n), f"fruit {n**9} " * 20, author=f"a{n % 5}") for n in range(200))
    return path.read_bytes()


DAMAGES = {
    "head": lambda data: bytes(60) + data[60:],
    "middle": lambda data: data[: len(data) // 2] + b"\xff" * 9000 + data[len(data) // 2 + 9000 :],
    "end": lambda data: data[: len(data) // 2],
}


@pytest.mark.parametrize("key", ["", "key"])
@pytest.mark.parametrize("part", DAMAGES)
def test_a_damaged_file_is_found_and_replaced(tmp_path, part, key):
    path = tmp_path / "odd #name?" / "search.db"
    path.write_bytes(DAMAGES[part](filled(path, key)))
    with closing(open_database(path, key)) as database:
        if not database.was_damaged:
            with pytest.raises(IndexLost, match="damaged"):
                database.verify()
    with closing(open_database(path, key)) as database:
        database.verify()
        assert database.sources() == {}


def test_a_process_notices_that_another_has_replaced_the_file_and_spares_the_new_one(tmp_path):
    path = tmp_path / "search.db"
    path.write_bytes(DAMAGES["middle"](filled(path)))
    with closing(open_database(path)) as bot, closing(open_database(path)) as command:
        with pytest.raises(IndexLost):
            command.remove(author="a1")
            command.scrub()
        with closing(open_database(path)) as new:
            new.put([Passage("c", "1", "kept")])
            with pytest.raises(IndexLost):
                bot.sources()
            bot.close()
            with closing(open_database(path)) as later:
                assert [each.text for each in later.find("c")] == ["kept"]


def test_a_frozen_server_is_given_up_on_and_used_again_when_it_wakes(
    postgres_server, postgres_url, monkeypatch
):
    monkeypatch.setattr(postgres_connection, "STATEMENT_SECONDS", 0.5)
    with closing(open_database(postgres_url)) as database:
        with ExitStack() as thaw, pytest.raises(ServerAway, match="no answer"), database.writing():
            thaw.enter_context(postgres_server.frozen())
            database.put([Passage("c", "1", "lost")])
        monkeypatch.undo()
        database.put([Passage("c", "2", "kept")])
        assert [each.text for each in database.find("c")] == ["kept"]


@pytest.mark.parametrize("is_copying", [False, True])
def test_a_dead_writer_holds_up_no_reader_and_loses_its_lock(postgres_url, monkeypatch, is_copying):
    monkeypatch.setattr(postgres_connection, "LOCK_TRY_SECONDS", 0.1)
    open_database(postgres_url).close()
    with closing(psycopg.connect(postgres_url)) as dead:
        dead.execute("SELECT pg_advisory_xact_lock(%s)", [postgres_connection.WRITE_LOCK_ID])
        if is_copying:
            dead.pgconn.exec_(b"COPY search_terms FROM STDIN")
        with closing(open_database(postgres_url)) as database:
            assert database.sources() == {}
            with pytest.raises(SearchUnavailable, match="another process is writing"):
                database.put([Passage("c", "1", "kept")])
            monkeypatch.setattr(postgres_connection, "ABANDONED_SECONDS", 0.1)
            database.put([Passage("c", "1", "kept")])
            assert database.find("c")
