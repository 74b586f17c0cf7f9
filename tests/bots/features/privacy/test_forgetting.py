import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from tests.doubles.chat import Room
from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.end_to_end.remembering import (
    Hold,
    ask,
    at_rest,
    fill,
    is_extraction,
    mind,
    on_disk,
    prompt,
    stored,
    told,
    word,
)
from tests.end_to_end.world import ADMINS, is_summary, is_turn, said, using

SETTINGS = {
    "BOT_EXTRACT_AFTER_SECONDS": 0,
    "BOT_ADMINS": ADMINS,
    "BOT_HISTORY_TOKENS": 300,
    "BOT_KEEP_TOOL_DETAILS": "true",
}


@pytest.fixture(autouse=True)
async def _mind(world):
    world.model.script = mind
    yield
    await at_rest(world)


@pytest.fixture
async def slack(world):
    return world.slack, await world.slack.add_user("Ada"), await world.slack.add_channel("general")


async def use_tool(world, chat, user, room, tool_call):
    world.model.script = lambda request: using(tool_call)(request) if is_turn(request) else mind(request)
    await ask(chat, user, room, "use a tool")
    world.model.script = mind


async def test_show_gives_the_summary_the_turns_and_the_budget_and_clear_ends_them(world, chat, ada, channel):
    topic = word("walnut")
    thread = (await ask(chat, ada, channel, f"topic is {topic}")).room
    await fill(chat, ada, thread, lambda: topic in stored(world, "summaries"))
    text = (await chat.command(ada, thread, "show")).text
    assert f"They spoke of {topic}" in text and "of 300 tokens" in text and "Ada: some more talk" in text
    assert "gone for good" in (await chat.command(ada, thread, "reset")).text
    assert topic not in await prompt(world, chat, ada, thread)
    assert topic not in stored(world)


async def test_slacks_slash_command_says_which_thread_it_cleared(world, slack):
    chat, ada, channel = slack
    assert "Nothing was cleared" in (await chat.command(ada, channel, "clear")).text
    topics = [word("topic") for _ in range(5)]
    sent = [await chat.say(ada, channel, topic, mention=True) for topic in topics]
    await eventually(lambda: all(topic in stored(world, "history/") for topic in topics))

    def left():
        return [topic for topic in topics if topic in stored(world)]

    choice = await chat.command(ada, channel, "reset")
    assert "Nothing was cleared yet" in choice.text and len(choice.buttons) == 5 and left() == topics
    number = next(line[0] for line in choice.text.splitlines() if topics[0] in line)
    assert "Cleared your thread" in (await chat.press(ada, choice, f"Clear {number}")).text
    assert left() == topics[1:]
    await chat.say(ada, sent[1].room, "Memory Reset", mention=True)
    await told(chat, ada, "Cleared this conversation")
    assert left() == topics[2:]
    assert topics[2] in (await chat.shortcut(ada, sent[2], "show")).text
    assert "Cleared" in (await chat.shortcut(ada, sent[2], "clear")).text
    assert "Cleared" in (await chat.command(ada, sent[3].room, "clear")).text
    assert left() == topics[4:]
    assert "Cleared your thread from" in (await chat.command(ada, channel, "clear")).text
    assert left() == []


async def test_threads_of_a_slack_dm_are_conversations_of_their_own(world, slack):
    chat, ada, _ = slack
    dm, threads = await chat.dm(ada), []
    for count, opener in enumerate(("one", "two"), start=1):
        threads.append(Room(dm.channel, (await chat.say(ada, dm, opener)).id))
        await chat.finished(dm, count)
    await ask(chat, ada, threads[0], "maple")
    assert "maple" not in await prompt(world, chat, ada, threads[1], "cedar")
    await chat.command(ada, dm, "clear")
    assert "maple" in await prompt(world, chat, ada, threads[0])


