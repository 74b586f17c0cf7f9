"""The tools of MCP servers, as LangChain tools."""

import asyncio
import hashlib
import json
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool

from bots.features.mcp.config import McpConfig
from bots.features.mcp.results import text_of
from bots.models.tool_names import MAX_NAME_CHARS, valid_name
from memory.secrets import redact
from memory.words import one_line

if TYPE_CHECKING:
    from mcp.types import Tool

    from bots.features.mcp.client import Listing
    from bots.features.mcp.connection import Connection

log = logging.getLogger(__name__)

MAX_DESCRIPTION_CHARS = 4000
SHOWN_STDERR_LINES = 15
COLOUR = re.compile(r"\x1b\[[\d;]*m")


class McpTool(BaseTool):
    """Not a StructuredTool, which would keep arguments named `config` or `run_manager` for itself."""

    send: Callable[[dict[str, Any]], Awaitable[str]]

    def _run(self) -> str:
        raise NotImplementedError("MCP tools are async")

    async def _arun(self, /, **arguments: Any) -> str:
        return await self.send(arguments)


class McpServers:
    def __init__(self, path: Path, *, forbidden: Sequence[str] = ()) -> None:
        """`forbidden` has the bot's own credentials."""
        self._config = McpConfig(path, forbidden)
        self._secrets = [*forbidden, *self._config.secrets]
        self.reserved: set[str] = set()  # the names of the bot's other tools
        self._connections: dict[str, Connection] = {}
        self._problems: dict[str, str | None] = {}
        self._listings: dict[str, Listing] = {}
        self._tools: dict[str, list[BaseTool]] = {}
        self._all_tried = asyncio.Event()

    async def run(self) -> None:
        """Keep every server connected until cancelled, and then end the child processes."""
        module = await asyncio.to_thread(import_module, "bots.features.mcp.connection")
        async with asyncio.TaskGroup() as tasks:
            for name, entry in self._config.servers.items():
                self._connections[name] = module.Connection(name, entry, partial(self._report, name))
                tasks.create_task(self._connections[name].keep())
            await asyncio.Event().wait()

    async def started(self, timeout: float = 20) -> None:
        """Wait until each server has had its first try. A slower one joins when it is ready."""
        if self._config.servers:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_tried.wait(), timeout)

    def tools(self) -> list[BaseTool]:
        for server in self._config.servers:
            if server in self._listings and server not in self._tools:
                adapted = (self._adapt(server, tool) for tool in self._listings[server].tools)
                self._tools[server] = [tool for tool in adapted if _can_be_offered(tool)]
        return [tool for server in self._config.servers for tool in self._tools.get(server, ())]

    def may_yet_have(self, name: str) -> bool:
        """Whether a tool of this name could be that of a server that has not listed its tools."""
        return any(
            name.startswith(_prefix(server)) for server in self._config.servers.keys() - self._listings
        )

    def credentials(self) -> list[str]:
        return sorted(self._config.secrets)

    def status(self) -> dict[str, str | None]:
        """Each server's problem with its fix, or None if it is connected."""
        waiting = "It has not answered yet. If that lasts, try its command or URL by hand."
        problems = {name: self._problems.get(name, waiting) for name in self._config.servers}
        return {name: problem and problem + self._last_words(name) for name, problem in problems.items()}

    def _last_words(self, server: str) -> str:
        stderr = self._connections[server].stderr if server in self._connections else b""
        text = redact(COLOUR.sub("", stderr.decode(errors="replace")), self._secrets)
        lines = [one_line(line)[:300] for line in text.splitlines() if line.strip()][-SHOWN_STDERR_LINES:]
        return "\n       | ".join([" Its standard error ends with:", *lines]) if lines else ""

    def _report(self, server: str, news: "Listing | str") -> None:
        problem = news if isinstance(news, str) else None
        if problem != self._problems.get(server, ""):
            log.log(
                logging.WARNING if problem else logging.INFO,
                "MCP server %s: %s",
                server,
                problem or "connected",
            )
        self._problems[server] = problem
        if not isinstance(news, str) and news != self._listings.get(server):
            self._listings[server] = news
            self._tools.pop(server, None)
        if len(self._problems) == len(self._config.servers):
            self._all_tried.set()

    def _adapt(self, server: str, tool: "Tool") -> BaseTool:
        read_only = bool(tool.annotations and tool.annotations.read_only_hint)
        idempotent = bool(tool.annotations and tool.annotations.idempotent_hint)

        async def send(arguments: dict[str, Any]) -> str:
            result = await self._connections[server].call(tool.name, arguments, None)
            if result.is_error:
                raise ToolException(text_of(result))
            return text_of(result)

        return McpTool(
            name=self._name(server, tool.name),
            description=(tool.description or tool.title or tool.name).strip()[:MAX_DESCRIPTION_CHARS],
            args_schema={"type": "object", "properties": {}} | tool.input_schema,
            send=send,
            metadata={
                "mcp_server": server,
                "read_only": read_only,
                "needs_approval": not read_only,
                "safe_to_repeat": read_only or idempotent,
                "vouches_urls": read_only,
            },
        )

    def _name(self, server: str, tool: str) -> str:
        """Never by which servers are up, or a call approved before a restart could reach another one."""
        prefix = _prefix(server)
        name = prefix + tool
        rivals = (_prefix(other) for other in self._config.servers if other != server)
        contested = any(name.startswith(rival) and len(rival) >= len(prefix) for rival in rivals)
        if name == valid_name(name) and name not in self.reserved and not contested:
            return name
        mark = hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:8]
        return f"{valid_name(name)[: MAX_NAME_CHARS - 9]}_{mark}"


def _prefix(server: str) -> str:
    return valid_name(server)[: MAX_NAME_CHARS // 2] + "_"


def _can_be_offered(tool: BaseTool) -> bool:
    """One broken schema would otherwise fail every request to the model."""
    try:
        convert_to_openai_tool(tool)
    except Exception:
        log.warning("The MCP tool %s is left out: its input schema is broken.", tool.name)
        return False
    return True
