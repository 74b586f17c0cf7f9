"""Says how far a passage can be trusted. It goes by the platform and the rules, never by the text."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from bots.chat import Person, Place, Platform, PlatformRefused, PlatformUnavailable
from bots.chat.cache import Cache
from bots.features.search.audience import Sources
from bots.turns.feature import Core
from memory.search import Passage
from memory.words import words

# These decide a near tie. A solved thread gains less, since whoever opens a post can often tag it.
TRUSTED_WEIGHT, SOLVED_WEIGHT = 1.15, 1.05
LOOKUP_SECONDS = 1.5  # An author who is not known by then counts as not being staff.
PEOPLE_CACHE_SECONDS = 300
SOLVED_TAGS = (
    *("solved", "resolved", "answered", "fixed", "done"),
    *("gelöst", "beantwortet", "résolu", "resuelto", "solucionado", "resolvido", "решено"),
    *("已解决", "已解決", "解決済み", "해결됨"),
)


class Standing(NamedTuple):
    author: Literal["document", "staff", "not staff"]
    is_solved: bool = False

    @property
    def weight(self) -> float:
        return (1 if self.author == "not staff" else TRUSTED_WEIGHT) * (
            SOLVED_WEIGHT if self.is_solved else 1
        )


UNKNOWN = Standing("not staff")


class Standings:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._people = Cache[list[Person]](PEOPLE_CACHE_SECONDS)

    async def of(
        self, platform: Platform, room: Place, sources: Sources, passages: Sequence[Passage]
    ) -> dict[Passage, Standing]:
        places = sources.places_of(passages)
        staff: set[tuple[str, str]] = set()
        solved: set[Place] = set()
        with_replies = {place for each, place in places.items() if each.thread}

        async def is_staff(id: str, place: Place) -> bool:
            # The staff of the help desk where the question is asked are staff in its other channels too.
            desks = [place, room] if room.workspace == place.workspace else [place]
            found = await self._people.get(
                f"{place.workspace} {id}", lambda: platform.access.people(place, [id])
            )
            return any(self._core.rules.is_staff(person, desk) for person in found for desk in desks)

        async def note_author(key: str, place: Place) -> None:
            with suppress(PlatformRefused, PlatformUnavailable):
                if await is_staff(key.rpartition(":")[2], place):
                    staff.add((key, place.audience))

        async def note_thread(place: Place) -> None:
            with suppress(PlatformRefused, PlatformUnavailable):
                tags = (await platform.access.describe(place)).tags
                # Anyone can add a tick, so only those of staff count.
                ticks = await platform.access.ticked_by(place) if place in with_replies else []
                if any(map(_means_solved, tags)) or any([await is_staff(id, place) for id in ticks]):
                    solved.add(place)

        authors = {(each.author, sources.places[each.source].place) for each in places}
        with suppress(TimeoutError):
            async with asyncio.timeout(LOOKUP_SECONDS):
                await asyncio.gather(
                    *(note_author(*each) for each in authors),
                    *(note_thread(each) for each in set(places.values()) if each.thread),
                )

        def standing(passage: Passage) -> Standing:
            if documents := sources.documents.get(passage.source):
                return UNKNOWN if documents.anyone_can_write else Standing("document")
            is_staff = (passage.author, passage.source) in staff
            return Standing("staff" if is_staff else "not staff", places[passage] in solved)

        return {each: standing(each) for each in passages}


def _means_solved(tag: str) -> bool:
    """The whole tag must match, apart from emoji and punctuation, so that "not solved" does not."""
    return any(words(tag) == words(each) for each in SOLVED_TAGS)
