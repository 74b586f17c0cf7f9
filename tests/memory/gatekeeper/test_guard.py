import asyncio
import inspect

import pytest

from memory import Scope
from memory.gatekeeper import CallStopped


def test_a_function_fails_once_however_its_call_is_spelled(gate):
    runs = []

    @gate.guard
    def weather(city: str, days: int = 1, unit: str | None = None) -> str:
        """The forecast."""
        runs.append(city)
        return {"Oslo": "rain"}[city]

    with pytest.raises(KeyError):
        weather("Atlantis")
    for args, kwargs in [(("Atlantis", 1), {}), ((), {"unit": None, "city": "Atlantis"})]:
        with pytest.raises(CallStopped, match="the same call failed") as stopped:
            weather(*args, **kwargs)
        assert (stopped.value.verdict, stopped.value.id) == ("block", gate.blocks()[0].id)
    assert weather("Oslo") == "rain" and runs == ["Atlantis", "Oslo"]
    assert (weather.__doc__, list(inspect.signature(weather).parameters)) == (
        "The forecast.",
        ["city", "days", "unit"],
    )


async def test_async_with_declarations_and_a_scope(gate):
    asker = Scope("ann")

    @gate.guard(name="inbox", scope=lambda: asker, depends_on="person", is_failure=lambda text: "401" in text)
    async def read():
        await asyncio.sleep(0)
        return "401 Unauthorized"

    assert inspect.iscoroutinefunction(read) and await read() == "401 Unauthorized"
    with pytest.raises(CallStopped, match="inbox"):
        await read()
    asker = Scope("bob")
    assert await read() == "401 Unauthorized"


def test_changes_and_lessons_need_no_scope(gate):
    files = {}

    @gate.guard(read_only=False)
    def write(day, **columns):
        files[day] = int(day[:4])

    @gate.guard(read_only=True)
    def read(day):
        return files[day]

    with pytest.raises(KeyError):
        read("2027-01-02")
    with pytest.raises(ValueError):
        write("1/2/2027")
    write("2027-01-02")
    assert read("2027-01-02") == 2027
    with pytest.raises(CallStopped, match="Write day as YYYY-MM-DD") as stopped:
        write("3/4/2027", note="x")
    assert stopped.value.verdict == "hold"


def test_a_hold_further_in_can_be_repeated(gate):
    gate.fail("inner", {"n": "1"}, "not found")
    inner = gate.guard(name="inner")(lambda n: n)
    outer = gate.guard(name="outer")(lambda: inner(1))
    with pytest.raises(CallStopped):
        outer()
    assert outer() == 1


def test_a_method_and_a_call_that_does_not_fit(gate):
    class Shop:
        @gate.guard
        def price(self, item):
            return 3

    shop = Shop()
    for raised in (TypeError, CallStopped):
        with pytest.raises(raised):
            shop.price(colour="red")
    assert shop.price("tea") == 3


@pytest.mark.parametrize(("given", "fix"), [(lambda: (yield), "generator"), ("a name", "name=")])
def test_what_cannot_be_guarded_is_refused(gate, given, fix):
    with pytest.raises(TypeError, match=fix):
        gate.guard(given)
