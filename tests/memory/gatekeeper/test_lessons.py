import json
import random

import pytest

from memory import Scope
from memory.gatekeeper.kinds import DAY

ANN = Scope("ann", "ann-dm", "turn-1", "acme", is_dm=True)
BOB = Scope("bob", "general", "turn-2", "acme")
SCHEMA = {
    "properties": {"day": {}, "row": {"type": "object"}, "legs": {"items": {"$ref": "#/$defs/Leg"}}},
    "$defs": {"Leg": {"anyOf": [{"$ref": "#/$defs/Leg"}, {"properties": {"day": {}}}]}},
}
SLASHES, ISO = {"day": "25/12/2027"}, {"day": "2027-12-25"}


def repair(gate, failed, worked, error="Invalid input", scope=ANN):
    gate.fail("book", failed, error, scope)
    gate.record("book", worked, True, scope=scope)


def lessons(gate, scope=None):
    return [lesson.text for lesson in gate.blocks(scope).lessons]


@pytest.mark.parametrize(
    ("failed", "worked", "error", "learned"),
    [
        (
            {"at": "2027-01-02T10:00:00Z"},
            {"at": "2027-01-02 10:00"},
            "Odd",
            ["Write at as YYYY-MM-DD HH:MM, not as YYYY-MM-DDTHH:MM:SSZ."],
        ),
        ({"on": "May 26th"}, {"on": "26.05.2027"}, "Odd", ["Write on as DD.MM.YYYY, not as plain text."]),
        ({"at": "3:00 pm"}, {"at": "15:00"}, "Odd", ["Write at as HH:MM, not as HH:MM AM/PM."]),
        ({"to": "a@b.example"}, {"to": ["a@b.example"]}, "Odd", ["Write to as a list, not as a string."]),
        ({"n": "5"}, {"n": 5}, "Odd", ["Write n as a number, not as a string."]),
        ({"ids": [1, "2"]}, {"ids": [1, 2]}, "Odd", ["Write ids[] as a number, not as a string."]),
        (
            {"n": 1.5},
            {"n": 2},
            "must be an integer",
            ["Write n as a whole number, not as a number with a decimal point."],
        ),
        ({"n": 1.5}, {"n": 2}, "Too much", []),
        (
            {"u": "walrus://a.example"},
            {"u": "https://a.example"},
            "Odd",
            ["Write u as a URL that starts with https://, not as a URL of another scheme."],
        ),
        ({}, {"title": "x", "room": "y"}, "missing 'title'", ["Include title, as a string."]),
        ({"cc": 1, "bcc": 2}, {}, "unexpected keyword 'bcc'", ["Leave out bcc."]),
        (
            {"legs": [{"id": 1}, {}]},
            {"legs": [{"id": 1}]},
            "id is required",
            ["Include legs[].id, as a number."],
        ),
        ({}, {"to": "x", "id": 1}, "unable to read user_id", []),
        ({}, {"to": "x"}, "'to' is required", ["Include to, as a string."]),
        ({"city": "Olso", "tags": ["a"]}, {"city": "Oslo", "tags": []}, "Invalid city or tags", []),
        (SLASHES, ISO, "404 Not Found", []),
        (SLASHES, ISO, "timed out", []),
    ],
)
def test_what_a_repair_teaches(gate, failed, worked, error, learned):
    repair(gate, failed, worked, error)
    assert lessons(gate) == learned


def test_anyone_is_held_once_and_one_success_ends_the_lesson_for_good(make_gate, store, clock):
    gate, later = make_gate(store=store), {"day": "05/06/2028"}
    gate.declare("book", input_schema=SCHEMA)
    repair(gate, SLASHES, ISO, "walrus is invalid")
    clock.now += 30 * DAY
    assert gate.ruling("book", {"day": "2028-06-05"}, BOB) == gate.ruling("other", later, BOB) == "allow"
    allowed, reason = gate.check("book", later, scope=BOB)
    assert not allowed and "Write day as YYYY-MM-DD" in reason
    assert not any(
        word in record.value for record in store.dump("gate/lessons") for word in ("walrus", "ann")
    )
    assert gate.ruling("book", later, BOB) == "allow"
    gate.record("book", later, True, scope=BOB)
    clock.now += 400 * DAY
    repair(gate, SLASHES, ISO)
    assert lessons(gate) == [] and gate.ruling("book", {"day": "07/08/2029"}, BOB) == "allow"


def test_a_third_way_to_write_a_date_is_held_until_one_works(gate):
    repair(gate, SLASHES, ISO)
    assert gate.ruling("book", {"day": "2027-12-26T10:00"}, BOB) == "hold"
    gate.record("book", {"day": "2027-12-26T10:00"}, True, scope=BOB)
    assert [gate.ruling("book", {"day": day}, BOB) for day in ("20271227", "27/12/2027")] == ["allow", "hold"]


