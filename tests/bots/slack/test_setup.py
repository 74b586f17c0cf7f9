import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from bots.chat import File, PlatformRefused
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


@pytest.fixture
async def proxy(slack, monkeypatch):
    """Relays every connection to the double, and keeps what the client sent."""
    sent, relays = bytearray(), []

    async def pipe(reader, writer, record):
        while data := await reader.read(65536):
            record += data
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        upstream_reader, upstream = await asyncio.open_connection("127.0.0.1", urlsplit(slack.url).port)
        relays.append(
            asyncio.gather(pipe(reader, upstream, sent), pipe(upstream_reader, writer, bytearray()))
        )

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield sent
    await asyncio.gather(*relays, return_exceptions=True)


@pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
async def test_every_connection_follows_the_proxy_settings(slack, proxy, start, monkeypatch, no_proxy):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, no_proxy)
    bot = await start()
    _, message = await bot.hear(bot.ada, bot.room, files={"a.txt": b"abc"})
    await bot.platform.download(message, message.attachments[0], 100)
    await bot.platform.upload(message, File("b.txt", "def"))
    await slack.command(bot.ada, bot.room, "show")
    proxied = set(re.findall(rb"(?:GET|POST) \w+://[^/]+/([\w-]+)", proxy))
    assert proxied == (set() if no_proxy else {b"api", b"link", b"files-pri", b"upload", b"respond"})
