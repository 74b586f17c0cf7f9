"""An MCP server's tool as a LangChain tool."""

import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Protocol

from langchain_core.tools import BaseTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.runtime import get_runtime

from bots.agent.context import TurnContext
from bots.agent.tool_words import name_in_words
from bots.chat import Card
from bots.chat.cleaning import clean
from bots.chat.markdown import as_text
from bots.features.mcp.results import images_of, text_of
from bots.i18n import current_language, speaking, tr, translatable
from bots.i18n.languages import find_language
from bots.tools.results import text_of_parts
from memory.words import one_line

if TYPE_CHECKING:
    from mcp.types import Tool

log = logging.getLogger(__name__)

MAX_DESCRIPTION_CHARS = 4000
MAX_PROGRESS_CHARS = 100
LINK_REQUIRED_CODE = -32042  # With this MCP error code, a server asks the person to open a URL.
SIGN_IN_PROBLEM = "It asks for a sign-in."
NO_SIGN_IN_RESULT = "Not run: the person has not signed in to this service."
LINK_SENT_RESULT = (
    "Not run: the service first needs the person to open a link. They have been sent it in private."
)
SHARED_LOGIN_NOTE = translatable(
    "Everyone here shares this connection, so an account that you link there may serve them all."
)


class OnProgress(Protocol):
    async def __call__(self, progress: float, total: float | None, message: str | None) -> None: ...


SendCall = Callable[[dict[str, Any], OnProgress], Awaitable[Any]]  # It returns the SDK's CallToolResult.


class SignInNeeded(Exception):
    """The server refused the call without running it, because the person has not signed in."""


class McpTool(BaseTool):
    """It is not a StructuredTool, which would swallow arguments named `config` or `run_manager`."""

    server: str
    send: SendCall
    credentials: Callable[[], Sequence[str]]  # It is a function because the list grows as people sign in.
    instructions: str = ""  # These are the server's instructions for using its tools.

    def _run(self) -> str:
        raise NotImplementedError("MCP tools are async")

    async def _arun(self, /, **arguments: Any) -> str | list[dict[str, str]]:
        from mcp.shared.exceptions import MCPError

        turn = current_turn()
        try:
            result = await self.send(arguments, partial(self._show_progress, turn))
        except SignInNeeded:
            return NO_SIGN_IN_RESULT  # An error would make the gatekeeper block the retry after the sign-in.
        except MCPError as error:
            if turn and error.code == LINK_REQUIRED_CODE and (links := _links_in(error.data)):
                await self._send_links(turn, links)
                return LINK_SENT_RESULT
            text = f"MCP error {error.code}: {error.message}"  # the gatekeeper reads the code
            raise MCPError(error.code, clean(text, self.credentials())) from None
        finally:
            if turn:
                turn.progress.details.pop(self.name, None)
        text, images = clean(text_of(result), self.credentials()), images_of(result)
        if result.is_error:
            raise ToolException(text_of_parts([text, *images]) or "No output.")
        return [{"type": "text", "text": text}, *images] if images else text or "No output."

    async def _show_progress(
        self, turn: TurnContext | None, progress: float, total: float | None, message: str | None
    ) -> None:
        if turn:
            share = f"{min(progress / total, 1):.0%}" if total else ""
            words = one_line(clean(message or "", self.credentials()))[:MAX_PROGRESS_CHARS]
            if turn.policy(self.name).personal and turn.place.kind != "dm":
                words = ""  # They may name what only the account's owner can read.
            turn.progress.details[self.name] = as_text(f"{share} {words}".strip())

    async def _send_links(self, turn: TurnContext, links: list[str]) -> None:
        with speaking(find_language(turn.person.locale) or current_language()):
            text = tr(
                "{server} needs you to open this, and then to ask me again.", server=as_text(self.server)
            )
            if not turn.policy(self.name).personal:
                text += " " + tr(SHARED_LOGIN_NOTE)
        await turn.platform.writer.whisper(turn.place, turn.person, Card("\n".join([text, *links])))


def adapt_tool(tool: "Tool", *, server: str, personal: bool, **fields: Any) -> McpTool | None:
    """Returns None if the tool's schema is broken, since it would fail every request to the model."""
    read_only = bool(tool.annotations and tool.annotations.read_only_hint)
    idempotent = bool(tool.annotations and tool.annotations.idempotent_hint)
    adapted = McpTool(
        server=server,
        description=(tool.description or tool.title or tool.name).strip()[:MAX_DESCRIPTION_CHARS],
        args_schema={"type": "object", "properties": {}} | tool.input_schema,
        metadata={
            "mcp_server": server,
            "read_only": read_only,
            "needs_approval": not read_only,
            "safe_to_repeat": read_only or idempotent,
            "vouches_urls": read_only,
            "opens_urls": True,
            "progress": _progress_words(server, tool),
            **({} if read_only else {"confirmation": _confirmation}),
            **({"personal": True, "depends_on": "person"} if personal else {}),
        },
        **fields,
    )
    try:
        convert_to_openai_tool(adapted)
    except Exception:
        warn_left_out(adapted.name)
        return None
    return adapted


def _progress_words(server: str, tool: "Tool") -> str:
    action = tool.title or name_in_words(tool.name).removeprefix(f"{name_in_words(server)} ")
    words = as_text(f"{server}: {action[:MAX_PROGRESS_CHARS]}")
    return words.replace("{", "(").replace("}", ")")  # Braces would stand for an argument.


def _confirmation(result: str) -> str | None:
    return "" if result in (NO_SIGN_IN_RESULT, LINK_SENT_RESULT) else None


@cache  # Tools are listed again each minute, and the warning should appear only once.
def warn_left_out(tool: str) -> None:
    log.warning("The MCP tool %s is left out: its definition is broken.", tool)


def current_turn() -> TurnContext | None:
    """A tool with a JSON schema is not handed LangChain's `runtime`, so it is looked up."""
    context = getattr(get_runtime(), "context", None)
    return context if isinstance(context, TurnContext) else None


def _links_in(data: Any) -> list[str]:
    with suppress(KeyError, TypeError):
        urls = [each["url"] for each in data["elicitations"][:3]]
        return [f"<{url}>" for url in urls if re.fullmatch(r"https?://[^\s<>]+", url)]
    return []
