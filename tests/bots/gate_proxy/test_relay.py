"""The relay and the gate together, with the lines of both sides written by hand."""

import json
import sys

import pytest
from mcp.types import CallToolResult

from bots.gate_proxy.relay import Relay
from bots.gate_proxy.tools import GatedTools
from memory import MemoryGatekeeper

TOOLS = [
    {"name": "test", "annotations": {"readOnlyHint": True}, "inputSchema": {"properties": {"day": {}}}},
    {"name": "edit", "inputSchema": {}},
]


def text(words, **more):
    return {"result": {"content": [{"type": "text", "text": words}], **more}}


RED, DONE = text("1 failed", isError=True), text("Done")


class Wire:
    def __init__(self, gate, clock, command=("server",)):
        self.client_got, self.server_got, self.number = [], [], 0
        tools = GatedTools(gate, list(command), clock)
        self.relay = Relay(lambda: tools, self.client_got.append, self.server_got.append)
        self.send("tools/list")
        self.answer({"result": {"tools": TOOLS}})

    def send(self, method, **params):
        self.number += 1
        line = json.dumps({"jsonrpc": "2.0", "id": self.number, "method": method, "params": params}).encode()
        self.relay.from_client(line)
        return self.server_got[-1] is line

    def answer(self, body):
        line = json.dumps({"jsonrpc": "2.0", "id": self.number, **body}).encode()
        self.relay.from_server(line)
        assert self.client_got[-1] is line

    def call(self, name, answer, arguments=None, **params):
        """The first word of the refusal's reason, or "ran"."""
        if self.send("tools/call", name=name, arguments=arguments, **params):
            self.answer(answer)
            return "ran"
        refusal = json.loads(self.client_got[-1])
        result = CallToolResult.model_validate(refusal["result"])
        assert refusal["id"] == self.number and result.is_error
        return result.content[0].text.removeprefix("This call was not made. ").partition(":")[0]


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def gate(tmp_path, clock):
    gate = MemoryGatekeeper(data_dir=tmp_path, clock=clock, index=object())  # to touch it is to log an error
    yield gate
    gate.close()


@pytest.fixture
def wire(gate, clock):
    return Wire(gate, clock)


@pytest.mark.parametrize(
    ("answer", "repeat"),
    [
        (RED, "Blocked"),
        (text('{"error": "No deck is loaded"}', isError=False), "Blocked"),
        ({"result": {"content": [], "structuredContent": {"error": "No deck"}}}, "Blocked"),
        ({"error": {"code": -32602, "message": "timeout_ms"}}, "Blocked"),
        ({"error": {"code": 0, "message": "Unknown zone"}}, "Blocked"),
        ({"error": {"code": -32042, "message": "Sign in first"}}, "ran"),
        ({"result": {"resultType": "input_required", "requestState": "x"}}, "ran"),
        (text("The log has 3 errors"), "ran"),
        ({"result": {"content": 5}}, "ran"),
        ({"error": "odd"}, "ran"),
    ],
)
def test_which_answers_are_failures(wire, answer, repeat):
    assert [wire.call("test", answer) for _ in range(2)] == ["ran", repeat]


def test_only_a_tool_that_is_not_read_only_lifts_a_block(wire):
    calls = [
        ("test", RED),
        ("test", DONE, {"n": 1}),
        ("test", RED),
        ("edit", DONE),
        ("test", RED),
        ("test", RED),
    ]
    assert [wire.call(*call) for call in calls] == ["ran", "ran", "Held", "ran", "ran", "Blocked"]


def test_after_a_pause_the_agent_may_have_edited_a_file_itself(wire, clock):
    wire.call("test", RED)
    wire.call("edit", text("429 Too Many Requests", isError=True))
    clock.now += 10
    assert [wire.call("edit", DONE), wire.call("test", RED), wire.call("test", RED)] == [
        "Blocked",
        "Held",
        "ran",
    ]
    assert wire.call("test", RED) == "Blocked"


def test_a_lesson_reaches_the_next_session_but_not_another_server(wire, gate, clock, monkeypatch):
    wire.call("test", RED, {"day": "1/2/2027"})
    wire.call("test", DONE, {"day": "2027-02-01"})
    later = {"day": "3/4/2027"}
    assert Wire(gate, clock).call("test", RED, later) == "Held"
    assert Wire(gate, clock, ["other"]).call("test", RED, later) == "ran"
    for name in ("NOTES_API_KEY", "NOTES_URL"):
        monkeypatch.setenv(name, "corrected")
        assert Wire(gate, clock).call("test", RED, later) == "ran"


def test_meaning_is_never_compared_so_no_model_loads(wire, caplog):
    for city in ("New York", "NYC"):
        assert wire.call("test", text("not found", isError=True), {"city": city}) == "ran"
    assert not caplog.records


def test_a_cancelled_probe_and_a_server_that_dies_block_nothing(wire, clock):
    wire.call("test", text("429", isError=True))
    clock.now += 60
    assert wire.send("tools/call", name="test")
    wire.send("notifications/cancelled", requestId=wire.number)
    assert wire.send("tools/call", name="test")
    wire.relay.close()
    assert wire.call("test", DONE) == "ran"


def test_the_servers_own_request_is_not_taken_for_an_answer(wire):
    wire.send("tools/call", name="test")
    wire.answer({"method": "roots/list"})
    wire.answer(RED)
    assert wire.call("test", RED) == "Blocked"


@pytest.mark.parametrize("params", [{"task": {}}, {"requestState": "x"}, {"inputResponses": {}}])
def test_a_task_or_a_call_under_way_is_not_stopped(wire, params):
    wire.call("test", RED)
    assert wire.call("test", RED, **params) == "ran"


@pytest.mark.parametrize(
    "line",
    [
        b"\xff not json\r\n",
        b"\n",
        b"[" * (sys.getrecursionlimit() * 100),
        b'{"id":1,"method":"tools/call","params":[1]}\n',
        b'{"id":1,"method":"tools/call","params":{"name":7}}\n',
        b'[{"id":1,"method":"tools/call","params":{"name":"test"}}, 3]\n',
    ],
    ids=range(6),
)
def test_anything_else_passes_untouched(wire, line):
    wire.call("test", RED)
    wire.send("tools/list")  # so that the server's lines are read too
    wire.relay.from_client(line)
    wire.relay.from_server(line)
    assert wire.server_got[-1] is line and wire.client_got[-1] is line
