"""Whole jobs, with the rules of examples/: a help desk, a community, on-call, and recurring checks."""

from pathlib import Path

import pytest

from tests.bots.features.reminders.test_reminders import reminders_of, set_one
from tests.doubles.model import Reply, call
from tests.doubles.server import eventually
from tests.end_to_end.control import answer_with
from tests.end_to_end.probes import idle, store_of
from tests.end_to_end.world import World, is_turn, said, using

EXAMPLES = Path(__file__).parents[2] / "examples"
STAFF = "555"  # a role


def example(name, **ids):
    text = (EXAMPLES / name / "twiceshy.toml").read_text()
    for placeholder, real in ids.items():
        assert placeholder.removeprefix("_") in text
        text = text.replace(placeholder.removeprefix("_"), real)
    return text


def handbook(directory):
    directory.mkdir()
    (directory / "vpn.md").write_text("# VPN\n\nTo reset the VPN token, open the portal and press Renew.\n")
    return directory


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bot")
    world = World(directory, BOT_DOCS=handbook(directory / "handbook"))
    world.rooms, text = {}, ""
    for chat, alerter in ((world.slack, "BALERT"), (world.discord, world.discord._alerter)):
        rooms = world.rooms[chat] = {name: await chat.add_channel(name) for name in ("help", "alerts")}
        rooms["staff"] = await chat.add_user("Sam", roles=[STAFF])
        text += example("help-desk", C0HELPDESK=rooms["help"].channel, S0ITSUPPORT=rooms["staff"])
        text += example("on-call", C0ALERTS00=rooms["alerts"].channel, B0MONITOR0=alerter, S0ONCALL00=STAFF)
    text += f'[docs.handbook]\nservers = ["T1", "{world.discord.guild}"]\n'
    (directory / "twiceshy.toml").write_text(text)
    async with world:
        yield world


def help_desk(request):
    if request.tool_results:
        return "I have asked a colleague."
    if "thanks" in said(request):
        return Reply("You are wel", 0.5, call("no_reply"))
    if "press Renew" in request.last_user:
        return "Press Renew in the portal [1]."
    return call("hand_over", summary="Ada's desk @everyone wobbles.")


async def test_a_help_desk_answers_from_documents_ignores_thanks_and_hands_over(world, chat, ada):
    world.model.script, rooms = help_desk, world.rooms[chat]
    thread = (await chat.say(ada, rooms["help"], "How do I reset my VPN token?")).room
    [answer] = await chat.finished(thread)
    assert "Press Renew" in answer.text and "Sources: [1] VPN" in answer.text and not answer.pings

    await chat.say(ada, thread, "thanks!")
    thanks = await chat.say(ada, rooms["help"], "thanks, all")
    await world.asked("thanks!"), await world.asked("thanks, all"), await idle(world.bot)
    assert len(chat.shown(thread)) == 1 and not chat.shown(thanks.room)

    unknown = (await chat.say(ada, rooms["help"], "Who mends wobbly furniture?")).room
    [handed] = await chat.finished(unknown)
    assert list(handed.pings) == [rooms["staff"]] and "wobbles" in handed.text and not handed.buttons
    await chat.say(ada, unknown, "Anybody?")
    assert not (await chat.finished(unknown, 2))[1].pings

    assert (await chat.press(ada, answer, "Ask a person")).text == "I have told them."
    assert "already" in (await chat.press(ada, answer, "Ask a person")).text
    [_, by_button] = chat.shown(thread)
    assert list(by_button.pings) == [rooms["staff"]] and "reset my VPN token" in by_button.text


async def test_a_hand_over_that_was_stopped_does_not_count_as_told(world):
    chat, ada = world.slack, await world.slack.add_user("Ada")
    rooms = world.rooms[chat]
    world.model.script = lambda request: Reply(60, "late") if request.tool_results else help_desk(request)
    thread = (await chat.say(ada, rooms["help"], "Who mends chairs?")).room
    await eventually(lambda: any(each.tool_results for each in world.model.requests))
    await chat.say(ada, thread, "stop")
    await answer_with(chat, thread, "Stopped")
    world.model.script = help_desk
    await chat.say(ada, thread, "Who mends desks, I mean?")
    assert list((await chat.finished(thread, 2))[1].pings) == [rooms["staff"]]


async def test_whoever_addresses_the_bot_gets_an_answer(world, chat, ada, channel):
    await chat.ask(ada, world.rooms[chat]["help"], "thanks")
    await chat.ask(ada, channel, "thanks")
    assert not any("no_reply" in request.tool_names for request in world.model.requests)
    assert f"You are in #general on {chat.name.title()}" in world.model.requests[-1].last_user


