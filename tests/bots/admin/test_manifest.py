import json

import pytest

from bots.admin.manifest import print_manifest
from bots.i18n.languages import LANGUAGES
from bots.settings import Settings, SetupError


def test_the_names_are_settings(capsys):
    assert print_manifest(Settings(bot_name="Píp", bot_slash_command="/Pip"), "") == 0
    made = json.loads(capsys.readouterr().out)
    assert made["display_information"]["name"] == "Píp"
    assert made["features"]["slash_commands"][0]["command"] == "/pip"
    assert made["settings"]["socket_mode_enabled"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_shortcuts_are_in_the_bots_language_and_short_enough_for_slack(capsys, language):
    print_manifest(Settings(bot_language=language), "")
    names = [each["name"] for each in json.loads(capsys.readouterr().out)["features"]["shortcuts"]]
    assert (names == ["Show memory", "Clear memory"]) == (language == "en")
    assert max(map(len, names)) <= 24


@pytest.mark.parametrize("url", ["https://bot.test", "bot.test/", " HTTPS://bot.test/slack/events/"])
def test_the_public_address_as_people_give_it(capsys, url):
    print_manifest(Settings(), url)
    made = json.loads(capsys.readouterr().out)
    assert made["settings"]["event_subscriptions"]["request_url"] == "https://bot.test/slack/events"


@pytest.mark.parametrize(
    ("name", "url", "fix"), [("Pip", "http://bot.test", "HTTPS"), ("x" * 36, "", "BOT_NAME")]
)
def test_what_slack_would_refuse(name, url, fix):
    with pytest.raises(SetupError, match=fix):
        print_manifest(Settings(bot_name=name), url)
