"""Discord's REST API through discord.py, which waits out rate limits.

The adapter works on plain payloads. The SDK's models lean on the gateway's cache, and workers have none.
"""

import asyncio
import io
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import aiohttp
import discord
from discord.http import Route

from bots.chat import File, PlatformRefused, PlatformUnavailable
from bots.chat.platform_time import clock_checks
from bots.chat.proxy import proxy_for
from bots.discord.pacing import GlobalRateLimiter
from bots.i18n import phrase
from bots.settings import Settings

Json = dict[str, Any]

DISCORD_API = Route.BASE
EPOCH_MS = 1_420_070_400_000
TIMEOUT = aiohttp.ClientTimeout(total=30)

MAX_ALT_TEXT = 1024

UNKNOWN_MESSAGE, THREAD_ARCHIVED, CANNOT_REPLY, THREAD_LOCKED = 10008, 50083, 160002, 160005
FORBIDDEN_CODES = (50001, 50013)

BAD_TOKEN_ERROR = (
    "Discord refused DISCORD_TOKEN. At https://discord.com/developers/applications, open your application, "
    "press Reset Token on its Bot page, and set DISCORD_TOKEN to the new token."
)
NO_INTENT_ERROR = (
    "The Message Content intent is off, so Discord shows the bot only DMs and messages that mention it. At "
    "https://discord.com/developers/applications, open the application, turn on Message Content Intent on "
    "its Bot page, save, and restart the bot. From 10,000 users on, Discord reviews that request."
)
CAUSE_BY_CODE = {
    10003: phrase("That Discord channel or thread no longer exists."),
    UNKNOWN_MESSAGE: phrase("That Discord message no longer exists."),
    40005: phrase("The file is larger than Discord allows here."),
    50001: phrase("I cannot see that channel. A server admin can give me View Channel there."),
    50007: phrase("I cannot send you a DM. Allow direct messages in this server's Privacy Settings."),
    50008: phrase("A forum takes messages only inside its posts."),
    50013: phrase(
        "I lack a permission there. A server admin can give me Send Messages, Send Messages in "
        "Threads, Create Public Threads, Read Message History and Attach Files."
    ),
    50278: phrase("I cannot send you a DM, since we share no server."),
    THREAD_LOCKED: phrase("That thread is locked. A moderator can unlock it."),
}


class Refused(PlatformRefused):
    def __init__(self, status: int, code: int) -> None:
        unknown = phrase(
            "Discord refused the request (HTTP {status}, error code {code}).", status=status, code=code
        )
        super().__init__(BAD_TOKEN_ERROR if status == 401 else CAUSE_BY_CODE.get(code, unknown))
        self.status, self.code = status, code


@contextmanager
def platform_errors() -> Iterator[None]:
    """Raise only the two errors of the Platform protocol, without the URL, which can hold a token."""
    try:
        yield
    except discord.LoginFailure:
        raise Refused(401, 0) from None
    except discord.HTTPException as error:
        if error.status >= 500 or error.status in (408, 429):
            raise PlatformUnavailable(
                phrase("Discord answered HTTP {status}.", status=error.status)
            ) from None
        raise Refused(error.status, error.code) from None
    except (aiohttp.ClientError, OSError) as error:
        raise PlatformUnavailable(
            phrase("Discord could not be reached ({cause}).", cause=type(error).__name__)
        ) from None


class _SuppressRefusal:
    """Like `suppress`, for refusals with these HTTP statuses."""

    def __init__(self, *statuses: int) -> None:
        self._statuses = statuses

    def __enter__(self) -> None: ...

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        # A response with no error code comes from a proxy or Cloudflare, not from Discord.
        return isinstance(error, Refused) and error.status in self._statuses and error.code != 0


unless_gone = partial(_SuppressRefusal, 404)
unless_inaccessible = partial(_SuppressRefusal, 403, 404)


def time_of(snowflake: str) -> float:
    return ((int(snowflake) >> 22) + EPOCH_MS) / 1000


