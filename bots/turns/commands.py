"""One run of a command: who asks, where, and with what."""

from dataclasses import dataclass

from bots.chat import Person, Place, Platform
from memory.scope import Scope


@dataclass(frozen=True)
class Request:
    platform: Platform
    place: Place
    person: Person
    argument: str = ""
    is_admin: bool = False
    missed_at: float | None = None  # when it was typed, if the bot was away then

    @property
    def scope(self) -> Scope:
        return self.place.scope(self.person)
