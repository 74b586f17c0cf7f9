"""Decides which sources may be quoted where. This happens before the search, so no argument can widen it."""

import asyncio
import logging
from collections.abc import Awaitable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

from bots import clock
from bots.chat import Person, Place, Platform, PlatformRefused, PlatformUnavailable
from bots.chat.channel_ids import ids_of
from bots.chat.channel_names import bare_name, best_named, is_named, means_here
from bots.chat.markdown import as_text
from bots.chat.readers import least_trusted_reader
from bots.features.search.indexer import Address
from bots.features.search.library import Library
from bots.features.search.names import place_names
from bots.features.search.places import ChannelSelection, PlaceState, place_states
from bots.features.search.sources.base import DocumentSource
from bots.i18n import translatable
from bots.turns.feature import Core
from memory.search import Passage
from memory.store import StoreUnavailable

log = logging.getLogger(__name__)

T = TypeVar("T")

CHECK_TIMEOUT_SECONDS = 10
WORKSPACES_CACHE_SECONDS = 60
MISSING_SERVERS_NOTICE = translatable(
    "I am in several workspaces or servers, so I do not search {source} until you say whose it is. "
    'In `twiceshy.toml`, under `{table}`, add `servers = ["ID"]`.'
)
PRIVATE_SOURCE_NOTICE = translatable(
    "I do not search {source} on Discord, since it needs credentials and a server may be open to anyone. "
    'In `twiceshy.toml`, under `{table}`, add `servers = ["ID"]`.'
)


def notice_values(source: DocumentSource) -> dict[str, str]:
    return {"source": as_text(source.name), "table": f'[docs."{source.name}"]'}


@dataclass
class Sources:
    """The documents and places that a turn may search, keyed by their names in the index."""

    documents: dict[str, DocumentSource]
    places: dict[str, PlaceState]
    in_doubt: bool = False  # An access check failed, so a source may have been left out.
    # These are off until the rules say whose they are. Each has the notice that explains it.
    off: dict[DocumentSource, str] = field(default_factory=dict)

    def places_of(self, passages: Iterable[Passage]) -> dict[Passage, Place]:
        """Returns where each passage's message was posted. The passages of documents are left out."""
        in_chat = (each for each in passages if each.source in self.places)
        return {each: Address.of(each).within(self.places[each.source].place) for each in in_chat}

    async def narrow_to(self, platform: Platform, wanted: Collection[str], here: str = "") -> bool:
        return self._keep(await self._place_names(platform), wanted, here)

    async def narrow_to_name(self, platform: Platform, room: Place, name: str) -> bool:
        names = await self._place_names(platform)
        meant = best_named({each.place: names[key] for key, each in self.places.items()}, name)
        wanted = [name, *(each.channel for each in meant)]
        return self._keep(names, wanted, room.audience if means_here(name) else "")

    async def _place_names(self, platform: Platform) -> dict[str, str]:
        return await place_names(platform, {key: each.place for key, each in self.places.items()})

    def _keep(self, names: dict[str, str], wanted: Collection[str], here: str) -> bool:
        """Keeps the sources with one of these names, and the audience `here`. Returns whether any is left."""
        self.documents = {
            key: each
            for key, each in self.documents.items()
            if any(bare_name(name) == bare_name(each.name) or each.is_named(name) for name in wanted)
        }
        self.places = {
            key: each
            for key, each in self.places.items()
            if key == here or is_named(each.place, names[key], wanted)
        }
        return bool(self.documents or self.places)


