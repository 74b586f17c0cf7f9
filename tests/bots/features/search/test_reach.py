"""No set-up, outage or change of settings puts a person's words out of the reach of erase."""

import time
from contextlib import closing
from dataclasses import replace

import pytest

from bots.chat import Place
from bots.features import search
from bots.features.saved_answers import AnswerFinder
from bots.features.search.doctor import check_search
from bots.features.search.location import forget_server, local_file
from bots.features.search.places import PlaceState
from bots.features.search.privacy import REMOVE_PERSON_JOB, IndexPrivacy
from bots.features.search.startup import drop_unwanted_sources, start
from bots.findings import Doubt
from bots.jobs.queue import UPKEEP, Job
from bots.settings import SetupError
from bots.tools.toolbox import Reserved
from bots.turns.feature import Role
from memory.search import Passage, open_database
from memory.store import StoreUnavailable

PLACE = Place("slack", "slack:T1:C1", "T1", "C1")
SAID = Passage(PLACE.audience, "1", "kumquat", at=time.time(), author="ada")


def fill(database, *passages):
    PlaceState(place=PLACE, horizon=0, heard_at=0).save(database)
    database.put(passages or [SAID])


def begin(core, listens=True, works=True):
    start(core, core.library, [], listens, works)


def test_search_that_is_off_opens_nothing(open_core):
    core = open_core(bot_search_url="postgresql://127.0.0.1:1/never-asked")
    feature = search.feature(core, AnswerFinder(core))
    assert feature.tools == [Reserved("search"), Reserved("read_source")]
    assert not (feature.run or feature.listener or feature.start or feature.records)


def test_processes_that_would_each_have_an_index_are_refused(open_core, redis_url):
    with pytest.raises(SetupError, match="BOT_SEARCH_CHANNELS needs BOT_SEARCH_URL"):
        begin(open_core(redis_url=redis_url, bot_search_channels="all"))
    with pytest.raises(SetupError, match="Workers share"):
        begin(open_core(redis_url=redis_url, bot_docs="."), listens=False)
    begin(open_core(redis_url=redis_url, bot_docs="."))


async def test_a_process_that_lacks_the_server_neither_starts_nor_claims_to_erase(open_core, postgres_url):
    first = open_core(bot_search_channels="all", bot_search_url=postgres_url)
    begin(first)
    fill(first.library.engine.database)

    blind = open_core()
    with pytest.raises(SetupError, match="detach-index"):
        search.feature(blind, AnswerFinder(blind)).start(Role(listens=True, works=True))
    with pytest.raises(StoreUnavailable, match=r"PostgreSQL at 127\.0\.0\.1"):
        await IndexPrivacy(blind, blind.library).remove_person("ada")
    assert blind.store.transact(lambda tx: blind.jobs.is_scheduled(tx, Job(UPKEEP, REMOVE_PERSON_JOB, "ada")))

    forget_server(blind.store)
    assert search.feature(blind, AnswerFinder(blind)).start is None


async def test_erase_reaches_the_server_and_a_file_from_before(open_core, postgres_url):
    core = open_core(bot_search_channels="all", bot_search_url=postgres_url)
    with closing(open_database(local_file(core.settings))) as earlier:
        fill(earlier)
    fill(server := core.library.engine.database)
    personal = IndexPrivacy(core, core.library)
    assert len((await personal.export("ada"))["search_index"]) == 2

    assert await personal.remove_person("ada")

    assert b"kumquat" not in local_file(core.settings).read_bytes()
    with server.reading() as sql:
        assert sql("SELECT * FROM search_passages") + sql("SELECT * FROM search_terms") == []


async def test_a_channel_that_is_no_longer_named_leaves_the_index(open_core):
    for channels, left in (("c1", ["kumquat"]), ("C2", [])):
        core = open_core(bot_search_channels=channels)
        fill(database := core.library.engine.database)
        await drop_unwanted_sources(core, core.library, [])
        assert [each.text for each in database.find(author="ada")] == left


async def test_retention_takes_old_messages_but_no_documents(open_core):
    core = open_core(bot_retention_days=1)
    old = replace(SAID, item="0", at=time.time() - 2 * 86_400)
    fill(database := core.library.engine.database, SAID, old, replace(old, source="docs:x"))
    await IndexPrivacy(core, core.library).expire(time.time())
    assert [(each.source, each.item) for each in database.find(author="ada")] == [
        ("docs:x", "0"),
        (SAID.source, "1"),
    ]


def test_doctor_names_a_missing_or_empty_folder(open_core, tmp_path):
    settings = open_core(bot_docs="docs").settings
    with pytest.raises(SetupError, match="not a folder"):
        check_search(settings)
    (tmp_path / "docs").mkdir()
    with pytest.raises(Doubt, match="holds no document"):
        check_search(settings)
    (tmp_path / "docs" / "a.md").write_text("x")
    assert check_search(settings).startswith("docs: 1 to read")
