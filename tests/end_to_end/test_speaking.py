"""When the bot speaks, and what it knows when it does."""

import asyncio

from tests.doubles.chat import Room
from tests.doubles.model import Reply
from tests.doubles.server import eventually
from tests.end_to_end.world import echo, said


def texts(shown):
    return [each.text for each in shown]


async def test_a_follow_up_needs_no_mention_and_shares_the_session(world, chat, ada, channel):
    thread = (await chat.ask(ada, channel, "our build is called Heron")).room
    await chat.say(ada, thread, "what is it called?")
    assert len(await chat.finished(thread, 2)) == 2
    assert "Heron" in world.model.requests[-1].text


async def test_once_others_take_part_it_listens_but_waits_to_be_addressed(world, chat, ada, ben, channel):
    world.model.script = echo
    thread = (await chat.ask(ada, channel, "plan lunch")).room
    await chat.say(ben, thread, "I vote for ramen")
    await chat.say(ada, thread, "fine by me")
    await chat.ask(ada, thread, "so what is it?")
    assert [said(request) for request in world.model.requests] == [
        "Ada: plan lunch",
        "Ben: I vote for ramen\nAda: fine by me\nAda: so what is it?",
    ]


async def test_a_message_to_someone_else_and_channel_talk_get_no_answer(world, chat, ada, ben, channel):
    thread = (await chat.ask(ada, channel, "hello")).room
    await chat.say(ada, thread, f"<@{ben}> can you look?")
    await chat.say(ada, channel, "lunch, anyone?")
    await chat.ask(ada, thread, "still there?")
    assert len(world.model.requests) == 2
    assert "@Ben can you look?" in world.model.requests[-1].last_user
    assert "lunch" not in world.model.requests[-1].text


async def test_brought_into_a_thread_it_reads_the_alert_and_the_talk(world, chat, ada, ben, channel):
    alert = await chat.alert(channel, "Disk full on db1", "97% of /var")
    await chat.say(ben, alert.room, "it began after the deploy")
    await chat.ask(ada, alert.room, "investigate this")
    asked = said(world.model.requests[-1])
    assert asked.index("Disk full on db1") < asked.index("97% of /var") < asked.index("Ben: it began after")
    assert asked.endswith("Ada: investigate this")


async def test_a_bot_neither_starts_a_turn_nor_counts_as_taking_part(world, chat, ada, channel):
    thread = (await chat.ask(ada, channel, "watch this")).room
    await chat.alert(thread, "Build failed", "step 3")
    await chat.say(ada, thread, "why?")
    await chat.finished(thread, 2)
    assert len(world.model.requests) == 2
    assert "Build failed" in world.model.requests[-1].last_user


async def test_a_dm_is_one_conversation_and_needs_no_mention(world, chat, ada, ben):
    for user, word, count in ((ada, "maple", 1), (ada, "cedar", 2), (ben, "hello", 1)):
        dm = await chat.dm(user)
        await chat.say(user, dm, word)
        await chat.finished(dm, count)
    assert "maple" in world.model.requests[1].text
    assert len(world.model.requests[2].messages) == 2


async def test_threads_in_a_slack_dm_are_sessions_of_their_own(world):
    slack, ada = world.slack, await world.slack.add_user("Ada")
    dm = await slack.dm(ada)
    roots = [await slack.say(ada, dm, "first"), await slack.say(ada, dm, "second")]
    await world.asked("second")
    for root, word in zip(roots, ("maple", "cedar"), strict=True):
        await slack.say(ada, Room(dm.channel, root.id), word)
        await slack.finished(Room(dm.channel, root.id))
    assert said(await world.asked("cedar")) == "Ada: second\nAda: cedar"
    assert "maple" not in (await world.asked("cedar")).text


async def test_a_thread_under_the_bots_own_answer_knows_that_answer(world):
    slack, ada = world.slack, await world.slack.add_user("Ada")
    world.model.script = lambda request: "Try the blue cable."
    answer = await slack.ask(ada, await slack.dm(ada), "no network")
    await slack.say(ada, Room(answer.room.channel, answer.id), "which one?")
    assert "Try the blue cable." in (await world.asked("which one?")).last_user


async def test_a_discord_forum_post_is_answered_in_itself(world):
    discord, ada = world.discord, await world.discord.add_user("Ada")
    forum = await discord.add_channel("help", kind="forum")
    answer = await discord.ask(ada, forum, "how do I install?")
    assert answer.room.channel == forum.channel
    assert answer.room.thread
    assert discord.shown(forum) == []


async def test_a_discord_reply_brings_the_message_that_it_answers(world):
    discord = world.discord
    ada, ben, channel = (
        await discord.add_user("Ada"),
        await discord.add_user("Ben"),
        await discord.add_channel("c"),
    )
    claim = await discord.say(ben, channel, "tabs are faster")
    await discord.ask(ada, channel, "is that so?", reply_to=claim)
    assert (
        said(world.model.requests[-1])
        == "Ben: (quoted in the next message) tabs are faster\nAda: is that so?"
    )


async def test_a_message_is_answered_once_however_often_it_comes(world, chat, ada, channel):
    sent = await chat.say(ada, channel, "2+2?", mention=True)
    await chat.redeliver(sent)
    await chat.finished(sent.room)
    await chat.redeliver(sent)
    await chat.edit(sent, "2+3?", mention=True)
    await chat.ask(ada, sent.room, "thanks")
    assert len(chat.shown(sent.room)) == len(world.model.requests) == 2


async def test_adding_a_forgotten_mention_gets_an_answer(world, chat, ada, channel):
    world.model.script = echo
    sent = await chat.say(ada, channel, "lunch ideas?")
    await chat.edit(sent, "lunch ideas?", mention=True)
    assert texts(await chat.finished(sent.room)) == ["re Ada: lunch ideas?"]


async def test_messages_sent_during_a_turn_are_answered_together_and_in_order(world, chat, ada, ben, channel):
    release = asyncio.Event()
    world.model.script = lambda request: Reply(release, echo(request))
    thread = (await chat.say(ada, channel, "one", mention=True)).room
    await world.asked("one")
    for user, word in ((ada, "two"), (ada, "three"), (ben, "four"), (ada, "five")):
        await chat.say(user, thread, word, mention=True)
    await chat.say(ben, thread, "!memory help")  # behind them in line, so they are stored by its answer
    await eventually(lambda: chat.whispered(ben))
    release.set()
    answers = ["re Ada: one", "re Ada: two\nAda: three", "re Ben: four", "re Ada: five"]
    assert texts(await chat.finished(thread, 4)) == answers


async def test_talk_that_starts_with_the_word_memory_is_no_command(world, chat, ada, channel):
    world.model.script = echo
    answer = await chat.ask(ada, channel, "memory usage is high on db1")
    assert answer.text == "re Ada: memory usage is high on db1"


async def test_a_command_typed_at_the_top_of_a_channel_finds_the_persons_thread(world, chat, ada, channel):
    thread = (await chat.ask(ada, channel, "topic is walnut")).room
    await chat.say(ada, channel, "memory clear", mention=True)
    assert "Cleared your thread" in (await eventually(lambda: chat.whispered(ada)))[0].text
    await chat.ask(ada, thread, "what was it?")
    assert "walnut" not in world.model.requests[-1].text
