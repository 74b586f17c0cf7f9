"""The threads, channels and workspaces that are gone, or that have removed the bot."""

from typing import NamedTuple

from bots.chat import Place
from memory.store import Bucket, Transaction


class Area(NamedTuple):
    """A workspace, or one channel or thread in it."""

    platform: str
    workspace: str
    room: str = ""

    @property
    def key(self) -> str:
        return ":".join(self)

    @classmethod
    def from_key(cls, key: str) -> "Area":
        return cls(*key.split(":", 2))


REMOVED = Bucket("removed-places", float)  # by area, and due at its value: when the removal was noticed


def areas_around(place: Place) -> set[Area]:
    return {Area(place.platform, place.workspace, room) for room in ("", place.channel, place.thread)}


def is_removed(tx: Transaction, place: Place) -> bool:
    return any(tx.get(REMOVED, area.key) is not None for area in areas_around(place))
