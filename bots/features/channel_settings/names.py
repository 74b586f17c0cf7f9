"""Turns the names that an admin uses into ids, and ids back into names."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches

from bots import clock
from bots.chat import Person, Place, Platform, PlatformRefused

SourceNames = Callable[[Platform, Place, Person], Awaitable[Sequence[str]]]
SkillNames = Callable[[], Sequence[str]]

RECENT_DAYS, RECENT_MESSAGES = 30, 200  # Whoever posted within both limits can be named without a mention.
MAX_LISTED = 20
EVERYTHING = ("all", "*")
# The ids of Slack's users, user groups and bots, and Discord's ids, have these shapes.
ID_PATTERN = re.compile(r"[UWSB][A-Z0-9]+|[0-9]+")


class Unclear(Exception):
    """A value names nothing, or several things. The text is for the model, which can ask or try again."""


@dataclass(frozen=True)
class Choices:
    """What `sources` and `skills` may name."""

    sources: SourceNames
    _skills: SkillNames

    async def skills(self) -> Sequence[str]:
        return await asyncio.to_thread(self._skills)


def plain(name: str) -> str:
    return " ".join(name.casefold().split()).strip("<>").lstrip("@#&!")


def pick_choices(kind: str, names: Sequence[str], known: Sequence[str]) -> list[str] | None:
    """Return the names as they are really spelled. None stands for all of them."""
    if any(plain(name) in EVERYTHING for name in names) and not set(known).intersection(names):
        return None
    # A folder and a channel may share a name, so the spelling with or without the # comes first.
    spelled = {plain(each): each for each in known} | {each.casefold(): each for each in known}
    picked = []
    for name in names:
        if not (found := spelled.get(name.strip().casefold()) or spelled.get(plain(name))):
            near = get_close_matches(name, known, MAX_LISTED, cutoff=0)
            raise Unclear(f'"{name}" is not among the {kind} here, which are: {", ".join(near) or "none"}.')
        picked.append(found)
    return list(dict.fromkeys(picked))


def pick_id(name: str, known: Mapping[str, str]) -> str | None:
    """Find the one id with this name, or else with this word in its name."""
    wanted = plain(name)
    exact = [id for id, each in known.items() if wanted in (id.casefold(), plain(each))]
    found = exact or [id for id, each in known.items() if wanted in plain(each).split()]
    if len(found) > 1:
        several = ", ".join(f"{known[id]} ({id})" for id in found[:MAX_LISTED])
        raise Unclear(f'"{name}" could be any of: {several}. Ask which, and pass its id.')
    return found[0] if found else None


def as_id(name: str) -> str | None:
    id = name.strip().strip("<>").lstrip("@&!")
    return id if ID_PATTERN.fullmatch(id) else None


async def recent_authors(platform: Platform, place: Place) -> list[Person]:
    """Return who has posted in the channel lately, the latest first."""
    with suppress(PlatformRefused):
        since = clock.now() - RECENT_DAYS * clock.DAY
        messages = await platform.history.read_channel(place, since, RECENT_MESSAGES)
        return list({each.author.id: each.author for each in reversed(messages)}.values())
    return []


async def recent_bots(platform: Platform, place: Place) -> dict[str, str]:
    authors = await recent_authors(platform, place)
    return {each.id: each.name for each in authors if each.standing == "bot" and each.id != platform.own_id}


async def names_of(platform: Platform, place: Place, ids: Iterable[str]) -> dict[str, str]:
    """Look up the names of people and roles. An id that is neither is left out."""
    if not (ids := list(dict.fromkeys(ids))):
        return {}
    roles = await platform.access.roles(place)
    names = {id: f"@{roles[id]}" for id in ids if id in roles}
    with suppress(PlatformRefused):
        people = await platform.access.people(place, [id for id in ids if id not in roles])
        names |= {each.id: each.name for each in people}
    return names
