"""A change lifts a block: test, edit, test."""

import pytest

from memory import Scope

ANN, BOB = Scope("ann", "general", "turn-1"), Scope("bob", "general", "turn-2")


@pytest.fixture
def gate(make_gate):
    gate = make_gate()
    gate.declare("edit", read_only=False)
    gate.declare("read", read_only=True)
    return gate


@pytest.mark.parametrize(
    ("error", "after_edit", "after_undeclared", "after_read"),
    [
        ("1 failed: assert 1 == 2", "allow", "hold", "hold"),
        ("404 Not Found", "allow", "hold", "block"),
        ("403 Forbidden", "allow", "hold", "block"),
        ("Invalid manifest", "allow", "hold", "block"),
        ("503 Service Unavailable", "hold", "hold", "block"),
        ("429 Too Many Requests", "block", "block", "block"),
        ("401 Unauthorized", "hold", "block", "block"),
        ("503, retry after 60s", "block", "block", "block"),
        ("404, retry after 60s", "block", "block", "block"),
    ],
)
def test_what_each_kind_of_success_lifts(gate, error, after_edit, after_undeclared, after_read):
    gate.fail("test", {}, error, ANN)
    for tool, ruling in [("read", after_read), ("undeclared", after_undeclared), ("edit", after_edit)]:
        gate.record(tool, {}, True, scope=ANN)
        assert gate.peek("test", {}, scope=ANN).ruling == ruling


def test_a_change_counts_once_in_its_own_turn_and_only_if_it_worked(gate):
    gate.fail("other", {}, "red", ANN)
    gate.record("edit", {"n": 1}, True, scope=ANN)
    gate.fail("test", {}, "red", ANN)
    gate.fail("edit", {"n": 2}, "no such line", ANN)
    assert gate.ruling("test", {}, ANN) == "block"
    gate.record("edit", {"n": 3}, True, scope=ANN)
    assert [gate.ruling("test", {}, who) for who in (BOB, ANN)] == ["block", "allow"]
    gate.fail("test", {}, "red", ANN)
    assert gate.ruling("test", {}, ANN) == "block"


def test_a_change_also_cures_an_earlier_turns_failure_and_its_holds(gate, clock):
    gate.fail("open", {"path": "a.txt"}, "not found", BOB)
    clock.now += 7200
    gate.record("edit", {}, True, scope=ANN)
    assert [gate.ruling("open", {"path": path}, ANN) for path in ("A.txt", "a.txt")] == ["allow", "allow"]


def test_rounds_of_test_and_edit_do_not_double_the_window(gate, clock):
    for _ in range(10):
        gate.record("edit", {}, True, scope=ANN)
        assert gate.ruling("test", {}, ANN) == "allow"
        gate.fail("test", {}, "red", ANN)
        clock.now += 20
    assert [block.until - block.failed_at for block in gate.blocks()] == [300]


def test_a_restart_turns_a_services_block_into_a_hold(gate):
    for path in "ab":
        gate.fail("get", {"url": f"https://pay.example/{path}"}, "502 Bad Gateway", ANN)
    gate.record("edit", {}, True, scope=ANN)
    assert [gate.ruling("get", {"url": "https://pay.example/c"}, ANN) for _ in range(2)] == ["hold", "allow"]


def test_without_a_turn_only_a_declared_change_counts(gate):
    gate.fail("test", {}, "red")
    for tool, ruling in [("undeclared", "block"), ("edit", "allow")]:
        gate.record(tool, {}, True)
        assert gate.ruling("test", {}) == ruling


@pytest.mark.parametrize("error", ["Line must be suspended to resume", "File 11 not found"])
def test_a_write_that_failed_for_one_person_only_holds_another(gate, error):
    for tool, for_bob in ("edit", "hold"), ("read", "block"):
        gate.fail(tool, {"id": 11}, error, ANN)
        assert [gate.ruling(tool, {"id": 11}, each) for each in (ANN, BOB)] == ["block", for_bob]
    gate.fail("edit", {"id": 11}, error, BOB)
    assert gate.ruling("edit", {"id": 11}, Scope("cy", "general", "turn-3")) == "block"


def test_edit_read_edit_is_held_once_and_only_in_that_turn(gate):
    gate.fail("edit", {"path": "a.py"}, "Read the file first", ANN)
    gate.record("read", {"path": "a.py"}, True, scope=ANN)
    assert gate.ruling("edit", {"path": "a.py"}, Scope("ann", "general", "turn-9")) == "block"
    assert [gate.ruling("edit", {"path": "a.py"}, ANN) for _ in range(2)] == ["hold", "allow"]
    gate.fail("edit", {"path": "a.py"}, "Read the file first", ANN)
    assert gate.ruling("edit", {"path": "a.py"}, ANN) == "block"


def test_a_login_turns_a_services_credentials_block_into_a_hold(gate):
    for path in "ab":
        gate.fail("get", {"url": f"https://pay.example/{path}"}, "401 Unauthorized", ANN)
    again = ("get", {"url": "https://pay.example/a"}, ANN)
    assert gate.ruling(*again) == "block"
    gate.record("edit", {"login": "ann"}, True, scope=ANN)
    assert [gate.ruling(*again) for _ in range(2)] == ["hold", "allow"]
