"""Tracks which indexed messages are known to be unchanged, and need not be fetched again before a quote.

Fetching costs a call for each thread, and Slack allows 50 a minute. A message is fresh if it was read during
the present connection, and no event has named it since. Times here are monotonic.
"""

import math
import time
from collections import OrderedDict
from typing import NamedTuple, TypeVar

from bots import clock
from bots.chat import Platform
from bots.features.search.indexer import Address
from memory.search import Passage

K = TypeVar("K")

TRUST_SECONDS = clock.DAY  # A workspace's retention policy deletes messages without sending an event.


class Connection(NamedTuple):
    began: float = math.inf
    last_id: float = math.inf  # This was the index's newest passage when the connection began.


class Freshness:
    def __init__(self) -> None:
        self._connections: dict[str, Connection] = {}
        # A key is the id of a message or thread, or a source's name.
        self._changed = OrderedDict[str, float]()
        self._confirmed = OrderedDict[tuple[str, str, str], float]()

    def connected(self, platform: str) -> float:
        self._connections[platform] = Connection(time.monotonic())
        return self._connections[platform].began

    def trust_after(self, platform: str, began: float, last_id: int) -> None:
        """Trusts the passages after `last_id`. Call it once all earlier events have been indexed."""
        if self._connections[platform].began == began:
            self._connections[platform] = Connection(began, last_id)

    def was_connected_since(self, platform: str, then: float) -> bool:
        return self._connections.get(platform, Connection()).began <= then

    def note_changed(self, id: str) -> None:
        """A new message counts too, since its event may be a repeat that follows an edit or a deletion."""
        _record_time(self._changed, id, time.monotonic())

    def has_changed_since(self, id: str, then: float) -> bool:
        return self._changed.get(id, -math.inf) >= then

    def note_confirmed(self, passage: Passage, asked_at: float) -> None:
        _record_time(self._confirmed, _key(passage), asked_at)

    def is_fresh(self, passage: Passage, platform: Platform) -> bool:
        connection = self._connections.get(platform.name, Connection())
        read_at = connection.began if passage.id > connection.last_id else -math.inf
        read_at = self._confirmed.get(_key(passage), read_at)
        named = passage.item, passage.thread, passage.source
        return (
            platform.is_connected  # A worker is never connected, and hears no events.
            and read_at >= max(connection.began, time.monotonic() - TRUST_SECONDS)
            and not any(self.has_changed_since(id, read_at) for id in named)
            and not Address.of(passage).file  # Not every Slack app is told that a file was deleted.
        )


def _key(passage: Passage) -> tuple[str, str, str]:
    return passage.source, passage.item, passage.version


def _record_time(times: OrderedDict[K, float], key: K, at: float) -> None:
    """Records the time and drops expired entries, which are at the front because the order is kept."""
    times.pop(key, None)
    times[key] = at
    while times[oldest := next(iter(times))] < at - TRUST_SECONDS:
        del times[oldest]
