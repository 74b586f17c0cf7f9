"""`/memory settings`, and the buttons that apply, cancel and undo a change."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from bots import clock
from bots.chat import Button, Card, Message, PlatformRefused, PlatformUnavailable
from bots.chat.commands import bare_words
from bots.chat.markdown import as_text
from bots.chat.presets import ALERTS, HELP_DESK, ONLY_WHEN_MENTIONED, preset_buttons
from bots.features.channel_settings.cards import (
    LABELS,
    Wording,
    changes_in_words,
    prompt_block,
    proposal_card,
    whom_to_ask,
)
from bots.features.channel_settings.changes import Changes, Proposal, Refused, values_of
from bots.features.channel_settings.names import recent_bots
from bots.i18n import speaking, tr, translatable
from bots.i18n.formats import format_day, format_list
from bots.rules.from_chat import Setting
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory.store import Transaction

R = TypeVar("R")

FOR_ADMINS_ONLY = ("prompt", "sources")  # These may tell of things that not everyone here may read.
FILE_REFUSED_NOTE = translatable(
    "⚠️ I cannot use the changed `twiceshy.toml`, so its last good rules hold. My log says why."
)


@dataclass
class SettingsCommand:
    core: Core
    changes: Changes

    async def run(self, request: Request) -> Card:
        verb, _, argument = bare_words(request.argument).partition(" ")
        if not verb:
            return await self._show(request)
        actions = {"apply": self._apply, "cancel": self._cancel, "undo": self._undo, "preset": self._preset}
        if verb not in actions:
            return Card(
                tr(
                    "To change a setting, mention me and say what you want. `{prefix} settings` shows them, "
                    "and `{prefix} settings undo` undoes the last change.",
                    prefix=self.core.prefix,
                )
            )
        if request.place.kind == "dm":
            return Card(tr("Settings belong to a channel. Ask me in the one that you want to change."))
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
        await self._tell_room(request, proposal, translatable("{name} applied the change."))
        text = (
            tr("Applied. It holds from now on.") + "\n\n" + await changes_in_words(request.platform, proposal)
        )
        return Card(text, (Button(tr("Undo"), f"settings undo {change.id}", needs_place=True),))

    async def _cancel(self, request: Request, card: str) -> Card:
        proposal = await self.core.store.atransact(lambda tx: self.changes.close(tx, card, request.place))
        await self._tell_room(request, proposal, translatable("{name} cancelled the change."))
        return Card(tr("Cancelled. Nothing has changed."))

    async def _tell_room(self, request: Request, proposal: Proposal, sentence: str) -> None:
        """Only the presser sees a button's answer, so everyone else would take the card to be still open."""
        if not proposal.is_public:
            return
        place, writer = request.place, request.platform.writer
        with speaking(self.core.rules.language(place)):
            text = tr(sentence, name=as_text(request.person.name))
        to = Message("", place, request.person, "", clock.now())
        with suppress(PlatformRefused, PlatformUnavailable):  # The press has taken effect all the same.
            await writer.post(to, writer.render(text)[0], (), secrets.token_hex(8), None)

    async def _undo(self, request: Request, id: str) -> Card:
        change = await self._write(lambda tx: self.changes.undo(tx, id, request.place, request.person))
        now = await self._show(request)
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

    async def _show(self, request: Request) -> Card:
        place, rules = request.place, self.core.rules
        if place.kind == "dm":
            return Card(tr("Settings belong to a channel. Ask me in the one that you want to change."))
        stored = await self.core.store.atransact(lambda tx: rules.from_chat.load(tx, place))
        in_file = rules.channel_in_file(place)
        channel = in_file.over(stored.rules)
        ids = [*channel.hand_over_to, *(_id_of(each) for each in stored.settings.values() if each.by)]
        wording = await Wording.look_up(request.platform, place, ids, stored.bot_names)
        lines = []
        for key, value in values_of(channel).items():
            is_hidden = key in FOR_ADMINS_ONLY and value and not request.is_admin
            words = tr("shown only to admins") if is_hidden else wording.value(key, value)
            origin = _origin(key in in_file.model_fields_set, stored.settings.get(key), wording)
            lines.append(_line(tr(LABELS[key]), words, origin))
        text = tr("**This channel's settings**") + "\n"
        if not request.is_admin:
            return Card(text + "\n".join(lines))
        if channel.model:
            lines.append(_line(tr("Model"), as_text(channel.model), "`twiceshy.toml`"))
        if channel.tools is not None:
            lines.append(_line(tr("Tools"), wording.value("tools", channel.tools), "`twiceshy.toml`"))
        text += "\n".join(lines) + prompt_block(channel.prompt)
        if rules.is_file_refused:  # Not every admin gets the DM that says so.
            text += "\n\n" + tr(FILE_REFUSED_NOTE)
        text += "\n\n" + tr("To change one, mention me and say what you want, or pick a preset.")
        undo = [
            Button(tr("Undo the last change"), f"settings undo {change.id}", needs_place=True)
            for change in stored.changes[-1:]
        ]
        return Card(text, (*undo, *preset_buttons()))


def _line(label: str, value: str, origin: str) -> str:
    return "- " + tr("{setting}: **{value}** ({origin})", setting=label, value=value, origin=origin)


def _id_of(setting: Setting) -> str:
    return setting.by.rpartition(":")[2]


def _origin(is_in_file: bool, setting: Setting | None, wording: Wording) -> str:
    if is_in_file:
        return tr("`twiceshy.toml`, which wins over a change from chat") if setting else "`twiceshy.toml`"
    if not setting:
        # Translators: This is the value of a setting that nobody has changed.
        return tr("default")
    day = format_day(datetime.fromtimestamp(setting.at, UTC).date())
    if not setting.by:
        return tr("set from chat on {day}", day=day)
    return tr("set from chat by {name} on {day}", name=wording.name(_id_of(setting)), day=day)
