"""The places whose messages are indexed, and how far each has been read."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from pydantic import BaseModel

from bots.chat import Place
from bots.chat.channel_ids import ids_of
from bots.features.search.sources.base import SOURCE_PREFIX
from bots.settings import Settings
from memory.search import Database
from memory.search.passages import IndexedSource


class HistoryPass(BaseModel, frozen=True):
    """A pass through a place's history, from the newest message back to `since`."""

    since: float
    reached: float  # The pass has gone back this far.
    cursor: str = ""


class PlaceState(BaseModel, frozen=True):
    place: Place
    horizon: float  # The first reading goes back to this time.
    heard_at: float  # Messages after this time may have been missed.
    first: HistoryPass | None = None  # This is the first reading. It is None once that has finished.
    catch_up: HistoryPass | None = None  # This reads what was posted while the bot was away.
    problem: str = ""  # This says why the platform refuses to give the place's history.
    missing_since: float | None = None  # Since then, the platform has not listed it among the bot's channels.

    def save(self, database: Database, **changes: object) -> None:
        database.note(self.place.audience, self.model_copy(update=changes).model_dump_json())


class ChannelSelection:
    """The places that BOT_SEARCH_CHANNELS names. A channel includes its threads."""

    def __init__(self, settings: Settings) -> None:
        self._names = set(settings.bot_search_channels)
        self.has_channels = bool(self._names - {"DM"})
        self.ids = self._names - {"DM", "ALL"}

    def covers(self, place: Place) -> bool:
        if place.platform == "terminal":  # The terminal has no history to check a hit against.
            return False
        return not self._names.isdisjoint({"DM"} if place.kind == "dm" else {"ALL", *ids_of(place.channel)})


def channel_of(place: Place) -> Place:
    """Returns the channel that holds a thread. A private thread is indexed as a place of its own."""
    if place.kind == "private_thread" or not place.thread:
        return place
    return replace(place, session=place.audience, thread="")


def state_of(database: Database, audience: str) -> PlaceState | None:
    source = database.source(audience)
    return _parse_state(source.state) if source and source.state else None


def place_states(sources: Mapping[str, IndexedSource]) -> dict[str, PlaceState]:
    """Returns each place's state by its audience, which is its name in the index."""
    return {
        name: _parse_state(source.state)
        for name, source in sources.items()
        if source.state and not name.startswith(SOURCE_PREFIX)
    }


_parse_state = lru_cache(8192)(PlaceState.model_validate_json)
