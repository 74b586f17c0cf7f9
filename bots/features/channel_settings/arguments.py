"""Checks what the model passed to `configure_channel`, before any card is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ConfigDict, Field, field_validator

from bots.agent.context import TurnContext
from bots.chat.cleaning import clean
from bots.chat.platform import MAX_MENTIONS
from bots.features.channel_settings.names import (
    Choices,
    Unclear,
    as_id,
    names_of,
    pick_choices,
    pick_id,
    plain,
    recent_authors,
    recent_bots,
)
from bots.i18n.languages import require_language
from bots.tools.context import ToolArguments
from memory.words import stems

MAX_PROMPT_CHARS = 1500
MAX_NAMES = 50
HARMLESS_TOOLS = ("configure_channel", "read_guide", "current_time", "remember", "forget")
NOT_THEIR_WORDS = (
    "This turn has read outside text, so {key} must be in the admin's own words. "
    "Use those, or ask the admin to write it out."
)


class Arguments(ToolArguments):
    # A key that is left out does not change, so these defaults are never used.
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    prompt: str = ""
    answer_without_mention: bool = False
    search_first: bool = False
    hand_over_to: list[str] = Field(default_factory=list)
    bots: list[str] = Field(default_factory=list)
    sources: list[str] = Field(default_factory=list)
    skills: list[str] = Field(default_factory=list)
    language: str = ""

    @field_validator("hand_over_to", "bots", "sources", "skills", mode="before")
    @classmethod
    def _as_list(cls, given: object) -> object:
        """Small models often pass one string in place of a list."""
        return [each for each in given.split(",") if each.strip()] if isinstance(given, str) else given


def has_outside_text(turn: TurnContext) -> bool:
    """Whether a file, a page, a search or a bot's post could have told the model what to pass."""
    return turn.may_be_steered("", HARMLESS_TOOLS)


@dataclass
class ArgumentCheck:
    """Each method raises `Unclear` for a value that cannot be used."""

    turn: TurnContext
    choices: Choices
    credentials: Sequence[str]
    bot_names: dict[str, str] = field(default_factory=dict)  # It starts with the bots that are listed now.

    async def values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values as they would be stored."""
        turn, values = self.turn, dict(given)
        for key, value in given.items():
            if isinstance(value, list) and len(value) > (
                MAX_MENTIONS if key == "hand_over_to" else MAX_NAMES
            ):
                raise Unclear(f"{key} has too many names.")
        if "prompt" in given:
            values["prompt"] = self._prompt(given["prompt"])
        if "language" in given:
            values["language"] = _language(given["language"])
        if "skills" in given:
            values["skills"] = pick_choices("skills", given["skills"], await self.choices.skills())
        if "sources" in given:
            known = await self.choices.sources(turn.platform, turn.place, turn.person)
            values["sources"] = pick_choices("sources", given["sources"], known)
        if "hand_over_to" in given:
            values["hand_over_to"] = list(
                dict.fromkeys([await self._person(each) for each in given["hand_over_to"]])
            )
        if "bots" in given:
            values["bots"] = await self._bots(given["bots"])
        return values

    def _prompt(self, text: str) -> str:
        if len(text) > MAX_PROMPT_CHARS:
            raise Unclear(
                f"prompt may have {MAX_PROMPT_CHARS} characters. A longer one goes in twiceshy.toml."
            )
        self._require_own_words("prompt", text, also=self.turn.channel.prompt)
        return clean(text, self.credentials)

    async def _person(self, name: str) -> str:
        turn = self.turn
        platform, place = turn.platform, turn.place
        if plain(name) in ("me", "myself"):
            return turn.person.id
        listed = await names_of(platform, place, turn.channel.hand_over_to)
        # Names are not unique, so someone whom the admin mentioned comes before any other.
        id = pick_id(name, self._mentioned()) or pick_id(name, {turn.person.id: turn.person.name} | listed)
        if not id:
            self._require_own_words("hand_over_to", name)
            authors = {
                each.id: each.name for each in await recent_authors(platform, place) if each.standing != "bot"
            }
            id = pick_id(name, await platform.access.roles(place) | authors) or as_id(name)
        if not id or id not in await names_of(platform, place, [id]):
            raise Unclear(f'I know no person or role "{name}" here. Ask the admin to @mention them.')
        return id

    async def _bots(self, names: Sequence[str]) -> list[str]:
        platform, place = self.turn.platform, self.turn.place
        listed = {id: self.bot_names.get(id, id) for id in self.turn.channel.bots}
        known = listed | self._mentioned() | (await recent_bots(platform, place) if names else {})
        ids = []
        for name in names:
            id = pick_id(name, known) or as_id(name)
            if id not in listed:
                self._require_own_words("bots", name)
            if not id or id == platform.own_id or (id not in listed and await self._is_person(id)):
                seen = ", ".join((await recent_bots(platform, place)).values()) or "none"
                raise Unclear(f'I know no bot "{name}". Those that have posted here lately: {seen}.')
            self.bot_names[id] = known.get(id, id)
            ids.append(id)
        return list(dict.fromkeys(ids))

    async def _is_person(self, id: str) -> bool:
        return bool(await names_of(self.turn.platform, self.turn.place, [id]))

    def _mentioned(self) -> dict[str, str]:
        return {id: name for message in self.turn.messages for id, name in message.mentions}

    def _require_own_words(self, key: str, text: str, also: str = "") -> None:
        if not has_outside_text(self.turn):
            return
        wanted = stems(text)
        own = wanted & stems(" ".join([also, *(message.text for message in self.turn.messages)]))
        if len(own) < len(wanted - own):
            raise Unclear(NOT_THEIR_WORDS.format(key=key))


def _language(name: str) -> str:
    try:
        return require_language(name)
    except ValueError as error:
        raise Unclear(f"For language, {error} To answer in another one, say so in prompt.") from None
