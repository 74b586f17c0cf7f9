"""Which tools a turn gets."""

import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from bots.rules import Rules
from bots.tools.context import ToolContext
from bots.tools.policy import rule_holds

log = logging.getLogger(__name__)

Schema = dict[str, Any]
# It returns True to withhold the named tool from the turn.
Guard = Callable[[str, ToolContext], Awaitable[bool]]


class Reserved(NamedTuple):
    """The name of a tool that is off or given only to some turns, so that rules may still refer to it."""

    name: str


class ToolSource(Protocol):
    """Tools that come and go while the bot runs, as those of MCP servers do."""

    def tools(self) -> Iterable[BaseTool]: ...

    def may_have_tool(self, pattern: str) -> bool: ...

    def instructions(self, shown: Iterable[BaseTool], tokens: int) -> str: ...

    async def started(self) -> None: ...


class Toolbox:
    def __init__(self, rules: Rules) -> None:
        self.fixed: dict[str, BaseTool] = {}
        self.built_in: set[str] = set()  # the names that features gave; the others are the operator's
        self.reserved: set[str] = set()
        self.sources: list[ToolSource] = []
        self.guards: list[Guard] = []
        self._rules = rules
        self._schemas: dict[str, tuple[BaseTool, Schema]] = {}

    def add(self, tools: Iterable[BaseTool | ToolSource | Reserved]) -> None:
        """Add tools. Each replaces an earlier one of the same name."""
        for each in tools:
            if isinstance(each, BaseTool):
                self.fixed[each.name] = each
            elif isinstance(each, Reserved):
                self.reserved.add(each.name)
            else:
                self.sources.append(each)

    def all(self) -> list[BaseTool]:
        return [*self.fixed.values(), *(tool for source in self.sources for tool in source.tools())]

    def names(self) -> list[str]:
        return [tool.name for tool in self.all()]

    async def offer(self, turn: ToolContext) -> list[BaseTool]:
        """The tools that a turn starts with."""
        return [
            tool
            for tool in self.all()
            if self._rules.may_call(tool.name, turn.person, turn.place)
            and not await self.withholds(tool.name, turn)
            and await _is_offered(tool, turn)
        ]

    async def withholds(self, name: str, turn: ToolContext) -> bool:
        """Whether a feature's guard withholds this tool, and its stored results, from the turn."""
        for guard in self.guards:
            if await guard(name, turn):
                return True
        return False

    def schema(self, tool: BaseTool) -> Schema:
        cached = self._schemas.get(tool.name)
        if cached is None or cached[0] is not tool:
            schema = convert_to_openai_tool(tool)
            if tool.name in self.built_in:
                _drop_empty_defaults(schema)
            cached = self._schemas[tool.name] = tool, schema
        return cached[1]


class TurnTools(Mapping[str, BaseTool]):
    """The tools that one turn may call, by name. Features change them only through `add` and `hide`."""

    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._tools: dict[str, BaseTool] = {}
        self._hidden: Collection[str] = ()
        self._exceptions: Sequence[str] = ()
        self.unlisted: set[str] = set()  # A feature keeps its own tool out of the prompt by naming it here.

    def __getitem__(self, name: str) -> BaseTool:
        return self._tools[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def add(self, tools: Sequence[BaseTool], *, instead_of: Iterable[str] = ()) -> None:
        """Add tools at the end of the list. Those named in `instead_of` can no longer be called."""
        for name in [*instead_of, *(tool.name for tool in tools)]:
            self._tools.pop(name, None)
        self._tools |= {tool.name: tool for tool in tools}

    def hide(self, names: Iterable[str], *, except_for: Sequence[str] = ()) -> None:
        """Until the next `hide`, the model is not told of these tools. It can still call them."""
        self._hidden, self._exceptions = set(names), except_for

    def is_built_in(self, name: str) -> bool:
        return name in self._toolbox.built_in

    def shown(self) -> list[BaseTool]:
        """Return the tools that the model is told of. Exceptions come last, to keep the prefix cacheable."""
        names = [*(name for name in self._tools if name not in self._hidden), *self._exceptions]
        return [self._tools[name] for name in names if name in self._tools and name not in self.unlisted]

    def schemas(self) -> list[Schema]:
        return [self._toolbox.schema(tool) for tool in self.shown()]

    def instructions(self, tokens: int) -> str:
        """What the sources say about using the tools that are shown."""
        return "\n\n".join(source.instructions(self.shown(), tokens) for source in self._toolbox.sources)


def _drop_empty_defaults(schema: Schema) -> None:
    """Remove empty defaults, which cost tokens in every prompt and tell the model nothing."""
    for argument in schema["function"]["parameters"].get("properties", {}).values():
        if isinstance(argument, dict) and "default" in argument and argument["default"] in ("", 0, None):
            del argument["default"]


async def _is_offered(tool: BaseTool, turn: ToolContext) -> bool:
    try:  # Only `offered` is read, as parsing the whole policy of hundreds of MCP tools is slow.
        return await rule_holds((tool.metadata or {}).get("offered", True), turn)
    except Exception:
        log.exception("the offered function of %s failed, so the tool is withheld", tool.name)
        return False
