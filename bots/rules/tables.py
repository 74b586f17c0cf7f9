"""The tables of twiceshy.toml."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from bots.chat import Person, Place
from bots.chat.channel_ids import ids_of
from bots.i18n.languages import require_language


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """End an error's sentence: with a suggestion if the word is a near miss, and else with a full stop."""
    close = get_close_matches(word.lower(), list(choices), n=1, cutoff=0.7)
    return f'; did you mean "{close[0]}"?' if close else "."


def names_tool(patterns: Iterable[str], name: str) -> bool:
    """Whether a pattern matches the tool's name. `grafana_*` matches every name with that start."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def is_among(person: Person, ids: Iterable[str]) -> bool:
    return not {person.id.upper(), *map(str.upper, person.roles)}.isdisjoint(map(str.upper, ids))


def _require_id(text: str) -> str:
    """Refuse a name given in place of an id. It would match nothing, so its rule would silently not apply."""
    text = text.strip()
    if not re.fullmatch(r"[A-Z0-9]+|[a-z]\d[a-z0-9]*", text):
        raise ValueError(f'"{text}" is not an id. Copy the id from Slack or Discord, such as C0123ABCD.')
    return text.upper()


Id = Annotated[str, AfterValidator(_require_id)]
IdOrDm = Annotated[str, AfterValidator(lambda text: "DM" if text.upper() == "DM" else _require_id(text))]


class RulesTable(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_typos(cls, table: object) -> object:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f'unknown key "{key}"{did_you_mean(key, cls.model_fields)}')
        return table


class AllowList(RulesTable):
    """A person must be among `users` or `roles`, and in one of `channels` or `servers`. Unset means any."""

    users: tuple[Id, ...] | None = None
    roles: tuple[Id, ...] | None = None
    channels: tuple[IdOrDm, ...] | None = None
    servers: tuple[Id, ...] | None = None

    @property
    def names_people(self) -> bool:
        return self.users is not None or self.roles is not None

    def admits(self, person: Person, place: Place) -> bool:
        # A server's id stands for everyone in it, as it does for Discord's @everyone role.
        has_everyone = place.workspace in (self.roles or ())
        is_named = has_everyone or is_among(person, (*(self.users or ()), *(self.roles or ())))
        return (is_named or not self.names_people) and self.covers(place)

    def covers(self, place: Place) -> bool:
        if self.channels is None and self.servers is None:
            return True
        here = {*ids_of(place.channel), place.workspace, "DM" if place.kind == "dm" else ""}
        return not here.isdisjoint((*(self.channels or ()), *(self.servers or ())))


class AccessRules(AllowList):
    guests: bool = False
    outsiders: bool = False


class AudienceRules(RulesTable):
    """Who may see the operator's tools, documents or pins. By default, only audiences of full members may."""

    guests: bool = False
    outsiders: bool = False

    def reaches(self, reader: str) -> bool:
        """Whether an audience qualifies. `reader` is its least trusted kind: member, guest or outsider."""
        return self.outsiders or reader == "member" or (self.guests and reader == "guest")


class ToolRules(AllowList, AudienceRules):
    needs_approval: bool | None = None
    approvers: tuple[Id, ...] = ()


# A more specific [tools] table replaces each of these groups whole, since its keys widen one another.
KEY_GROUPS = (
    ("users", "roles"),
    ("channels", "servers"),
    ("guests", "outsiders"),
    ("needs_approval",),
    ("approvers",),
)


class ChannelRules(RulesTable):
    prompt: str = ""
    model: str = ""
    tools: tuple[str, ...] | None = None
    answer_without_mention: bool = False
    bots: tuple[Id, ...] = ()
    search_first: bool = False
    hand_over_to: tuple[Id, ...] = ()
    sources: tuple[str, ...] | None = None  # This only narrows what is searched here.
    skills: tuple[str, ...] | None = None  # This only narrows the skills of BOT_SKILLS.
    language: Annotated[str, AfterValidator(require_language)] = ""
    alerts_per_minute: int = Field(5, ge=0)
    alert_tokens: int | None = Field(None, ge=0)

    def over(self, other: "ChannelRules") -> "ChannelRules":
        """Return the other rules, with each key that this table sets taken from this one."""
        return other.model_copy(update={key: getattr(self, key) for key in self.model_fields_set})


class FolderRules(AudienceRules):
    """The rules for one folder of BOT_DOCS."""

    url: Annotated[str, Field(pattern=r"^(https?://\S+)?$")] = ""
    channels: tuple[IdOrDm, ...] | None = None
    servers: tuple[Id, ...] | None = None


class RulesFile(RulesTable):
    access: AccessRules = AccessRules()
    channels: dict[IdOrDm, ChannelRules] = {}
    tools: dict[str, ToolRules] = {}
    docs: dict[str, FolderRules] = {}
    pins: AudienceRules = AudienceRules()