async def test_a_shared_thread_is_cleared_by_who_took_part_and_is_told(
    world, admins, chat, ada, ben, channel
):
    hers, his = word("hers"), word("his")
    thread = (await ask(chat, ada, channel, f"I like {hers}")).room
    await ask(chat, ben, thread, f"I like {his}")
    await at_rest(world)
    assert "only someone who" in (await chat.command(await chat.add_user("Cy"), thread, "clear")).text
    cleared = await chat.command(ada, thread, "clear")
    assert hers in cleared.text and (his in cleared.text) == (chat.name == "slack")
    assert "Ada cleared my memory" in chat.shown(thread)[-1].text
    assert "Forgot 1" in (await chat.press(ada, cleared, "Forget them too")).text
    assert hers not in await prompt(world, chat, ada, thread)
    assert his in await prompt(world, chat, ben, thread)
    assert "Cleared" in (await chat.command(admins[chat.name], thread, "clear")).text


async def test_nothing_running_pending_or_read_again_undoes_a_clear(world, chat, ada, channel):
    topic = word("walnut")
    upkeep = Hold(world, lambda request: not is_turn(request))
    thread = (await chat.say(ada, channel, f"before the bot came: {topic}")).room
    await ask(chat, ada, thread, f"I like {topic}")
    await fill(chat, ada, thread, lambda: any(map(is_summary, upkeep.held)))
    turn = Hold(world, is_turn)
    await chat.say(ada, thread, f"remember Loves {topic}", mention=True)
    await turn.reached()
    await chat.say(ada, thread, f"still {topic}", mention=True)
    await eventually(lambda: f"still {topic}" in stored(world, "inbox/"))
    assert "2 messages" in (await chat.command(ada, thread, "clear")).text
    world.model.requests.clear()
    upkeep.release(), turn.release()
    await at_rest(world)
    await chat.drop_sockets()
    await eventually(lambda: chat.connections)
    await prompt(world, chat, ada, thread)
    await at_rest(world)
    assert not any(topic in each.text for each in world.model.requests)
    assert topic not in stored(world)


async def test_an_export_has_all_of_theirs_and_nothing_of_anyone_elses(world, chat, ada, ben, channel):
    own, dm = [word(each) for each in ("dm", "fact", "file", "task", "call", "room")], await chat.dm(ada)
    his = word("his")
    await ask(chat, ada, dm, f"about {own[0]}", files={"notes.txt": own[2].encode()})
    await ask(chat, ada, channel, f"remember Likes {own[1]}")
    await use_tool(world, chat, ada, channel, call("schedule", task=own[3], in_minutes=60))
    await use_tool(world, chat, ada, channel, call("fail", label=own[4], error="404 not found"))
    thread = (await ask(chat, ben, channel, f"I like {his}")).room
    await ask(chat, ada, thread, f"about {own[5]}")
    await use_tool(world, chat, ada, channel, call("read_channel"))  # in a thread that is hers alone
    await at_rest(world)
    await chat.command(ada, channel, "export")
    (files,) = await eventually(lambda: [each.files for each in chat.shown(dm) if each.files])
    text = files["twiceshy-export.json"].decode()
    assert [each for each in own if each not in text] == []
    assert f"re about {own[0]}" in text
    assert his not in text and "Ben" not in text and ben not in text
    assert json.loads((await world.bot.run("memory", "export", ada)).stdout) == json.loads(text)


