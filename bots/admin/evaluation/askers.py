"""Finds the person and the channel that a case names."""

import asyncio
import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from bots.admin.evaluation.cases import BadCase, Case, refusal
from bots.chat import Person, Place, Platform, PlatformRefused
from bots.chat.channel_names import bare_name, is_named
from bots.features.channel_settings.names import as_id, recent_authors
from bots.features.saved_answers.records import ANSWERS
from bots.terminal.platform import WORKSPACE
from bots.turns.feature import Core

# A case with no channel is asked as in the terminal, by someone who has never chatted there.
NO_CHANNEL = Place("terminal", "terminal:eval", WORKSPACE, "eval", kind="dm")
NOBODY = Person("eval", "terminal:eval", "User")
CHANNEL_LINK = re.compile(r"https?://[^/]+/(?:archives|client/\w+|channels/\d+)/(\w+).*")
MAX_CANDIDATES = 30


class Asker(NamedTuple):
    person: Person
    place: Place
    label: str  # This names both for the operator.


class Channel(NamedTuple):
    place: Place
    name: str
    is_public: bool


class Askers:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._channels: list[Channel] = []

    async def find_all(self, cases: Sequence[Case]) -> list[Asker]:
        """Raises `SetupError` with all the cases that cannot be asked."""
        if any(case.channel for case in cases):
            await self._list_channels()
        found: dict[tuple[str, str], Asker | BadCase] = {}
        askers, problems = [], []
        for case in cases:
            if (key := (case.person, case.channel)) not in found:
                try:
                    found[key] = await self._find(*key)
                except BadCase as problem:
                    found[key] = problem
            if isinstance(asker := found[key], BadCase):
                problems.append((case.row, asker))
            elif case.never and not case.channel and self._core.settings.has_platform:
                problems.append((case.row, BadCase("What may leak depends on who reads it. Give a channel.")))
            else:
                askers.append(asker)
        if problems:
            raise refusal(problems)
        return askers

    def channel_ids(self, written: str) -> set[str]:
        return {each.place.thread or each.place.channel for each in self._channels_named(written)}

    async def _list_channels(self) -> None:
        """No platform lists a DM here. A private thread is added if an answer was saved in it."""
        saved = await self._core.store.atransact(lambda tx: tx.read(ANSWERS))
        threads = [each.place for each in saved.values() if each.place.kind == "private_thread"]
        for platform in self._core.platforms.values():
            places = await platform.history.channels()
            listed = {each.channel for each in places}
            places += [each for each in threads if each.platform == platform.name and each.channel in listed]
            infos = await asyncio.gather(*map(platform.access.describe, places))
            for place, info in zip(places, infos, strict=True):
                self._channels.append(
                    Channel(place, info.title if place.thread else info.name, info.is_public)
                )

    def _channels_named(self, written: str) -> list[Channel]:
        written = link[1] if (link := CHANNEL_LINK.fullmatch(written)) else written
        return [
            each
            for each in self._channels
            if bare_name(written) == each.place.thread != ""
            or (not each.place.thread and is_named(each.place, each.name, [written]))
        ]

    async def _find(self, person: str, channel: str) -> Asker:
        if not channel:
            if person:
                raise BadCase(f'"{person}" needs a channel to ask in, since no case is asked in a DM.')
            return Asker(NOBODY, NO_CHANNEL, "")
        found = self._channel(channel)
        platform = self._core.platforms[found.place.platform]
        asker = await (self._person(platform, found, person) if person else self._member(platform, found))
        return Asker(asker, found.place, f"{asker.name} in #{found.name or found.place.thread}")

    def _channel(self, written: str) -> Channel:
        if not self._core.settings.has_platform:
            raise BadCase(
                "It names a channel, but neither Slack nor Discord is set up. Leave the cell empty."
            )
        found = self._channels_named(written)
        if len(found) > 1:
            ids = ", ".join(f"{each.place.channel} on {each.place.platform.title()}" for each in found)
            raise BadCase(f'Several channels are called "{written}". Give the id of one: {ids}.')
        if not found:
            near = get_close_matches(bare_name(written), [each.name for each in self._channels], 1)
            fix = f'Did you mean "#{near[0]}"?' if near else "Add it there. No case is asked in a DM."
            raise BadCase(f'The bot is in no channel "{written}". {fix}')
        return found[0]

    async def _person(self, platform: Platform, channel: Channel, written: str) -> Person:
        name = written.strip("<>").partition("|")[0].lstrip("@!").strip()
        id = as_id(name.upper() if any(map(str.isdigit, name)) else name)
        people = await _people(platform, channel.place, [id]) if id else []
        if not people and name:
            ids = await platform.access.named(channel.place, name)
            people = await _people(platform, channel.place, ids[:MAX_CANDIDATES])
        if not people:
            raise BadCase(
                f'There is nobody called "{written}" on {platform.name.title()}. Check it, or give an id.'
            )
        if len(people) > 1:
            several = ", ".join(f"{each.name} ({each.id})" for each in people)
            raise BadCase(f'Several people are called "{written}". Give the id of one: {several}.')
        if not await _may_ask(platform, channel, people[0]):
            raise BadCase(f"{people[0].name} is not in #{channel.name}, and so cannot ask there.")
        return people[0]

    async def _member(self, platform: Platform, channel: Channel) -> Person:
        """Picks a real member, since the audience rule would give an invented one less than anyone."""
        place, rules = channel.place, self._core.rules
        ids = [each.id for each in await recent_authors(platform, place) if each.standing != "bot"]
        ids += await platform.access.named(place, "")
        people = await _people(platform, place, list(dict.fromkeys(ids))[:MAX_CANDIDATES])
        for person in sorted(
            people, key=lambda each: (each.standing != "member", rules.is_staff(each, place))
        ):
            if rules.admits(person, place) and await _may_ask(platform, channel, person):
                return person
        raise BadCase(f"Nobody was found who could ask in #{channel.name}. Give a person.")


async def _people(platform: Platform, place: Place, ids: Sequence[str]) -> list[Person]:
    """The id of a role gives nobody, and not its holders."""
    try:
        return [each for each in await platform.access.people(place, ids) if each.id in ids]
    except PlatformRefused:
        return []


async def _may_ask(platform: Platform, channel: Channel, person: Person) -> bool:
    could_join = channel.is_public and person.standing == "member"
    return could_join or await platform.access.is_present(channel.place, person)
