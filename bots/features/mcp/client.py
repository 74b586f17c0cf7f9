"""The SDK's client, set up to forgive a server's faults: by itself it refuses a whole answer for one."""

import json
from importlib.metadata import version
from typing import Any

from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp.types import METHOD_NOT_FOUND, Implementation, Tool
from mcp.types.methods import validate_server_result
from pydantic import BaseModel

from bots.features.mcp.tools import warn_left_out
from bots.tools.results import left_out

MAX_PAGES = 100  # of tools; a server may hand out the same cursor for ever
CLIENT_INFO = Implementation(name="twiceshy", version=version("twiceshy"))


class Listing(BaseModel):
    tools: list[Tool]  # by name
    instructions: str = ""


def new_client(streams: Any, **options: Any) -> Client:
    return Client(
        streams,
        cache=None,
        client_info=CLIENT_INFO,
        validate_tool_results=False,  # the call has run by then, and the model would repeat it
        middleware=[_forgive],
        **options,
    )


async def list_tools(client: Client) -> Listing:
    tools: dict[str, Tool] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if error.code != METHOD_NOT_FOUND:  # which a server with only prompts or resources answers
                raise
            break
        tools |= {tool.name: tool for tool in page.tools}
        if not page.next_cursor or page.next_cursor == cursor:
            break
        cursor = page.next_cursor
    # A tool that requires a task cannot be called plainly.
    usable = [t for t in tools.values() if not (t.execution and t.execution.task_support == "required")]
    return Listing(tools=sorted(usable, key=lambda tool: tool.name), instructions=client.instructions or "")


async def _forgive(message: Any, call_next: Any) -> dict[str, Any]:
    result: dict[str, Any] = await call_next(message)

    def is_valid(candidate: dict[str, Any]) -> bool:
        try:
            validate_server_result(message.method, message.context.protocol_version, candidate)
        except ValueError:
            return False
        return True

    if message.method == "tools/list" and isinstance(result.get("tools"), list) and not is_valid(result):
        kept = []
        for tool in map(_essentials, result["tools"]):
            if is_valid(result | {"tools": [tool]}):
                kept.append(tool)
            else:
                warn_left_out(ascii(tool.get("name"))[:100])
        return result | {"tools": kept}

    if message.method == "tools/call" and not is_valid(result):
        bare = {"resultType": "complete", "content": [], "isError": result.get("isError") is True}
        content = result.get("content") or []
        parts = [
            part if is_valid(bare | {"content": [part]}) else _as_text(part)
            for part in (content if isinstance(content, list) else [content])
        ]
        # The protocol's first draft had `toolResult`.
        data = [result[key] for key in ("structuredContent", "toolResult") if result.get(key) is not None]
        return bare | {"content": [*parts, *map(_as_text, data)]}
    return result


def _essentials(tool: object) -> dict[str, Any]:
    """Only what the bot uses, so that a fault in the rest does no harm."""
    given = tool if isinstance(tool, dict) else {}
    kept = {
        key: given[key]
        for key in ("name", "title", "description", "annotations", "execution")
        if given.get(key)
    }
    schema = given.get("inputSchema") or {}
    return kept | {"inputSchema": {"type": "object"} | schema if isinstance(schema, dict) else schema}


def _as_text(part: object) -> dict[str, str]:
    if isinstance(part, dict) and "type" in part and isinstance(part.get("data"), str):
        part = left_out(str(part["type"]), part.get("mimeType"))
    return {"type": "text", "text": part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)}
