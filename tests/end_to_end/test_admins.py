"""What the platform's own admins may do when BOT_ADMINS is unset, and what is left to the operator."""

import pytest

from bots.features.people.hand_over import MAX_AN_HOUR, TOO_MANY_REPLY
from tests.doubles.model import call
from tests.end_to_end.probes import idle
from tests.end_to_end.world import World, using

ONLY_ADMINS = "Only an admin"
ONLY_THE_ASKER = "Only the person who asked"


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bot")
    async with World(directory, BOT_ADMINS="", BOT_APPROVE_TOOLS="current_time") as world:
        world.desks, rules = {}, ""
        for chat in (world.slack, world.discord):
            desk, staff = await chat.add_channel("help"), await chat.add_user("Staff")
            world.desks[chat] = desk
            rules += f'[channels.{desk.channel}]\nhand_over_to = ["{staff}"]\n'
        (directory / "twiceshy.toml").write_text(rules)
        world.discord.world.join(world.discord.guild, world.discord.world.owner)
        await world.bot.restart()
        yield world


@pytest.fixture
async def manager(chat):
    if chat.name == "discord":
        chat.world.set_role(chat.guild, chat.role("managers"), "manage_guild")
        return await chat.add_user("Meg", roles=["managers"])
    user = await chat.add_user("Meg")
    chat.workspace.users[user]["is_admin"] = True
    return user


async def test_the_platforms_admin_manages_pins_and_the_report(world, chat, manager, ada, channel):
    assert ONLY_ADMINS in (await chat.command(ada, channel, "pin Lunch is at one")).text
    assert ONLY_ADMINS in (await chat.command(ada, channel, "report")).text
    pinned = await chat.command(manager, channel, "pin Lunch is at noon")
    await chat.ask(ada, channel, "When is lunch?")
    assert "Lunch is at noon" in world.model.requests[-1].last_user
    assert "Forgotten" in (await chat.press(manager, pinned, *pinned.buttons)).text
    report = (await chat.command(manager, channel, "report")).text
    assert "Spend" in report and "The whole bot" not in report


async def test_the_platforms_admin_has_none_of_the_operators_rights(world, chat, manager, ada, channel):
    world.model.script = using(call("remember", fact="Ada likes plums"))
    thread = (await chat.ask(ada, channel, "Ada likes plums")).room
    [forget] = [each for each in (await chat.command(ada, channel, "facts")).buttons if "Forget" in each]
    assert "Forgotten" not in (await chat.command(manager, channel, forget.lower())).text
    assert "Nothing was cleared" in (await chat.command(manager, thread, "clear")).text
    assert "Only the bot's operator" in (await chat.command(manager, channel, "blocks lift ab12")).text
    assert "Everyone" not in (await chat.command(manager, channel, "usage")).text
    assert "Only the bot's operator" in (await chat.command(manager, channel, "servers")).text

    world.model.script = using(call("current_time"))
    request = await chat.ask(ada, channel, "What time is it?")
    assert ONLY_THE_ASKER in (await chat.press(manager, request, "Approve")).text
    decider = chat.world.owner if chat.name == "discord" else ada
    assert (await chat.press(decider, request, "Approve")).text == "Approved."
    await idle(world.bot)


async def test_a_servers_admin_is_no_admin_in_another_server(world):
    chat = world.discord
    guild = chat.world.add_guild("Annex")
    chat.world.set_role(guild, role := chat.world.add_role(guild, "boss"), "administrator")
    chat.world.join(guild, boss := await chat.add_user("Boss"), [role])
    annex, home = await chat.add_channel("annex", guild=guild), await chat.add_channel("home")
    assert "Pinned" in (await chat.command(boss, annex, "pin The annex opens at nine")).text
    assert ONLY_ADMINS in (await chat.command(boss, home, "report")).text
    assert "not in a DM" in (await chat.command(boss, await chat.dm(boss), "report")).text
    assert "The whole bot" in (await chat.command(chat.world.owner, home, "report")).text


async def test_only_the_asker_or_an_admin_asks_a_person(world, chat, manager, ada, ben):
    desk = world.desks[chat]
    for presser in (ada, manager):
        answer = await chat.ask(ada, desk, "Where is the key?")
        await chat.ask(ben, answer.room, "And the lock?")
        await idle(world.bot)
        assert ONLY_THE_ASKER in (await chat.press(ben, answer, "Ask a person")).text
        assert not any(each.pings for each in chat.shown(answer.room))
        assert (await chat.press(presser, answer, "Ask a person")).text == "I have told them."


async def test_the_asker_of_a_failed_answer_can_still_ask_a_person(world, chat, ada, ben):
    world.model.script = lambda request: ""
    answer = await chat.ask(ada, world.desks[chat], "Anything?")
    await idle(world.bot)
    assert ONLY_THE_ASKER in (await chat.press(ben, answer, "Ask a person")).text
    assert (await chat.press(ada, answer, "Ask a person")).text == "I have told them."


async def test_one_persons_hand_overs_are_capped_by_button_and_by_tool_together(world):
    chat, desk = world.discord, world.desks[world.discord]
    ada = await chat.add_user("Ada")
    for number in range(MAX_AN_HOUR + 1):
        answer = await chat.ask(ada, desk, f"Question {number}")
        told = await chat.press(ada, answer, "Ask a person")
        assert told.text == ("I have told them." if number < MAX_AN_HOUR else TOO_MANY_REPLY)
    world.model.script = using(call("hand_over", summary="One more."))
    answer = await chat.ask(ada, desk, "Fetch someone")
    assert answer.text == TOO_MANY_REPLY and not answer.pings
