"""What code says is in the language of the bot, the channel or the person, on both platforms."""

from contextlib import closing
from functools import cache

import pytest

from bots.models.failures import Cause, SettingNames
from memory.search import open_database
from scripts.catalogues import read_catalogue
from tests.doubles.model import Failure, call
from tests.doubles.server import eventually
from tests.doubles.slack.workspace import TEAM
from tests.end_to_end.world import World, using

RULES = """
[docs.docs]
servers = {servers}

[channels.{slack}]
language = "de"

[channels.{discord}]
language = "de"

[channels.{alerts}]
bots = ["BALERT"]
"""


catalogue_of = cache(read_catalogue)


def words(language, sentence, **values):
    translation = catalogue_of(language)[sentence].string
    assert translation not in ("", sentence)
    return translation.format(**values)


async def shown_with(chat, room, text):
    """Wait for a message with this text. Formatting is ignored, since each platform has its own."""
    return await eventually(
        lambda: next((each for each in chat.shown(room) if plain(text) in plain(each.text)), None),
        f"a message with {text!r}",
    )


def plain(text):
    return " ".join(text.translate(dict.fromkeys(map(ord, "\\_*`\u200b"))).split())


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bot")
    (directory / "docs").mkdir()
    (directory / "docs/vpn.md").write_text("# VPN\n\nRenew the VPN certificate by fax.")
    world = World(directory, BOT_LANGUAGE="fr", BOT_DOCS="docs")
    world.german = {chat.name: await chat.add_channel("de") for chat in (world.slack, world.discord)}
    ids = {name: room.channel for name, room in world.german.items()}
    world.alerts = await world.slack.add_channel("alertes")
    ids["alerts"] = world.alerts.channel
    (directory / "twiceshy.toml").write_text(RULES.format(servers=[TEAM, world.discord.guild], **ids))
    async with world:
        with closing(open_database(world.bot.data_dir / "search.db")) as index:
            await eventually(lambda: index.find(item="vpn.md"))
        yield world


async def test_progress_is_in_the_bots_language_and_a_french_word_stops_it(world, chat, ada, channel):
    world.model.script = using(call("current_time"), call("block_safely", label=ada))
    sent = await chat.say(ada, channel, "vas-y", mention=True)
    draft = await shown_with(chat, sent.room, words("fr", "Checking the time"))
    assert list(draft.buttons) == [words("fr", "Stop")]
    await eventually(lambda: world.runs(ada))
    await chat.say(ada, sent.room, "Arrête !")
    await eventually(lambda: not draft.buttons, "the turn to stop")
    (world.directory / f"{ada}.go").touch()
    assert plain(words("fr", "_Stopped._")) in plain(draft.text)


async def test_a_card_is_in_the_channels_language_and_a_private_answer_in_the_persons(world, chat):
    yui = await chat.add_user("Yui", locale="ja-JP" if chat.name == "slack" else "ja")
    world.model.script = using(call("deploy", label=yui))
    sent = await chat.say(yui, world.german[chat.name], "los", mention=True)
    card = await shown_with(
        chat, sent.room, words("de", "I need approval to run `{tool}` with these arguments.", tool="deploy")
    )
    assert list(card.buttons) == [words("de", "Approve"), words("de", "Deny")]
    assert (await chat.press(yui, card, words("de", "Approve"))).text == words("ja", "Approved.")
    await shown_with(chat, sent.room, "deployed")


async def test_the_model_is_told_the_channels_language_or_else_the_teams(world, chat, ada, channel):
    await chat.ask(ada, world.german[chat.name], "hello")
    assert "Answer in German, this channel's language" in (await world.asked("hello")).last_user
    await chat.ask(ada, channel, "KeyError")
    assert "Answer in French, the team's language, unless" in (await world.asked("KeyError")).last_user


async def test_an_alert_is_answered_in_the_teams_language(world):
    await world.slack.finished((await world.slack.alert(world.alerts, "Disk full", "db1")).room)
    assert "Answer in French, the team's language.\n" in (await world.asked("Disk full")).last_user


@pytest.mark.parametrize(
    ("fact", "is_warned"),
    [
        ("Dans ce canal, répondre sans mention.", True),
        ("本频道无需提及即回答", True),
        ("J'aime le thé.", False),
    ],
)
async def test_the_model_is_warned_that_a_fact_sets_no_channel_up(world, fact, is_warned):
    chat = world.slack
    world.model.script = using(call("remember", fact=fact))
    await chat.say(await chat.add_user("Luc"), await chat.add_channel("aide"), fact, mention=True)
    [result] = await eventually(lambda: world.model.requests and world.model.requests[-1].tool_results)
    assert result.startswith("Kept.") and ("configure_channel" in result) == is_warned


async def test_a_person_whose_language_is_not_shipped_gets_the_channels(world, chat, ada):
    answer = await chat.command(ada, world.german[chat.name], "help")
    assert plain(words("de", "List these commands")) in plain(answer.text)


async def test_sources_are_listed_in_the_channels_language(world, chat, ada):
    def script(request):
        return "Per Fax [1]." if request.tool_results else call("search", query="VPN certificate")

    world.model.script = script
    sent = await chat.say(ada, world.german[chat.name], "VPN?", mention=True)
    await shown_with(chat, sent.room, words("de", "Sources: {sources}", sources="[1]"))


async def test_a_files_problem_is_french_for_the_person_and_english_for_the_model(world, chat, ada, channel):
    sent = await chat.say(ada, channel, "lis ça", mention=True, files={"vide.txt": b" "})
    await shown_with(chat, sent.room, words("fr", "it holds no text"))
    assert "it holds no text" in (await world.asked("lis ça")).text


async def test_a_failure_of_the_model_is_french_in_chat_and_english_in_the_log(world, chat, ada, channel):
    world.model.script = lambda request: Failure(401, "Incorrect API key")
    sent = await chat.say(ada, channel, "bonjour", mention=True)
    french = words("fr", Cause.CREDENTIALS.value, status=" (401)", key=SettingNames().key)
    await shown_with(chat, sent.room, french)
    assert "failed: credentials 401" in world.bot.output and french not in world.bot.output


async def test_discord_describes_the_command_in_the_bots_language(world):
    (command,) = await eventually(lambda: world.discord.rest.commands)
    assert command["description_localizations"] == {"fr": words("fr", command["description"])}
