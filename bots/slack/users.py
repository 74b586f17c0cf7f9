"""Looks up users. Slack allows 100 single look-ups a minute, so many at once come from users.list."""

import asyncio
import math
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from bots.chat import Person, PlatformRefused, PlatformUnavailable
from bots.chat.people_names import ids_named
from bots.slack.api import Api, Json, field
from bots.slack.look_up import LookUp, or_else

SYSTEM_USER_IDS = ("USLACKBOT", "USLACK")  # users.info does not mark these as bots.
MAX_SINGLE_LOOK_UPS = 20
BUSY_SHARE = 0.4  # Once this share of the users.info limit is used, users.list is preferred.
SECONDS_PER_LIST_PAGE = 4  # This keeps users.list at three quarters of its limit.
LIST_WAIT_SECONDS = 15
GROUPS_RETRY_SECONDS = 30
GROUPS_STALE_SECONDS = 3600  # If Slack cannot list the user groups, the last list is used for this long.


@dataclass(frozen=True, slots=True)
class User:
    name: str
    standing: Literal["member", "guest", "outsider", "bot"]
    timezone: str
    is_active: bool
    reads_public_channels: bool  # The user can open this workspace's public channels without an invitation.
    is_admin: bool = False  # an admin or owner of this workspace
    locale: str = ""
    other_names: tuple[str, ...] = ()  # These are the full name and the handle.


