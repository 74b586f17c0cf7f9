"""The channel settings that admins have applied from chat. The store has them, and each process a copy."""

import secrets
import threading
from dataclasses import dataclass, field
from typing import Any

from bots.chat import Place
from bots.chat.channel_ids import ids_of
from bots.rules.tables import ChannelRules
from memory.store import Bucket, Store, Transaction


@dataclass(frozen=True)
class Setting:
    value: Any  # It is the JSON form of one field of `ChannelRules`.
    by: str  # This is the key of the admin who applied it, or "" once they are erased.
    at: float
    asked_by: str = ""  # This is the key of the admin who asked for it, whose words a prompt holds.


@dataclass(frozen=True)
class Change:
    """One press of Apply, as much as is needed to undo it."""

    id: str
    before: dict[str, Setting | None]


@dataclass
class StoredChannel:
    place: Place
    settings: dict[str, Setting] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)  # The newest comes last.
    bot_names: dict[str, str] = field(default_factory=dict)  # A webhook's name cannot be looked up later.

    @property
    def rules(self) -> ChannelRules:
        return ChannelRules.model_validate({key: each.value for key, each in self.settings.items()})


CHANNELS = Bucket("channel-settings", StoredChannel)
# Its one record changes with every write, so a process needs one small read to know that its copy is current.
REVISION = Bucket("channel-settings-revision", str)


def channel_keys(place: Place) -> list[str]:
    """The keys under which a channel may be stored: that of its current id, and then its former ones."""
    return [f"{place.workspace_key}:{id}" for id in ids_of(place.channel)]


class ChatSettings:
    def __init__(self) -> None:
        self._rules: dict[str, ChannelRules] = {}
        self._revision: str | None = None
        self._lock = threading.Lock()

    def get(self, place: Place) -> ChannelRules | None:
        rules = self._rules
        if not rules or place.kind == "dm":
            return None
        return next((rules[key] for key in channel_keys(place) if key in rules), None)

    def refresh(self, store: Store) -> None:
        """Take over what any process has written. This blocks, so call it in one of the store's threads."""
        if store.get(REVISION.name, "") == self._revision:
            return
        with self._lock:  # Without it, a slow thread could put an older copy over a newer one.
            revision = store.get(REVISION.name, "")
            self._rules = {key: each.rules for key, each in Transaction(store).read(CHANNELS).items()}
            self._revision = revision

    def load(self, tx: Transaction, place: Place) -> StoredChannel:
        """Return the channel's record, or a new one."""
        channel = Place(place.platform, "", place.workspace, place.channel)
        stored = next(filter(None, (tx.get(CHANNELS, key) for key in channel_keys(place))), None)
        stored = stored or StoredChannel(channel)
        stored.place = channel
        return stored

    def save(self, tx: Transaction, channel: StoredChannel) -> None:
        self.delete(tx, channel.place)
        tx.put(CHANNELS, channel_keys(channel.place)[0], channel)

    def delete(self, tx: Transaction, place: Place) -> None:
        for key in channel_keys(place):
            tx.delete(CHANNELS, key)
        tx.put(REVISION, "", secrets.token_hex(8))
