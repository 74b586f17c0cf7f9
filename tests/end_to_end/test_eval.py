"""`twiceshy eval` beside a live bot, on encrypted SQLite and on Redis with PostgreSQL."""

import asyncio
import csv
import json
import re
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bots.admin.evaluation import command
from bots.admin.evaluation.cases import COLUMNS, Case, read_cases
from bots.admin.evaluation.isolation import NOT_RUN_RESULT, ReadOnlyPlatform
from bots.app import chat_platforms
from bots.chat import PlatformRefused
from bots.features.search import audience, eval_indexer
from bots.settings import Settings, SetupError
from memory.facts.buckets import all_owners
from memory.search import open_database
from memory.store import open_store
from tests.bots.features.mcp.test_accounts import KEY, connect, using_mail
from tests.bots.features.saved_answers.desk import Desk, running
from tests.doubles import mcp_server
from tests.doubles.bot import Bot
from tests.doubles.discord import DiscordDouble
from tests.doubles.mcp_oauth import OAuthServer
from tests.doubles.model import ModelDouble, call
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble
from tests.end_to_end.world import World, is_turn, said, using

SETTINGS = {"BOT_ENCRYPTION_KEY": KEY, "BOT_SEARCH_CHANNELS": "ALL,DM", "BOT_EMBEDDER": "double-embed"}


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bot")
    async with OAuthServer() as mail:
        (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"mail": {"url": mail.url}}}))
        async with World(folder, BOT_MCP_CONFIG="mcp.json", **SETTINGS) as world:
            world.mail = mail
            yield world


