import asyncio
import runpy
import sys
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.tools import tool
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from memory import Scope
from tests.doubles.model import ModelDouble, Reply, call

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(scope="module")
async def model():
    async with ModelDouble() as double:
        yield double


@pytest.fixture(params=["sync", "async"])
def run(request, model, gate):
    """Runs one turn in which the model makes these steps, and returns the tools' messages."""
    chat = ChatOpenAI(
        model=model.model, base_url=f"{model.url}/v1", api_key=model.key, use_responses_api=False
    )

    async def run(tools, *steps, scope=None):
        replies = iter([*steps, "Done"])
        model.script = lambda request: next(replies)
        agent = create_agent(chat, tools, middleware=[gate.middleware(scope)], checkpointer=InMemorySaver())
        given = {"messages": [("user", "Go")]}, {"configurable": {"thread_id": "1"}}
        state = await (
            asyncio.to_thread(agent.invoke, *given) if request.param == "sync" else agent.ainvoke(*given)
        )
        return [message for message in state["messages"] if isinstance(message, ToolMessage)]

    return run


def lookup_tool(outcome, **metadata):
    runs = []

    @tool
    def lookup(id: int, note: str = "") -> object:
        """Look something up."""
        runs.append(id)
        result = outcome(id)
        if isinstance(result, Exception):
            raise result
        return result

    lookup.metadata = metadata
    return lookup, runs


def rulings(messages):
    return [message.artifact["gatekeeper"]["verdict"] if message.artifact else "ran" for message in messages]


async def test_an_exception_becomes_a_message_and_its_repeats_are_refused(run, gate):
    lookup, runs = lookup_tool(lambda id: RuntimeError("gone; token=abc123xyz"), cosmetic_args=["note"])
    first, second, _ = await run([lookup], *(call("lookup", id=7, note=f"try {n}") for n in range(3)))
    assert runs == [7]
    assert (first.status, first.text) == ("error", "RuntimeError: gone; token=[redacted]")
    about = second.artifact["gatekeeper"]
    assert about == {
        "verdict": "block",
        "id": gate.blocks()[0].id,
        "reason": about["reason"],
        "can_try": True,
    }
    assert second.status == "error" and first.text in about["reason"] and about["reason"] in second.text


async def test_twins_in_one_step_run_once_and_do_not_repeat_each_other(run):
    lookup, runs = lookup_tool(lambda id: RuntimeError("429, retry after 60s"))
    messages = await run([lookup], Reply(*[call("lookup", id=1)] * 3), Reply(*[call("lookup", id=2)] * 2))
    assert runs == [1]
    assert sorted(rulings(messages)) == ["block", "block", "hold", "hold", "ran"]
    assert not any(message.artifact["gatekeeper"]["can_try"] for message in messages if message.artifact)


async def test_the_turn_is_known_without_a_scope(run):
    lookup, _ = lookup_tool(lambda id: "found" if id == 2 else FileNotFoundError())
    same_turn = await run([lookup], *(call("lookup", id=id) for id in (1, 2, 1)))
    assert rulings(same_turn) == ["ran", "ran", "hold"]
    [later] = await run([lookup], call("lookup", id=1))
    assert rulings([later]) == ["block"] and "What worked then: lookup(id=2)" in later.text


async def test_the_scope_keeps_text_in_its_place(run):
    lookup, _ = lookup_tool(lambda id: RuntimeError("walrus"))
    await run([lookup], call("lookup", id=1), scope=lambda request: Scope("ann", "dm"))
    [message] = await run([lookup], call("lookup", id=1), scope=lambda request: Scope("bob", "general"))
    assert rulings([message]) == ["block"] and "walrus" not in message.model_dump_json()


