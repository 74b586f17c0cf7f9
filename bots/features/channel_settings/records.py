"""How stored settings are exported and erased, and how they follow a channel that is removed or moved."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bots.features.channel_settings.changes import PROPOSALS
from bots.rules.from_chat import CHANNELS, REVISION, Change, Setting, StoredChannel
from bots.sessions.records import RecordKind, Relocation, in_transaction
from bots.turns.feature import Core
from memory.store import Transaction


class StoredSettings:
    def __init__(self, core: Core) -> None:
        self._store, self._from_chat = core.store, core.rules.from_chat

    def kind(self) -> RecordKind:
        return RecordKind(
            buckets=(CHANNELS, REVISION, PROPOSALS),
            holds="channels' settings from chat, who applied them, the last ten changes, and open cards",
            lasts="as long as the channel; a card, a day",
            export=in_transaction(self._store, _export),
            erase=in_transaction(self._store, self._erase),
            people=lambda: self._store.transact(_admins),
            relocate=lambda relocate: self._store.transact(partial(self._relocate, relocate)),
        )

    def _erase(self, tx: Transaction, person: str) -> bool:
        """Remove the person's instructions and name. A switch that they set holds no words, so it stays."""
        proposals = [id for id, each in tx.read(PROPOSALS).items() if each.asked_by == person]
        for id in proposals:
            tx.delete(PROPOSALS, id)
        theirs = [
            each for each in _channels(tx) if any(_is_by(one, person) for _, one in _all_settings(each))
        ]
        for channel in theirs:
            kept = {key: _without(person, key, each) for key, each in channel.settings.items()}
            channel.settings = {key: each for key, each in kept.items() if each}
            channel.changes = [
                Change(change.id, {key: _without(person, key, each) for key, each in change.before.items()})
                for change in channel.changes
            ]
            self._from_chat.save(tx, channel)
        # Another admin's open card may hold the erased instructions, as the value that it would replace.
        audiences = {channel.place.audience for channel in theirs}
        for id, proposal in tx.read(PROPOSALS).items():
            if "prompt" in proposal.before and replace(proposal.place, kind="channel").audience in audiences:
                tx.delete(PROPOSALS, id)
        return bool(proposals or theirs)

    def _relocate(self, relocate: Relocation, tx: Transaction) -> None:
        for channel in _channels(tx):
            place = relocate(channel.place)
            if place != channel.place:
                self._from_chat.delete(tx, channel.place)
                if place:
                    self._from_chat.save(tx, replace(channel, place=place))


def _channels(tx: Transaction) -> list[StoredChannel]:
    tx.get(REVISION, "")  # This makes the transaction run again if an admin applies a change meanwhile.
    return list(tx.read(CHANNELS).values())


def _all_settings(channel: StoredChannel) -> Iterator[tuple[str, Setting]]:
    """Yield the settings that hold, and then those that an undo would bring back."""
    yield from channel.settings.items()
    for change in channel.changes:
        yield from ((key, each) for key, each in change.before.items() if each)


def _is_by(setting: Setting, person: str) -> bool:
    return person in (setting.by, setting.asked_by)


def _without(person: str, key: str, setting: Setting | None) -> Setting | None:
    if setting is None or (key == "prompt" and setting.asked_by == person):
        return None
    by, asked_by = ("" if each == person else each for each in (setting.by, setting.asked_by))
    return replace(setting, by=by, asked_by=asked_by)


def _admins(tx: Transaction) -> set[str]:
    settings = [each for channel in _channels(tx) for _, each in _all_settings(channel)]
    return {person for each in settings for person in (each.by, each.asked_by) if person}


def _export(tx: Transaction, person: str) -> dict[str, object]:
    applied = [
        {"channel": channel.place.audience, "key": key, "value": setting.value, "at": setting.at}
        for channel in _channels(tx)
        for key, setting in _all_settings(channel)
        if _is_by(setting, person)
    ]
    proposed = [
        {"channel": proposal.place.audience, "key": key, "value": value, "at": None}
        for proposal in tx.read(PROPOSALS).values()
        if proposal.asked_by == person
        for key, value in proposal.wanted.items()
    ]
    return {"channel_settings": applied + proposed}
