"""Tells the model, in one line, what it can search from where it is asked."""

from collections.abc import Awaitable, Callable, Sequence

from bots.agent.context import TurnContext
from bots.chat import Person, Place, Platform
from bots.chat.cache import Cache
from bots.turns.feature import Core

SearchedNames = Callable[[Platform, Place, Person], Awaitable[Sequence[str]]]

# The list costs requests to the platform, so it is kept briefly. Each search checks access anew.
CACHE_SECONDS = 30
MAX_NAMED, MAX_NAME_CHARS = 6, 30


class Reach:
    def __init__(self, core: Core, searched_names: SearchedNames) -> None:
        self._core, self._searched_names = core, searched_names
        self._names: Cache[Sequence[str]] = Cache(CACHE_SECONDS)

    async def line(self, turn: TurnContext) -> str:
        core, place, person = self._core, turn.place, turn.person
        has_search = core.settings.model_gets_tools and "search" in core.toolbox.fixed
        if not (has_search and core.rules.may_call("search", person, place)):
            return ""
        key = repr((place.audience, place.outsiders, person.key, turn.channel.sources, hash(core.rules.text)))
        names = await self._names.get(key, lambda: self._searched_names(turn.platform, place, person))
        if not names:
            return ""
        named = ", ".join(" ".join(name.split())[:MAX_NAME_CHARS] for name in names[:MAX_NAMED])
        more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
        return f"Here you can search: {named}{more}."
