"""How a command is listed, and how it is recognised in a typed message."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple


class CommandHelp(NamedTuple):
    name: str
    # This says what may follow the name: "page", "fact", "text", "action", or one literal word.
    argument: str
    description: str
    verbs: tuple[str, ...] = ()  # If there are any, the argument must start with one of these words.

    @property
    def hint(self) -> str:
        if self.verbs:
            return ""
        return {"page": "[PAGE]", "fact": "ID", "text": "TEXT"}.get(self.argument, "")


# Bold, italics, code and quotes, as clients and people put them around a command or its first word.
FORMAT_CHARS = "`*_~\"'“”‘’ \t\n\u200b"
COURTESY_PATTERN = re.compile(
    r"^(?:please|pls)\b[ ,]*|[ ,]+(?:please|pls|thanks|thank you)[.!]*$", re.IGNORECASE
)
QUESTION_PATTERN = re.compile(r"[?？]|, (?:how|why|what|which|is|can|does)\b", re.IGNORECASE)


def typed_command(text: str, name: str, commands: Iterable[CommandHelp], *, to_bot: bool) -> str | None:
    """Return the words after `!memory` or `/memory`, or after a bare `memory` that is said to the bot."""
    text = re.sub(r"(?i)^(?:please|pls)\b[ ,]*", "", text.strip())
    opening = text.removesuffix(text.lstrip(FORMAT_CHARS))
    first, rest = [*text.removeprefix(opening).split(maxsplit=1), "", ""][:2]
    head = re.fullmatch(rf"([!/]?)(?:memory|{name})", _normalise_text(first))
    if not head:
        return None
    verb, argument = [*rest.split(maxsplit=1), "", ""][:2]
    command = next((each for each in commands if each.name == _normalise_text(verb)), None)
    # "`!memory pin` is what you want" may only be talk about the command.
    is_quoted = bool(opening.strip()) and verb.rstrip(",.:").endswith(tuple(FORMAT_CHARS))
    if command and command.argument in ("fact", "text"):  # The person's own words are kept as typed.
        argument = argument.removesuffix(opening.strip()[::-1])
    else:
        argument = COURTESY_PATTERN.sub("", f" {argument}").strip(FORMAT_CHARS)
    words = f"{unicodedata.normalize('NFKC', verb).strip(FORMAT_CHARS + ',')} {argument}".strip()
    if head[1] and not (is_quoted and argument):
        return words
    return words if to_bot and command and _argument_fits(command, argument) else None


def _argument_fits(command: CommandHelp, argument: str) -> bool:
    """Whether the argument suits the command. "memory usage is high on db1" is not a command."""
    words = argument.lower().split()
    if not words:
        return True
    match command.argument:
        case "fact" if command.name == "share":
            return len(words) == 1 and any(map(str.isdigit, words[0]))  # it takes only an id
        case "text" if command.verbs and words[0] not in command.verbs:
            return False
        case "fact" | "text":
            return not QUESTION_PATTERN.search(argument)
        case "action":
            return words[0] in command.verbs and len(words) <= 3
        case "page":
            return words[0].isdigit() and len(words) == 1
        case _:
            return words == [command.argument]


def _normalise_text(text: str) -> str:
    """Lower-case the text, and remove full-width forms, formatting marks and final punctuation."""
    return unicodedata.normalize("NFKC", text).lower().lstrip(FORMAT_CHARS).rstrip(FORMAT_CHARS + ".!,。")


def bare_words(text: str) -> str:
    """Normalise a short command or answer, removing formatting marks and words such as "please"."""
    return _normalise_text(COURTESY_PATTERN.sub("", _normalise_text(text[:200]))).lstrip("!/")
