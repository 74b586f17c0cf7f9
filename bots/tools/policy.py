"""What a tool declares in its `metadata`. docs/tools.md explains each key."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import BaseTool


@dataclass(frozen=True)
class ToolPolicy:
    safe_to_repeat: bool = False  # a call that a crash cut off may run again
    needs_approval: bool | Callable[..., object] = False  # It may be a function of arguments and context.
    approvers: tuple[str, ...] = ()  # user or role ids who decide, in place of the asker and the admins
    asker_approves: bool = False  # only the asker decides
    timeout: float | None = None  # seconds, in place of BOT_TOOL_TIMEOUT
    vouches_urls: bool = False  # URLs in its output come from outside, so they are safe to open.
    opens_urls: bool = False  # It may open URLs, so one that the model composed needs approval.
    offered: bool | Callable[..., object] = True  # It may be a function of the context.
    ephemeral: bool = False  # its result is never kept past the turn, as a file or a tool detail
    personal: bool = False  # Only the asker may see its result.
    progress: tuple[str, ...] = ()  # The room sees the first of these whose `{arguments}` it may read.
    # This confirms a change. It may be a function of the result's text, and None stands for the usual words.
    confirmation: str | Callable[[str], str | None] | None = None

    @classmethod
    def from_tool(cls, tool: BaseTool | None) -> "ToolPolicy":
        """Read a tool's policy. An invalid value raises a `ValueError` that names its key."""
        given = (tool and tool.metadata) or {}
        flags = {key: _parse_flag(key, given.get(key)) for key in FLAG_KEYS}
        approvers = _parse_ids(given.get("approvers") or ())
        timeout = given.get("timeout")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise ValueError('"timeout" should be a number of seconds above 0')
        confirmation = given.get("confirmation")
        if not (isinstance(confirmation, str | None) or callable(confirmation)):
            raise ValueError('"confirmation" should be a sentence, or a function that returns one')
        return cls(
            progress=_parse_progress(given.get("progress", ())),
            confirmation=confirmation,
            needs_approval=_parse_rule(given.get("needs_approval", bool(approvers))),
            approvers=approvers,
            timeout=float("inf") if timeout is None and "timeout" in given else timeout,
            offered=_parse_rule(given.get("offered", True)),
            **flags,
        )


FLAG_KEYS = ("safe_to_repeat", "asker_approves", "vouches_urls", "opens_urls", "ephemeral", "personal")


async def rule_holds(rule: bool | Callable[..., object], *arguments: object) -> bool:
    """Evaluate a rule, which is a bool or a function. The function may be async."""
    answer = rule(*arguments) if callable(rule) else rule
    return bool(await answer if inspect.isawaitable(answer) else answer)


def _parse_rule(value: Any) -> bool | Callable[..., object]:
    return value if callable(value) else bool(value)


def _parse_flag(key: str, value: object) -> bool:
    # A function, or a string such as "false", would otherwise count as true.
    if callable(value) or (isinstance(value, str) and value.lower() in ("false", "no", "0")):
        raise ValueError(f'"{key}" should be True or False')
    return bool(value)


def _parse_progress(value: object) -> tuple[str, ...]:
    sentences = [value] if isinstance(value, str) else value
    if not (isinstance(sentences, list | tuple) and all(isinstance(each, str) for each in sentences)):
        raise ValueError('"progress" should be a few words, or a list of alternatives')
    return tuple(sentences)


def _parse_ids(value: Any) -> tuple[str, ...]:
    try:
        return (str(value),) if isinstance(value, str | int) else tuple(map(str, value))
    except TypeError:
        raise ValueError('"approvers" should be a list of user or role ids') from None
