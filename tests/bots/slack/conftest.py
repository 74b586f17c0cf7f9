import contextlib
from types import SimpleNamespace

import pytest

from bots.settings import Settings
from bots.slack.platform import SlackPlatform
from tests.doubles.intake import RecordingIntake, listen
from tests.doubles.server import Server
from tests.doubles.slack import SIGNING_SECRET, SlackDouble


@pytest.fixture
async def slack():
    async with SlackDouble() as double:
        yield double


@pytest.fixture
def settings(slack):
    def make(**changes):
        return Settings(
            _env_file=None, **{name.lower(): value for name, value in slack.env.items()} | changes
        )

    return make


@pytest.fixture
async def start(slack, settings):
    """Start a listening adapter, with Ada and a channel to try it in."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(mode="socket", intake=None):
            server, intake = Server(), intake or RecordingIntake()
            http = {"slack_app_token": "", "slack_signing_secret": SIGNING_SECRET, "port": 3000}
            platform = SlackPlatform(settings(**(http if mode == "http" else {})), server.app)
            stack.push_async_callback(platform.close)
            if mode == "http":
                await stack.enter_async_context(server)
                slack.events.url = f"{server.url}/slack/events"
            await platform.open()
            listening = await listen(stack, platform, intake)

            async def hear(user, room, text="hello", **options):
                sent = await slack.say(user, room, text, **options)
                await slack.settled()
                return sent, {message.id: message for message in intake.received}[sent.id]

            ada = await slack.add_user("Ada", timezone="Europe/Lisbon", roles=["S1"])
            room = await slack.add_channel("general")
            return SimpleNamespace(
                platform=platform, intake=intake, listening=listening, ada=ada, room=room, hear=hear
            )

        yield start


@pytest.fixture
async def bot(slack, start):
    yield await start()
    assert (slack.refusals, slack.pings, slack.unfurlable) == ([], [], [])


@pytest.fixture(params=["socket", "http"])
async def either(request, slack, start):
    yield await start(request.param)
    assert (slack.refusals, slack.pings, slack.unfurlable) == ([], [], [])
