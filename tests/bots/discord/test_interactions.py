import asyncio

from bots.chat import Card, File
from bots.chat.commands import COMMANDS
from tests.doubles.server import eventually


async def test_commands_are_registered_by_listeners_and_only_on_change(discord, start, intake, ann, general):
    await start()
    assert "get_commands" not in discord.calls
    for _ in range(2):
        await start(intake)
        await discord.command(ann, general, "help")
    assert (discord.calls.count("get_commands"), discord.calls.count("put_commands")) == (2, 1)
    assert [option["name"] for option in discord.rest.commands[0]["options"]] == [c.name for c in COMMANDS]
    await start(intake, bot_slash_command="brain")
    await eventually(lambda: [command["name"] for command in discord.rest.commands] == ["brain"])


async def test_a_command_has_the_place_where_it_was_run(discord, bot, intake, ann, general):
    sent, dm = await discord.say(ann, general, "hi"), await discord.dm(ann)
    for room in general, sent.room, dm:
        shown = await discord.command(ann, room, "forget my old locker")
        assert (shown.text, shown.only_for) == ("Done.", ann)
        assert discord.shown(room) == []
    assert [(place.session, place.thread) for place, _, _ in intake.commands] == [
        (f"discord:{discord.guild}:{general.channel}", ""),
        (f"discord:{discord.guild}:{sent.id}", sent.id),
        (f"discord:dm:{dm.channel}", ""),
    ]
    assert {(person.name, text) for _, person, text in intake.commands} == {("Ann", "forget my old locker")}


async def test_it_defers_before_the_command_runs(discord, bot, intake, ann, general):
    async def command(place, person, text):
        return Card(f"Responses so far: {discord.calls.count('respond')}")

    intake.command = command
    assert (await discord.command(ann, general, "show")).text == "Responses so far: 1"
    assert len(discord.whispered(ann)) == 1


async def test_two_listeners_run_a_command_once(discord, start, intake, ann, general):
    await asyncio.gather(start(intake), start(intake))
    await discord.command(ann, general, "clear")
    await eventually(lambda: discord.calls.count("respond") == 2)
    assert len(intake.commands) == len(discord.whispered(ann)) == 1


async def test_a_file_comes_with_the_answer_if_dms_are_closed(discord, bot, intake, ann, general):
    intake.card = Card("Your export.", file=File("export.json", "{}"))
    discord.closed_dms.add(ann)
    assert (await discord.command(ann, general, "export")).files == {"export.json": b"{}"}
    assert discord.shown(general) == []
