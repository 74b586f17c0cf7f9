import asyncio

import pytest
from langchain_core.tools import ToolException

from bots.features.python.run_python import MAX_OUTPUT_CHARS, Sandbox


@pytest.fixture(scope="module")
async def run():
    sandbox = Sandbox(seconds=1, megabytes=8)
    yield lambda code: sandbox.tool.ainvoke({"code": code})
    await sandbox.close()


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("1233 * 1087", "1340271"),
        ("print('鷺')\n0", "鷺\n0"),
        ("x = 1\r\nx + 1\r\n", "2"),
        ("x = 1", "No output. Print the result, or end with an expression."),
        ("print('a' * 10**5)\n7", "a" * MAX_OUTPUT_CHARS + "\n[… output truncated]\n7"),
    ],
    ids=lambda value: value[:20],
)
async def test_gives_prints_and_the_last_value(run, code, output):
    assert await run(code) == output


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("print('so far')\n1 / 0", r"(?s)so far.*line 2.*ZeroDivisionError"),
        ("x = (", "SyntaxError"),
        ("while True: pass", "TimeoutError"),
        ("import time\ntime.sleep(9)", "TimeoutError"),
        ("'a' * 10**8", "MemoryError"),
        ("open('notes.txt').read()", "PermissionError"),
        ("import socket", "ModuleNotFoundError"),
    ],
)
async def test_errors_are_readable_and_leave_the_sandbox_working(run, code, problem):
    with pytest.raises(ToolException, match=problem):
        await run(code)
    assert await run("1 + 1") == "2"


async def test_a_small_value_with_an_enormous_text_is_not_expanded(run):
    assert "too large" in await run("x = [0]\nfor _ in range(50): x = [x, x]\nx")


async def test_runs_share_nothing_and_queue_for_workers(run):
    assert await asyncio.gather(*(run(f"x = {n}\nx") for n in range(30))) == [str(n) for n in range(30)]
    with pytest.raises(ToolException, match="NameError"):
        await run("x")
