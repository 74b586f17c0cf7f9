"""Tells the model, in one line, what it can search from where it is asked."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from bots.agent.context import TurnContext
from bots.chat import Person, Place, Platform, PlatformRefused, PlatformUnavailable
from bots.chat.cache import Cache
from bots.chat.channel_names import bare_name
from bots.turns.feature import Core

SearchedNames = Callable[[Platform, Place, Person], Awaitable[Sequence[str]]]

# The list costs requests to the platform, so it is kept briefly. Each search checks access anew.
CACHE_SECONDS = 30
WAIT_SECONDS = 0.5  # A turn goes on without the line after this long, and a later turn finds it cached.
MAX_NAMED, MAX_NAME_CHARS = 6, 60  # A site is named by its host and path, and a cut name matches nothing.


class Reach:
    def __init__(self, core: Core, searched_names: SearchedNames) -> None:
        self._core, self._searched_names = core, searched_names
        self._names: Cache[Sequence[str]] = Cache(CACHE_SECONDS)

    async def line(self, turn: TurnContext) -> str:
        core, place, person = self._core, turn.place, turn.person
        has_search = core.settings.model_gets_tools and "search" in core.toolbox.fixed
        if not (has_search and core.rules.may_call("search", person, place)):
            return ""
        asker = person.key if place.kind == "dm" else person.standing
        key = repr((place.audience, place.outsiders, asker, hash(core.rules.text)))
        listing = self._names.get(key, lambda: self._searched_names(turn.platform, place, person))
        try:
            names = await asyncio.wait_for(listing, WAIT_SECONDS)
        except (PlatformRefused, PlatformUnavailable, TimeoutError):
            return ""
        if turn.channel.sources is not None:
            allowed = set(map(bare_name, turn.channel.sources))
            names = [name for name in names if bare_name(name) in allowed]
        if not names:
            return ""
        named = ", ".join(" ".join(name.split())[:MAX_NAME_CHARS] for name in names[:MAX_NAMED])
        more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
        return f"Here you can search: {named}{more}."
