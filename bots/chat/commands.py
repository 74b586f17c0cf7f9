"""How a command is listed, and how it is recognised in a typed message."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class CommandHelp(NamedTuple):
    name: str
    argument: str  # what may follow it: "page", "fact", "text", "action", or the one word that may
    description: str
    verbs: tuple[str, ...] = ()  # of an "action": the words that it can start with

    @property
    def hint(self) -> str:
        return {"page": "[PAGE]", "fact": "ID", "text": "TEXT"}.get(self.argument, "")


def typed_command(text: str, name: str, commands: Iterable[CommandHelp], *, to_bot: bool) -> str | None:
    """The words after `!memory` or `/memory`, or after a bare `memory` that is said to the bot."""
    typed = re.fullmatch(rf"([!/]?)(?:memory|{name})(?:\s+(.*))?", text.strip(), re.IGNORECASE | re.DOTALL)
    if not typed:
        return None
    words = typed[2] or ""
    return words if typed[1] or (to_bot and _is_command(words, commands)) else None


def _is_command(words: str, commands: Iterable[CommandHelp]) -> bool:
    """Tells "memory usage" from "memory usage is high on db1"."""
    first, *rest = words.lower().split() or [""]
    command = next((each for each in commands if each.name == first.rstrip(".!")), None)
    if command is None or not rest:
        return command is not None
    match command.argument:
        case "fact" | "text":
            return True
        case "action":
            return rest[0] in command.verbs
        case "page":
            return rest[0].isdigit()
        case _:
            return rest == [command.argument]


def is_stop(text: str) -> bool:
    return text.strip().lower().strip("!./ ") == "stop"
