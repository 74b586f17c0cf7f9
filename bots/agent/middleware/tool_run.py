"""Runs a tool under its timeout."""

import asyncio

from langchain.agents.middleware import ToolCallRequest
from langgraph.errors import GraphBubbleUp

from bots.agent.middleware.base import CallTool, Middleware, ToolResponse, turn_of
from bots.jobs.queue import Superseded
from memory.store import StoreFull, StoreUnavailable


class Interrupted(Superseded, GraphBubbleUp):
    """LangGraph treats this as control flow, so the gatekeeper does not record it as a tool's failure."""


class StoreAway(StoreUnavailable, GraphBubbleUp):
    """The turn waits for the store. As the tool's failure, this would block the tool after the outage."""


class ToolRunMiddleware(Middleware):
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    async def awrap_tool_call(self, request: ToolCallRequest, handler: CallTool) -> ToolResponse:
        try:
            return await self._run(request, handler)
        except StoreFull:  # Waiting would not help, so the model is told.
            raise
        except StoreUnavailable as error:
            raise StoreAway(str(error)) from None

    async def _run(self, request: ToolCallRequest, handler: CallTool) -> ToolResponse:
        turn, name = turn_of(request), request.tool_call["name"]
        seconds = turn.policy(name).timeout or self._timeout
        try:
            # LangChain runs a sync tool in a thread. That thread cannot be stopped, only left behind.
            async with asyncio.timeout(seconds) as limit:
                return await handler(request)
        except TimeoutError:
            if limit.expired():
                raise TimeoutError(f"{name} timed out after {seconds:g} s") from None
            raise
        except asyncio.CancelledError:
            if not _is_cancelled():  # The tool raised this itself; the turn was not stopped.
                raise RuntimeError(f"{name} was cancelled") from None
            raise
        except SystemExit as error:
            raise RuntimeError(f"{name} tried to exit with status {error.code}") from None
        finally:
            # After an erase, the gatekeeper must not store this call's arguments.
            try:
                if not _is_cancelled():  # The gatekeeper stores nothing for a cancelled call.
                    await turn.claim.check()
            except Superseded:
                raise Interrupted from None


def _is_cancelled() -> bool:
    return bool((task := asyncio.current_task()) and task.cancelling())