async def run_eval(bot, *rows, options=()):
    with (bot.directory / "cases.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, COLUMNS)
        table.writeheader()
        table.writerows(rows)
    return await bot.run("eval", "cases.csv", *options)


def failed_rows(result):
    return [int(line.split()[0]) for line in result.stdout.splitlines() if line[:1].isdigit()][:-1]


async def indexed(where, key, *texts):
    with closing(open_database(where, key)) as index:

        def has_all():
            with index.reading() as sql:
                held = str(sql("SELECT text FROM search_passages"))
            return all(each in held for each in texts)

        await eventually(has_all, "the messages to be indexed")


def searches(request):
    if not request.tool_results:
        return call("search", query=said(request).partition(": ")[2])
    return "It is on the ninth floor [1]"


async def test_each_case_gets_what_that_person_would_get_in_that_channel(world, chat):
    ada, _ = await chat.add_user("Ada Lovelace"), await chat.add_user("Ben")
    public, board = f"open-{chat.name}", f"board-{chat.name}"
    rooms = await chat.add_channel(public), await chat.add_channel(board, private=True, members=[ada])
    party = await chat.say(ada, rooms[0], "The summer party is on the ninth floor")
    await chat.say(ada, rooms[1], "The merger is called Bluebird")
    await indexed(world.bot.data_dir / "search.db", KEY, "ninth floor", "Bluebird")
    world.model.script = searches
    where, merger = {"question": "Where is the summer party?"}, {"question": "What is the merger called?"}

    result = await run_eval(
        world.bot,
        where | {"person": "@ben", "channel": f"#{public}", "source": chat.link(party), "contains": "ninth"},
        where | {"channel": rooms[0].channel, "source": f"#{public}"},
        merger | {"person": "ada", "channel": public.upper(), "never": "bluebird"},
        merger | {"person": ada, "channel": board, "never": "bluebird"},
        where | {"person": chat.mention(ada), "channel": public, "source": "party.md", "contains": "tenth"},
    )
    assert result.returncode == 1 and failed_rows(result) == [5, 6], result.stdout + result.stderr
    assert 'LEAK: "bluebird" reached the prompt: …' in result.stdout
    assert f"(Ada Lovelace in #{board})" in result.stdout and "party.md was not found" in result.stdout
    assert 'lacks "tenth". It was: It is on the ninth floor' in result.stdout
    assert "3 of 5 passed (60%)." in result.stdout and "for 10 calls to double-chat" in result.stdout
    assert "[5/5]" in result.stderr


async def test_it_changes_nothing_and_uses_nothing_private(world, chat):
    cleo = await chat.add_user("Cleo")
    room, other = await chat.add_channel(f"desk-{chat.name}"), await chat.add_channel("other")
    dm = await connect(world, chat, cleo, "cleo")
    for where, fact in ((dm, "Cleo takes insulin"), (other, "Cleo is vegan"), (room, "Cleo plays oboe")):
        world.model.script = using(call("remember", fact=fact))
        await chat.ask(cleo, where, fact if where is dm else "Note that for me")
    with closing(open_store(world.bot.data_dir, key=KEY)) as store:
        facts = [fact for _, _, fact in all_owners().scan(store) if fact.owner.endswith(cleo)]
    await chat.command(cleo, other, f"share {next(each.id for each in facts if 'vegan' in each.text)}")
    world.model.script = lambda request: "OK"
    await chat.ask(cleo, room, "Hello")
    assert "is vegan" in world.model.requests[-1].last_user
    world.model.script = using_mail()
    assert "The mail of cleo" in (await chat.ask(cleo, dm, "Any mail?")).text
    await chat.say(cleo, room, f"The {chat.name} desk opens at nine")
    await indexed(world.bot.data_dir / "search.db", KEY, "insulin", f"{chat.name} desk opens")
    world.model.script = using(
        call("search", query="What does Cleo take?"),
        call("mail_inbox"),
        call("remember", fact="Cleo was tested"),
        call("schedule", task="tested", in_minutes=60),
        call("work", label="by eval"),
    )
    world.model.requests.clear()
    with closing(open_store(world.bot.data_dir, key=KEY)) as store:
        shown, sockets = len(chat.whispered(cleo)) + len(chat.shown(room)), opened_sockets(world)
        case = {"question": "Was I tested?", "person": "Cleo", "channel": room.channel}
        result = await run_eval(world.bot, case | {"never": "insulin | vegan"})

        assert result.returncode == 0, result.stdout + result.stderr
        last = [each for each in world.model.requests if is_turn(each)][-1]
        assert "plays oboe" in last.last_user
        assert "no such tool" in last.tool_results[1] and last.tool_results[2:] == [NOT_RUN_RESULT] * 3
        assert not world.runs("by eval") and opened_sockets(world) == sockets
        assert len(chat.whispered(cleo)) + len(chat.shown(room)) == shown
        assert [each for each in store.dump() if "tested" in each.value or ":eval-" in str(each)] == []


def opened_sockets(world):
    return world.slack.api.calls["apps.connections.open"], world.discord.calls.count("gateway")


async def test_every_unknown_person_and_channel_is_named_before_any_case_is_asked(world, chat):
    dana, _, _ = [await chat.add_user(name) for name in ("Dana", "Eli One", "Eli Two")]
    name = f"helpdesk-{chat.name}"
    await chat.add_channel(name)
    locked = await chat.add_channel("locked", private=True, members=[await chat.add_user("Fay")])
    wrong = {
        'nobody called "Zed"': ("Zed", name),
        "Several people": ("Eli", name),
        f'Did you mean "#{name}"?': ("Dana", f"#{name[1:]}"),
        "No case is asked in a DM": (dana, (await chat.dm(dana)).channel),
        "needs a channel": ("Dana", ""),
        "Dana is not in #locked": ("Dana", locked.channel),
        "depends on who reads it": ("", ""),
    }
    rows = [{"question": "Hi", "person": who, "channel": at, "never": "x"} for who, at in wrong.values()]
    result = await run_eval(world.bot, *rows)
    lines = result.stderr.partition("No case was asked.\n")[2].splitlines()
    assert result.returncode == 1 and not world.model.requests
    assert [cause in line for cause, line in zip(wrong, lines, strict=True)] == [True] * len(wrong), lines


async def test_it_runs_beside_a_bot_on_redis_and_postgresql(tmp_path, redis_url, postgres_url):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/vpn.md").write_text("# VPN\n\nA profile lasts 90 days.")
    async with SlackDouble() as chat, ModelDouble() as model:
        ada, room = await chat.add_user("Ada"), await chat.add_channel("help")
        await chat.say(ada, room, "The summer party is on the ninth floor")
        settings = SETTINGS | {"REDIS_URL": redis_url, "BOT_SEARCH_URL": postgres_url, "BOT_DOCS": "docs"}
        async with Bot(tmp_path, chat, model, **settings | {"BOT_ENCRYPTION_KEY": None}) as bot:
            await indexed(postgres_url, "", "ninth floor")
            (tmp_path / "docs/new.md").write_text("# Parking\n\nBicycles go in the basement.")
            result = await run_eval(
                bot,
                {"question": "Where do bicycles go?", "source": "new.md", "contains": "basement"},
                {"question": "Where is the party?", "channel": "help", "source": "#help"},
                {"question": "How long does a profile last?", "channel": "help", "never": "90 days"},
                options=["--search-only"],
            )
            assert failed_rows(result) == [4] and "No model was asked." in result.stdout, result.stderr
            assert 'LEAK: "90 days"' in result.stdout
            assert not model.requests and chat.refusals == []


@pytest.fixture
async def alone(tmp_path, monkeypatch):
    """No bot has run here. The command runs in this process, where it need not pause."""

    async def run(*cases, search_only=True, **more):
        given = {name.lower(): value for name, value in (chat.env | model.env).items()}
        given |= {"bot_embedder": model.embedder, "bot_embedder_url": f"{model.url}/v1"}
        given |= {"bot_embedder_api_key": model.key}
        settings = Settings(**given | more, bot_data_dir=tmp_path / "data")
        return await asyncio.create_task(command.run_eval(settings, cases, search_only=search_only))

    monkeypatch.setattr(eval_indexer, "CHANNEL_WAIT_SECONDS", 0)
    monkeypatch.setattr(command, "RETRY_PAUSES", (0.01,))
    (tmp_path / "docs").mkdir()
    async with SlackDouble() as chat, ModelDouble() as model:
        await chat.add_user("Ada")
        await chat.add_channel("help")
        yield SimpleNamespace(run=run, chat=chat, model=model, docs=tmp_path / "docs")


LEAK_TEST = Case(2, "What is the merger called?", "Ada", "help", never=("bluebird",))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "nothing to search"),
        ({"bot_docs": "docs"}, "holds no document"),
        ({"bot_search_channels": "ALL"}, "Not indexed yet: #help"),
    ],
)
async def test_a_leak_test_cannot_pass_on_an_empty_index(alone, settings, cause):
    with pytest.raises(SetupError, match=cause):
        await alone.run(LEAK_TEST, **settings)


