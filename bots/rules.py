"""Who may use the bot and each tool, and how it behaves in a channel: the settings and twiceshy.toml."""

import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from bots.chat import Person, Place
from bots.settings import Settings, SetupError

NOT_ALLOWED = "Sorry, I am not allowed to answer you here. An admin can change that in twiceshy.toml."


def nearest(word: str, choices: Iterable[str]) -> str:
    return next(iter(get_close_matches(word.lower(), list(choices), n=1, cutoff=0)), "")


def is_among(person: Person, ids: Iterable[str]) -> bool:
    return not {person.id.upper(), *map(str.upper, person.roles)}.isdisjoint(map(str.upper, ids))


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_typos(cls, table: object) -> object:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f'unknown key "{key}"; did you mean "{nearest(key, cls.model_fields)}"?')
        return table


class Allowed(Table):
    """Someone passes if they are among `users` or `roles`, in one of `channels` or `servers`."""

    users: tuple[str, ...] | None = None
    roles: tuple[str, ...] | None = None
    channels: tuple[str, ...] | None = None
    servers: tuple[str, ...] | None = None

    def admits(self, person: Person, place: Place) -> bool:
        anyone = self.users is None and self.roles is None
        anywhere = self.channels is None and self.servers is None
        places = {each.upper() for each in (*(self.channels or ()), *(self.servers or ()))}
        return (anyone or is_among(person, (*(self.users or ()), *(self.roles or ())))) and (
            anywhere or place.channel in places or place.workspace in places
        )


class Access(Allowed):
    guests: bool = False
    outsiders: bool = False


class ToolRules(Allowed):
    needs_approval: bool | None = None
    approvers: tuple[str, ...] = ()


class ChannelRules(Table):
    prompt: str = ""
    model: str = ""
    tools: tuple[str, ...] | None = None
    answer_without_mention: bool = False
    bots: tuple[str, ...] = ()


class RulesFile(Table):
    access: Access = Access()
    channels: dict[str, ChannelRules] = {}
    tools: dict[str, ToolRules] = {}


class Rules:
    def __init__(self, settings: Settings) -> None:
        path = settings.bot_config or Path("twiceshy.toml")
        self._file = _read(path) if settings.bot_config or path.exists() else RulesFile()
        self._channels = {channel.upper(): rules for channel, rules in self._file.channels.items()}
        self._defaults = ChannelRules(), ToolRules()
        self._admins = settings.bot_admins

    def is_admin(self, person: Person) -> bool:
        # Whoever has the terminal has the data, too.
        return person.key.startswith("terminal:") or is_among(person, self._admins)

    def admits(self, person: Person, place: Place) -> bool:
        if self.is_admin(person):
            return True
        if person.standing == "bot":
            return is_among(person, self.channel(place).bots)
        access = self._file.access
        welcome = {"member": True, "guest": access.guests, "outsider": access.outsiders}[person.standing]
        return (welcome or is_among(person, access.users or ())) and access.admits(person, place)

    def channel(self, place: Place) -> ChannelRules:
        return self._channels.get(place.channel, self._defaults[0])

    def tool(self, name: str) -> ToolRules:
        return self._file.tools.get(name, self._defaults[1])

    def may_call(self, name: str, person: Person, place: Place) -> bool:
        offered = self.channel(place).tools
        return (offered is None or name in offered) and self.tool(name).admits(person, place)

    def named_tools(self) -> set[str]:
        return {*self._file.tools, *(name for rules in self._channels.values() for name in rules.tools or ())}


def _read(path: Path) -> RulesFile:
    try:
        return RulesFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check BOT_CONFIG.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        problems = [
            f"[{'.'.join(map(str, problem['loc']))}] "
            + problem["msg"].removeprefix("Value error, ").replace("a valid tuple", 'a list, such as ["a"]')
            for problem in error.errors()
        ]
        raise SetupError(f"Fix {path}:\n  " + "\n  ".join(problems).replace("[] ", "")) from None
