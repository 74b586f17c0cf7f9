import asyncio

from bots.chat import Card, File
from bots.chat.commands import CommandHelp
from scripts.reference import built_app
from tests.doubles.server import eventually


def subcommands(discord):
    return [option["name"] for command in discord.rest.commands for option in command["options"]]


async def test_without_a_list_of_commands_none_is_touched(discord, start, intake, ann, general):
    await start(intake, commands=[])
    await intake.got(await discord.say(ann, general, "hi"))
    assert not {"get_commands", "put_commands"} & set(discord.calls)


async def test_with_every_feature_on_each_command_is_listed_whole(discord, start, intake):
    commands = built_app().router.listed
    assert {"accounts", "answers", "skills", "sources"} <= {each.name for each in commands}
    await start(intake, commands=commands)
    [registered] = await eventually(lambda: discord.rest.commands)
    listed = [(each["name"], each["description"]) for each in registered["options"]]
    assert listed == [(each.name, each.description) for each in commands]


async def test_past_25_commands_help_is_kept_and_the_rest_are_named(discord, start, intake, caplog):
    names = [*(f"c{number}" for number in range(26)), "help"]
    await start(intake, commands=[CommandHelp(name, "", "Runs it") for name in names])
    assert await eventually(lambda: subcommands(discord)) == ["help", *names[:24]]
    assert "must be typed: c24, c25" in caplog.text


async def test_commands_are_registered_by_listeners_and_only_on_change(discord, start, intake, ann, general):
    await start()
    assert "get_commands" not in discord.calls
    for _ in range(2):
        await start(intake)
        await discord.command(ann, general, "help")
    assert (discord.calls.count("get_commands"), discord.calls.count("put_commands")) == (2, 1)
    assert subcommands(discord) == ["show", "clear", "forget", "export", "help"]
    await start(intake, bot_slash_command="brain")
    await eventually(lambda: [command["name"] for command in discord.rest.commands] == ["brain"])


async def test_another_programs_commands_stay(discord, start, intake):
    discord.rest.commands = [{"id": "1", "type": 1, "name": "roll", "description": "Rolls a die"}]
    for name in "memory", "brain":
        await start(intake, bot_slash_command=name)
        await eventually(lambda name=name: [each["name"] for each in discord.rest.commands] == ["roll", name])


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
