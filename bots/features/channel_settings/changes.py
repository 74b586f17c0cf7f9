"""Proposes, applies and undoes changes. Apply writes the stored proposal, and nothing else."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bots import clock, logs
from bots.chat import Person, Place
from bots.i18n import tr
from bots.rules import ChannelRules
from bots.rules.from_chat import Change, Setting, StoredChannel, channel_keys
from bots.sessions.journal import Attempt
from bots.turns.feature import Core
from memory.store import Bucket, Transaction

# These keys of [channels.ID] can be set from chat. The others guard access, tools and spending.
KEYS = (
    "prompt",
    "answer_without_mention",
    "search_first",
    "hand_over_to",
    "bots",
    "sources",
    "skills",
    "language",
)
MAX_UNDO = 10


class Refused(Exception):
    """Nothing has changed. The text says why, and is fit for chat."""


@dataclass
class Proposal:
    place: Place
    asked_by: str
    is_public: bool = False  # Its card is in a reply. A preset's card is shown to one admin alone.
    wanted: dict[str, Any] = field(default_factory=dict)  # This is all that was asked for.
    before: dict[str, Any] = field(default_factory=dict)  # It has only the keys that would change.
    in_file: list[str] = field(default_factory=list)  # These keys cannot change, as the file sets them.
    bot_names: dict[str, str] = field(default_factory=dict)
    version: int = 0  # A turn may add to its proposal. The buttons name the version that the card shows.
    handle: str = ""  # This is the reply that has the card's buttons, once its turn is over.

    @property
    def after(self) -> dict[str, Any]:
        return {key: self.wanted[key] for key in self.before}


PROPOSALS = Bucket("settings-proposals", Proposal)


def note_reply(tx: Transaction, attempt: Attempt) -> None:
    """Remember which message shows the turn's card, so that its buttons can be taken off later."""
    if attempt.posted.handles and (proposal := tx.get(PROPOSALS, attempt.id)):
        proposal.handle = attempt.posted.handles[-1]
        tx.put(PROPOSALS, attempt.id, proposal, expires=clock.now() + clock.DAY)


def values_of(rules: ChannelRules) -> dict[str, Any]:
    """Return the values of `KEYS`, in that order and in their JSON form."""
    values = rules.model_dump(mode="json")
    return {key: values[key] for key in KEYS}


DEFAULTS = values_of(ChannelRules())


class Changes:
    def __init__(self, core: Core) -> None:
        self._store, self._rules = core.store, core.rules

    def propose(
        self,
        tx: Transaction,
        id: str,
        place: Place,
        asker: Person,
        wanted: Mapping[str, Any],
        bot_names: Mapping[str, str],
        *,
        is_public: bool = False,
    ) -> Proposal:
        proposal = tx.get(PROPOSALS, id) or Proposal(place, asker.key, is_public)
        proposal.wanted |= wanted
        proposal.bot_names |= bot_names
        proposal.version += 1
        now, locked = self._current(self._rules.from_chat.load(tx, place)), self._set_in_file(place)
        differing = [key for key in KEYS if proposal.wanted.get(key, now[key]) != now[key]]
        proposal.before = {key: now[key] for key in differing if key not in locked}
        proposal.in_file = [key for key in differing if key in locked]
        tx.put(PROPOSALS, id, proposal, expires=clock.now() + clock.DAY)
        return proposal

    def apply(self, tx: Transaction, card: str, place: Place, admin: Person) -> tuple[Proposal, Change]:
        proposal, channel = self.close(tx, card, place), self._rules.from_chat.load(tx, place)
        now, locked = self._current(channel), self._set_in_file(place)
        if any(key in locked or now[key] != value for key, value in proposal.before.items()):
            raise Refused(
                tr("The settings have changed since that card, so I did not apply it. Ask me again.")
            )
        change = Change(secrets.token_hex(4), {key: channel.settings.get(key) for key in proposal.before})
        channel.changes = [*channel.changes, change][-MAX_UNDO:]
        channel.bot_names |= proposal.bot_names
        settings = {
            key: Setting(value, admin.key, clock.now(), proposal.asked_by)
            for key, value in proposal.after.items()
        }
        self._write(tx, channel, settings, admin, "applied")
        return proposal, change

    def undo(self, tx: Transaction, change_id: str, place: Place, admin: Person) -> Change:
        """Undo the last change. A button names its change, so that a second press undoes no other."""
        channel = self._rules.from_chat.load(tx, place)
        if change_id and change_id not in [each.id for each in channel.changes[-1:]]:
            raise Refused(tr("That change has been undone, or is no longer the last one."))
        if not channel.changes:
            raise Refused(tr("There is no change from chat to undo here."))
        change = channel.changes.pop()
        self._write(tx, channel, change.before, admin, "undone")
        return change

    def close(self, tx: Transaction, card: str, place: Place) -> Proposal:
        """Use up a card's proposal. It counts only in its channel, where the presser's rights are known."""
        id, _, version = card.partition("-")
        proposal = tx.get(PROPOSALS, id)
        is_open = proposal and proposal.before and str(proposal.version) == version
        if not (proposal and is_open and channel_keys(proposal.place)[0] in channel_keys(place)):
            raise Refused(tr("That card is closed: it was applied or cancelled, or it is over a day old."))
        tx.delete(PROPOSALS, id)
        return proposal

    def _write(
        self,
        tx: Transaction,
        channel: StoredChannel,
        settings: Mapping[str, Setting | None],
        admin: Person,
        outcome: str,
    ) -> None:
        merged = {**channel.settings, **settings}
        channel.settings = {key: each for key, each in merged.items() if each}
        self._rules.from_chat.save(tx, channel)
        for key in settings:
            tx.on_commit(partial(logs.audit, admin.key, channel.place.audience, f"setting:{key}", outcome))

    def _current(self, channel: StoredChannel) -> dict[str, Any]:
        return values_of(self._rules.channel_in_file(channel.place).over(channel.rules))

    def _set_in_file(self, place: Place) -> set[str]:
        return self._rules.channel_in_file(place).model_fields_set
