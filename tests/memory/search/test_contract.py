"""What both databases must do, through the engine."""

import base64
import random
import struct
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from memory.index import IndexUnavailable
from memory.search import Engine, Passage, Query, SearchUnavailable, open_database
from memory.search import database as tables

DAY = 86_400


def said(item, text, source="general", *, by="Ada", at=None, **more):
    at = int(item) * DAY if at is None else at
    return Passage(source, str(item), text, at=at, author=by.lower(), name=by, **more)


def found(database, text, sources=("general",), embedder=None, **narrowed):
    return [hit.passage.item for hit in Engine(database, embedder).search(Query(text, **narrowed), sources)]


class Topics:
    """An embedder for which texts are alike if they are about the same one of a few topics."""

    name = "topics"
    about = ("car automobile", "dog puppy")

    def embed(self, texts, wait=None):
        rows = [[any(word in text for word in topic.split()) for topic in self.about] for text in texts]
        rows = [[*row, not any(row), *[-0.01] * 67] for row in rows]
        return [base64.b64encode(struct.pack("<70e", *row)).decode() for row in rows]


def embed_all(database, embedder):
    while Engine(database, embedder).embed_more(2):
        pass


def test_a_passage_comes_back_whole(database):
    passage = said(
        1, "We chose Postgres", title="Plans", thread="0", address="s", version="v", at=1.75e9 + 0.000123
    )
    database.put([passage])
    assert [hit.passage for hit in Engine(database).search(Query("postgres"), ["general"])] == [passage]


def test_rare_words_count_for_more_and_the_newer_wins_a_tie(database):
    database.put([said(1, "kafka"), said(2, "cluster"), said(3, "cluster"), said(4, "lunch")])
    assert found(database, "the kafka clusters") == ["1", "3", "2"]


def test_words_are_found_in_any_language_and_spelling(database):
    cases = [
        ("We deployed it", "deploying"),
        ("Die Datenbanken sind umgezogen", "Datenbank"),
        ("La migración terminó", "MIGRACION"),
        ("Мы перенесли базу", "базы"),
        ("数据库迁移到上海了", "迁移"),
        ("我的猫很好", "猫"),
        ("サーバーを再起動します", "ｻｰﾊﾞｰ"),
        ("데이터베이스를 옮겼습니다", "데이터베이스"),
        ("ฐานข้อมูลถูกย้ายแล้ว", "ย้าย"),
        ("डेटाबेस बदल गया", "डेटाबेस"),
        ("set maxPoolSize to 5", "pool"),
        ("set MAX_POOL_SIZE to 5", "max_pool_size"),
        ("written in C++", "c++"),
        ("ask IT", "IT"),
        ("what's foo-bar?", "what's \"foo-bar\" NEAR( * OR ' ; -- %s ?"),
        ("nul\0byte and half \ud83d an emoji", "byte\0 \ud83d"),
    ]
    for text, query in cases:
        database.put([said(1, text), said(2, "something else, in C, about it")])
        assert found(database, query) == ["1"], query


def test_other_sources_change_neither_hits_nor_scores(database):
    rng, embedder = random.Random(1), Topics()
    words = ["alpha", "beta", "gamma", "delta", "car", "dog"]

    def talk(source):
        return [said(n, " ".join(rng.sample(words, 2)), source, at=n) for n in range(1, 150)]

    def results():
        embed_all(database, embedder)
        hits = [Engine(database, embedder).search(Query(f"{word} beta"), ["general"]) for word in words]
        return [[(hit.passage, pytest.approx(hit.score)) for hit in each] for each in hits]

    database.put(talk("general")[:40])
    before = results()
    database.put(talk("private"))
    assert all(before) and results() == before
    assert found(database, "alpha", sources=[]) == found(database, "alpha", sources=["unknown"]) == []


def test_an_answer_is_found_through_its_question(database):
    database.put(
        [
            said(1, "Which queue do we take?", at=100),
            said(2, "Lunch?", at=101),
            said(3, "NATS it is", at=90 * DAY, thread="1"),
            said(4, "Agreed", at=91 * DAY, thread="1"),
            said(5, "Is the printer fixed?", at=100 * DAY),
            said(6, "Yes", at=100 * DAY + 5),
            said(7, "Good morning", at=101 * DAY),
        ]
    )
    assert found(database, "queue") == ["1", "3", "4"]
    assert found(database, "nats") == ["3", "4", "1"]
    assert found(database, "printer") == ["5", "6"]
    [nats] = database.find(item="3")
    assert [each.item for each in Engine(database).around([nats])[nats.id]] == ["1", "4"]


