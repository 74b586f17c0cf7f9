"""Which indexed messages are known to stand as they are, and need not be fetched again before a quote.

Fetching costs a call for each thread, and Slack allows 50 a minute. A message is known if it was read during
the present connection, and no event has named it since. Times here are monotonic.
"""

import math
import time
from collections import OrderedDict
from typing import NamedTuple, TypeVar

from bots.chat import Platform
from bots.features.search.indexer import Address
from memory.search import Passage

K = TypeVar("K")

TRUST_SECONDS = 86_400  # a workspace's own retention deletes without an event


class Connection(NamedTuple):
    began: float = math.inf
    last_id: float = math.inf  # the index's newest passage at that time


class Freshness:
    def __init__(self) -> None:
        self._connections: dict[str, Connection] = {}  # by platform
        self._changed = OrderedDict[str, float]()  # by a message's or a thread's id, or a source
        self._confirmed = OrderedDict[tuple[str, str, str], float]()

    def connected(self, platform: str) -> float:
        self._connections[platform] = Connection(time.monotonic())
        return self._connections[platform].began

    def trust_after(self, platform: str, began: float, last_id: int) -> None:
        """Once all that came before the connection has been written."""
        if self._connections[platform].began == began:
            self._connections[platform] = Connection(began, last_id)

    def was_connected_since(self, platform: str, then: float) -> bool:
        return self._connections.get(platform, Connection()).began <= then

    def changed(self, id: str) -> None:
        """Also for a new message: its event may be a repeat that comes after an edit or a deletion."""
        _note(self._changed, id, time.monotonic())

    def has_changed_since(self, id: str, then: float) -> bool:
        return self._changed.get(id, -math.inf) >= then

    def confirmed(self, passage: Passage, asked_at: float) -> None:
        _note(self._confirmed, _key(passage), asked_at)

    def is_known(self, passage: Passage, platform: Platform) -> bool:
        connection = self._connections.get(platform.name, Connection())
        read_at = connection.began if passage.id > connection.last_id else -math.inf
        read_at = self._confirmed.get(_key(passage), read_at)
        named = passage.item, passage.thread, passage.source
        return (
            platform.is_connected  # never so in a worker, which hears no events
            and read_at >= max(connection.began, time.monotonic() - TRUST_SECONDS)
            and not any(self.has_changed_since(id, read_at) for id in named)
            and not Address.of(passage).file  # not every Slack app hears that a file was deleted
        )


def _key(passage: Passage) -> tuple[str, str, str]:
    return passage.source, passage.item, passage.version


def _note(times: OrderedDict[K, float], key: K, at: float) -> None:
    """They stay in order, so the expired ones are at the front."""
    times.pop(key, None)
    times[key] = at
    while times[oldest := next(iter(times))] < at - TRUST_SECONDS:
        del times[oldest]