class Audience:
    def __init__(self, core: Core, library: Library, documents: list[DocumentSource]) -> None:
        self._core = core
        self._library = library
        self._selection = ChannelSelection(core.settings)
        self.documents = documents
        self._workspaces: tuple[float, set[str]] = 0, set()
        self._warn_once = cache(log.warning)
        self._reported: set[str] = set()  # The admins were told that these sources need `servers`.

    async def sources(self, platform: Platform, room: Place, person: Person) -> Sources:
        sources = await self._readable(platform, room, person)
        if (wanted := self._core.rules.channel(room).sources) is not None:
            await sources.narrow_to(platform, wanted)
        return sources

    async def names(self, platform: Platform, room: Place, person: Person) -> list[str]:
        """Lists the names that a channel's `sources` setting may hold. It does not open the index."""
        if room.platform == "terminal":
            return [each.name for each in self.documents]
        documents = await self._readable_documents(platform, room, person, off={})
        listed = await platform.history.channels() if self._selection.has_channels else []
        readable = await platform.access.readable(room, person, list(filter(self._selection.covers, listed)))
        channels = await place_names(platform, {each.audience: each for each in readable})
        return [*(each.name for each in documents.values()), *sorted(set(channels.values()))]

    async def _readable(self, platform: Platform, room: Place, person: Person) -> Sources:
        sources = Sources({}, {})
        if room.platform == "terminal":  # Whoever has the terminal can open the files anyway.
            sources.documents = {each.source: each for each in self.documents}
            return sources

        async def checked(check: Awaitable[dict[str, T]]) -> dict[str, T]:
            try:
                return await asyncio.wait_for(check, CHECK_TIMEOUT_SECONDS)
            except (PlatformRefused, PlatformUnavailable, TimeoutError) as error:
                log.warning("could not check who may read what in %s: %r", room.audience, error)
                sources.in_doubt = True
                return {}

        sources.documents, sources.places = await asyncio.gather(
            checked(self._readable_documents(platform, room, person, sources.off)),
            checked(self._places(platform, room, person)),
        )
        return sources

    async def _places(self, platform: Platform, room: Place, person: Person) -> dict[str, PlaceState]:
        if not self._core.settings.bot_search_channels:
            return {}
        known = await self._library.read(lambda engine: place_states(engine.database.sources()))
        candidates = [
            state.place
            for audience, state in known.items()
            if state.place.platform == room.platform and self._selection.covers(state.place)
            if state.place.kind != "dm" or audience == room.audience
        ]
        readable = await platform.access.readable(room, person, candidates) if candidates else []
        return {place.audience: known[place.audience] for place in readable}

    async def _readable_documents(
        self, platform: Platform, room: Place, person: Person, off: dict[DocumentSource, str]
    ) -> dict[str, DocumentSource]:
        """Also fills in `off`, as `Sources.off` describes it."""
        is_dm = room.kind == "dm"
        here = {"DM"} if is_dm else set(ids_of(room.channel))
        documents = [
            each
            for each in self.documents
            if each.rules.channels is None or here.intersection(each.rules.channels)
        ]
        if not documents:
            return {}
        reader = await least_trusted_reader(platform, room, person)
        own = set(await platform.access.workspaces_of(person)) if is_dm else {room.workspace}
        allowed = {}
        for each in documents:
            rules = each.rules
            if each.is_off_on(room.platform):
                self._warn_once("%s", each.off_on_discord_warning)
                off[each] = PRIVATE_SOURCE_NOTICE
                continue
            if not rules.reaches(reader):
                continue
            if rules.servers is not None:
                is_its_workspace = not own.isdisjoint(rules.servers)
            elif rules.channels is not None and not is_dm:
                is_its_workspace = True  # A channel that the rule names is in only one workspace.
            elif await self._is_in_several_workspaces(platform, own):
                await self._report_missing_servers(each)
                off[each] = MISSING_SERVERS_NOTICE
                is_its_workspace = False
            else:
                is_its_workspace = bool(own) or rules.outsiders
            if is_its_workspace:
                allowed[each.source] = each
        return allowed

    async def _report_missing_servers(self, source: DocumentSource) -> None:
        """An invitation to a second server turns a source off, and nobody would look for that in the log."""
        if source.source in self._reported:
            return
        self._reported.add(source.source)
        log.warning("%s", source.missing_servers_warning)
        topic, values = f"{source.source} names no server", notice_values(source)
        with suppress(StoreUnavailable):
            await self._core.store.atransact(
                lambda tx: self._core.admins.tell_once(tx, topic, MISSING_SERVERS_NOTICE, **values)
            )

    async def _is_in_several_workspaces(self, platform: Platform, own: set[str]) -> bool:
        if len(self._core.platforms.keys() - {"terminal"}) > 1:
            return True
        until, known = self._workspaces
        if until < clock.now():
            known = {place.workspace for place in await platform.history.channels()}
            self._workspaces = clock.now() + WORKSPACES_CACHE_SECONDS, known
        known |= own  # The cached list may not yet have the asker's workspace, if the bot was just added.
        return len(known) > 1