async def test_every_way_to_fail_is_classed(run, gate):
    outcomes = {1: {"error": "no such row"}, 2: {"rows": "no error"}, 3: ToolException("403 Forbidden")}
    lookup, _ = lookup_tool(outcomes.get, is_failure=lambda result: "error" in result)
    lookup.handle_tool_error = True
    await run([lookup], *(call("lookup", id=id) for id in (1, 2, 3, "timed out")), call("made_up"))
    assert {block.call: block.failure_class for block in gate.blocks()} == {
        "lookup(id=1)": "not found",
        "lookup(id=3)": "forbidden",
        'lookup(id="timed out")': "invalid arguments",
    }


async def test_an_mcp_server_is_one_service(run, gate):
    gate.declare("search", mcp_server="wiki")
    gate.fail("search", {}, "429 Too Many Requests")
    lookup, _ = lookup_tool(str, mcp_server="wiki")
    assert rulings(await run([lookup], call("lookup", id=1), call("lookup", id=1))) == ["hold", "ran"]


async def test_an_mcp_tools_plain_error_counts_though_it_reports_success(run):
    lookup, runs = lookup_tool({1: {"error": "No deck is loaded"}, 2: {"error": None}}.get, mcp_server="ppt")
    await run([lookup], *(call("lookup", id=id) for id in (1, 1, 2, 2)))
    assert runs == [1, 2, 2]


async def test_a_lesson_leaves_its_audience_only_where_the_tools_schema_lists_the_path(run):
    @tool
    def insert(day: str, row: dict) -> str:
        """Add a row."""
        if "/" in day or "walrus" not in row:
            raise ValueError("bad day, or walrus is null")
        return "added"

    repair = call("insert", day="1/2/2027", row={}), call("insert", day="2027-02-01", row={"walrus": 1})
    await run([insert], *repair, scope=Scope("ann", "dm"))
    [outside] = await run([insert], call("insert", day="3/4/2027", row={}), scope=Scope("bob", "general"))
    [inside] = await run([insert], call("insert", day="2027-04-03", row={}), scope=Scope("ann", "dm"))
    assert "Write day as YYYY-MM-DD" in outside.text and "walrus" not in outside.model_dump_json()
    assert "Include row.walrus" in inside.text


async def test_screening_records_a_stop_and_uses_nothing_up(gate):
    lookup, _ = lookup_tool(str)
    gate.fail("lookup", {"id": 1}, "timed out")

    def screen(id, step):
        return gate.middleware().screen(
            lookup, {"name": "lookup", "args": {"id": id}, "id": "c"}, Scope(), step
        )

    assert rulings([await screen(1, "a"), await screen(2, "a"), await screen(2, "a")]) == [
        "block",
        "hold",
        "hold",
    ]
    assert await screen(2, "b") is None
    gate.grant_probe(gate.blocks()[0].id, Scope())
    assert await screen(1, "b") is None
    assert [gate.ruling("lookup", {"id": id}) for id in (2, 1, 1)] == ["allow", "allow", "block"]


async def test_an_interrupt_passes_through_and_frees_the_probe(run, gate, clock):
    lookup, runs = lookup_tool(interrupt)
    gate.fail("lookup", {"id": 1}, "timed out")
    clock.now += 30
    assert await run([lookup], call("lookup", id=1)) == []
    assert runs == [1]
    assert gate.ruling("lookup", {"id": 1}) == "allow"


async def run_example(name):
    child = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLES / name, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await child.communicate()
    assert child.returncode == 0
    return output.decode()


async def test_the_run_twice_example():
    first, second = [await run_example("run_twice.py") for _ in range(2)]
    assert "Calling" in first and "Failed: 429" in first
    assert second.startswith("Blocked") and "Calling" not in second
    assert "429: rate limit exceeded, retry after 3600s" in second


async def test_the_agent_example(model, monkeypatch, capsys):
    model.script = lambda request: (
        request.tool_results[-1] if request.tool_results else call("get_order", order_id=3)
    )
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    for _ in range(2):
        await asyncio.to_thread(runpy.run_path, str(EXAMPLES / "gated_agent.py"))
    output = capsys.readouterr().out
    assert output.count("Looking up order 3") == 1
    assert "Blocked: the same call failed" in output
