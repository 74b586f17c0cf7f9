"""The gate around every tool call of a LangChain agent."""

import asyncio
import json
import logging
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, fields, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import HumanMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.types import Command

from memory.gatekeeper.calls import READ_LENGTH, Call, digest
from memory.gatekeeper.declarations import UNDECLARED, Declaration
from memory.gatekeeper.diagnosis import InvalidArguments, describe
from memory.gatekeeper.engine import GateEngine
from memory.gatekeeper.verdicts import Verdict
from memory.scope import Scope

log = logging.getLogger(__name__)

Result = ToolMessage | Command[Any]


class GatekeeperMiddleware(AgentMiddleware[Any, Any]):
    def __init__(
        self,
        engine: GateEngine,
        declared: Mapping[str, Declaration],
        secrets: Sequence[str],
        scope: Scope | Callable[[ToolCallRequest], Scope | None] | None,
    ) -> None:
        self._engine, self._declared, self._secrets, self._scope = engine, declared, secrets, scope
        # Identical calls in one step run one after another, so that the first one's failure stops the rest.
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._async_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._locks_guard = threading.Lock()

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        if request.tool is None:  # The model made the name up. LangGraph answers with the real names.
            return handler(request)
        call, step = self._build_call(request, request.tool)
        with self._locks_guard:
            lock = self._locks.setdefault(step + call.key, threading.Lock())
        with lock if step else nullcontext():
            verdict = self._engine.decide(call, step)
            if verdict.reason:
                return _refusal(request.tool_call, call, verdict)
            try:
                result, failure = _read_result(call, handler(request))
            except BaseException as error:
                if not _is_failure(error):
                    self._engine.release(verdict.probes)
                    raise
                result, failure = _error_message(request, call, error), error
            self._engine.record(call, failure is None, failure)
            return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        if request.tool is None:
            return await handler(request)
        call, step = self._build_call(request, request.tool)
        lock = self._async_locks.setdefault(step + call.key, asyncio.Lock())
        async with lock if step else nullcontext():
            verdict = await self._engine.adecide(call, step)
            if verdict.reason:
                return _refusal(request.tool_call, call, verdict)
            try:
                result, failure = _read_result(call, await handler(request))
            except BaseException as error:
                if not _is_failure(error):
                    await self._engine.arelease(verdict.probes)
                    raise
                result, failure = _error_message(request, call, error), error
            await self._engine.arecord(call, failure is None, failure)
            return result

    async def screen(
        self, tool: BaseTool, tool_call: ToolCall, scope: Scope, step: str
    ) -> ToolMessage | None:
        """Return the refusal that a call would get, so that nobody is asked to approve such a call.

        A refusal is recorded, so the call must not go on. After None, the call is checked again as usual.
        `step` names the model's step, whose calls are not repeats of each other.
        """
        call = Call(tool.name, tool_call["args"], scope, self._declaration(tool), self._secrets)
        verdict = await self._engine.ascreen(call, step)
        return _refusal(tool_call, call, verdict) if verdict.reason else None

    def _build_call(self, request: ToolCallRequest, tool: BaseTool) -> tuple[Call, str]:
        """Build the `Call`, and an id for the model's step if that step made several calls at once."""
        state, name = request.state, request.tool_call["name"]
        messages = state.get("messages", []) if isinstance(state, Mapping) else getattr(state, "messages", [])
        scope = (self._scope(request) if callable(self._scope) else self._scope) or Scope()
        asked = next((each.id or "" for each in reversed(messages) if isinstance(each, HumanMessage)), "")
        scope = replace(scope, turn=scope.turn or asked)
        is_parallel = messages and len(getattr(messages[-1], "tool_calls", ())) > 1
        step = digest(scope.turn, scope.audience, str(len(messages))) if is_parallel else ""
        return Call(name, request.tool_call["args"], scope, self._declaration(tool), self._secrets), step

    def _declaration(self, tool: BaseTool) -> Declaration:
        name, metadata = tool.name, tool.metadata or {}
        declared = self._declared.get(name, UNDECLARED)
        if declared.input_schema is None:
            declared = replace(declared, input_schema=partial(_schema_of, tool))
        own = {each.name: metadata[each.name] for each in fields(Declaration) if each.name in metadata}
        try:
            return replace(declared, **own) if own else declared
        except (TypeError, ValueError) as error:
            log.error("The gatekeeper ignores the metadata of %s: %s", name, error)
            return declared


def _schema_of(tool: BaseTool) -> dict[str, Any]:
    schema: Any = tool.tool_call_schema
    return schema if isinstance(schema, dict) else dict(schema.model_json_schema())


def _is_failure(error: BaseException) -> bool:
    """A cancellation is no failure, nor are the exceptions by which LangGraph pauses or redirects a run."""
    is_control_flow = isinstance(error, GraphBubbleUp)
    return isinstance(error, Exception) and not is_control_flow and not is_invalid_resume(error)


def _read_result(call: Call, result: Result) -> tuple[Result, object]:
    """The result to pass on, and what went wrong, if anything did."""
    if not isinstance(result, ToolMessage):
        return result, None
    text = str(result.text)
    if result.status == "error":
        shown = call.redact(text)
        result = result if shown == text else result.model_copy(update={"content": shown})
        # LangGraph has already turned its validation error into this message.
        is_invalid = text.startswith(f"Error invoking tool '{call.tool}' with kwargs")
        return result, InvalidArguments(text.partition(" with error:\n")[2]) if is_invalid else text
    forms: list[object] = [text]
    if call.declared.is_failure:
        with suppress(ValueError, RecursionError):  # LangChain has turned a returned dict or list into JSON.
            forms.insert(0, json.loads(text))
    return result, text if call.declared.is_failed_result(call.tool, *forms) else None


def _error_message(request: ToolCallRequest, call: Call, error: BaseException) -> ToolMessage:
    text = call.redact(describe(error)[: 2 * READ_LENGTH])[:READ_LENGTH]
    return ToolMessage(text, name=call.tool, tool_call_id=request.tool_call["id"], status="error")


def _refusal(tool_call: ToolCall, call: Call, verdict: Verdict) -> ToolMessage:
    about: dict[str, object] = {
        "verdict": verdict.ruling,
        "id": verdict.id,
        "reason": verdict.reason,
        "can_try": verdict.can_try,
    }
    if call.scope.timezone and verdict.notice:
        about["block"] = asdict(verdict.notice)
    return ToolMessage(
        f"This call was not made. {verdict.reason}",
        name=tool_call["name"],
        tool_call_id=tool_call["id"],
        status="error",
        artifact={"gatekeeper": about},
    )