def test_a_documents_best_passage_beats_one_with_good_neighbours(database):
    texts = ["refund fails", "refund", "refund", "refund", "refund", "Ask finance."]
    database.put([Passage("docs", "pay.md", text, thread="pay.md") for text in texts])
    database.put([Passage("docs", f"{n}.md", "it fails", thread=f"{n}.md") for n in range(20)])
    hits = [hit.passage.text for hit in Engine(database).search(Query("refund fails"), ["docs"], 6)]
    assert (hits[0], hits[-1]) == ("refund fails", "Ask finance.")


def test_a_search_is_narrowed_by_author_and_period(database):
    database.put([said(1, "car", by="Ada Lovelace"), said(2, "car, Ada", by="Bob"), said(3, "car", by="Bob")])
    embed_all(database, embedder := Topics())
    assert found(database, "car", embedder=embedder, author="@ADA") == ["1"]
    assert found(database, "car", embedder=embedder, author="Ada Byron") == []
    assert found(database, "automobile", embedder=embedder, author="bob", until=3 * DAY) == ["2"]
    assert found(database, "", since=2 * DAY) == ["3", "2"]
    assert found(database, "what did Ada say of the car?")[0] == "1"


def test_meaning_finds_other_words_but_not_just_anything(database):
    embedder = Topics()
    database.put([said(1, "my car"), said(2, "my dog")])
    assert found(database, "automobile", embedder=embedder) == []
    embed_all(database, embedder)
    assert found(database, "automobile", embedder=embedder) == ["1"]
    assert found(database, "taxes", embedder=embedder) == []
    database.remove(item="1")
    database.put([said(3, "a new car")])
    embed_all(database, embedder)
    assert found(database, "automobile", embedder=embedder) == ["3"]


def test_vectors_of_another_embedder_are_made_again(database):
    database.put([said(1, "my car")])
    embed_all(database, Topics())
    other = Topics()
    other.name, other.about = "other", Topics.about[::-1]
    assert found(database, "puppy", embedder=other) == []
    embed_all(database, other)
    assert found(database, "automobile", embedder=other) == ["1"]


def test_words_work_while_the_embedder_is_away(database):
    class Away(Topics):
        def embed(self, texts, wait=None):
            raise IndexUnavailable

    database.put([said(1, "my car")])
    embed_all(database, Topics())
    assert found(database, "car", embedder=Away()) == ["1"]


def test_a_passage_erased_while_it_is_embedded_leaves_no_vector(database):
    class Slow(Topics):
        def embed(self, texts, wait=None):
            database.remove(author="ada")
            return super().embed(texts)

    database.put([said(1, "my car")])
    embed_all(database, Slow())
    with database.reading() as sql:
        assert [sql(f"SELECT * FROM search_{name}") for name in ("passages", "terms", "vectors")] == [[]] * 3


def test_an_item_is_replaced_whole_unless_it_is_unchanged(database):
    first = [said(1, "apple", version="a"), said(1, "pear", version="a")]
    database.put([*first, said(1, "apple", "other")])
    ids = [each.id for each in database.find("general")]
    database.put(first)
    assert [each.id for each in database.find("general")] == ids
    database.put([replace(first[0], text="plum", version="b")])
    assert (found(database, "apple pear"), found(database, "plum")) == ([], ["1"])
    assert found(database, "apple", ["other"]) == ["1"]
    assert database.versions("general") == {"1": "b"}
    assert database.source("general").size == 1


def test_removing_by_author_thread_age_and_source(database):
    database.put(
        [said(1, "x"), said(2, "x", by="Bob"), said(3, "x", thread="9"), said(4, "x"), said(5, "x", "b")]
    )
    database.note("b", "notes")
    assert database.remove(author="bob") == database.remove("general", thread="9") == 1
    assert database.remove("general", before=2 * DAY) == 1
    assert database.source("b").state == "notes"
    database.drop("b")
    assert database.scrub()
    assert found(database, "x", ["general", "b"]) == ["4"]
    assert list(database.sources()) == ["general"]


def test_a_failed_write_changes_nothing(database):
    database.put([said(1, "kept")])
    with pytest.raises(ZeroDivisionError), database.writing():
        database.remove(author="ada")
        assert database.find(author="ada") == []  # a write sees its own changes
        raise ZeroDivisionError
    assert found(database, "kept") == ["1"]


def test_an_erase_from_another_process_waits_for_a_write_under_way(database, where):
    with closing(open_database(where)) as other:
        erase = threading.Thread(target=other.remove, kwargs={"author": "ada"})
        with database.writing():
            erase.start()
            erase.join(0.05)
            database.put([said(1, "late")])
        erase.join()
    assert database.find(author="ada") == []


def test_an_older_format_is_emptied_and_a_newer_one_refused(database, where, monkeypatch):
    database.put([said(1, "x")])
    with monkeypatch.context() as patch:
        patch.setattr(tables, "FORMAT", tables.FORMAT + 1)
        with closing(open_database(where)) as upgraded:
            assert upgraded.sources() == {}
    with pytest.raises(SearchUnavailable, match="newer"):
        open_database(where)
