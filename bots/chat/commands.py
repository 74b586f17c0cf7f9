"""The commands that people can run, and how they are recognised in a typed message."""

import re
from typing import NamedTuple


class CommandHelp(NamedTuple):
    name: str
    argument: str  # what may follow it
    description: str

    @property
    def hint(self) -> str:
        return {"page": "[PAGE]", "fact": "ID", "text": "TEXT"}.get(self.argument, "")


COMMANDS = (
    CommandHelp("show", "", "What I remember here: summary, recent turns and facts"),
    CommandHelp("clear", "", "Forget this conversation for good"),
    CommandHelp("reset", "", "Another word for clear"),
    CommandHelp("facts", "page", "List the facts usable here, and your own"),
    CommandHelp("forget", "fact", "Remove a fact, by its id or by words in it"),
    CommandHelp("share", "fact", "Let me use one of your facts wherever you speak"),
    CommandHelp("pin", "text", "Admins: teach the whole workspace or server a fact"),
    CommandHelp("off", "", "Stop keeping facts about you"),
    CommandHelp("on", "", "Keep facts about you again"),
    CommandHelp("export", "", "Get everything that I hold about you, as a file"),
    CommandHelp("erase", "confirm", "Remove everything that I hold about you"),
    CommandHelp("blocks", "action", "Blocked tool calls; admins can add: lift ID"),
    CommandHelp("reminders", "action", "Your reminders and recurring tasks; you can add: cancel ID"),
    CommandHelp("usage", "", "Model tokens used today"),
    CommandHelp("stop", "", "Stop the answer that I am working on"),
    CommandHelp("help", "", "List these commands"),
)
_BY_NAME = {command.name: command for command in COMMANDS}


def typed_command(text: str, name: str, *, to_bot: bool) -> str | None:
    """The words after `!memory` or `/memory`, or after a bare `memory` that is said to the bot."""
    typed = re.fullmatch(rf"([!/]?)(?:memory|{name})(?:\s+(.*))?", text.strip(), re.IGNORECASE | re.DOTALL)
    if not typed:
        return None
    words = typed[2] or ""
    return words if typed[1] or (to_bot and _is_command(words)) else None


def _is_command(words: str) -> bool:
    """Tells "memory usage" from "memory usage is high on db1"."""
    first, *rest = words.lower().split() or [""]
    command = _BY_NAME.get(first.rstrip(".!"))
    if command is None or not rest:
        return command is not None
    match command.argument:
        case "fact" | "text":
            return True
        case "action":
            return rest[0] in ("lift", "cancel")
        case "page":
            return rest[0].isdigit()
        case _:
            return rest == [command.argument]


def is_stop(text: str) -> bool:
    return text.strip().lower().strip("!./ ") == "stop"
