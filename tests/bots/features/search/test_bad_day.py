"""The bot answers while its index is away or damaged, and searches again afterwards."""

import json
from contextlib import closing

import pytest

from bots.documents.contents import ReaderBroken
from bots.features.search import source_reader, startup
from bots.features.search.doctor import check_search
from bots.features.search.location import known_server, local_file
from bots.features.search.privacy import IndexPrivacy
from bots.findings import Doubt
from memory.search import IndexLost, Passage, ServerAway, open_database, postgres_connection
from tests.doubles.bot import Bot
from tests.doubles.model import ModelDouble, call
from tests.doubles.redis_server import free_port
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble
from tests.end_to_end.test_operations import get
from tests.end_to_end.world import using
from tests.memory.search.test_files_and_servers import DAMAGES, filled

AWAY_NOTE = "I could not search just now"


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "fruit.md").write_text("Order the fruit on Mondays.")
    return tmp_path / "docs"


async def test_it_starts_without_the_server_says_so_and_refills_it_when_its_tables_are_gone(
    tmp_path, docs, postgres_server, postgres_url
):
    async def answer():
        person = await chat.add_user("Ben")
        return (await chat.ask(person, await chat.dm(person), "What about fruit?")).text

    async def finds_both():
        text = await answer()
        return "kumquat" in text and "Mondays" in text and AWAY_NOTE not in text

    async def readiness():
        status, body = await get(port, "/readyz")
        return status, json.loads(body)["search"]

    port = free_port()
    async with SlackDouble() as chat, ModelDouble(using(call("search", query="fruit"))) as model:
        await chat.say(await chat.add_user("Ada"), await chat.add_channel("all"), "My fruit is the kumquat")
        settings = {"BOT_DOCS": docs, "BOT_SEARCH_CHANNELS": "all", "BOT_SEARCH_URL": postgres_url}
        settings |= {"BOT_EMBEDDER_URL": f"{model.url}/v1", "BOT_EMBEDDER": model.embedder}
        bot = Bot(tmp_path, chat, model, PORT=port, BOT_HOST="127.0.0.1", **settings)
        bot.env["BOT_EMBEDDER_API_KEY"] = model.key
        postgres_server.stop()
        try:
            await bot.start()
            away = await answer(), await readiness()
        finally:
            postgres_server.start()
        try:
            assert AWAY_NOTE in away[0] and away[1] == (503, False)
            await eventually(finds_both)
            assert await readiness() == (200, True)
            with closing(open_database(postgres_url)) as database, database.writing() as sql:
                sql("DROP TABLE search_meta, search_sources, search_passages, search_terms, search_vectors")
            await eventually(finds_both)
        finally:
            await bot.__aexit__()


async def test_only_one_call_waits_for_a_frozen_server(open_core, postgres_server, postgres_url, monkeypatch):
    library = open_core(bot_search_url=postgres_url).library
    monkeypatch.setattr(postgres_connection, "STATEMENT_SECONDS", 0.2)

    def meet_the_freeze(engine):
        with engine.database.writing(), postgres_server.frozen():
            engine.database.sources()

    with monkeypatch.context() as patch:
        patch.setattr(library, "_probe_until_back", lambda: None)
        with pytest.raises(ServerAway):
            await library.read(meet_the_freeze)
        with pytest.raises(ServerAway):
            await library.read(lambda engine: pytest.fail("it asked the server"))
    library._probe_until_back()
    assert await library.is_usable()


async def test_the_probe_outlives_an_unexpected_error(open_core, monkeypatch):
    library, errors = open_core().library, [ValueError()]

    def ping(engine):
        if errors:
            raise errors.pop()

    def meet_the_outage(engine):
        raise ServerAway("it is down")

    monkeypatch.setattr("bots.features.search.library._ping", ping)
    monkeypatch.setattr("bots.features.search.library.PROBE_PAUSE_SECONDS", 0)
    with pytest.raises(ServerAway):
        await library.read(meet_the_outage)
    await eventually(library.is_usable)
    assert not errors


async def test_a_url_that_was_never_reached_is_not_required_later(open_core):
    core = open_core(bot_search_channels="all", bot_search_url=f"postgresql://127.0.0.1:{free_port()}/typo")
    startup.start(core, core.library, [], listens=True, works=True)
    assert known_server(core.store) is None


@pytest.mark.parametrize("part", DAMAGES)
async def test_an_erase_gets_past_a_damaged_file(open_core, part):
    core = open_core(bot_search_channels="all")
    file = local_file(core.settings)
    file.write_bytes(DAMAGES[part](filled(file)))
    await IndexPrivacy(core, core.library).remove_person("a1")
    assert b"fruit" not in file.read_bytes()
    await core.library.write(lambda database: database.put([Passage("c", "1", "kept")]))


@pytest.mark.parametrize("part", DAMAGES)
def test_doctor_finds_a_damaged_file(open_core, part):
    settings = open_core(bot_search_channels="all").settings
    file = local_file(settings)
    file.write_bytes(DAMAGES[part](filled(file)))
    with pytest.raises(Doubt, match="damaged"):
        check_search(settings)
    assert check_search(settings).startswith("0 passages")


async def test_an_index_that_is_lost_during_a_pass_is_filled_whole(indexed, docs, monkeypatch):
    (docs / "more.md").write_text("More.")
    monkeypatch.setattr(source_reader, "BATCH_DOCUMENTS", 1)
    reading = indexed(str(docs))
    library, read_pieces = reading.core.library, source_reader.pieces_of
    library.on_loss = reading.reader.start_over
    names = []

    async def lose_before_the_second(name, *arguments, **options):
        names.append(name)
        if len(names) == 2:
            local_file(reading.core.settings).unlink()
            with pytest.raises(IndexLost):
                library.use(lambda engine: engine.database.sources())
        return await read_pieces(name, *arguments, **options)

    monkeypatch.setattr(source_reader, "pieces_of", lose_before_the_second)
    await reading.reader.step()
    assert reading.reader.is_behind
    reading.database = library.engine.database
    assert (await reading.refresh()).keys() == {"fruit.md", "more.md"}


async def test_a_broken_reader_costs_no_document_and_the_next_start_reads_it(indexed, docs, monkeypatch):
    async def broken(*_, **__):
        raise ReaderBroken("ImportError")

    (docs / "more.md").write_text("More.")
    reading = indexed(str(docs))
    before = await reading.refresh()
    (docs / "fruit.md").write_text("Order it on Fridays.")
    with monkeypatch.context() as patch:
        patch.setattr(source_reader, "pieces_of", broken)
        assert await reading.refresh() == before and "is broken (ImportError)" in reading.status()
    reading.restart()
    assert "Fridays" in (await reading.refresh())["fruit.md"] and "broken" not in reading.status()
