"""The gatekeeper's public face."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memory.gatekeeper import personal
from memory.gatekeeper.calls import Call
from memory.gatekeeper.declarations import UNDECLARED, Declaration
from memory.gatekeeper.engine import Engine, report
from memory.gatekeeper.judge import grant_probe
from memory.gatekeeper.meaning import Meaning
from memory.gatekeeper.reports import Blocks, Decisions, lift_block, list_blocks, list_decisions
from memory.gatekeeper.verdicts import ALLOW, Grant
from memory.index import Index
from memory.scope import Scope
from memory.store import Store, StoreUnavailable

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware, ToolCallRequest


class MemoryGatekeeper:
    """Stops tool calls that are known, or suspected, to fail. Safe to share between threads."""

    def __init__(
        self,
        agent_id: str = "default-agent",
        block_threshold: float = 0.75,
        *,
        data_dir: str | Path | None = None,
        store: Store | None = None,
        clock: Callable[[], float] = time.time,
        exempt: Iterable[str] = (),
        log_only: bool = False,
        index: Index | None = None,
        secrets: Iterable[str] = (),
        on_verdict: Callable[[str, str], object] | None = None,
    ) -> None:
        if not 0 <= block_threshold <= 1:
            raise ValueError(f"block_threshold is {block_threshold}; it must be a similarity from 0 to 1")
        self.agent_id, self.block_threshold = agent_id, block_threshold
        self._declared: dict[str, Declaration] = {}
        self._secrets = [secrets] if isinstance(secrets, str) else list(secrets)
        self._owns_store = store is None
        exempt = frozenset([exempt] if isinstance(exempt, str) else exempt)
        self._engine = Engine(
            agent_id, block_threshold, clock, data_dir, store, Meaning(index), exempt, log_only, on_verdict
        )
        try:
            self._engine.open()
        except StoreUnavailable as error:  # each call tries again
            report(error)

    def declare(self, tool_name: str, **declared: Any) -> None:
        """Say what the gate cannot guess about a tool: see `Declaration` for the keywords."""
        self._declared[tool_name] = Declaration(**declared)

    def check(self, tool_name: str, args: object, *, scope: Scope | None = None) -> tuple[bool, str | None]:
        """Whether the call may run, and if not, why. Follow an allowed call with `record`."""
        engine = self._engine
        if engine.is_clear(tool_name, args, self._declared.get(tool_name, UNDECLARED)):
            if engine.on_verdict:
                engine.announce(tool_name, ALLOW)
            return True, None
        reason = engine.decide(self._call(tool_name, args, scope)).reason
        return reason is None, reason

    def record(
        self,
        tool_name: str,
        args: object,
        success: bool,
        detail: object = None,
        *,
        scope: Scope | None = None,
    ) -> None:
        """Report how a call ended. For a failure, `detail` is the exception or the error's text."""
        self._engine.record(self._call(tool_name, args, scope), success, detail)

    def call(
        self, tool_name: str, args: object, fn: Callable[..., Any], *, scope: Scope | None = None
    ) -> dict[str, Any]:
        """Check, run `fn(**args)` and record. A failure is recorded, then raised again."""
        engine, call = self._engine, self._call(tool_name, args, scope)
        verdict = engine.decide(call)
        if verdict.reason:
            return {"blocked": True, "reason": verdict.reason}
        try:
            result = _bind(fn, args)()
        except Exception as error:
            engine.record(call, False, error)
            raise
        except BaseException:
            engine.release(verdict)
            raise
        if inspect.iscoroutine(result):  # nothing has run, so there is no outcome
            result.close()
            engine.release(verdict)
            raise TypeError(f"{tool_name} is an async function; use `await gate.acall(...)`")
        engine.record(call, not call.declared.calls_failure(result), result)
        return {"blocked": False, "result": result}

    async def acheck(
        self, tool_name: str, args: object, *, scope: Scope | None = None
    ) -> tuple[bool, str | None]:
        reason = (await self._engine.adecide(self._call(tool_name, args, scope))).reason
        return reason is None, reason

    async def arecord(
        self,
        tool_name: str,
        args: object,
        success: bool,
        detail: object = None,
        *,
        scope: Scope | None = None,
    ) -> None:
        await self._engine.arecord(self._call(tool_name, args, scope), success, detail)

    async def acall(
        self, tool_name: str, args: object, fn: Callable[..., Any], *, scope: Scope | None = None
    ) -> dict[str, Any]:
        """Like `call`. A plain function runs in a thread."""
        engine, call = self._engine, self._call(tool_name, args, scope)
        verdict = await engine.adecide(call)
        if verdict.reason:
            return {"blocked": True, "reason": verdict.reason}
        try:
            bound = _bind(fn, args)
            result = bound() if inspect.iscoroutinefunction(fn) else await asyncio.to_thread(bound)
            if inspect.isawaitable(result):
                result = await result
        except Exception as error:
            await engine.arecord(call, False, error)
            raise
        except BaseException:
            await engine.arelease(verdict)
            raise
        await engine.arecord(call, not call.declared.calls_failure(result), result)
        return {"blocked": False, "result": result}

    def middleware(
        self, scope: Scope | Callable[[ToolCallRequest], Scope | None] | None = None
    ) -> AgentMiddleware[Any, Any]:
        """Gates every tool of a LangChain agent."""
        from memory.gatekeeper.middleware import GatekeeperMiddleware  # LangChain is slow to import

        return GatekeeperMiddleware(self._engine, self._declared, self._secrets, scope)

    def blocks(self, scope: Scope | None = None) -> Blocks:
        """What is blocked now, as far as `scope` may know. Without a scope: everything."""
        return self._engine.transact(lambda records: list_blocks(records, scope))

    def lift(self, id: str, scope: Scope | None = None) -> bool:
        """Forget a failure. False if there is none of that id among those that `scope` may list."""
        return self._engine.transact(lambda records: lift_block(records, id, scope))

    def grant_probe(self, id: str, scope: Scope) -> Grant:
        """Let this person's next call past the block, once."""
        return self._engine.transact(lambda records: grant_probe(records, id, scope))

    def decisions(self) -> Decisions:
        """The decision log. It holds every audience's calls, so it is for the operator."""
        return self._engine.transact(lambda records: list_decisions(records, self.block_threshold))

    def export(self, person: str) -> list[dict[str, Any]]:
        """The text of this person's calls, under every agent id."""
        return personal.export(self._engine.open(), person)

    def erase(self, person: str) -> None:
        """Remove the text of this person's calls, under every agent id. Their blocks keep working."""
        store = self._engine.open()
        personal.erase(store, person)
        self._engine.meaning.forget()
        if self._owns_store and not store.scrub():  # a shared store is its owner's to scrub
            raise StoreUnavailable(f"a reader keeps the erased text in {store.location}; erase again")

    def close(self) -> None:
        """Close the store, if the gate opened it."""
        if self._owns_store and self._engine.store:
            self._engine.store.close()

    def _call(self, tool: str, args: object, scope: Scope | None) -> Call:
        return Call(tool, args, scope, self._declared.get(tool, UNDECLARED), self._secrets)


def _bind(fn: Callable[..., Any], args: object) -> Callable[[], Any]:
    if isinstance(args, Mapping):
        return partial(fn, **args)
    return fn if args is None else partial(fn, args)
