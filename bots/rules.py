"""Who may use the bot and each tool, and how it behaves in a channel: the settings and twiceshy.toml."""

import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from bots.chat import Person, Place
from bots.chat.channel_ids import ids_of
from bots.i18n.languages import find_language, require_language
from bots.settings import Settings, SetupError

NOT_ALLOWED_REPLY = "Sorry, I am not allowed to answer you here. An admin can change that in twiceshy.toml."


def nearest(word: str, choices: Iterable[str]) -> str:
    return next(iter(get_close_matches(word.lower(), list(choices), n=1, cutoff=0)), "")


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
                raise ValueError(f'unknown key "{key}"; did you mean "{nearest(key, cls.model_fields)}"?')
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
        anywhere = self.channels is None and self.servers is None
        here = {*ids_of(place.channel), place.workspace, "DM" if place.kind == "dm" else ""}
        # A server's id stands for everyone in it, as it does for Discord's @everyone role.
        has_everyone = place.workspace in (self.roles or ())
        is_named = has_everyone or is_among(person, (*(self.users or ()), *(self.roles or ())))
        return (is_named or not self.names_people) and (
            anywhere or not here.isdisjoint((*(self.channels or ()), *(self.servers or ())))
        )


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


def rules_path(settings: Settings) -> Path | None:
    default = Path("twiceshy.toml")
    return settings.bot_config or (default if default.exists() else None)


class Rules:
    def __init__(self, settings: Settings) -> None:
        self.path = rules_path(settings)
        self._file = _read_rules(self.path) if self.path else RulesFile()
        self.is_empty = not self._file.model_fields_set
        self.folders = self._file.docs
        self.pins = self._file.pins
        self._no_rules = ChannelRules()
        self._by_tool: dict[str, ToolRules] = {}
        self._admins = settings.bot_admins
        self._language = settings.bot_language
        self._disabled = settings.bot_disabled_tools

    def is_operator(self, person: Person) -> bool:
        """Whether the person holds the rights of whoever runs the bot."""
        # Whoever has the terminal has the data, too.
        return person.key.startswith("terminal:") or person.owns_bot or is_among(person, self._admins)

    def is_admin(self, person: Person, place: Place) -> bool:
        """Whether the person may manage this workspace's settings, pins and report.

        Everything else needs `is_operator`. Without BOT_ADMINS, the platform's own admins count here.
        """
        manages_it = bool(place.workspace) and person.manages == place.workspace
        return self.is_operator(person) or (manages_it and not self._admins)

    def is_staff(self, person: Person, place: Place) -> bool:
        """Whether the person is an admin, or takes this channel's hand-overs."""
        return self.is_admin(person, place) or is_among(person, self.channel(place).hand_over_to)

    def admits(self, person: Person, place: Place) -> bool:
        if self.is_operator(person):
            return True
        if person.standing == "bot":
            return is_among(person, self.channel(place).bots)
        access = self._file.access
        welcome = {"member": True, "guest": access.guests, "outsider": access.outsiders}[person.standing]
        return (welcome or is_among(person, access.users or ())) and access.admits(person, place)

    def names_any(self, ids: Iterable[str]) -> bool:
        """Whether `[access]` or BOT_ADMINS names one of these servers, channels or roles."""
        access = self._file.access
        named = {*self._admins, *(access.servers or ()), *(access.channels or ()), *(access.roles or ())}
        return not named.isdisjoint(ids)

    def channel(self, place: Place) -> ChannelRules:
        channels = self._file.channels
        any_dm = channels.get("DM") if place.kind == "dm" else None
        own = next((channels[id] for id in ids_of(place.channel) if id in channels), None)
        return own or any_dm or self._no_rules

    def language(self, place: Place, person: Person | None = None) -> str:
        """The language of what is posted in a place. In a DM, pass the person whose DM it is."""
        own = find_language(person.locale) if person and place.kind == "dm" else ""
        return own or self.channel(place).language or self._language

    def private_language(self, place: Place, person: Person) -> str:
        """The language of an answer that only this person sees."""
        return find_language(person.locale) or self.language(place)

    def tool(self, name: str) -> ToolRules:
        """Merge the tables that match the tool. For each group of keys, the most specific table wins."""
        if name not in self._by_tool:
            tables = self._file.tools
            merged: dict[str, Any] = {}
            matching = [pattern for pattern in tables if fnmatchcase(name, pattern)]
            for pattern in sorted(matching, key=lambda each: (each == name, len(each.replace("*", "")))):
                if tables[pattern].needs_approval is False:
                    merged["approvers"] = ()  # A wider table's approvers would still make the call wait.
                for keys in KEY_GROUPS:
                    if not tables[pattern].model_fields_set.isdisjoint(keys):
                        merged |= {key: getattr(tables[pattern], key) for key in keys}
            self._by_tool[name] = ToolRules.model_construct(**merged)
        return self._by_tool[name]

    def may_call(self, name: str, person: Person, place: Place) -> bool:
        # A channel turns `hand_over` on with `hand_over_to`, so its `tools` list does not apply.
        offered = None if name == "hand_over" else self.channel(place).tools
        is_on = not names_tool(self._disabled, name) and (offered is None or names_tool(offered, name))
        return is_on and self.tool(name).admits(person, place)

    def named_ids(self) -> set[str]:
        """Every id that a rule names. The set also holds the file's other words, which match no id."""
        return {*self._admins, *re.findall(r"\w+", self._file.model_dump_json())}

    def channels_with_rules(self) -> set[str]:
        return set(self._file.channels)

    def named_models(self) -> set[str]:
        return {rules.model for rules in self._file.channels.values() if rules.model}

    def named_tools(self) -> set[str]:
        channels = self._file.channels.values()
        return {*self._file.tools, *(name for rules in channels for name in rules.tools or ())}


def _read_rules(path: Path) -> RulesFile:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return RulesFile.model_validate(tomllib.loads(text))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check BOT_CONFIG.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        # The line is escaped, so that a no-break space or a curly quote from a web page shows.
        number = re.search(r"at line (\d+)", str(error))
        line = ": " + ascii(text.split("\n")[int(number[1]) - 1][:200]) if number else ""
        hint = ' A name with * needs quotes: [tools."grafana_*"]' if "[tools." in line and "*" in line else ""
        raise SetupError(f"{path} is not valid TOML: {error}{line}{hint}") from None
    except ValidationError as error:
        problems = [
            f"[{'.'.join(map(str, problem['loc'])).removesuffix('.[key]')}] "
            + problem["msg"].removeprefix("Value error, ").replace("a valid tuple", 'a list, such as ["a"]')
            for problem in error.errors()
        ]
        raise SetupError(f"Fix {path}:\n  " + "\n  ".join(problems).replace("[] ", "")) from None
