"""One MCP server, kept connected. Importing the SDK is slow, so this file is loaded on first need."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import INTERNAL_ERROR, CallToolResult, Tool

from bots.features.mcp.config import ServerEntry

CONNECT_SECONDS = 120  # npx and uvx may have to download the server first
RELIST_SECONDS = 60  # also how long a silent death goes unnoticed
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 60
CALL_WAIT_SECONDS = 20  # for a reconnection


class Connection:
    def __init__(self, name: str, entry: ServerEntry, report: Callable[[list[Tool] | str], None]) -> None:
        """`report` is given each listing of the tools, and each problem with its fix."""
        self._name, self._entry, self._report = name, entry, report
        self._client: Client | None = None
        self._http_status = 0  # of the latest POST; the SDK's errors leave it out
        self._lost = asyncio.Event()
        self._wanted = asyncio.Event()  # a call is waiting: cut the pause short
        self._tried = asyncio.Event()  # set, and replaced, as each attempt succeeds or fails

    async def keep(self) -> None:
        loop = asyncio.get_running_loop()
        pause = FIRST_PAUSE_SECONDS
        while True:
            began = loop.time()
            try:
                await self._serve()
            except Exception as error:
                self._report(self._explain(error))
                self._end_attempt()
            else:
                self._report("The connection was lost. Reconnecting.")
            if loop.time() - began > CONNECT_SECONDS + LONGEST_PAUSE_SECONDS:
                pause = FIRST_PAUSE_SECONDS
            await _wait(self._wanted, pause)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    async def call(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        try:
            return await self._call(tool, arguments)
        except SessionNotFoundError:
            # A restarted server turned the call away unread, so sending it again cannot run it twice.
            return await self._call(tool, arguments)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        if self._client is None or self._lost.is_set():
            self._wanted.set()
            await _wait(self._tried, CALL_WAIT_SECONDS)
        client, lost = self._client, self._lost
        if client is None:
            raise ConnectionError(f"The MCP server {self._name} is unavailable.")
        try:
            return await client.call_tool(tool, arguments)
        except SessionNotFoundError:
            lost.set()
            raise
        except ConnectionClosedError:
            lost.set()
            raise ConnectionError(
                f"The connection to the MCP server {self._name} was lost. The call may have run."
            ) from None
        except MCPError as error:
            if error.code == INTERNAL_ERROR and self._http_status >= 400:
                raise MCPError(error.code, f"HTTP {self._http_status}: {error.message}") from None
            raise

    async def _serve(self) -> None:
        """Returns when a working connection is lost."""
        self._lost, self._http_status = asyncio.Event(), 0
        async with (
            asyncio.timeout(CONNECT_SECONDS) as deadline,
            Client(self._transport(), cache=None) as client,
        ):
            try:
                self._report(await _list_tools(client))
                deadline.reschedule(None)
                self._client = client
                self._end_attempt()
                while not await _wait(self._lost, RELIST_SECONDS):
                    # A server that is busy with one long call is not dead.
                    with suppress(TimeoutError):
                        self._report(await asyncio.wait_for(_list_tools(client), RELIST_SECONDS))
            finally:
                self._client = None

    def _end_attempt(self) -> None:
        self._wanted.clear()
        self._tried.set()
        self._tried = asyncio.Event()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        """The SDK's transport, watched: its client does not tell when the other end has gone."""
        async with AsyncExitStack() as stack:
            incoming, outgoing = await stack.enter_async_context(await self._open(stack))
            sender, receiver = anyio.create_memory_object_stream[Any]()
            stack.enter_context(receiver)

            async def relay() -> None:
                with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    async for message in incoming:
                        await sender.send(message)
                self._lost.set()

            tasks = await stack.enter_async_context(anyio.create_task_group())
            tasks.start_soon(relay)
            yield receiver, outgoing
            tasks.cancel_scope.cancel()

    async def _open(self, stack: AsyncExitStack) -> Any:
        entry = self._entry
        if entry.type == "sse":
            return sse_client(entry.url, headers=entry.headers)
        if entry.type == "http":
            http = httpx2.AsyncClient(
                headers=entry.headers,
                timeout=httpx2.Timeout(30, read=None),
                event_hooks={"response": [self._note_status]},
            )
            return streamable_http_client(entry.url, http_client=await stack.enter_async_context(http))
        # The SDK adds only PATH, HOME and the like. What a server logs may hold people's text.
        child = StdioServerParameters(command=entry.command, args=entry.args, env=entry.env, cwd=entry.cwd)
        return stdio_client(child, errlog=stack.enter_context(open(os.devnull, "w")))  # noqa: ASYNC230, PTH123

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._http_status = response.status_code

    def _explain(self, error: BaseException) -> str:
        """Without the error's own text, which can quote a URL or a header with its key."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        entry, kind = self._entry, type(error).__name__
        if entry.type != "stdio":
            status = (
                error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else self._http_status
            )
            if status in (401, 403):
                return f'It answered HTTP {status}. Check the key in its "headers".'
            cause = f"HTTP {status}" if status >= 300 else kind
            return f'It cannot be reached ({cause}). Check its "url", and that it is running.'
        if isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError):
            return (
                f"{error.filename or entry.command}: {error.strerror}. Install it, or give its full path. "
                'Arguments go in "args".'
            )
        return f"{entry.command} ended or did not answer ({kind}). Run it by hand to see why."


async def _list_tools(client: Client) -> list[Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


async def _wait(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
