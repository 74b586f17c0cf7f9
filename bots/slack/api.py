"""Calls to Slack, with its failures sorted into those that pass and those that need a fix."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bots.chat import PlatformRefused, PlatformUnavailable
from bots.chat.proxy import proxy_for
from bots.settings import Settings

Json = dict[str, Any]

log = logging.getLogger(__name__)
# Below this level, the SDK and Bolt log whole payloads, with their messages' text.
sdk_log = logging.getLogger("bots.slack.sdk")
sdk_log.setLevel(logging.ERROR)

PASSING = {
    "fatal_error",
    "internal_error",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
}
BAD_TOKEN = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}
BOT_TOKEN_FIX = (
    "Set SLACK_BOT_TOKEN to the Bot User OAuth Token (xoxb-…) under the app's OAuth & Permissions."
)
APP_TOKEN_FIX = (
    "Set SLACK_APP_TOKEN to an app-level token (xapp-…) with connections:write, from the app's "
    "Basic Information, and turn on its Socket Mode."
)
SCOPE_FIX = "Paste the output of `twiceshy manifest` into the app's App Manifest, then reinstall the app."
FIXES = {
    "channel_not_found": "The channel is gone, or the bot is not in it. Invite the bot with /invite.",
    "is_archived": "The channel is archived.",
    "message_not_found": "The message has been deleted.",
    "missing_scope": f"The app lacks a scope. {SCOPE_FIX}",
    "not_in_channel": "The bot is not in the channel. Invite it with /invite.",
    "restricted_action": "A workspace setting forbids it. Ask an admin to let the bot post there.",
    "thread_not_found": "The thread has been deleted.",
} | dict.fromkeys(BAD_TOKEN, BOT_TOKEN_FIX)


class SlackRefused(PlatformRefused):
    def __init__(self, method: str, code: str) -> None:
        fix = APP_TOKEN_FIX if method == "apps.connections.open" else FIXES.get(code, "")
        super().__init__(f"Slack refused {method} ({code}). {fix}".strip())
        self.code = code


@contextmanager
def reaching_slack() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError, ConnectionError) as error:
        # Only its type: its text can hold a socket's ticket or a proxy's password.
        raise PlatformUnavailable(f"Slack could not be reached ({type(error).__name__}).") from None


class Api:
    def __init__(self, settings: Settings) -> None:
        self.root = settings.slack_api_url
        self.token = settings.slack_bot_token.get_secret_value()
        self.limited_until: dict[str, float] = {}  # by method, on the monotonic clock
        self.token_works: bool | None = None  # None until it has worked once

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30))

    @cached_property
    def client(self) -> AsyncWebClient:
        # Without the SDK's retry of a broken connection, which would post a message twice.
        client = AsyncWebClient(
            self.token, self.root, session=self.session, logger=sdk_log, retry_handlers=[]
        )
        client.proxy = proxy_for(self.root)  # the SDK's own choice ignores NO_PROXY
        return client

    async def close(self) -> None:
        await self.session.close()

    async def call(self, method: str, token: str = "", /, **arguments: Any) -> AsyncSlackResponse:
        """Waits out rate limits. An argument that is None is left out."""
        # Every method takes a form; only some take JSON.
        form = {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in arguments.items()
            if value is not None
        }
        while not self.session.closed:
            try:
                with reaching_slack():
                    headers = {"Authorization": f"Bearer {token or self.token}"}
                    response = await self.client.api_call(method, data=dict(form), headers=headers)
                if not token:
                    self.token_works = True
                return response
            except SlackApiError as error:
                response = error.response
            if not isinstance(response, AsyncSlackResponse):
                raise PlatformUnavailable(f"Slack's answer to {method} was not JSON.")
            if response.status_code != 429:
                code = response.data.get("error") if isinstance(response.data, dict) else None
                if not code or code in PASSING or response.status_code >= 500:
                    raise PlatformUnavailable(f"Slack failed {method} ({code or response.status_code}).")
                if code in BAD_TOKEN and not token and self.token_works is not None:
                    self.token_works = False  # revoked since the start: what is owed waits for a new one
                    raise PlatformUnavailable(str(SlackRefused(method, code)))
                raise SlackRefused(method, code)
            seconds = float(response.headers.get("Retry-After", 1))
            log.info("Slack limits %s for %g s", method, seconds)
            self.limited_until[method] = time.monotonic() + seconds
            await asyncio.sleep(seconds)
        raise PlatformUnavailable("The connection to Slack has been closed.")

    async def pages(self, method: str, field: str, **arguments: Any) -> AsyncIterator[list[Any]]:
        cursor = None
        while True:
            response = await self.call(method, cursor=cursor, **({"limit": 999} | arguments))
            yield response[field]
            if not (cursor := (response.get("response_metadata") or {}).get("next_cursor")):
                return

    async def post_to(self, url: str, **body: Any) -> None:
        """Post to an address that Slack handed out. It is its own credential, so no token goes along."""
        with reaching_slack():
            async with self.session.post(url, proxy=proxy_for(url), **body) as response:
                response.raise_for_status()