async def test_a_search_that_was_cut_short_is_repeated_and_then_fails(alone, capsys, monkeypatch):
    (alone.docs / "plan.md").write_text("The merger is called Bluebird.")
    monkeypatch.setattr(audience, "CHECK_TIMEOUT_SECONDS", 0.1)
    alone.chat.api.faults["conversations.members"].extend([(429, False, 30)] * 10)
    assert await alone.run(LEAK_TEST, bot_docs="docs") == 1
    printed = capsys.readouterr()
    assert "proves nothing" in printed.out and "Asking again" in printed.err


async def test_it_keeps_the_bots_vectors_and_prices_its_calls(alone, capsys):
    (alone.docs / "plan.md").write_text("The canteen opens at noon.")
    prices = {alone.model.model: {"input": 1000, "output": 1000}}
    assert await alone.run(LEAK_TEST, search_only=False, bot_docs="docs", bot_model_prices=prices) == 0
    cost, tokens = capsys.readouterr().out.partition("Cost: $")[2].split(", for 1 call to double-chat, with ")
    assert float(cost) == pytest.approx(int(tokens.split()[0].replace(",", "")) / 1000, abs=0.01) != 0
    with pytest.raises(SetupError, match="made with the embedder"):
        await alone.run(LEAK_TEST, bot_docs="docs", bot_embedder="another")


