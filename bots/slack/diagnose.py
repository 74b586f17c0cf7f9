"""Checks of the Slack settings, each naming its fix."""

from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bots.chat import PlatformRefused
from bots.settings import Settings
from bots.slack.api import APP_TOKEN_FIX, BOT_TOKEN_FIX, SCOPE_FIX, Api
from bots.slack.manifest import SCOPES


async def identify(api: Api, settings: Settings) -> AsyncSlackResponse:
    """Who the bot is, once its tokens are of the right kinds."""
    app_token = settings.slack_app_token.get_secret_value()
    if api.token.startswith("xapp-") and app_token.startswith("xoxb-"):
        raise PlatformRefused(
            "SLACK_BOT_TOKEN (xoxb-…) and SLACK_APP_TOKEN (xapp-…) are swapped. Exchange them."
        )
    if not _is_token(api.token, "xoxb-"):
        raise PlatformRefused(f"There is no Slack bot token. {BOT_TOKEN_FIX}")
    if app_token and not _is_token(app_token, "xapp-"):
        raise PlatformRefused(f"That is not a Slack app token. {APP_TOKEN_FIX}")
    return await api.call("auth.test")


def _is_token(text: str, prefix: str) -> bool:
    return text.startswith(prefix) and text.isascii() and text.isprintable()


def describe(identity: AsyncSlackResponse) -> str:
    return f"@{identity['user']} in {identity['team']}"


def require_http_settings(settings: Settings) -> None:
    if not (settings.slack_signing_secret and settings.port):
        raise PlatformRefused(
            f"Slack cannot send events. {APP_TOKEN_FIX} Or, for HTTP, set SLACK_SIGNING_SECRET and PORT."
        )


async def diagnose(settings: Settings) -> str:
    """Say who the bot is, or raise `PlatformRefused` with the fix. Opens no socket, so it takes no events."""
    api = Api(settings)
    try:
        identity = await identify(api, settings)
        granted = {scope.strip() for scope in identity.headers.get("X-OAuth-Scopes", "").split(",")}
        if missing := sorted(set(SCOPES) - granted):
            raise PlatformRefused(f"The Slack app lacks these scopes: {', '.join(missing)}. {SCOPE_FIX}")
        if not settings.slack_app_token:
            require_http_settings(settings)
            return f"{describe(identity)}, over HTTP"
        await api.call("apps.connections.open", settings.slack_app_token.get_secret_value())
        return f"{describe(identity)}, over Socket Mode"
    finally:
        await api.close()
