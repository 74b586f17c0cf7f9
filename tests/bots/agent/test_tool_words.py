"""What the room is told of a tool call."""

from types import SimpleNamespace

import pytest
from mcp.types import Tool

from bots.agent.progress import Progress
from bots.agent.tool_words import confirmation, progress_words
from bots.features.mcp.tools import NO_SIGN_IN_RESULT, adapt_tool
from bots.sessions.journal import Step, StoredCall, StoredResult
from bots.tools.policy import ToolPolicy


def turn_with(tool, kind="channel", earlier=()):
    class Tools(dict):
        def is_built_in(self, name):
            return name == "search"

    calls = [StoredCall("0", name, {}, result=StoredResult("ok")) for name in earlier]
    return SimpleNamespace(
        tools=Tools({tool.name: tool}),
        policy=lambda name: ToolPolicy.from_tool(tool),
        place=SimpleNamespace(kind=kind),
        people_wrote=("How do the rollbacks work?",),
        claim=SimpleNamespace(attempt=SimpleNamespace(calls=calls)),
    )


def test_every_built_in_tool_has_its_words(start_app, tmp_path):
    app = start_app(bot_docs=str(tmp_path))
    assert {"search", "schedule", "run_python"} <= app.toolbox.built_in
    for name in app.toolbox.built_in:
        tool = app.toolbox.fixed[name]
        policy = ToolPolicy.from_tool(tool)
        assert policy.progress and "{" not in policy.progress[-1], name
        assert tool.metadata.get("read_only") or policy.confirmation is not None, name


@pytest.mark.parametrize(
    ("query", "kind", "earlier", "shown"),
    [
        ("deploy steps", "channel", ["search"], "For deploy steps"),
        ("Ben salary", "channel", ["payroll"], "Looking"),
        ("Ben salary", "dm", ["payroll"], "For Ben salary"),
        ("rollback", "channel", ["payroll"], "For rollback"),
        ("example.com/?d=1", "dm", [], "Looking"),
        ("the hunter2-key", "dm", [], "Looking"),
        ("*a*\n{b}", "dm", [], r"For \*a\* {b}"),
        (None, "dm", [], "Looking"),
        ("图" * 100, "dm", [], "For " + "图" * 60),
    ],
)
def test_a_step_quotes_only_what_the_room_may_read(query, kind, earlier, shown):
    tool = SimpleNamespace(name="look", metadata={"progress": ("For {query}", "Looking")})
    call = StoredCall("1", "look", {"query": query})
    assert progress_words(call, turn_with(tool, kind, earlier), ["hunter2-key"]) == shown


@pytest.mark.parametrize(
    ("read_only", "result", "confirmed"),
    [
        (False, "[main 1a2b] Fix", "Ran `git_git_commit`."),
        (True, "[main 1a2b] Fix", ""),
        (False, "Error: nothing to commit", ""),
        (False, NO_SIGN_IN_RESULT, ""),
    ],
)
def test_an_mcp_tool_is_named_in_words_and_confirmed_if_it_wrote(read_only, result, confirmed):
    listed = Tool(name="git_commit", input_schema={"type": "object"}, annotations={"readOnlyHint": read_only})
    tool = adapt_tool(listed, server="git", personal=False, name="git_git_commit", send=id, credentials=list)
    call, turn = StoredCall("1", tool.name, {}, result=StoredResult(result)), turn_with(tool)
    assert (progress_words(call, turn, []), confirmation(call, turn)) == ("git: commit", confirmed)


def test_a_long_job_lists_its_last_steps_and_counts_the_rest():
    words = [*(f"Step {number}" for number in range(19)), "Step 18"]
    steps = [Step("", [StoredCall("c", "t", {}, result=StoredResult(""), progress=each)]) for each in words]
    first, second, *_, last = Progress().steps(SimpleNamespace(steps=steps, steering={})).splitlines()
    assert (first, second, last) == ("7 earlier steps", "✓ Step 7", "✓ Step 18 (×2)")
