"""Search over a folder and over channels, on both platforms."""

import asyncio
import json
import time
from contextlib import closing

import pytest
from aiohttp import web

from memory.search import open_database
from memory.store import open_store
from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.doubles.slack.workspace import BOT, TEAM
from tests.end_to_end.control import answer_with, approval_in
from tests.end_to_end.world import World, using

MONTH = 30 * 86_400
RULES = """
[access]
guests = true

[docs.runbooks]
url = "https://wiki.example.com/{{page}}"
servers = ["{slack}", "{discord}"]

[channels.{helpdesks[0].channel}]
search_first = true
answer_without_mention = true

[channels.{helpdesks[1].channel}]
search_first = true
answer_without_mention = true
"""


class Brake:
    """Holds back the later pages of one channel's history, after they have been made."""

    def __init__(self):
        self.channel, self.pages, self.released = "none", 0, asyncio.Event()

    @web.middleware
    async def middleware(self, request, handler):
        asked = f"{request.path_qs} {await request.text() if 'history' in request.path else ''}"
        response = await handler(request)
        if self.channel in asked and ("conversations.history" in asked or "/messages?" in asked):
            self.pages += 1
            if self.pages > 1:
                await self.released.wait()
        return response


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bot")
    world = World(directory, BOT_DOCS="runbooks", BOT_SEARCH_CHANNELS="all, dm", BOT_KEEP_TOOL_DETAILS=True)
    (directory / "runbooks").mkdir()
    (directory / "runbooks" / "disk full.md").write_text("# Disk full\n## Mitigation\nRotate the journal.")
    (directory / "runbooks" / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    world.helpdesks, world.decisions, world.brakes = {}, {}, {}
    for chat in (world.slack, world.discord):
        world.brakes[chat.name] = brake = Brake()
        chat.app.middlewares.append(brake.middleware)
        world.helpdesks[chat.name] = await chat.add_channel("helpdesk")
        cy, plans, then = await chat.add_user("Cy"), await chat.add_channel("plans"), time.time() - 5 * MONTH
        opening = await chat.say(cy, plans, "Which message broker do we take?", at=then)
        world.decisions[chat.name] = await chat.say(cy, opening.room, "NATS, it is decided.", at=then + 60)
        await chat.say(cy, plans, "An ancient broker was Corba.", at=time.time() - 13 * MONTH)
    helpdesks = list(world.helpdesks.values())
    (directory / "twiceshy.toml").write_text(
        RULES.format(slack=TEAM, discord=world.discord.guild, helpdesks=helpdesks)
    )
    async with world:
        world.index = open_database(world.bot.data_dir / "search.db")
        yield world
        world.index.close()


def holds(world, words):
    with world.index.reading() as sql:
        return bool(sql("SELECT 1 FROM search_passages WHERE text LIKE ?", f"%{words}%"))


async def indexed(world, words):
    await eventually(lambda: holds(world, words), f"{words!r} to be indexed")


async def removed(world, words):
    await eventually(lambda: not holds(world, words), f"{words!r} to leave the index")


async def search(world, chat, user, room, query, answer="Here.", **narrowed):
    """Returns what the model was shown. The answer stands in `world.answer`."""
    world.model.script = lambda request: (
        answer if request.tool_results else call("search", query=query, **narrowed)
    )
    world.answer = await chat.ask(user, room, "Could you look that up?")
    return world.model.requests[-1].tool_results[-1]


def number_of(words, result):
    return result[: result.index(words)].rpartition("\n[")[2].partition("]")[0]


def on_disk(world):
    # Closing any handle of a file gives up all this process's locks on it, so SQLite must let go first.
    world.index.close()
    data = b"".join(path.read_bytes() for path in world.bot.data_dir.glob("*.db*"))
    world.index = open_database(world.bot.data_dir / "search.db")
    return data


async def test_a_runbook_question_is_answered_with_a_link(world, chat, ada, channel):
    await indexed(world, "Rotate")
    result = await search(world, chat, ada, channel, "the disk is full", "Rotate it [1], as some say [7].")

    assert "[1] {document} runbooks/disk full.md › Disk full › Mitigation\n| Rotate the journal." in result
    assert "https://wiki.example.com/disk%20full" in world.answer.text
    assert "as some say." in world.answer.text and world.answer.text.endswith("Disk full")
    await chat.ask(ada, world.answer.room, "Thanks")
    assert "journal" not in world.model.requests[-2].text  # the hits lasted only for their turn

    sources = (await chat.command(ada, channel, "sources")).text
    assert "runbooks: 2 files" in sources and "broken.pdf" in sources and "#plans" in sources


async def test_a_decision_is_found_in_a_thread_from_months_ago(world, chat, ada, channel):
    decision = world.decisions[chat.name]
    await eventually(lambda: world.index.find(item=decision.id), "the old thread to be read")
    world.model.script = lambda request: (
        f"NATS [{number_of('NATS', request.tool_results[0])}]"
        if request.tool_results
        else call("search", query="message broker")
    )

    answer = await chat.ask(ada, channel, "What did we decide about the broker?")

    assert chat.link(decision).partition("?")[0] in answer.text and "Cy in #plans" in answer.text
    assert not holds(world, "Corba")  # older than a year
    assert "NATS" in await search(world, chat, ada, channel, "nats", channel="#Plans", author="cy")
    assert "NATS" not in await search(world, chat, ada, channel, "nats", since=time.strftime("%Y-%m-%d"))


async def test_a_private_channel_is_found_in_a_members_dm_and_nowhere_else(world, chat, ada, ben, channel):
    private = await chat.add_channel("board", private=True, members=[ada])
    await chat.say(ada, private, f"The takeover of Initech{chat.name} is on.")
    await indexed(world, f"Initech{chat.name}")

    async def finds(user, room):
        return "Initech" in await search(world, chat, user, room, "takeover")

    assert await finds(ada, await chat.dm(ada)) and await finds(ada, private)
    assert not await finds(ada, channel) and not await finds(ben, await chat.dm(ben))
    assert "board" not in (await chat.command(ada, channel, "sources")).text
    await chat.join(ben, private)
    await chat.leave(ada, private)
    await asyncio.sleep(2.1 * (chat.name == "discord"))  # for so long, its adapter trusts a look-up
    assert not await finds(ada, await chat.dm(ada))


async def test_a_group_dm_is_not_among_all_channels(world):
    chat = world.slack
    ada, ben = await chat.add_user("Ada"), await chat.add_user("Ben")
    await chat.say(
        ada, await chat.add_channel("trio", group_dm=True, members=[ada, ben]), "The tamarind plan"
    )
    await chat.say(ada, await chat.add_channel("kitchen"), "The rambutan plan")
    await indexed(world, "rambutan")
    assert not holds(world, "tamarind")


async def test_a_guest_shuts_a_room_out_of_other_channels_and_of_the_folder(world):
    chat = world.slack
    ada, guest = await chat.add_user("Ada"), await chat.add_user("Gus", guest=True)
    room = await chat.add_channel("agency", members=[guest])
    await indexed(world, "NATS")
    for user, where in ((ada, room), (guest, await chat.dm(guest))):
        assert "Nothing was found" in await search(world, chat, user, where, "NATS disk")


async def test_an_event_that_is_repeated_after_a_deletion_brings_nothing_back(world):
    chat = world.slack
    ada, room = await chat.add_user("Ada"), await chat.add_channel("gate")
    sent = await chat.say(ada, room, "The turnstile takes lychee")
    event = chat._find(sent)
    await chat.delete(sent)
    chat.workspace.announce(*event)
    await chat.settled()
    assert "lychee" not in await search(world, chat, ada, room, "turnstile")


async def test_what_was_deleted_while_the_bot_was_out_of_a_channel_is_not_quoted(world, monkeypatch):
    chat = world.slack
    ada, room, other = await chat.add_user("Ada"), await chat.add_channel("dock"), await chat.add_channel("x")
    sent = await chat.say(ada, room, "The crane takes guava")
    await indexed(world, "guava")
    assert "guava" in await search(world, chat, ada, other, "crane")
    with monkeypatch.context() as unheard:  # an app from the first manifest hears of no removal
        unheard.setattr(chat.events, "emit", lambda *event, **options: None)
        await chat.remove_bot(room)
        await chat.delete(sent)
    await chat.join(BOT, room)
    await chat.settled()
    assert "guava" not in await search(world, chat, ada, other, "crane")


async def test_a_forum_post_is_found_by_its_title_and_an_alert_by_its_card(world):
    chat = world.discord
    ada, room = await chat.add_user("Ada"), await chat.add_channel("alerts")
    post = await chat.say(ada, await chat.add_channel("help", kind="forum"), "Scanner jams")
    await chat.edit(post, "It happens daily")
    await chat.alert(room, "Scanner down", "since noon")
    await indexed(world, "happens daily")
    await indexed(world, "since noon")
    result = await search(world, chat, ada, room, "scanner")
    assert "Scanner jams\n| It happens daily" in result and "Alertmanager in #alerts" in result

    await chat.delete_thread(post.room)
    await removed(world, "happens daily")


async def test_an_edit_a_deletion_and_a_lost_channel_count_at_once(world, chat, ada, channel):
    other = await chat.add_channel("ops")
    sent = await chat.say(
        ada, other, "The kiosk code is tangerine", files={"kiosk.md": b"# Kiosk\nIt faces north."}
    )
    await indexed(world, "faces north")
    assert "kiosk.md › Kiosk\n| It faces north." in await search(world, chat, ada, channel, "kiosk")

    await chat.edit(sent, "The kiosk code is damson")
    await removed(world, "tangerine")
    result = await search(world, chat, ada, channel, "kiosk")
    assert "damson" in result and "faces north" in result

    await chat.delete(sent)
    await removed(world, "damson")
    assert "Nothing was found" in await search(world, chat, ada, channel, "kiosk")

    await chat.say(ada, other, "The kiosk is quince now")
    await indexed(world, "quince")
    await chat.remove_bot(other)
    assert "Nothing was found" in await search(world, chat, ada, channel, "kiosk")
    await removed(world, "quince")


async def test_an_erase_during_the_first_reading_leaves_no_byte(world, chat, ada, ben):
    brake, room, start = world.brakes[chat.name], await chat.add_channel("archive"), time.time() - MONTH
    brake.channel, brake.pages = room.channel, 0
    await chat.say(ben, room, f"oldest{chat.name}", at=start)
    for number in range(1, 230):
        await chat.say(
            ada if number % 10 == 0 else ben, room, "kumquat" if number % 10 == 0 else "hm", at=start + number
        )
    await chat.say(ben, room, "hello")
    await indexed(world, "kumquat")
    await eventually(lambda: brake.pages > 1, "the next page to be on its way")
    exported = await chat.command(ada, await chat.dm(ada), "export")
    [export] = (await eventually(lambda: [each for each in chat.whispered(ada) if each.files], "the export"))[
        0
    ].files.values()
    assert exported and {each["text"] for each in json.loads(export)["search_index"]} == {"kumquat"}
    assert b"kumquat" in on_disk(world)

    assert "Erased" in (await chat.command(ada, room, "erase confirm")).text
    assert b"umquat" not in on_disk(world)
    brake.released.set()
    await indexed(world, f"oldest{chat.name}")
    assert b"umquat" not in on_disk(world)


@pytest.mark.parametrize("how", ["erased", "deleted"])
async def test_a_turn_that_waits_for_approval_lets_go_of_what_is_removed(world, chat, ada, ben, channel, how):
    word = f"feijoa{how}{chat.name}"
    sent = await chat.say(ada, channel, f"The barn takes {word}")
    await indexed(world, word)
    world.model.script = using(call("read_channel"), call("search", query="barn"), call("deploy", label=ben))
    room = (await chat.say(ben, channel, "Go on", mention=True)).room
    request = await approval_in(chat, room)
    assert [word in each for each in world.model.requests[-1].tool_results] == [True, True]

    if how == "erased":
        await chat.command(ada, channel, "erase confirm")
        assert word.encode() not in on_disk(world)
    else:
        await chat.delete(sent)
        await removed(world, word)
    world.model.script = lambda request: "Finished."
    await chat.press(ben, request, "Approve")
    await answer_with(chat, room, "Finished.")
    assert word not in str(world.model.requests[-1].tool_results) and world.runs(ben) == 1


async def test_a_message_that_is_edited_into_a_command_leaves_the_index(world, chat, ada, channel):
    sent = await chat.say(ada, channel, "The garage takes pomelo")
    await indexed(world, "pomelo")
    await chat.edit(sent, "/memory help", mention=True)
    await removed(world, "pomelo")


async def test_own_talk_is_found_in_the_dm_until_it_is_cleared_or_memory_is_off(world, chat, ada, channel):
    dm = await chat.dm(ada)
    await chat.ask(ada, dm, "My locker is number persimmon")
    await indexed(world, "persimmon")
    assert "persimmon" in await search(world, chat, ada, dm, "locker")
    assert "persimmon" not in await search(world, chat, ada, channel, "locker")
    await chat.command(ada, dm, "clear")
    assert not holds(world, "persimmon")

    await chat.say(ada, channel, "medlar")
    await indexed(world, "medlar")
    await chat.command(ada, channel, "off")
    await chat.say(ada, channel, "another medlar")
    await chat.say(await chat.add_user("Di"), channel, f"later{chat.name}")
    await indexed(world, f"later{chat.name}")
    assert not holds(world, "medlar")


async def test_a_help_desk_searches_before_the_model_and_admits_finding_nothing(world, chat, ada):
    await indexed(world, "Rotate")
    world.model.script = lambda request: "Rotate it [1]."

    answer = await chat.ask(ada, world.helpdesks[chat.name], "My disk is full, what now?")
    assert "| Rotate the journal." in world.model.requests[0].last_user
    assert "wiki.example.com" in answer.text

    answer = await chat.ask(ada, world.helpdesks[chat.name], "Who won the world cup?")
    assert "Rotate it." in answer.text and "I found nothing" in answer.text
    with closing(open_store(world.bot.data_dir)) as store:  # on the list of what the docs lack
        await eventually(lambda: "world cup" in str(list(store.dump("open-questions"))), "the open question")


async def test_an_earlier_question_is_no_source_until_a_person_has_answered_it(
    world, chat, ada, ben, channel
):
    desk, animal = world.helpdesks[chat.name], f"tapir{chat.name}"
    world.model.script = lambda request: "I do not know."
    await chat.ask(ada, channel, f"where is the {animal} form")
    asked = await chat.say(ada, desk, f"{animal} allowance? thanks")
    await chat.finished(asked.room)
    await indexed(world, f"{animal} allowance")
    assert not holds(world, f"{animal} form")
    await chat.ask(ben, desk, animal)
    assert "allowance" not in world.model.requests[-1].last_user

    await chat.say(await chat.add_user("Di"), asked.room, f"Forty euros, says {chat.name}.")
    await indexed(world, f"says {chat.name}")
    await chat.ask(ben, desk, animal)
    assert "Forty euros" in world.model.requests[-1].last_user

    await chat.say(
        ada, desk, "For all", files={"faq.md": f"Is okapi{chat.name} paid? By the quarter.".encode()}
    )
    await indexed(world, f"okapi{chat.name}")
    await chat.ask(ben, desk, f"okapi{chat.name}")
    assert any("By the quarter" in each.last_user for each in world.model.requests if "Ben" in each.last_user)


async def test_what_changed_while_the_bot_was_down_is_not_quoted_and_erase_outlives_the_setting(world):
    chats, sent, then = (world.slack, world.discord), {}, time.time() - MONTH
    for chat in chats:
        ada, room = await chat.add_user("Ada"), await chat.add_channel("vault")
        old = [
            await chat.say(ada, room, f"safe {word}", at=then + n)
            for n, word in enumerate(["loquat", "sloe"])
        ]
        await chat.say(ada, room, "hello")
        await eventually(lambda old=old: world.index.find(item=old[0].id), "the history to be read")
        sent[chat] = ada, room, *old
    await world.bot.stop()
    for chat, (ada, room, deleted, edited) in sent.items():
        await chat.delete(deleted)
        await chat.edit(edited, "safe rowan")
        await chat.say(ada, room, f"safe missed{chat.name}")
    await world.bot.start()

    for chat, (ada, room, _, _) in sent.items():
        await indexed(world, f"missed{chat.name}")
        result = await search(world, chat, ada, room, "safe")
        assert "rowan" in result and "loquat" not in result and "sloe" not in result
    assert not holds(world, "loquat")

    world.bot.env |= {"BOT_DOCS": None, "BOT_SEARCH_CHANNELS": None}
    erased = await world.bot.run("memory", "erase", f"slack:{TEAM}:{sent[world.slack][0]}", "--yes")
    assert erased.returncode == 0 and b"missedslack" not in on_disk(world) and holds(world, "misseddiscord")