async def test_after_an_erase_no_byte_of_their_words_is_left(world, chat, ben, channel):
    kinds = "name summary history fact file call task overheard quoted scratchpad running inbox"
    words = {kind: word(kind) for kind in kinds.split()}
    ada, his = await chat.add_user(words["name"]), word("his")
    dm = await chat.dm(ada)
    await ask(chat, ben, await chat.dm(ben), f"I like {his}")
    await use_tool(world, chat, ada, dm, call("schedule", task=words["task"], in_minutes=60))
    for _ in range(2):
        await use_tool(world, chat, ada, dm, call("fail", label=words["call"], error="404 not found"))
    await ask(chat, ada, dm, f"I like {words['fact']}", files={"notes.txt": words["file"].encode()})
    thread = (await ask(chat, ada, channel, f"about {words['summary']}")).room
    await fill(chat, ben, thread, lambda: words["summary"] in stored(world, "summaries"))
    await chat.say(ada, thread, f"<@{ben}> {words['overheard']}")
    quoted = await chat.say(ada, channel, words["quoted"])
    if chat.name == "discord":
        await ask(chat, ben, channel, "is that so?", reply_to=quoted)
    else:
        await ask(chat, ben, quoted.room, "is that so?")
    await at_rest(world)
    upkeep = Hold(world, lambda request: not is_turn(request))
    await ask(chat, ada, channel, f"I like {words['history']}")
    await upkeep.reached()
    answering = world.model.script
    world.model.script = lambda r: call("block", label=words["scratchpad"]) if is_turn(r) else answering(r)
    await chat.say(ada, dm, words["running"])
    await eventually(lambda: world.runs(words["scratchpad"]))
    world.model.script = answering
    await chat.say(ada, dm, words["inbox"])
    await eventually(lambda: words["inbox"] in stored(world))
    assert on_disk(world, *words.values()) == list(words.values())

    question = await chat.command(ada, channel, "erase")
    assert words["fact"] in stored(world)
    answer = await chat.press(ada, question, "Erase everything")
    assert all(each in answer.text for each in ("Erased", "themselves", "provider", "backups", "Redis"))
    assert on_disk(world, *words.values()) == []
    world.model.requests.clear()
    upkeep.release()
    (world.directory / f"{words['scratchpad']}.go").touch()
    await at_rest(world)
    await chat.drop_sockets()
    await eventually(lambda: chat.connections)
    await prompt(world, chat, ben, thread)
    await use_tool(world, chat, ben, channel, call("read_channel"))
    assert his in await prompt(world, chat, ben, await chat.dm(ben))
    await at_rest(world)
    assert [each for each in words.values() if any(each in r.text for r in world.model.requests)] == []
    assert on_disk(world, *words.values()) == []
    assert (await ask(chat, ada, dm, "hello again")).text == "re hello again"


async def test_erased_words_do_not_come_back_in_a_bots_echo(world, chat, ada, ben, channel):
    secret = word("quince")
    sent = await chat.say(ada, channel, f"ticket please: {secret}")
    await chat.alert(sent.room, "Ticket opened", f"Ada wrote: {secret}")
    await chat.command(ada, channel, "erase confirm")
    assert secret not in await prompt(world, chat, ben, sent.room)


async def test_someone_of_whom_nothing_is_stored_cannot_have_the_database_rewritten(world, slack):
    chat, ada, channel = slack

    def rewrites():
        with closing(sqlite3.connect(world.bot.data_dir / "twiceshy.db")) as db:
            return db.execute("PRAGMA schema_version").fetchone()[0]

    await ask(chat, ada, channel, "hello")
    seen = [rewrites()]
    for _ in range(3):
        assert "Erased" in (await chat.command(ada, channel, "erase confirm")).text
        seen.append(rewrites())
    assert seen[0] < seen[1] == seen[2] == seen[3]


async def test_a_kept_tool_detail_holds_nobody_elses_message(world, chat, ada, ben, channel):
    secret = word("quince")
    await chat.say(ada, channel, secret)
    world.model.script = lambda request: "Read." if request.tool_results else call("read_channel")
    await ask(chat, ben, channel, "what did I miss?")
    assert secret in next(each for each in world.model.requests if each.tool_results).text
    world.model.script = mind
    await at_rest(world)
    assert secret not in stored(world)


async def test_an_erase_stops_an_extraction_before_it_sends_their_words(world, slack):
    chat, ada, channel = slack
    ben, hers, his = await chat.add_user("Ben"), word("hers"), word("his")
    first = Hold(world, is_extraction)
    thread = (await ask(chat, ben, channel, "hello")).room
    await first.reached()
    await ask(chat, ben, thread, f"I like {his}")
    await ask(chat, ada, thread, f"I like {hers}")
    second = Hold(world, lambda request: is_extraction(request) and his in request.text)
    first.release()
    await second.reached()
    await chat.command(ada, channel, "erase confirm")
    second.release()
    await at_rest(world)
    assert not any(is_extraction(each) and hers in each.text for each in world.model.requests)
    assert his in stored(world, "facts/")