def test_a_block_carries_the_lesson_too(gate):
    gate.declare("book", read_only=True)
    repair(gate, SLASHES, ISO)
    verdict = gate.peek("book", SLASHES, scope=BOB)
    assert verdict.ruling == "block" and "Write day as YYYY-MM-DD" in verdict.reason


def test_nothing_is_learned_across_turns_or_hours_or_from_code(gate, clock):
    gate.fail("book", SLASHES, "Invalid day", ANN)
    gate.record("book", ISO, True, scope=Scope("ann", "ann-dm", "turn-3"))
    clock.now += 3600
    gate.record("book", ISO, True, scope=ANN)
    gate.declare("book", runs_user_code=True)
    repair(gate, SLASHES, ISO)
    assert lessons(gate) == []


@pytest.mark.parametrize("schema", [SCHEMA, None, lambda: 1 / 0])
def test_a_name_that_the_schema_lacks_stays_in_its_audience_and_is_erased(gate, tmp_path, schema):
    gate.declare("book", input_schema=schema)
    repair(gate, {"row": {"walrus": "1"}}, {"row": {"walrus": 1}})
    gate.fail("book", {"row": {"walrus": "x"}, "n": 1}, "Odd", ANN)
    later = {"row": {"walrus": "2"}}
    assert [gate.ruling("book", later, who) for who in (BOB, ANN)] == ["allow", "hold"]
    [lesson] = gate.blocks(ANN).lessons
    assert lessons(gate, BOB) == [] and not gate.lift(lesson.id, BOB)
    assert {"lesson", "awaits a repair"} <= {entry["what"] for entry in gate.export("ann")}
    gate.erase("ann")
    assert gate.export("ann") == []
    assert not any(b"walrus" in path.read_bytes() for path in (tmp_path / "gate").iterdir())


def test_a_listed_path_is_shown_to_the_workspace_outlives_an_erase_and_can_be_removed(gate):
    gate.declare("book", input_schema=SCHEMA)
    repair(gate, {"legs": [SLASHES]}, {"legs": [ISO]})
    gate.erase("ann")
    [lesson] = gate.blocks(BOB).lessons
    assert f"Lessons:\n{lesson.id}  book: Write legs[].day as YYYY-MM-DD" in str(gate.blocks(BOB))
    assert lessons(gate, Scope("cy", "lobby", workspace="other")) == []
    later = {"legs": [ISO, {"day": "1/1/2028"}]}
    assert gate.peek("book", later, scope=BOB).ruling == "hold"
    assert gate.lift(lesson.id.upper(), BOB)
    assert gate.ruling("book", later, BOB) == "allow"


def test_lessons_expire(make_gate, store, clock):
    gate = make_gate(store=store)
    gate.declare("book", input_schema=SCHEMA)
    repair(gate, SLASHES | {"row": {"a": "1"}}, ISO | {"row": {"a": 1}})
    for days, left in [(15, 1), (76, 0)]:
        clock.now += days * DAY
        gate.check("any", {})
        assert len(lessons(gate)) == left
        assert "/row/a" not in json.dumps(list(store.dump("gate/")))
    assert list(store.dump("gate/")) == []


def test_a_call_that_worked_is_never_held_by_a_lesson_and_no_value_is_kept(make_gate, store, caplog):
    gate, dice = make_gate(store=store), random.Random(1)
    leaves = [
        None,
        True,
        7,
        2.5,
        "walrus",
        "walrus://x",
        "2031-07-09",
        "9/7/2031",
        "2031-07-09T10:00",
        "10:00",
    ]

    def value(depth):
        if depth == 0 or dice.random() < 0.5:
            return dice.choice(leaves)
        names = dice.sample(["a", "b", "*", "x/y"], dice.randrange(3))
        return dice.choice([{name: value(depth - 1) for name in names}, [value(depth - 1) for _ in names]])

    learned = 0
    for number in range(60):
        failed, worked = ({"a": value(2), "b": value(2)} for _ in range(2))
        gate.fail(f"tool{number % 9}", failed, "Invalid 'a' or 'b'", ANN)
        gate.record(f"tool{number % 9}", worked, True, scope=ANN)
        assert "written this way" not in (gate.peek(f"tool{number % 9}", worked, scope=ANN).reason or "")
        learned = max(learned, len(lessons(gate)))
    kept = "".join(record.value for record in store.dump("gate/lessons"))
    assert learned > 20 and "walrus" not in kept and "2031-" not in kept
    assert "cannot use its memory" not in caplog.text
