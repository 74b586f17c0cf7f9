import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from bots.chat import PlatformRefused
from bots.slack.diagnose import diagnose
from bots.slack.manifest import SCOPES, create_app_link, manifest
from bots.slack.platform import SlackPlatform
from tests.doubles.slack import APP_TOKEN, BOT_TOKEN
from tests.doubles.slack.web_api import METHODS, SCOPE_KINDS

ROOT = Path(__file__).parents[3]


def test_the_saved_manifest_is_current():
    saved = json.loads((ROOT / "slack-manifest.json").read_text())
    assert saved == manifest(), "run: twiceshy manifest > slack-manifest.json"


def test_the_manifest_has_exactly_the_scopes_that_the_code_needs():
    source = "".join(path.read_text() for path in (ROOT / "bots/slack").glob("*.py"))
    called = set(re.findall(r'"(?!bots)([a-z]+(?:\.[a-zA-Z]+)+)"', source))
    needed = {METHODS[method][0].format(kind) for method in called for kind in SCOPE_KINDS.values()}
    assert needed - {""} | {"app_mentions:read", "commands"} == set(SCOPES)


def test_the_http_manifest_and_its_link():
    url = "https://bot.test/slack/events"
    made = manifest("Pip & Co", "pip", url)
    settings, [command] = made["settings"], made["features"]["slash_commands"]
    assert (command["command"], command["url"], settings["socket_mode_enabled"]) == ("/pip", url, False)
    assert settings["event_subscriptions"]["request_url"] == settings["interactivity"]["request_url"] == url
    assert json.loads(parse_qs(urlsplit(create_app_link(made)).query)["manifest_json"][0]) == made


def test_the_manifest_needs_no_sdk():
    code = "import sys, bots.slack.manifest; sys.exit('slack_sdk' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


async def test_a_sound_set_up_is_described(slack, settings):
    assert await diagnose(settings()) == "@twiceshy in Acme, over Socket Mode"
    http = settings(slack_app_token="", slack_signing_secret="secret", port=3000)
    assert await diagnose(http) == "@twiceshy in Acme, over HTTP"


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"slack_bot_token": APP_TOKEN, "slack_app_token": BOT_TOKEN}, "swapped"),
        ({"slack_bot_token": ""}, "Set SLACK_BOT_TOKEN"),
        ({"slack_bot_token": "xoxp-a-user"}, "Set SLACK_BOT_TOKEN"),
        ({"slack_bot_token": "xoxb-revoked"}, "invalid_auth.*Set SLACK_BOT_TOKEN"),
        ({"slack_app_token": BOT_TOKEN}, "Set SLACK_APP_TOKEN"),
        ({"slack_app_token": "xapp-revoked"}, "invalid_auth.*Set SLACK_APP_TOKEN"),
        ({"slack_app_token": ""}, "SLACK_SIGNING_SECRET and PORT"),
    ],
)
async def test_bad_credentials_name_their_fix(settings, changes, fix):
    with pytest.raises(PlatformRefused, match=fix) as refusal:
        await diagnose(settings(**changes))
    assert not re.search(r"xoxb-\w|xapp-\w", str(refusal.value))
    platform = SlackPlatform(settings(**changes), None)
    with pytest.raises(PlatformRefused, match=fix):
        await platform.open()
        await platform.listen(None)
    await platform.close()


async def test_missing_scopes_are_listed(slack, settings):
    slack.api.scopes -= {"files:read", "im:write"}
    with pytest.raises(PlatformRefused, match=r"files:read, im:write.*reinstall"):
        await diagnose(settings())


async def test_an_app_from_the_first_manifest_is_sound_and_told_what_it_lacks(slack, settings):
    slack.use_first_manifest()
    assert re.search(r"Socket Mode\. Ratings.*reactions:read.*reinstall", await diagnose(settings()))
