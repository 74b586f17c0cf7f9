"""An admin with no twiceshy.toml sets a channel up from chat. The bot has two workers on Redis."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.doubles.bot import Bot
from tests.doubles.model import call
from tests.doubles.redis_server import RedisServer
from tests.doubles.server import eventually
from tests.end_to_end.control import audited, rewrite_rules
from tests.end_to_end.world import World, echo, using


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    settings = {"BOT_ADMINS": "", "BOT_TOOLS": ""}
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        async with (
            World(tmp_path_factory.mktemp("bot"), args=["--no-worker"], **settings | redis.env) as world,
            AsyncExitStack() as stack,
        ):
            world.workers = [Bot(world.directory, args=["worker"], **world.bot.env) for _ in range(2)]
            await asyncio.gather(*map(stack.enter_async_context, world.workers))
            yield world


@pytest.fixture
async def meg(chat):
    """She is one of the platform's own admins."""
    if chat.name == "discord":
        chat.world.set_role(chat.guild, chat.role("managers"), "manage_guild")
        return await chat.add_user("Meg", roles=["managers"])
    user = await chat.add_user("Meg")
    chat.workspace.users[user]["is_admin"] = True
    return user


async def ask_for(world, chat, user, room, words="please change that", **arguments):
    world.model.script = using(call("configure_channel", **arguments))
    shown = await chat.ask(user, room, words)
    world.model.script = echo
    return shown


async def test_an_admin_turns_a_channel_into_a_help_desk(world, chat, meg, ada, ben, channel):
    wanted = {"answer_without_mention": True, "hand_over_to": ["@Ben"], "prompt": "You are the IT desk."}
    card = await ask_for(world, chat, meg, channel, f"be a help desk with {chat.mention(ben)}", **wanted)
    assert list(card.buttons) == ["Apply", "Cancel"]
    assert "Ben" in card.text and ben not in card.text and "You are the IT desk." in card.text
    too_early = await chat.say(ada, channel, "too early")
    await chat.ask(meg, card.room, "one moment")  # Once this is answered, the card's turn is surely over.

    assert "only an admin" in (await chat.press(ada, card, "Apply")).text
    assert "Applied" in (await chat.press(meg, card, "Apply")).text
    closed, _ = chat.shown(card.room)
    assert closed.text.startswith("Meg applied the change.") and "You are the IT desk." in closed.text
    assert not closed.buttons and "presses Apply" not in closed.text
    await audited(world, meg, "setting:answer_without_mention", "applied")

    world.model.script = using(call("hand_over", summary="The printer is on fire."))
    questions = [await chat.say(ada, channel, f"printer {number}?") for number in range(4)]
    for question in questions:
        assert (await chat.finished(question.room))[-1].pings == [ben]
    assert "You are the IT desk." in world.model.requests[-1].system
    assert chat.shown(too_early.room) == []

    shown = await chat.command(meg, channel, "settings")
    assert "set from chat by Meg" in shown.text and "default" in shown.text
    assert "IT desk" not in (await chat.command(ada, channel, "settings")).text
    assert "Undone" in (await chat.press(meg, shown, "Undo the last change")).text
    too_late = await chat.say(ada, channel, "too late")
    world.model.script = echo
    await chat.ask(ada, channel, "still there?")
    assert chat.shown(too_late.room) == [] and "IT desk" not in world.model.requests[-1].system


async def test_a_cancelled_card_loses_its_buttons(world, chat, meg, channel):
    card = await ask_for(world, chat, meg, channel, prompt="Speak in verse.")
    await chat.ask(meg, card.room, "one moment")
    assert "Cancelled" in (await chat.press(meg, card, "Cancel")).text
    closed, _ = chat.shown(card.room)
    assert (closed.text, closed.buttons) == ("Meg cancelled the change.", {})


async def test_anyone_else_is_told_whom_to_ask(world, chat, ada, channel):
    answer = await ask_for(world, chat, ada, channel, answer_without_mention=True)
    assert "only an admin" in answer.text and "Ask " in answer.text and not answer.buttons


async def test_it_introduces_itself_once_and_a_preset_takes_alerts(world, chat, meg, channel):
    bot = chat.bot if chat.name == "discord" else "UBOT"
    for _ in range(2):
        await chat.remove_bot(channel)
        await chat.join(bot, channel)
        [hello] = await chat.finished(channel)
    assert len(hello.text.splitlines()) == 3
    assert list(hello.buttons) == ["Help desk", "Alerts", "Only when mentioned"]
    assert "No bot has posted" in (await chat.press(meg, hello, "Alerts")).text

    await chat.alert(channel, "Disk full", "db1")
    card = await chat.press(meg, hello, "Alerts")
    assert "Applied" in (await chat.press(meg, card, "Apply")).text
    assert "closed" in (await chat.press(meg, card, "Apply")).text
    world.model.script = echo
    alert = await chat.alert(channel, "Disk full", "db2")
    assert "db2" in (await chat.finished(alert.room))[-1].text
    assert len(chat.shown(channel)) == 1


async def test_a_discord_server_is_greeted_in_its_system_channel_alone(world):
    discord = world.discord
    guild = discord.world.add_guild("New")
    welcome, other = [await discord.add_channel(name, guild=guild) for name in ("welcome", "other")]
    discord.world.guilds[guild]["system_channel_id"] = welcome.channel
    discord.kick_bot(guild)
    discord.invite_bot(guild)
    assert "Hello, I am" in (await discord.finished(welcome))[0].text
    assert discord.shown(other) == []


async def test_a_changed_file_wins_in_every_process(world, chat, meg, channel):
    old_card = await ask_for(world, chat, meg, channel, prompt="From chat.")
    await rewrite_rules(world, f'[channels.{channel.channel}]\nprompt = "From the file."\n')
    assert "changed since" in (await chat.press(meg, old_card, "Apply")).text
    card = await ask_for(world, chat, meg, channel, prompt="From chat.", language="French")
    assert "the file wins" in card.text and "From chat." not in card.text and "Français" in card.text
    assert "From the file." in world.model.requests[-1].system


async def test_an_admin_who_gets_no_dm_still_learns_of_a_mistaken_file(world, chat, meg, ada, channel):
    await rewrite_rules(world, f"# {chat.name}\n[pins]\nguests = false\n")
    assert "last good rules" not in (await chat.command(meg, channel, "settings")).text
    (world.directory / "twiceshy.toml").write_text(f"[{chat.name}]\n")
    await eventually(lambda: f'unknown key "{chat.name}"' in world.bot.output, "the file to be refused")
    assert "last good rules" in (await chat.command(meg, channel, "settings")).text
    assert "last good rules" not in (await chat.command(ada, channel, "settings")).text

    refusal = f'unknown key "{chat.name}"'
    await eventually(lambda: all(refusal in each.output for each in world.workers), "the workers to see it")
    assert "last good rules" in (await chat.ask(meg, channel, "hello")).text
    assert "last good rules" not in (await chat.ask(ada, channel, "hello")).text