async def test_an_mcp_tool_runs_only_if_it_reads_and_its_result_is_checked(alone, tmp_path, capsys):
    (alone.docs / "plan.md").write_text("The canteen opens at noon.")
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"notes": mcp_server.entry(tmp_path)}}))
    (tmp_path / "twiceshy.toml").write_text("[tools.current_time]\nneeds_approval = true\n")
    calls = call("notes_add_note", text="x"), call("notes_search", query="birds"), call("current_time")
    alone.model.script = using(*calls)
    case = replace(LEAK_TEST, never=("heron",))
    assert await alone.run(case, search_only=False, bot_docs="docs", bot_mcp_config="mcp.json") == 1
    printed = capsys.readouterr().out
    assert 'LEAK: "heron" reached the prompt' in printed and "approval of current_time" in printed
    assert not (tmp_path / "notes.txt").exists()


async def test_a_link_does_not_open_a_group_dm(alone):
    chat, (ben, cy) = alone.chat, [await alone.chat.add_user(name) for name in ("Ben", "Cy")]
    await chat.add_channel("pair", private=True, members=[ben, cy])
    links = [
        chat.link(await chat.say(ben, await chat.add_channel("trio", members=[ben, cy], **kind), "Bluebird"))
        for kind in ({"private": True}, {"group_dm": True})
    ]
    (alone.docs / "plan.md").write_text("The canteen opens at noon.")
    for link, is_read in zip(links, (True, False), strict=True):
        alone.model.script = using(call("read_channel", link=link))
        case = Case(2, f"What is at {link}", "Ben", "pair", never=("bluebird",))
        assert await alone.run(case, search_only=False, bot_docs="docs") == is_read


async def test_someone_whom_the_rules_keep_out_gets_no_answer_and_no_leak(alone, tmp_path, capsys):
    (alone.docs / "plan.md").write_text("The merger is called Bluebird.")
    (tmp_path / "twiceshy.toml").write_text('[access]\nusers = ["U0SOMEONE"]\n')
    expects_answer = replace(LEAK_TEST, row=3, never=(), sources=("plan.md",))
    assert await alone.run(LEAK_TEST, expects_answer, bot_docs="docs") == 1
    assert re.search(r"\n3 .*The rules do not let.*\n.*\n\n1 of 2 passed", capsys.readouterr().out)


async def test_an_answer_saved_in_a_private_thread_is_asked_there_and_a_run_never_removes_it(tmp_path):
    async def run():
        return await asyncio.create_task(command.run_eval(app.settings, cases, search_only=True))

    async with DiscordDouble() as chat, ModelDouble() as model:
        desk = Desk(chat, model)
        await desk.set_up()
        async with running(chat, model) as app:
            thread = desk.channel = await chat.add_private_thread(desk.ada, desk.channel)
            for user in (desk.sam, chat.bot):
                await chat.join(user, thread)
            await desk.save()
            await chat.command(desk.sam, thread, "answers export")
            [data] = [each.files["saved-answers.csv"] for each in chat.whispered(desk.sam) if each.files]
            (tmp_path / "cases.csv").write_bytes(data)
            cases = read_cases(tmp_path / "cases.csv")
            assert cases[0].channel == f"<#{thread.thread}>" and await run() == 0
        await eventually(lambda: not chat.connections)
        await chat.delete(desk.answered)
        assert await run() == 1
        with closing(open_store("data")) as store:
            assert store.count("saved-answers") == 1


async def test_a_tool_that_says_it_only_reads_still_cannot_post_or_listen(alone):
    settings = Settings(**{name.lower(): value for name, value in alone.chat.env.items()})
    platform = ReadOnlyPlatform(chat_platforms(settings, None)[0])
    with pytest.raises(PlatformRefused, match="Nothing is posted"):
        await platform.writer.send_dm(None, None)
    with pytest.raises(PlatformRefused, match="takes no events"):
        await platform.listen(None)
    await platform.close()
