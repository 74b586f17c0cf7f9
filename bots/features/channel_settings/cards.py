"""Puts settings into words and names."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bots.chat import Button, Card, Person, Place, Platform, PlatformRefused
from bots.chat.cleaning import escape_invisible
from bots.chat.markdown import as_code, as_text
from bots.features.channel_settings.changes import Proposal
from bots.features.channel_settings.names import names_of
from bots.i18n import tr, translatable
from bots.i18n.formats import format_list
from bots.i18n.languages import LANGUAGES
from bots.turns.feature import Core

LABELS = {
    # Translators: These name a channel's settings, as in "Instructions: none".
    "prompt": translatable("Instructions"),
    "answer_without_mention": translatable("Answer without a mention"),
    "search_first": translatable("Search before answering"),
    "hand_over_to": translatable("Hand questions over to"),
    "bots": translatable("Answer the alerts of"),
    "sources": translatable("Sources"),
    "skills": translatable("Skills"),
    "language": translatable("Language"),
}
MAX_ADMINS_NAMED = 5


@dataclass(frozen=True)
class Wording:
    names: Mapping[str, str]  # by id

    @classmethod
    async def look_up(
        cls, platform: Platform, place: Place, ids: Iterable[str], bot_names: Mapping[str, str]
    ) -> "Wording":
        # Anyone who can add a webhook can give it any name, so a bot is shown with its id.
        bots = {id: f"{name} ({id})" for id, name in bot_names.items() if name != id}
        return cls(bots | await names_of(platform, place, ids))

    def name(self, id: str) -> str:
        return as_text(escape_invisible(self.names.get(id, id)))

    def value(self, key: str, value: Any) -> str:
        """Say a value in a few words. The text of a prompt is shown apart, by `prompt_block`."""
        if isinstance(value, bool):
            # Translators: The words from here to "other instructions" are values of a setting.
            return tr("yes") if value else tr("no")
        match key:
            case "prompt":
                return tr("as below") if value else tr("none")
            case "language":
                return LANGUAGES[value][1] if value else tr("the bot's own")
            case "hand_over_to" | "bots":
                return format_list(map(self.name, value)) if value else tr("nobody")
        if value is None:
            return tr("all")
        return format_list(map(as_text, value)) if value else tr("none")

    def changes(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
        lines = []
        for key, value in after.items():
            was = (
                tr("other instructions") if key == "prompt" and before[key] else self.value(key, before[key])
            )
            words = {"setting": tr(LABELS[key]), "value": self.value(key, value), "old": was}
            lines.append("- " + tr("{setting}: **{value}** (was: {old})", **words))
        return "\n".join(lines) + prompt_block(after.get("prompt", ""))


def prompt_block(prompt: str) -> str:
    """Show a prompt exactly, with nothing in it that a reader cannot see."""
    return f"\n\n{as_code(escape_invisible(prompt))}" if prompt else ""


async def changes_in_words(platform: Platform, proposal: Proposal) -> str:
    ids = [*proposal.before.get("hand_over_to", ()), *proposal.after.get("hand_over_to", ())]
    wording = await Wording.look_up(platform, proposal.place, ids, proposal.bot_names)
    return wording.changes(proposal.before, proposal.after)


async def proposal_card(platform: Platform, id: str, proposal: Proposal, notes: Iterable[str] = ()) -> Card:
    parts = []
    if proposal.before:
        parts += [tr("**Change this channel's settings?** Nothing changes until an admin presses Apply.")]
        parts += [await changes_in_words(platform, proposal), *notes]
    for key in proposal.in_file:
        sentence = tr(
            "“{setting}” stays as it is, because `twiceshy.toml` sets `{key}` here, and the file wins.",
            setting=tr(LABELS[key]),
            key=key,
        )
        parts.append(sentence)
    card = f"{id}-{proposal.version}"
    buttons = (
        Button(tr("Apply"), f"settings apply {card}", "primary", needs_place=True),
        Button(tr("Cancel"), f"settings cancel {card}", needs_place=True),
    )
    text = "\n\n".join(parts) or tr("This channel is already set that way, so there is nothing to change.")
    return Card(text, buttons if proposal.before else ())


async def whom_to_ask(core: Core, platform: Platform, place: Place, person: Person) -> str:
    """Say that only an admin can change settings, and who that is. An outsider is told no names."""
    refusal = tr("Nothing has changed: only an admin can change this channel's settings.")
    if not core.settings.bot_admins:
        if place.platform == "discord":
            return f"{refusal} " + tr("Ask the server's owner, or someone who can manage the server.")
        return f"{refusal} " + tr("Ask an admin or an owner of this workspace.")
    names: dict[str, str] = {}
    if person.standing == "member" and not place.outsiders:
        with suppress(PlatformRefused):
            names = await names_of(platform, place, [*core.settings.bot_admins, platform.owner])
    if not names:
        return f"{refusal} " + tr("Ask whoever runs this bot.")
    listed = format_list(map(as_text, list(names.values())[:MAX_ADMINS_NAMED]))
    return f"{refusal} " + tr("My admins: {names}.", names=listed)