class Users:
    def __init__(self, api: Api, team: str, enterprise: str | None) -> None:
        self._api, self._team, self._enterprise = api, team, enterprise
        self._single = LookUp(self._fetch_one)
        self._everyone = LookUp(self._fetch_everyone)
        self._list_pages = 1
        self.groups = Groups(api)

    def known(self, id: str, max_age: float | None = None) -> User | None:
        listed = (self._everyone.peek(max_age=max_age) or {}).get(id)
        return self._single.peek(id, max_age) or listed

    def forget(self, id: str) -> None:
        self._single.forget(id)
        (self._everyone.peek() or {}).pop(id, None)

    def sketch(self, id: str) -> Person:
        """Return what is known without a request. An unknown user has a guest's rights."""
        key = f"slack:{self._team}:{id}"
        if user := self.known(id):
            return Person(id, key, user.name, user.standing, timezone=user.timezone)
        return Person(id, key, id, "bot" if id in SYSTEM_USER_IDS else "guest")

    async def person(self, id: str, max_age: float | None = None) -> Person:
        user, groups = await asyncio.gather(self.get(id, max_age), self.groups.all())
        roles = tuple(role for role, group in groups.items() if id in group.users)
        key, manages = f"slack:{self._team}:{id}", self._team if user.is_admin else ""
        return Person(
            id, key, user.name, user.standing, roles, user.timezone, manages=manages, locale=user.locale
        )

    async def people(self, ids: Iterable[str]) -> list[Person]:
        """Return the active people who have these ids or are in these user groups."""
        groups = await self.groups.all()
        users = [user for id in ids for user in (sorted(groups[id].users) if id in groups else [id])]
        known = [id for id in dict.fromkeys(users) if id.startswith(("U", "W"))]
        await self.prefetch(known, background=False)
        people = []
        for id in known:
            with suppress(PlatformRefused):
                user = await self.get(id)
                if user.is_active and user.standing != "bot":
                    people.append(await self.person(id))
        return people

    async def named(self, name: str) -> list[str]:
        everyone = (await self._everyone.get()).items()
        people = ((id, user) for id, user in everyone if user.is_active and user.standing != "bot")
        return ids_named(name, {id: (user.name, *user.other_names) for id, user in people})

    async def get(self, id: str, max_age: float | None = None) -> User:
        if max_age is None and not self.known(id) and self._api.pacer.share_used("users.info") >= BUSY_SHARE:
            # After the timeout the list keeps loading, so later callers find it in the cache.
            with suppress(PlatformRefused, PlatformUnavailable, TimeoutError):
                await asyncio.wait_for(self._everyone.get(), 1)
        return self.known(id, max_age) or await self._single.get(id, max_age)

    async def current(self, ids: Collection[str], max_age: float) -> dict[str, User]:
        """Return the users, as fresh as the rate limits allow. Those unknown to Slack are left out."""
        pacer, found = self._api.pacer, {}
        if len(ids) > MAX_SINGLE_LOOK_UPS or (len(ids) > 1 and pacer.share_used("users.info") >= BUSY_SHARE):
            is_idle = pacer.share_used("users.list") < 0.25
            age = 0 if is_idle else max(max_age, self._list_pages * SECONDS_PER_LIST_PAGE)
            everyone = await or_else(self._everyone.get(max_age=age), {}, LIST_WAIT_SECONDS)
            found = {id: everyone[id] for id in ids if id in everyone}

        async def add(id: str) -> None:
            with suppress(PlatformRefused):
                found[id] = await self._single.get(id, max_age)

        await asyncio.gather(*map(add, [id for id in ids if id not in found][:MAX_SINGLE_LOOK_UPS]))
        return found

    async def prefetch(self, ids: Iterable[str], *, background: bool) -> None:
        """Cache the users of many messages, before those messages are converted concurrently."""
        unknown = {id for id in ids if not self.known(id)}
        if len(unknown) > MAX_SINGLE_LOOK_UPS:
            await or_else(self._everyone.get(), {}, LIST_WAIT_SECONDS)
        for id in unknown if background else ():
            if not self.known(id):
                await self._api.pacer.wait_for_room("users.info")
                with suppress(PlatformRefused):
                    await self.get(id)

    async def _fetch_one(self, id: str) -> User:
        raw = await self._api.get("users.info", "user", dict, user=id, include_locale=True)
        return self._parse_user(id, raw)

    async def _fetch_everyone(self, _: str) -> dict[str, User]:
        everyone, pages = {}, 0
        async for page in self._api.pages("users.list", "members", include_locale=True):
            pages += 1
            for raw in page:
                with suppress(PlatformUnavailable):  # A malformed entry is looked up by itself later.
                    everyone[raw.get("id")] = self._parse_user(field(raw, "id", str), raw)
        self._list_pages = pages
        return everyone

    def _parse_user(self, id: str, raw: Json) -> User:
        profile, grid = raw.get("profile") or {}, raw.get("enterprise_user") or {}
        name = profile.get("display_name") or profile.get("real_name") or raw.get("name") or id
        is_active = not raw.get("deleted")
        if raw.get("is_bot") or id in SYSTEM_USER_IDS:
            return User(name, "bot", "", is_active, reads_public_channels=False)
        if not (raw.get("team_id") or grid or raw.get("is_stranger") or not is_active):
            raise PlatformUnavailable("An answer from Slack lacked a user's workspace.")
        is_here = raw.get("team_id") == self._team or self._team in (grid.get("teams") or ())
        belongs = is_here or grid.get("enterprise_id", "") == self._enterprise
        standing: Literal["member", "guest", "outsider"] = "member"
        if not belongs or raw.get("is_stranger") or not is_active:
            standing = "outsider"
        elif raw.get("is_restricted") or raw.get("is_ultra_restricted"):
            standing = "guest"
        is_full_member = is_here and standing == "member"
        # These flags refer to the user's home workspace, which may be another one in the organisation.
        is_admin = raw.get("team_id") == self._team and bool(raw.get("is_admin") or raw.get("is_owner"))
        timezone, locale = raw.get("tz") or "", raw.get("locale") or ""
        other_names = tuple(filter(None, [profile.get("real_name"), raw.get("name")]))
        is_admin &= is_full_member
        return User(name, standing, timezone, is_active, is_full_member, is_admin, locale, other_names)


@dataclass(frozen=True)
class Group:
    handle: str
    users: frozenset[str]


class Groups:
    """User groups only ever add rights, so it is safe to go on without them if Slack cannot list them."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._cache = LookUp(self._fetch)
        self._last: dict[str, Group] = {}
        self._fetched_at = self._failed_at = -math.inf

    def forget(self) -> None:
        self._cache.forget()

    async def all(self) -> dict[str, Group]:
        is_due = self._cache.peek() is None and time.monotonic() > self._failed_at + GROUPS_RETRY_SECONDS
        if is_due and await or_else(self._cache.get(), None, seconds=1.5) is None:
            self._failed_at = time.monotonic()
        return self._last if time.monotonic() < self._fetched_at + GROUPS_STALE_SECONDS else {}

    async def _fetch(self, _: str) -> dict[str, Group]:
        try:
            groups = await self._api.get("usergroups.list", "usergroups", list, include_users=True)
        except PlatformRefused:  # free plans have no user groups
            groups = []
        self._last = {
            raw["id"]: Group(raw.get("handle") or raw["id"], frozenset(raw.get("users") or ()))
            for raw in groups
            if raw.get("id")
        }
        self._fetched_at = time.monotonic()
        return self._last
