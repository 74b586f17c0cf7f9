"""Runs code with pydantic-monty, in worker processes that have no network and at most one folder, to read."""

import asyncio
import io
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from langchain_core.tools import ToolException

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty, AsyncMontySession

MAX_OUTPUT_CHARS = 200_000
MAX_WORKERS = 4
MODULES = "The modules are csv, json, re, math, statistics, datetime, collections, itertools and decimal."


class Limits(NamedTuple):
    seconds: float
    megabytes: int


PLAIN = Limits(seconds=5, megabytes=64)
WITH_FILES = Limits(seconds=20, megabytes=256)


class Sandbox:
    def __init__(self, plain: Limits = PLAIN, longest: float = WITH_FILES.seconds) -> None:
        self._plain = plain
        self._longest = longest
        self._pool: AsyncMonty | None = None
        self._starting = asyncio.Lock()
        self._exits = AsyncExitStack()

    async def close(self) -> None:
        async with self._starting:
            self._pool = None
            await self._exits.aclose()

    async def run(
        self, code: str, folder: Path | None, prelude: str, functions: Mapping[str, Callable[..., object]]
    ) -> str:
        """Its prints and its last value. Raises `ToolException` with the traceback."""
        pool = await self._started()
        from pydantic_monty import MontyError, MontyRuntimeError, MontySyntaxError, MountDir, ResourceLimits

        printed = io.StringIO()

        def collect(stream: str, text: str) -> None:
            printed.write(text[: MAX_OUTPUT_CHARS + 1 - printed.tell()])

        seconds, megabytes = WITH_FILES if folder else self._plain
        seconds = min(seconds, self._longest)
        limits = ResourceLimits(
            max_feed_duration_secs=seconds, max_total_sleep_secs=seconds, max_memory=megabytes * 2**20
        )
        try:
            with (
                MountDir(host_path=folder, virtual_path="/data", mode="read-only")
                if folder
                else nullcontext()
            ) as mount:
                async with pool.checkout(limits=limits) as session:
                    await session.feed_run(prelude)
                    value = await session.feed_run(
                        code, print_callback=collect, mount=mount, external_lookup=dict(functions)
                    )
                    shown = "" if value is None else await _show(session, value)
        except MontyError as error:
            problem = (
                error.display() if isinstance(error, MontyRuntimeError | MontySyntaxError) else str(error)
            )
            hint = MODULES if "ModuleNotFoundError" in problem else ""
            if "/data" in problem and not folder:
                hint = "This conversation has no files that you can open."
            raise ToolException(_join(printed.getvalue(), problem, hint)) from None
        return _join(printed.getvalue(), shown)

    async def _started(self) -> "AsyncMonty":
        async with self._starting:
            if self._pool is None:
                monty = await asyncio.to_thread(import_module, "pydantic_monty")
                pool = monty.AsyncMonty(max_processes=MAX_WORKERS, request_timeout=WITH_FILES.seconds + 5)
                self._pool = await self._exits.enter_async_context(pool)
            return self._pool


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
