"""Which passage comes first, and when none does."""

import random
import subprocess
import sys

import pytest

from memory.index import Index
from memory.search import Engine, Passage, Query
from memory.search.meaning import language_of
from tests.memory.search.test_contract import Topics


def page(item, text, heading="", source="docs"):
    return Passage(source, item, text, f"{item} › {heading}", item, part=1, parts=1)


def ranked(engine, text):
    return [hit.passage for hit in engine.search(Query(text), engine.database.sources(), 20)]


def embedded(database, embedder):
    engine = Engine(database, embedder)
    while engine.embed_more():
        pass
    return engine


@pytest.fixture(scope="module")
def minilm():
    index = Index()
    index.embed(["loaded"])
    return index


@pytest.mark.parametrize(
    ("names", "queries"),
    [
        (["1.2.3", "1.3.2", "2.1.3", "3.2.1", "1.2.30", "11.2.3"], ["what changed in 1.2.3", "v1.2.3?"]),
        (["ERR-4031", "ERR-4013", "WARN-4031", "ERR-403"], ["ERR4031", "err_4031", "ERR 4031", "ERR-4031"]),
        (["ERR4031", "ERR4013", "WARN4031"], ["ERR-4031", "err 4031"]),
        (["10.0.1.2", "10.0.2.1", "10.1.0.2"], ["who has 10.0.1.2"]),
        (["E_CONN_RESET", "E_CONN_REFUSED", "ECONNABORTED"], ["ECONNRESET", "econnreset", "e-conn-reset"]),
        (["ECONNRESET", "ECONNREFUSED"], ["E_CONN_RESET"]),
        (["--dry-run", "--run", "--dry"], ["dryrun", "dryRun", "DRY_RUN", "dry run"]),
        (["dryrun", "--force"], ["--dry-run", "dry_run"]),
    ],
)
def test_a_version_or_code_finds_its_own_entry(database, names, queries):
    database.put([page("log.md", "Changed the limits.", name) for name in reversed(names)])
    for query in queries:
        assert ranked(Engine(database), query)[0].title == f"log.md › {names[0]}", query


@pytest.mark.parametrize(
    ("old", "current"),
    [
        ("v{}/jobs.md", "jobs.md"),
        ("1.{}/jobs.md", "1.11/jobs.md"),
        ("old/jobs-v{}.md", "latest/jobs.md"),
        ("jobs 20{:02}.md", "jobs 2026.md"),
    ],
)
def test_the_current_page_comes_before_its_old_copies(database, old, current):
    text = "A failed job is retried {} times, and is then moved to the dead letter queue."
    copies = [page(old.format(n), text.format("five"), "Retries") for n in range(1, 11)]
    database.put([page(current, text.format("eight"), "Retries"), *copies, page("a.md", "A job is a task.")])
    hits = ranked(Engine(database), "how often is a failed job retried?")
    assert [each.item for each in hits] == [current, "a.md", old.format(10)]


def test_a_named_version_and_pages_that_are_merely_alike_keep_their_place(database):
    text = "Everyone gets {} days of paid leave in a year."
    names = ("v2/leave.md", "v3/leave.md", "uk/holiday.md", "us/holiday.md")
    database.put([page(name, text.format(20 + n)) for n, name in enumerate(names)])
    assert ranked(Engine(database), "paid leave in v2")[0].item == "v2/leave.md"
    assert {each.item for each in ranked(Engine(database), "paid leave")[:3]} == set(names[1:])


@pytest.mark.parametrize("name", ["invoice-{}.xlsx", "issues/{}", "notes/2026-03-0{}.md"])
def test_numbered_documents_are_no_versions_of_each_other(database, name):
    text = "An order from {} for {} crates, to be paid by transfer within thirty days."
    names = [name.format(n) for n in range(1, 7)]
    database.put([page(each, text.format("Acme" if n < 3 else "Zorb", n)) for n, each in enumerate(names)])
    assert {each.item for each in ranked(Engine(database), "orders from Acme")[:3]} == set(names[:3])


def test_a_half_embedded_index_keeps_the_order_of_the_words(database):
    rng = random.Random(3)
    words = ["car", "dog", "wash", "price", "rent", "sell"]
    database.put([page(f"{n}.md", " ".join(rng.sample(words, 3))) for n in range(40)])
    engine = Engine(database, Topics())
    for left in (40, 30, 20, 10):
        assert engine.unembedded() == {"docs": left}
        by_words = ranked(Engine(database), "automobile wash price")
        assert ranked(engine, "automobile wash price")[: len(by_words)] == by_words
        engine.embed_more(10)
    assert engine.unembedded() == {}
    assert ranked(engine, "automobile wash price") != by_words


