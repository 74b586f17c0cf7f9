"""The Slack adapter. Its SDK is imported only if it is used."""

from aiohttp.web import Application

from bots.chat import Platform
from bots.chat.adapter import Adapter, Questions
from bots.settings import Settings
from bots.slack.manifest import create_app_link, manifest_for

SETUP_STEPS = """\
1. Create the app with this link:

{link}

2. Under Install App, install it, and copy the Bot User OAuth Token.
3. Under Basic Information > App-Level Tokens, generate a token with the scope connections:write."""


def _create_platform(settings: Settings, routes: Application | None) -> Platform:
    from bots.slack.platform import SlackPlatform

    return SlackPlatform(settings, routes)


async def _diagnose(settings: Settings) -> str:
    from bots.slack.diagnose import diagnose

    return await diagnose(settings)


def _ask_for_tokens(questions: Questions) -> None:
    questions.secret("SLACK_BOT_TOKEN", "Bot token (xoxb-…)")
    if not questions.secret("SLACK_APP_TOKEN", "App-level token (xapp-…), or none to use HTTP"):
        print("Once the bot runs, paste `twiceshy manifest --http URL` into the app's App Manifest.")
        questions.secret("SLACK_SIGNING_SECRET", "Signing secret, from Basic Information")
        questions.text("PORT", "Port", "3000")


ADAPTER = Adapter(
    name="slack",
    settings=("slack_bot_token", "slack_app_token", "slack_signing_secret"),
    create=_create_platform,
    diagnose=_diagnose,
    setup_steps=lambda settings: SETUP_STEPS.format(link=create_app_link(manifest_for(settings))),
    ask=_ask_for_tokens,
)
