"""Who people are and what channels are like, asked of Slack as seldom as is safe."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable
from dataclasses import replace
from typing import Any, Literal, TypeVar

from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bots.chat import Person, Place, PlatformRefused, PlatformUnavailable
from bots.slack.api import Api, Json, SlackRefused

T = TypeVar("T")
log = logging.getLogger(__name__)

CACHE_SECONDS = 300
CACHE_SIZE = 5000
PATIENCE_SECONDS = 2  # Slack waits 3 s for an acknowledgement


async def or_else(look_up: Awaitable[T], default: T) -> T:
    """For look-ups on a message's way in, which must not hold it up or lose it."""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            return await look_up
    except (PlatformRefused, PlatformUnavailable, TimeoutError) as error:
        log.warning("A Slack look-up failed: %s", str(error) or "it took too long")
        return default


class Directory:
    def __init__(self, api: Api, identity: AsyncSlackResponse) -> None:
        self._api = api
        self._enterprise = identity.get("enterprise_id")
        self._cache: OrderedDict[tuple[Any, ...], tuple[float, asyncio.Task[Any]]] = OrderedDict()
        self.team: str = identity["team_id"]
        self.team_name: str = identity["team"]
        self.bot_user: str = identity["user_id"]
        self.bot_id: str = identity["bot_id"]

    def is_own(self, message: Json) -> bool:
        return message.get("user") == self.bot_user or message.get("bot_id") == self.bot_id

    def session(self, channel: str, thread: str = "") -> str:
        return f"slack:{self.team}:{channel}" + (f":{thread}" if thread else "")

    def place(self, channel: str, thread: str, outsiders: bool) -> Place:
        kind: Literal["dm", "channel"] = "dm" if is_dm(channel) else "channel"
        return Place("slack", self.session(channel, thread), self.team, channel, thread, kind, outsiders)

    def unknown(self, id: str) -> Person:
        """Until Slack says who someone is, they have a guest's rights."""
        return Person(id, f"slack:{self.team}:{id}", id, "guest")

    async def person(self, id: str, *, fresh: bool = False) -> Person:
        user = await self._ask("users.info", "user", fresh, user=id)
        return replace(
            self.unknown(id),
            name=_name(user),
            standing=self._standing(user),
            roles=await self._roles(id),
            timezone=user.get("tz") or "",
        )

    async def name(self, id: str) -> str:
        """A user's name, or a public channel's. A private channel's name stays private."""
        if id.startswith(("U", "W")):
            return _name(await self._ask("users.info", "user", user=id))
        channel = await self.channel(id)
        return id if channel.get("is_private", True) else str(channel["name"])

    async def channel(self, id: str, *, fresh: bool = False) -> Json:
        channel: Json = await self._ask("conversations.info", "channel", fresh, channel=id)
        return channel

    async def has_outsiders(self, id: str, *, fresh: bool = False) -> bool:
        return is_shared(await self.channel(id, fresh=fresh))

    def _standing(self, user: Json) -> Literal["member", "guest", "outsider", "bot"]:
        if user.get("is_bot") or user["id"] == "USLACKBOT":
            return "bot"
        organisation = user.get("enterprise_user", {}).get("enterprise_id", "")
        belongs = user.get("team_id") == self.team or organisation == self._enterprise
        if not belongs or user.get("is_stranger") or user.get("deleted"):
            return "outsider"
        return "guest" if user.get("is_restricted") or user.get("is_ultra_restricted") else "member"

    async def _roles(self, id: str) -> tuple[str, ...]:
        try:
            groups = await self._ask("usergroups.list", "usergroups", include_users=True)
        except SlackRefused:  # free plans have no user groups
            return ()
        return tuple(group["id"] for group in groups if id in group.get("users", ()))

    async def _ask(self, method: str, field: str, fresh: bool = False, **arguments: Any) -> Any:
        """Callers share one request. Answers and refusals are kept; passing faults are not."""
        key = (method, *arguments.values())
        expiry, task = self._cache.get(key, (0, None))
        if not task or (task.done() and (fresh or expiry < time.monotonic() or _failed_in_passing(task))):
            task = asyncio.create_task(self._fetch(method, field, arguments))
            self._cache[key] = (time.monotonic() + CACHE_SECONDS, task)
        self._cache.move_to_end(key)
        if len(self._cache) > CACHE_SIZE:
            self._cache.popitem(last=False)
        result = await asyncio.shield(task)
        if isinstance(result, Exception):
            raise result.with_traceback(None)
        return result

    async def _fetch(self, method: str, field: str, arguments: Json) -> Any:
        # Errors are returned, since everyone who was waiting may have given up.
        for pause in (0, 0.1, 0.5):
            await asyncio.sleep(pause)
            try:
                return (await self._api.call(method, **arguments))[field]
            except PlatformRefused as error:
                return error
            except PlatformUnavailable as error:
                fault = error
        return fault


def is_dm(channel: str) -> bool:
    return channel.startswith("D")


def is_shared(channel: Json) -> bool:
    return bool(channel.get("is_ext_shared") or channel.get("is_pending_ext_shared"))


def _name(user: Json) -> str:
    profile = user.get("profile", {})
    return str(profile.get("display_name") or profile.get("real_name") or user.get("name") or user["id"])


def _failed_in_passing(task: asyncio.Task[Any]) -> bool:
    return task.cancelled() or bool(task.exception()) or isinstance(task.result(), PlatformUnavailable)
