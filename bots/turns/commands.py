"""A chat command, and one run of it. A button runs a command too."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from bots.chat import Card, Person, Place, Platform
from bots.chat.commands import CommandHelp
from memory.facts import audience
from memory.scope import Scope


@dataclass(frozen=True)
class Request:
    """One run of a command: who runs it, where, and with what argument."""

    platform: Platform
    place: Place
    person: Person
    argument: str = ""
    is_admin: bool = False  # They are an admin of this workspace: see `Rules.is_admin`.
    missed_at: float | None = None  # If the bot was away, this is when the command was typed.
    is_operator: bool = False

    @property
    def scope(self) -> Scope:
        return self.place.scope(self.person)

    def may_remove(self, fact: audience.Fact) -> bool:
        """A workspace's admins may remove its pins. Only the operator may remove someone else's fact."""
        return audience.may_remove(fact, self.scope, self.is_admin if fact.pinned else self.is_operator)


@dataclass(frozen=True)
class Command:
    name: str
    run: Callable[[Request], Awaitable[Card]]
    description: str = ""  # This is its help line, marked `translatable`. Without one, it is not listed.
    argument: str = ""  # `CommandHelp` explains this and `verbs`.
    verbs: tuple[str, ...] = ()
    # Commands about a person's own data use "anyone", so they work for people who may not use the bot.
    who: Literal["anyone", "users", "admins", "operators"] = "users"
    on_home: bool = False  # Its answer, with no argument, is a part of Slack's Home tab.

    @property
    def help(self) -> CommandHelp:
        return CommandHelp(self.name, self.argument, self.description, self.verbs)
