"""Which tools a turn gets."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from bots.rules import Rules
from bots.tools.context import ToolContext

log = logging.getLogger(__name__)

Schema = dict[str, Any]


class Toolbox:
    def __init__(self, tools: Callable[[], Iterable[BaseTool]], rules: Rules) -> None:
        self._tools = tools
        self._rules = rules
        self._schemas: dict[str, tuple[BaseTool, Schema]] = {}

    def names(self) -> list[str]:
        return [tool.name for tool in self._tools()]

    def offer(self, turn: ToolContext) -> tuple[dict[str, BaseTool], list[Schema]]:
        """The tools by name, and their schemas. A tool that is not offered cannot be called either."""
        tools = {
            tool.name: tool
            for tool in self._tools()
            if self._rules.may_call(tool.name, turn.person, turn.place) and _is_offered(tool, turn)
        }
        return tools, [self._schema(tool) for tool in tools.values()]

    def _schema(self, tool: BaseTool) -> Schema:
        cached = self._schemas.get(tool.name)
        if cached is None or cached[0] is not tool:
            cached = self._schemas[tool.name] = tool, convert_to_openai_tool(tool)
        return cached[1]


def _is_offered(tool: BaseTool, turn: ToolContext) -> bool:
    try:
        return bool((tool.metadata or {}).get("offered", bool)(turn))
    except Exception:
        log.exception("the offered function of %s failed, so the tool is withheld", tool.name)
        return False