async def test_a_recurring_check_is_silent_twice_and_then_notifies_its_owner(world, chat, ada, channel):
    thread, _ = await set_one(world, chat, ada, channel, task="check the disk", cron="0 9 * * *")
    answers = iter([call("no_reply"), call("no_reply"), "The disk is full."])
    world.model.script = lambda request: next(answers)
    for count in (1, 2, 3):
        assert len(chat.shown(thread)) == 1
        reminders_of(world, chat, ada, overdue=True)
        await eventually(lambda: sum("due now" in said(each) for each in world.model.requests) == count)  # noqa: B023
        await idle(world.bot)
    [_, report] = chat.shown(thread)
    assert "The disk is full." in report.text and list(report.pings) == [ada] and len(report.versions) == 1


async def test_a_task_posts_at_the_top_level_and_stops_when_its_owner_leaves(world, chat, ada):
    channel = await chat.add_channel("team", private=True, members=[ada])
    await set_one(world, chat, ada, channel, task="the digest", cron="0 9 * * *", top_level=True)
    reminders_of(world, chat, ada, overdue=True)
    assert not (await answer_with(chat, channel, "Here it is.")).pings
    await idle(world.bot)
    await chat.leave(ada, channel)
    await eventually(lambda: not reminders_of(world, chat, ada, overdue=True), "the task to stop")
    assert "I have stopped this reminder" in chat.whispered(ada)[-1].text


async def test_a_task_whose_thread_is_gone_stops_and_says_so(world, chat, ada, channel):
    thread, _ = await set_one(world, chat, ada, channel, task="water the fern", cron="0 9 * * *")
    await idle(world.bot)
    await chat.delete_thread(thread)
    reminders_of(world, chat, ada, overdue=True)
    await eventually(lambda: not reminders_of(world, chat, ada), "the task to stop")
    assert "water the fern" in chat.whispered(ada)[-1].text


async def test_only_someone_whom_the_asker_named_is_mentioned(world, chat, ada, ben, channel):
    await chat.add_user("Cy")
    world.model.script = using(call("mention", name="Cy"), call("mention", name="@ben"))
    answer = await chat.ask(ada, channel, f"tell {chat.mention(ben)} that the build is green")
    assert list(answer.pings) == [ben]
    assert "Nobody was notified" in world.model.requests[-1].tool_results[0]
    await chat.ask(ada, channel, "tell everyone")
    assert "mention" not in world.model.requests[-1].tool_names


async def test_fifty_alerts_take_four_turns_and_none_is_lost(world, chat):
    room = world.rooms[chat]["alerts"]
    alerts = [await chat.alert(room, f"Disk{number}x full", "db") for number in range(50)]
    folded = await eventually(
        lambda: next(
            (each for sent in alerts for each in chat.shown(sent.room) if "I held" in each.text), None
        )
    )
    await idle(world.bot)
    assert "I held 47 alerts" in folded.text
    turns = [each.last_user for each in world.model.requests if is_turn(each)]
    assert len(turns) == 4 and all(f"Disk{number}x" in "".join(turns) for number in range(50))
    await chat.delete(alerts[20])
    with store_of(world.bot) as store:
        await eventually(lambda: "Disk20x" not in str(list(store.dump(f"history/{chat.name}"))))


async def test_a_community_lets_only_its_moderators_teach_the_bot(tmp_path):
    world = World(
        tmp_path,
        BOT_DOCS=handbook(tmp_path / "handbook"),
        BOT_EXTRACT_AFTER_SECONDS=0,
        BOT_DISCORD_THREADS="false",
        SLACK_BOT_TOKEN=None,
        SLACK_APP_TOKEN=None,
        SLACK_SIGNING_SECRET=None,
    )
    chat = world.discord
    support, visitor = await chat.add_channel("support"), await chat.add_user("Vic")
    moderator = await chat.add_user("Mo", roles=[STAFF])
    ids = {
        "_100000000000000001": chat.guild,
        "_100000000000000002": support.channel,
        "_100000000000000003": STAFF,
    }
    (tmp_path / "twiceshy.toml").write_text(example("discord-community", **ids))
    async with world:
        world.model.script = lambda request: "OK" if is_turn(request) else "NONE"
        for count, (user, text) in enumerate(
            ((visitor, "the release is called Turnip"), (moderator, "the release is called Heron")), start=1
        ):
            await chat.say(user, support, text)
            answers = await chat.finished(support, count)
            assert ("remember" in (await world.asked(text)).tool_names) == (user == moderator)
        mined = await eventually(
            lambda: "".join(each.text for each in world.model.requests if not is_turn(each))
        )
        assert "Heron" in mined and "Turnip" not in mined

        # Without threads, one conversation holds everyone's questions, and each can be handed over.
        await idle(world.bot)
        for user, answer, word in zip((visitor, moderator), answers, ("Turnip", "Heron"), strict=True):
            await chat.press(user, answer, "Ask a person")
            assert word in chat.shown(support)[-1].text and list(chat.shown(support)[-1].pings) == [STAFF]
