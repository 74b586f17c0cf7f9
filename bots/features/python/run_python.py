"""Model-written Python, run by pydantic-monty in worker processes with no files and no network."""

import asyncio
from contextlib import AsyncExitStack
from importlib import import_module
from typing import TYPE_CHECKING

from langchain_core.tools import StructuredTool, ToolException

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty, AsyncMontySession

MAX_OUTPUT_CHARS = 20_000
MAX_WORKERS = 4


class Sandbox:
    def __init__(self, *, seconds: float = 5, megabytes: int = 64) -> None:
        self._seconds = seconds
        self._megabytes = megabytes
        self._pool: AsyncMonty | None = None
        self._starting = asyncio.Lock()
        self._exits = AsyncExitStack()
        self.tool = StructuredTool.from_function(
            coroutine=self._run,
            name="run_python",
            description="Run Python; returns its prints and last expression. No state, files or network.",
            metadata={"runs_user_code": True, "safe_to_repeat": True},
        )

    async def close(self) -> None:
        async with self._starting:
            self._pool = None
            await self._exits.aclose()

    async def _started(self) -> "AsyncMonty":
        async with self._starting:
            if self._pool is None:
                monty = await asyncio.to_thread(import_module, "pydantic_monty")
                pool = monty.AsyncMonty(max_processes=MAX_WORKERS, request_timeout=self._seconds + 5)
                self._pool = await self._exits.enter_async_context(pool)
            return self._pool

    async def _run(self, code: str) -> str:
        pool = await self._started()
        from pydantic_monty import MontyError, MontyRuntimeError, MontySyntaxError, ResourceLimits

        printed = ""

        def collect(stream: str, text: str) -> None:
            nonlocal printed
            printed += text[: MAX_OUTPUT_CHARS + 1 - len(printed)]

        limits = ResourceLimits(
            max_feed_duration_secs=self._seconds,
            max_total_sleep_secs=self._seconds,
            max_memory=self._megabytes * 2**20,
        )
        try:
            async with pool.checkout(limits=limits) as session:
                value = await session.feed_run(code, print_callback=collect)
                shown = "" if value is None else await _show(session, value)
        except MontyError as error:
            problem = (
                error.display() if isinstance(error, MontyRuntimeError | MontySyntaxError) else str(error)
            )
            raise ToolException(_join(printed, problem)) from None
        return _join(printed, shown) or "No output. Print the result, or end with an expression."


async def _show(session: "AsyncMontySession", value: object) -> str:
    """Made under the sandbox's limits, since a small value can have an enormous text."""
    from pydantic_monty import MontyError

    try:
        return str(await session.feed_run(f"str(value)[:{MAX_OUTPUT_CHARS + 1}]", inputs={"value": value}))
    except MontyError:
        return "The last value is too large or too unusual to show. Print the part that you need."


def _join(*parts: str) -> str:
    cut = (
        part if len(part) <= MAX_OUTPUT_CHARS else part[:MAX_OUTPUT_CHARS] + "\n[… output truncated]"
        for part in parts
    )
    return "\n".join(part.removesuffix("\n") for part in cut if part)
