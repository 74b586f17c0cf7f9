"""Who may use the bot and each tool, and how it behaves in a channel.

The rules come from the settings, from twiceshy.toml, and from what admins have set in chat. The last two
change while the bot runs, so ask `Rules` each time, and keep no copy of an answer past a turn.
"""

import copy
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from bots.chat import Person, Place
from bots.chat.channel_ids import ids_of
from bots.i18n import translatable
from bots.i18n.languages import find_language
from bots.rules.from_chat import ChatSettings
from bots.rules.reading import parse_rules, read_text, rules_path
from bots.rules.tables import (
    KEY_GROUPS,
    AudienceRules,
    ChannelRules,
    FolderRules,
    RulesFile,
    ToolRules,
    did_you_mean,
    is_among,
    names_tool,
)
from bots.settings import Settings

__all__ = [
    "FILE_REFUSED_NOTE",
    "NOT_ALLOWED_REPLY",
    "AudienceRules",
    "ChannelRules",
    "FolderRules",
    "Rules",
    "did_you_mean",
    "is_among",
    "names_tool",
    "rules_path",
]

NOT_ALLOWED_REPLY = translatable(
    "Sorry, I am not allowed to answer you here. An admin can change that in twiceshy.toml."
)
FILE_REFUSED_NOTE = translatable(
    "⚠️ I cannot use the changed `twiceshy.toml`, so its last good rules hold. My log says why."
)
NO_RULES = ChannelRules()


class Rules:
    def __init__(self, settings: Settings) -> None:
        self.path = rules_path(settings)
        self.text = read_text(self.path) if self.path else ""  # The rules in force were read from this text.
        self.file = parse_rules(self.text, self.path) if self.path else RulesFile()
        self.is_file_refused = False  # The file has changed since, into something that cannot be used.
        self.from_chat = ChatSettings()
        # Each check gets the rules that a changed file would give, and raises `SetupError` to refuse them.
        self.checks: list[Callable[[Rules], object]] = []
        self.on_reload: list[Callable[[], object]] = []
        self._by_tool: dict[str, ToolRules] = {}
        self._admins = settings.bot_admins
        self._language = settings.bot_language
        self._disabled = settings.bot_disabled_tools

    @property
    def is_empty(self) -> bool:
        return not self.file.model_fields_set

    @property
    def folders(self) -> dict[str, FolderRules]:
        return self.file.docs

    @property
    def pins(self) -> AudienceRules:
        return self.file.pins

    def reload(self, path: Path, text: str, file: RulesFile) -> None:
        """Put a changed file in force. If a check raises `SetupError`, nothing changes."""
        candidate = copy.copy(self)
        candidate.file, candidate._by_tool = file, {}
        for check in self.checks:
            check(candidate)
        self.path, self.text, self.file = path, text, file
        self._by_tool = {}
        for callback in self.on_reload:
            callback()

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
            # Chat cannot change access, so a bot that was added there is heard only where people are.
            may_be_here = self.file.access.covers(place) or is_among(person, self.channel_in_file(place).bots)
            return may_be_here and is_among(person, self.channel(place).bots)
        access = self.file.access
        welcome = {"member": True, "guest": access.guests, "outsider": access.outsiders}[person.standing]
        return (welcome or is_among(person, access.users or ())) and access.admits(person, place)

    def names_any(self, ids: Iterable[str]) -> bool:
        """Whether `[access]` or BOT_ADMINS names one of these servers, channels or roles."""
        access = self.file.access
        named = {*self._admins, *(access.servers or ()), *(access.channels or ()), *(access.roles or ())}
        return not named.isdisjoint(ids)

    def channel(self, place: Place) -> ChannelRules:
        """What holds in a place. A key that the file sets wins over the same key from chat."""
        in_file, from_chat = self.channel_in_file(place), self.from_chat.get(place)
        return in_file.over(from_chat) if from_chat else in_file

    def channel_in_file(self, place: Place) -> ChannelRules:
        channels = self.file.channels
        any_dm = channels.get("DM") if place.kind == "dm" else None
        own = next((channels[id] for id in ids_of(place.channel) if id in channels), None)
        return own or any_dm or NO_RULES

    def language(self, place: Place, person: Person | None = None) -> str:
        """The language of what is posted in a place. In a DM, pass the person whose DM it is."""
        own = find_language(person.locale) if person and place.kind == "dm" else ""
        return own or self.channel(place).language or self._language

    def private_language(self, place: Place, person: Person) -> str:
        """The language of an answer that only this person sees."""
        return find_language(person.locale) or self.language(place)

    def tool(self, name: str) -> ToolRules:
        """Merge the tables that match the tool. For each group of keys, the most specific table wins."""
        cache = self._by_tool  # It is taken before the file, so that a reload cannot leave old rules in it.
        if name not in cache:
            tables = self.file.tools
            merged: dict[str, Any] = {}
            matching = [pattern for pattern in tables if fnmatchcase(name, pattern)]
            for pattern in sorted(matching, key=lambda each: (each == name, len(each.replace("*", "")))):
                if tables[pattern].needs_approval is False:
                    merged["approvers"] = ()  # A wider table's approvers would still make the call wait.
                for keys in KEY_GROUPS:
                    if not tables[pattern].model_fields_set.isdisjoint(keys):
                        merged |= {key: getattr(tables[pattern], key) for key in keys}
            cache[name] = ToolRules.model_construct(**merged)
        return cache[name]

    def may_call(self, name: str, person: Person, place: Place) -> bool:
        # A channel turns `hand_over` on with `hand_over_to`, so its `tools` list does not apply.
        offered = None if name == "hand_over" else self.channel(place).tools
        is_on = not names_tool(self._disabled, name) and (offered is None or names_tool(offered, name))
        return is_on and self.tool(name).admits(person, place)

    def named_ids(self) -> set[str]:
        """Every id that a rule names. The set also holds the file's other words, which match no id."""
        return {*self._admins, *re.findall(r"\w+", self.file.model_dump_json())}

    def channels_with_rules(self) -> set[str]:
        return set(self.file.channels)

    def named_models(self) -> set[str]:
        return {rules.model for rules in self.file.channels.values() if rules.model}

    def named_tools(self) -> set[str]:
        channels = self.file.channels.values()
        return {*self.file.tools, *(name for rules in channels for name in rules.tools or ())}
