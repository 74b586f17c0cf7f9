import pytest

from memory import Scope

NEW_YORK, NYC = {"city": "New York"}, {"city": "NYC"}


@pytest.fixture
def gate(make_gate, real_index):
    return make_gate(index=real_index)


async def test_an_alias_is_held_once_and_another_city_is_not(gate):
    gate.fail("fetch_weather", NEW_YORK, "Station offline")
    assert gate.ruling("fetch_weather", {"city": "Paris"}) == "allow"
    allowed, reason = await gate.acheck("fetch_weather", NYC)
    assert not allowed and "New York" in reason
    assert gate.ruling("fetch_weather", NYC) == "allow"


def test_every_differing_argument_must_mean_the_same(gate):
    gate.fail("route", {"start": "New York", "end": "Boston"}, "not found")
    assert gate.ruling("route", {"start": "NYC", "end": "Tokyo"}) == "allow"
    assert gate.ruling("route", {"start": "NYC", "end": "Boston"}) == "hold"


def test_only_in_the_same_audience_and_in_another_turn(gate):
    gate.fail("weather", NEW_YORK, "not found", Scope("ann", "general", "1"))
    scopes = [Scope("ann", "general", "1"), Scope("ann", "random", "2"), Scope("bob", "general", "3")]
    assert [gate.ruling("weather", NYC, scope) for scope in scopes] == ["allow", "allow", "hold"]


def test_the_log_shows_what_other_thresholds_would_have_done(gate):
    gate.fail("weather", NEW_YORK, "not found")
    for city in ("NYC", "NYC", "Newark"):
        gate.call("weather", {"city": city}, lambda city: "sunny")
    report = gate.decisions()
    assert [report.what_if(threshold)[1:] for threshold in (0.5, 0.75, 0.99)] == [
        (2, 2, 0),
        (1, 1, 0),
        (0, 0, 0),
    ]
    assert (report.needless_holds, report.calls_saved) == (1, 0)
    assert "0.75     1          1       0  (current)" in str(report)


@pytest.mark.parametrize(
    ("failed", "following", "error"),
    [
        ({"it": "order 3"}, {"it": "order 4"}, "not found"),
        ({"it": "docs/a"}, {"it": "docs/b"}, "not found"),
        ({"it": "a@example.com"}, {"it": "b@example.com"}, "not found"),
        ({"it": "api-server"}, {"it": "api-client"}, "not found"),
        ({"it": "notes.txt"}, {"it": "note.txt"}, "not found"),
        ({"user_id": "ann"}, {"user_id": "anne"}, "not found"),
        ({"password": "apple"}, {"password": "apples"}, "not found"),
        (NEW_YORK | {"days": 1}, NYC | {"days": 2}, "not found"),
        ({"query": "yoga class"}, {"query": "yoga"}, "not found"),
        ({"q": "yoga class"}, {"q": "yoga"}, "not found"),
        ({"searchTerms": ["yoga class"]}, {"searchTerms": ["yoga"]}, "not found"),
        (NEW_YORK, NYC, "invalid city"),
        (NEW_YORK, NYC, "Something went wrong. Please try again."),
    ],
)
def test_nothing_is_embedded_unless_meaning_could_matter(make_gate, absent_index, failed, following, error):
    gate = make_gate()
    gate.fail("find", failed, error)
    assert gate.ruling("find", following) == "allow"
    assert absent_index.asked == 0


def test_nothing_that_a_search_tool_is_given_is_compared_by_meaning(gate):
    gate.fail("search_places", {"text": "New York"}, "not found")
    assert gate.ruling("search_places", {"text": "NYC"}) == "allow"


def test_without_mem0_blocks_still_work(make_gate, absent_index):
    gate = make_gate()
    gate.fail("weather", NEW_YORK, "not found")
    assert [gate.ruling("weather", args) for args in (NYC, NEW_YORK)] == ["allow", "block"]
    assert absent_index.asked == 1
