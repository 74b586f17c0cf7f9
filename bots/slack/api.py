"""Calls to Slack's Web API."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any, TypeVar

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bots.backoff import Backoff
from bots.chat import PlatformUnavailable
from bots.chat.platform_time import clock_checks
from bots.chat.proxy import proxy_for
from bots.i18n import phrase
from bots.settings import Settings
from bots.slack.errors import BAD_TOKEN_CODES, RATE_LIMIT_CODES, RETRY_CODES, SlackRefused, network_errors
from bots.slack.pacing import Pacer, bucket_of

T = TypeVar("T")
Json = dict[str, Any]

log = logging.getLogger(__name__)
# Below this level, the SDK and Bolt log whole payloads, with their messages' text.
sdk_log = logging.getLogger("bots.slack.sdk")
sdk_log.setLevel(logging.ERROR)

MAX_BACKOFF_SECONDS = 30


class Api:
    def __init__(self, settings: Settings) -> None:
        self.root = settings.slack_api_url
        self.token = settings.slack_bot_token.get_secret_value()
        self.pacer = Pacer()
        self.token_works: bool | None = None  # This is None until the token has worked once.

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        timeout = aiohttp.ClientTimeout(total=30)
        return aiohttp.ClientSession(timeout=timeout, trace_configs=[clock_checks(self.root)])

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
        """Call the method, waiting out rate limits. An argument that is None is left out."""
        # Every method accepts form data, but only some accept JSON.
        form = {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in arguments.items()
            if value is not None
        }
        bucket, backoff = bucket_of(method, form.get("channel", "")), Backoff(1, MAX_BACKOFF_SECONDS)
        while not self.session.closed:
            if pause := self.pacer.pause_left(bucket):
                await asyncio.sleep(pause)
                continue
            self.pacer.count_call(method)
            try:
                with network_errors():
                    headers = {"Authorization": f"Bearer {token or self.token}"}
                    response = await self.client.api_call(method, data=dict(form), headers=headers)
                if not token:
                    self.token_works = True
                return response
            except SlackApiError as error:
                response = error.response
            if not isinstance(response, AsyncSlackResponse):
                raise PlatformUnavailable(phrase("Slack's answer to {method} was not JSON.", method=method))
            code = response.data.get("error") if isinstance(response.data, dict) else None
            if response.status_code != 429 and code not in RATE_LIMIT_CODES:
                if not code or code in RETRY_CODES or response.status_code >= 500:
                    raise PlatformUnavailable(
                        phrase(
                            "Slack failed {method} ({code}).",
                            method=method,
                            code=code or response.status_code,
                        )
                    )
                if code in BAD_TOKEN_CODES and not token and self.token_works is not None:
                    self.token_works = False  # The token was revoked. Pending work waits for a new one.
                    raise PlatformUnavailable(str(SlackRefused(method, code)))
                raise SlackRefused(method, code)
            seconds = float(response.headers.get("Retry-After", backoff.next_pause()))
            log.info("Slack limits %s for %g s", method, seconds)
            self.pacer.note_pause(bucket, seconds)
        raise PlatformUnavailable(phrase("The connection to Slack has been closed."))

    async def get(self, method: str, name: str, kind: type[T], /, **arguments: Any) -> T:
        """Call the method, and return the field `name` of its answer."""
        return field(await self.call(method, **arguments), name, kind)

    async def page(
        self, method: str, name: str, *, background: bool = False, **arguments: Any
    ) -> tuple[list[Any], str | None]:
        """Return one page of items, and the cursor of the next page if there is one."""
        if background:
            await self.pacer.wait_for_room(method)
        response = await self.call(method, **({"limit": 999} | arguments))
        cursor = (response.get("response_metadata") or {}).get("next_cursor")
        return field(response, name, list), cursor or None

    async def pages(self, method: str, name: str, **arguments: Any) -> AsyncIterator[list[Any]]:
        cursor = None
        while True:
            items, cursor = await self.page(method, name, cursor=cursor, **arguments)
            yield items
            if not cursor:
                return

    async def all(self, method: str, name: str, **arguments: Any) -> list[Any]:
        return [item async for page in self.pages(method, name, **arguments) for item in page]

    async def post_to(self, url: str, **body: Any) -> None:
        """Post to a URL that Slack gave us. The URL itself grants access, so no token is sent."""
        with network_errors():
            async with self.session.post(url, proxy=proxy_for(url), **body) as response:
                response.raise_for_status()


def field(answer: AsyncSlackResponse | Json, name: str, kind: type[T]) -> T:
    """Return a field of the answer. A missing field is treated as a temporary fault."""
    value = answer.get(name)
    if not isinstance(value, kind):
        raise PlatformUnavailable(phrase("An answer from Slack lacked its {name}.", name=name))
    return value


def scopes_of(response: AsyncSlackResponse) -> set[str]:
    return {scope.strip() for scope in response.headers.get("X-OAuth-Scopes", "").split(",")}