def last_id_at(moment: float) -> int:
    """The highest id that something made by this time can have."""
    return max(((int(round(moment * 1000, 2)) - EPOCH_MS + 1) << 22) - 1, 0)


class Rest:
    def __init__(self, settings: Settings) -> None:
        self.token = settings.discord_token.get_secret_value().removeprefix("Bot ").strip()
        self.root = settings.discord_api_url.rstrip("/") or DISCORD_API
        self.pace = GlobalRateLimiter()
        self.reads_content = True  # the application has the Message Content intent
        # Below these levels the SDK logs people's words, and URLs that hold an interaction's token.
        logging.getLogger("discord").setLevel(logging.WARNING)
        logging.getLogger("discord.http").setLevel(logging.ERROR)
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        self._client = discord.Client(
            intents=discord.Intents(guilds=True),
            proxy=proxy_for(self.root),
            http_trace=clock_checks(self.root),
        )

    async def open(self) -> None:
        if self._client.application:  # a second login would leave the first one's session open
            return
        if not (self.token.isascii() and self.token.isprintable()):
            raise Refused(401, 0)
        Route.BASE = self.root  # This is process-wide, but the SDK has no other way to set the API root.
        try:
            with platform_errors():
                await self._client.login(self.token)
        except BaseException:
            await self._client.http.close()
            # The connector was closed with the session. This makes the SDK create a new one for a retry.
            self._client.http.connector = discord.utils.MISSING
            raise
        flags = self.application.flags
        self.reads_content = flags.gateway_message_content or flags.gateway_message_content_limited

    async def close(self) -> None:
        await self._client.close()

    @property
    def user(self) -> discord.ClientUser:
        assert self._client.user, "open() comes first"
        return self._client.user

    @property
    def application(self) -> discord.AppInfo:
        assert self._client.application, "open() comes first"
        return self._client.application

    @property
    def me(self) -> str:
        return str(self.user.id)

    @property
    def owner(self) -> str:
        """The id of whoever owns the application. For a team, `application.owner` is a made-up user."""
        team = self.application.team
        return str(team.owner_id if team else self.application.owner.id)

    @property
    def may_list_members(self) -> bool:
        """Whether the application has the Server Members intent."""
        flags = self.application.flags
        return flags.gateway_guild_members or flags.gateway_guild_members_limited

    async def call(
        self,
        request: str,
        body: Json | list[Json] | None = None,
        query: Json | None = None,
        file: File | None = None,
        **ids: Any,
    ) -> Any:
        """Make a request such as "GET /channels/{channel_id}".

        The SDK keeps a rate limit per `channel_id`, `guild_id`, `webhook_id` and `webhook_token`.
        """
        method, path = request.split()
        options: Json = {"timeout": TIMEOUT, "params": query}
        if file and isinstance(body, dict):
            alt_text = file.text[:MAX_ALT_TEXT] if file.png else None
            upload = discord.File(io.BytesIO(file.to_bytes()), file.name, description=alt_text)
            payload = json.dumps(body | {"attachments": [upload.to_dict(0) | {"id": "0"}]})
            options["files"] = [upload]
            filename = "".join(filter(_fits_header, file.name))
            options["form"] = [
                {"name": "payload_json", "value": payload},
                {"name": "files[0]", "value": upload.fp, "filename": filename},
            ]
        elif body is not None:
            options["json"] = body
        if "webhook_token" not in ids:  # Discord's global limit does not count answers to interactions.
            await self.pace.wait()
        try:
            with platform_errors():
                return await self._client.http.request(Route(method, path, **ids), **options)
        except asyncio.CancelledError:
            # After a global 429, the SDK blocks all requests until this one wakes up. We must release them.
            self._client.http._global_over.set()
            raise
        except Refused as refusal:
            if refusal.status == 401 and path.startswith(("/channels", "/guilds", "/users")):
                raise PlatformUnavailable(BAD_TOKEN_ERROR) from None  # Pending work waits for a new token.
            raise


def _fits_header(character: str) -> bool:
    return character.isprintable() and character not in '"\\'
