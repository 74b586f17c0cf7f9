"""`/memory settings`, and the buttons that apply, cancel and undo a change."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from bots import clock
from bots.chat import Button, Card, Message, PlatformRefused, PlatformUnavailable
from bots.chat.commands import bare_words
from bots.chat.markdown import as_text
from bots.chat.presets import ALERTS, HELP_DESK, ONLY_WHEN_MENTIONED
from bots.features.channel_settings.cards import LABELS, changes_in_words, proposal_card, whom_to_ask
from bots.features.channel_settings.changes import Changes, Proposal, Refused
from bots.features.channel_settings.listing import settings_card
from bots.features.channel_settings.names import recent_bots
from bots.i18n import speaking, tr, translatable
from bots.i18n.formats import format_list
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory.store import Transaction

R = TypeVar("R")


@dataclass
class SettingsCommand:
    core: Core
    changes: Changes

    async def run(self, request: Request) -> Card:
        if request.place.kind == "dm":
            return Card(tr("Settings belong to a channel. Ask me in the one that you want to change."))
        verb, _, argument = bare_words(request.argument).partition(" ")
        if not verb:
            return await settings_card(self.core, request)
        actions = {"apply": self._apply, "cancel": self._cancel, "undo": self._undo, "preset": self._preset}
        if verb not in actions:
            return Card(
                tr(
                    "To change a setting, mention me and say what you want. `{prefix} settings` shows them, "
                    "and `{prefix} settings undo` undoes the last change.",
                    prefix=self.core.prefix,
                )
            )
        if not request.is_admin:
            return Card(await whom_to_ask(self.core, request.platform, request.place, request.person))
        try:
            return await actions[verb](request, argument.strip())
        except Refused as refusal:
            return Card(str(refusal))

    async def _apply(self, request: Request, card: str) -> Card:
        proposal, change = await self._write(
            lambda tx: self.changes.apply(tx, card, request.place, request.person)
        )
        await self._tell_room(request, proposal, translatable("{name} applied the change."), is_applied=True)
        text = (
            tr("Applied. It holds from now on.") + "\n\n" + await changes_in_words(request.platform, proposal)
        )
        return Card(text, (Button(tr("Undo"), f"settings undo {change.id}", needs_place=True),))

    async def _cancel(self, request: Request, card: str) -> Card:
        proposal = await self.core.store.atransact(lambda tx: self.changes.close(tx, card, request.place))
        await self._tell_room(request, proposal, translatable("{name} cancelled the change."))
        return Card(tr("Cancelled. Nothing has changed."))

    async def _tell_room(
        self, request: Request, proposal: Proposal, sentence: str, *, is_applied: bool = False
    ) -> None:
        """Replace the card, since only the presser sees a button's answer. A preset's card is private."""
        if not proposal.is_public:
            return
        place, writer = proposal.place, request.platform.writer
        with speaking(self.core.rules.language(place)):
            text = tr(sentence, name=as_text(request.person.name))
            changes = await changes_in_words(request.platform, proposal) if is_applied else ""
        parts = writer.render(f"{text}\n\n{changes}".strip())
        part = parts[0] if len(parts) == 1 else writer.render(text)[0]
        with suppress(PlatformRefused, PlatformUnavailable):  # The press has taken effect all the same.
            if proposal.handle:
                await writer.edit(place, proposal.handle, part, ())
            else:  # The press came before the card's turn was over.
                to = Message("", place, request.person, "", clock.now())
                await writer.post(to, part, (), secrets.token_hex(8), None)

    async def _undo(self, request: Request, id: str) -> Card:
        change = await self._write(lambda tx: self.changes.undo(tx, id, request.place, request.person))
        now = await settings_card(self.core, request)
        undone = format_list(f"“{tr(LABELS[key])}”" for key in change.before)
        return Card(tr("Undone: {settings}.", settings=undone) + f"\n\n{now.text}", now.buttons)

    async def _write(self, work: Callable[[Transaction], R]) -> R:
        store = self.core.store
        result = await store.atransact(work)
        await store.offload(lambda: self.core.rules.from_chat.refresh(store))
        return result

    async def _preset(self, request: Request, name: str) -> Card:
        platform, place, person = request.platform, request.place, request.person
        now = self.core.rules.channel(place)
        stored = await self.core.store.atransact(lambda tx: self.core.rules.from_chat.load(tx, place))
        wanted: dict[str, Any]
        bots: dict[str, str] = {}
        if name == HELP_DESK:
            # It searches first even with no documents, or it would miss the answers that staff go on to save.
            staff = list(now.hand_over_to or [person.id])
            wanted = {"answer_without_mention": True, "search_first": True, "hand_over_to": staff}
        elif name == ALERTS:
            if not (bots := await recent_bots(platform, place)):
                raise Refused(tr("No bot has posted here lately. Press this again after the first alert."))
            wanted = {"answer_without_mention": False, "bots": list(dict.fromkeys([*now.bots, *bots]))}
        elif name == ONLY_WHEN_MENTIONED:
            wanted = {"answer_without_mention": False, "bots": []}
        else:
            raise Refused(tr("There is no such preset."))
        id = secrets.token_hex(8)
        proposal = await self.core.store.atransact(
            lambda tx: self.changes.propose(tx, id, place, person, wanted, stored.bot_names | bots)
        )
        return await proposal_card(platform, id, proposal)