async def test_with_a_reader_open_the_operators_erase_says_so_and_the_bot_finishes_it(world, slack):
    chat, ada, _ = slack
    quince = word("quince")
    await ask(chat, ada, await chat.dm(ada), f"I like {quince}")
    await at_rest(world)
    assert "Ada: 1 conversation, 1 fact\n" in (await world.bot.run("memory", "show")).stdout
    assert quince in (await world.bot.run("memory", "show", ada.lower())).stdout
    refused = await world.bot.run("memory", "erase", ada, stdin="n\n")
    assert refused.returncode and "Nothing was erased" in refused.stderr
    (database,) = world.bot.data_dir.glob("*-wal")
    with closing(sqlite3.connect(str(database).removesuffix("-wal"), isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM records").fetchall()
        assert "traces remain" in (await world.bot.run("memory", "erase", ada, stdin="Y\r\n")).stdout
        assert quince not in await prompt(world, chat, ada, await chat.dm(ada))
    await eventually(lambda: not on_disk(world, quince), "the traces to go")


async def test_a_deleted_message_takes_its_answer_file_facts_and_summary(world, chat, ada):
    old, gone, file, kept, dm = word("old"), word("gone"), word("file"), word("kept"), await chat.dm(ada)
    summarised = await chat.say(ada, dm, f"I like {old}")
    await chat.finished(dm)
    await fill(chat, ada, dm, lambda: old in stored(world, "summaries"))
    await at_rest(world)
    recent = await chat.say(ada, dm, f"I like {gone}", files={"notes.txt": file.encode()})
    await eventually(lambda: gone in stored(world, "facts/"))
    await ask(chat, ada, dm, f"I like {kept}")
    await chat.delete(recent)
    await chat.delete(summarised)
    text = await prompt(world, chat, ada, dm)
    assert f"Ada: I like {kept}" in text
    assert [each for each in (old, gone, file) if each in text + stored(world)] == []


async def test_an_edit_is_mined_anew_unless_it_changes_nothing_that_is_held(world, chat, ada, ben, channel):
    before, after, aside = word("before"), word("after"), word("aside")
    world.model.script = lambda request: "OK" if is_turn(request) else mind(request)
    sent = await chat.say(ada, channel, f"I like {before}", mention=True)
    await chat.finished(sent.room)
    overheard = await chat.say(ben, sent.room, f"<@{ada}> hm")
    await ask(chat, ada, sent.room, "so?")
    await chat.edit(sent, f"I like {after}", mention=True)
    await eventually(lambda: after in stored(world, "facts/"))
    await at_rest(world)
    assert before not in stored(world)

    facts, calls = stored(world, "facts/"), len(world.model.requests)
    await chat.edit(sent, f"I like {after} ", mention=True)
    await chat.edit(overheard, f"<@{ada}> {aside}")
    await eventually(lambda: aside in stored(world, "history/"))
    await at_rest(world)
    assert stored(world, "facts/") == facts
    await chat.command(ada, sent.room, "clear")
    await chat.edit(sent, f"I like {before}", mention=True)
    assert before not in await prompt(world, chat, ada, sent.room)
    await at_rest(world)
    assert before not in stored(world) and after not in stored(world)
    assert len(world.model.requests) == calls + 2  # that last turn, and its extraction


async def test_a_quote_follows_its_message_into_another_thread(world):
    chat, before, after = world.discord, word("before"), word("after")
    ada, ben, channel = await chat.add_user("Ada"), await chat.add_user("Ben"), await chat.add_channel("talk")
    quoted = await chat.say(ben, channel, before)
    thread = (await ask(chat, ada, channel, "is that so?", reply_to=quoted)).room
    assert before in said(await world.asked("is that so?"))
    assert "no conversation of yours" in (await chat.command(ben, channel, "clear")).text
    await chat.edit(quoted, after)
    await eventually(lambda: before not in stored(world))
    assert f"Ben: (quoted in the next message) {after}" in await prompt(world, chat, ada, thread)
    await chat.delete(quoted)
    await eventually(lambda: after not in stored(world))


async def test_what_follows_a_clear_or_an_erase_typed_during_downtime_is_answered(world):
    people = []
    for chat in (world.slack, world.discord):
        for command in ("clear", "erase confirm"):
            ada, topic = await chat.add_user("Ada"), word("walnut")
            await ask(chat, ada, await chat.dm(ada), topic)
            people.append((chat, ada, command, topic))
    await at_rest(world)
    await world.bot.stop()
    for chat, ada, command, topic in people:
        for text in (f"also {topic}", f"!memory {command}", f"hello from {ada}"):
            await chat.say(ada, await chat.dm(ada), text)
            await asyncio.sleep(0.002)  # Discord's times are in milliseconds
    await world.bot.start()
    for _, ada, _, topic in people:
        assert topic not in (await world.asked(f"hello from {ada}")).text