def test_words_decide_during_a_backlog_even_if_their_own_matches_are_embedded(database):
    database.put([page(f"{n}.md", text) for n, text in enumerate(["car wash", "dog wash price"])])
    engine, query = embedded(database, Topics()), Query("automobile wash price")
    by_meaning = engine.search(query, ["docs"])
    database.put([page(f"{n}.md", f"note {n}", source="new") for n in range(60)])
    assert engine.search(query, ["docs"]) == by_meaning
    assert engine.search(query, ["docs", "new"]) == Engine(database).search(query, ["docs", "new"])


def test_a_code_typed_with_a_space_beats_a_row_that_repeats_its_number(database):
    database.put([page("errors.md", "The token has expired.", f"ERR-{n}") for n in range(4020, 4040)])
    database.put([page(f"{n}.csv", f"{n},Person{n},flat {n}") for n in range(4020, 4040)])
    engine = Engine(database, Topics())
    for _ in range(3):  # None, half and all of the passages are embedded.
        for query in ("err 4031", "what is ERR #4031?"):
            assert ranked(engine, query)[0].title == "errors.md › ERR-4031"
        engine.embed_more(20)
    assert ranked(Engine(database), "flat 4031")[0].item == "4031.csv"


def test_a_question_that_the_documents_do_not_cover_finds_nothing(database, minilm):
    rows = "\n".join(f"{name},{n * 7},gold" for n, name in enumerate(["Quillon", "Zorbex", "Marrow"] * 9))
    database.put(
        [
            page("backup.md", "Snapshots are taken every night, and are kept for thirty days."),
            page("codes.md", "ERR-4031: the token has expired. ERR-4032: the scope is missing."),
            page("accounts.csv", f"customer,seats,plan\n{rows}"),
        ]
    )
    engine = embedded(database, minilm)
    assert ranked(Engine(database), "which song did she sing last night at the wedding?")
    assert not ranked(engine, "which song did she sing last night at the wedding?")
    for query, item in [
        ("how long do we retain backups?", "backup.md"),
        ("my aunt saw ERR4031 while booking a holiday flight yesterday", "codes.md"),
        ("how many seats has Zorbex", "accounts.csv"),
    ]:
        assert ranked(engine, query)[0].item == item


def test_an_embedder_is_not_asked_in_a_language_that_it_does_not_know(database, minilm):
    texts = [
        "数据库每天晚上备份一次",
        "备份保存三十天",
        "年假是二十天",
        "Die Sicherung läuft in der Nacht und wird geprüft",
        "Kubernetes restarts a pod that fails.",
    ]
    database.put([page(f"{n}.md", text) for n, text in enumerate(texts)])
    engine = embedded(database, minilm)
    for query in ("备份保存多久", "Wann läuft eigentlich unsere tägliche Sicherung?", "Kubernetes ne için?"):
        assert engine.search(Query(query), ["docs"]) == Engine(database).search(Query(query), ["docs"]) != []


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("ray serve autoscaling", "ENGLISH"),
        ("I've hit 5 requests per second on example.com", "ENGLISH"),
        ("Where is José's café?", "ENGLISH"),
        ("¿Dónde está la copia?", "LATIN"),
        ("¿Cómo financiaba Tesla su trabajo?", "LATIN"),
        ("Was steht auf Seite drei?", "LATIN"),
        ("Kuka omistaa maksupalvelun ja sen tietokannan?", "LATIN"),
        ("Hat jemand Zugriff?", "LATIN"),
        ("vpn setup guide anywhere?", "ENGLISH"),
        ("Docker on Windows: do I need WSL too?", "ENGLISH"),
        ("office address Zürich", "ENGLISH"),
        ("如何重启 kubernetes 集群", "CJK"),
        ("Как перезапустить nginx?", "CYRILLIC"),
    ],
)
def test_a_texts_language(text, language):
    assert language_of(text) == language


def test_searching_passages_or_tools_loads_neither_mem0_nor_a_files_parser():
    script = (
        "import sys, bots.features.search.wiring; from memory.index import Index;"
        "from bots.tools.ranking import Ranker; from types import SimpleNamespace as Tool;"
        "assert Ranker(Index()).rank('car', [Tool(name='automobile', description='', args={})]);"
        "heavy = 'fastembed', 'mem0', 'qdrant_client', 'lxml', 'turbohtml';"
        "print([name for name in heavy if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['fastembed']\n"
