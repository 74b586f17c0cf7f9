"""Decides whether a room gets its workspace's pinned facts. By default, only rooms of full members do."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from bots.chat import Person, Place, Platform, PlatformRefused, PlatformUnavailable
from bots.chat.readers import least_trusted_reader
from bots.i18n import tr
from bots.rules import AudienceRules
from memory.facts import buckets
from memory.scope import Scope
from memory.store import Store

log = logging.getLogger(__name__)

CHECK_TIMEOUT_SECONDS = 10


@dataclass
class PinRule:
    store: Store
    reach: Callable[[], AudienceRules]  # It gives the `[pins]` table of twiceshy.toml, as it is now.

    async def scope(self, platform: Platform, room: Place, person: Person) -> Scope:
        """Returns the person's scope with `gets_pins` set. If the check fails, the room gets no pins."""
        scope = room.scope(person)
        # The check costs requests on Slack, so it is skipped for a workspace without pins.
        if not await self.store.atransact(lambda tx: tx.read(buckets.pins(scope.workspace))):
            return replace(scope, gets_pins=False)
        try:
            async with asyncio.timeout(CHECK_TIMEOUT_SECONDS):
                gets_pins = self.reach().reaches(await least_trusted_reader(platform, room, person))
        except (PlatformRefused, PlatformUnavailable, TimeoutError) as error:
            log.warning("left the pins out, since I could not check who reads %s: %r", room.audience, error)
            gets_pins = False
        return replace(scope, gets_pins=gets_pins)

    def reach_in_words(self) -> str:
        if self.reach().outsiders:
            return tr("I use it everywhere in this workspace or server.")
        if self.reach().guests:
            return tr("I use it everywhere in this workspace or server, except where outsiders may read.")
        return tr(
            "I use it everywhere in this workspace or server, except where guests or outsiders may read."
        )
