import asyncio
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy
import pytest
from pydantic import SecretStr

from memory import Scope
from memory.gatekeeper import records
from memory.gatekeeper.kinds import WEEK

ANN = Scope("ann", "ann-dm", "turn-1", "acme", is_dm=True)
BOB = Scope("bob", "general", "turn-2", "acme")
STRANGER = Scope("cy", "lobby", "turn-3", "other")


def broken(**args):
    raise TimeoutError("slow walrus")


def stored_bytes(tmp_path):
    return b"".join(path.read_bytes() for path in (tmp_path / "gate").iterdir())


def test_call_raises_a_failure_then_blocks_and_logs_without_text(gate, caplog):
    with pytest.raises(TimeoutError):
        gate.call("get", {"q": "walrus"}, broken)
    outcome = gate.call("get", {"q": "walrus"}, broken)
    assert outcome["blocked"] and "slow walrus" in outcome["reason"]
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "walrus" not in caplog.text


def test_alternating_failures_each_run_once(gate):
    runs = []
    for name in "ABABAB":
        gate.declare(name, is_failure=lambda result: result is None)
        gate.call(name, {}, lambda name=name: runs.append(name))
    assert runs == ["A", "B"]


def test_the_call_is_remembered_as_it_was_made(gate):
    with pytest.raises(IndexError):
        gate.call("pop", {"items": [1]}, lambda items: (items.pop(), items.pop()))
    assert gate.ruling("pop", {"items": [1]}) == "block"


def test_an_async_function_is_refused_by_call_and_clears_nothing(gate, clock):
    gate.fail("get", {}, "timed out")
    clock.now += 30
    with pytest.raises(TypeError, match="acall"):
        gate.call("get", {}, lambda: asyncio.sleep(0))
    assert [gate.ruling("get", {}) for _ in range(2)] == ["allow", "block"]  # the probe was still to be had


async def test_async_twins_and_a_cancelled_probe(gate, clock):
    with pytest.raises(TimeoutError):
        await gate.acall("get", {}, broken)
    assert (await gate.acall("get", {}, broken))["blocked"]
    clock.now += 30
    started = asyncio.Event()

    async def hang():
        started.set()
        await asyncio.Event().wait()

    probe = asyncio.create_task(gate.acall("get", {}, hang))
    await started.wait()
    assert not (await gate.acheck("get", {}))[0]
    probe.cancel()
    await asyncio.wait([probe])
    assert await gate.acheck("get", {}) == (True, None)
    await gate.arecord("get", {}, True)
    assert await gate.acall("get", {}, lambda: asyncio.sleep(0, 7)) == {"blocked": False, "result": 7}


def test_one_of_many_threads_probes(make_gate, store, clock):
    gates = [make_gate(store=store) for _ in range(8)]
    gates[0].fail("get", {}, "timed out")
    clock.now += 30
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda gate: gate.check("get", {})[0], gates)) == 1


def test_one_of_several_processes_probes_and_none_loads_a_heavy_library(gate, clock, tmp_path):
    gate.fail("get", {"city": "Oslo"}, "timed out")
    script = f"""
import sys
from memory import MemoryGatekeeper
gate = MemoryGatekeeper(data_dir={str(tmp_path / "gate")!r}, clock=lambda: {clock.now + 30})
print(gate.check("get", {{"city": "Oslo"}})[0], *{{"mem0", "fastembed", "langchain_core"}} & set(sys.modules))
"""
    children = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(3)]
    assert sorted(child.communicate()[0].strip() for child in children) == [b"False", b"False", b"True"]


def nested(depth, leaf):
    for _ in range(depth):
        leaf = {"a": [leaf]}
    return leaf


def cyclic(leaf):
    items = [leaf]
    items.append(items)
    return items


@pytest.mark.parametrize(
    "make",
    [
        lambda n: nested(3000, n),
        lambda n: {"text": "x" * 1_000_000 + str(n)},
        lambda n: {1: {n, 9}, None: b"\xff", (2, 3): float("nan")},
        lambda n: {"text": f"\ud800\0{n}"},
        lambda n: {"big": 10**5000 + n},
        lambda n: {"url": f"http://[{n}:bad"},
        lambda n: {"login": SecretStr(f"walrus-{n}")},
        lambda n: {"pixels": numpy.arange(5000) * (numpy.arange(5000) != 2000 + n)},
        lambda n: n,
        cyclic,
    ],
)
def test_odd_arguments_are_told_apart(gate, make):
    gate.fail("get", make(1), "not found \ud800" + "!" * 100_000)
    assert [gate.ruling("get", make(n)) for n in (1, 2)] == ["block", "allow"]
    assert len(str(gate.blocks())) < 1000


def test_secrets_are_not_stored_yet_tell_calls_apart(make_gate, tmp_path):
    gate = make_gate(secrets=["walrus-known"])

    def args(password):
        return {
            "auth": ["ann", password],
            "url": "https://a.example/?api_key=walrus-query",
            "q": "walrus-known",
            "headers": [["Accept", "text/html"], ["Authorization", "Basic walrus-pair"]],
        }

    gate.fail("get", args("walrus-one"), "Not found for walrus-one, walrus-query, walrus-known")
    assert [gate.ruling("get", args(each)) for each in ("walrus-one", "walrus-two")] == ["block", "allow"]
    assert b"Not found for" in stored_bytes(tmp_path)
    assert b"walrus" not in stored_bytes(tmp_path)


async def test_without_a_store_calls_are_allowed_until_it_is_back(make_gate, tmp_path, caplog):
    (tmp_path / "gate").write_text("a file where the folder should be")
    gate = make_gate()
    gate.fail("get", {}, "boom")
    assert gate.check("get", {}) == await gate.acheck("get", {}) == (True, None)
    assert "calls are allowed" in caplog.text
    (tmp_path / "gate").unlink()
    gate.fail("get", {}, "boom")
    assert gate.ruling("get", {}) == "block"


def test_a_healthy_check_reads_once_even_after_a_cleared_failure(make_gate, store, monkeypatch):
    gate, reads, get = make_gate(store=store), [], store.get
    gate.fail("other", {"url": "https://down.example/"}, "timed out")
    gate.fail("get", {"url": "https://up.example/"}, "timed out")
    gate.record("get", {"url": "https://up.example/"}, True)
    monkeypatch.setattr(store, "get", lambda *address: reads.append(address) or get(*address))
    assert gate.ruling("get", {"url": "https://up.example/"}) == "allow"
    assert len(reads) == 1


def test_expired_records_leave_the_store(make_gate, store, clock):
    gate = make_gate(store=store)
    gate.fail("get", {"city": "Oslo"}, "not found", ANN)
    gate.fail("put", {}, "timed out", ANN)
    gate.record("get", {"city": "Bergen"}, True, scope=ANN)
    assert gate.ruling("get", {"city": "oslo"}) == "hold"
    clock.now += 2 * WEEK
    gate.check("any", {})
    assert list(store.dump("gate/")) == []


def test_blocks_are_listed_by_audience_and_lifted(gate):
    gate.fail("get", {"q": "walrus 1"}, "slow seal: timed out", ANN)
    assert "walrus" in str(gate.blocks()) and "seal" in str(gate.blocks(ANN))
    [block] = gate.blocks(BOB)
    assert str(block) == f"{block.id}  get: outage, until 2027-01-15 08:00:30 UTC"
    assert str(gate.blocks(STRANGER)) == "Nothing is blocked."
    assert not any([gate.lift(block.id, STRANGER), gate.lift(""), gate.lift("nonsense")])
    assert gate.lift(f" {block.id.upper()} ", BOB)
    assert gate.ruling("get", {"q": "walrus 1"}) == "allow"


def test_lifting_a_service_lifts_its_calls(gate):
    gate.declare("get", service="shop")
    for number in (1, 2):
        gate.fail("get", {"n": number}, "401 Unauthorized")
    gate.fail("get", {"n": 3}, "404 Not Found")
    assert gate.lift(next(block.id for block in gate.blocks() if block.whole_service))
    assert [gate.ruling("get", {"n": number}) for number in (1, 2, 3)] == ["allow", "allow", "block"]


def test_log_only_runs_everything_and_logs_what_it_would_have_stopped(make_gate):
    gate = make_gate(log_only=True)
    gate.fail("get", {}, "boom")
    assert gate.call("get", {}, lambda: 1) == {"blocked": False, "result": 1}
    assert gate.decisions().calls_saved == 0
    assert "Blocked in the log only: 1, of which 1 succeeded" in str(gate.decisions())


async def test_a_peek_changes_nothing(make_gate, store, clock):
    gate = make_gate(store=store)
    gate.fail("get", {"n": 1}, "timed out", ANN)
    gate.fail("put", {}, "timed out", ANN)
    gate.grant_probe(next(block.id for block in gate.blocks() if block.tool == "put"), ANN)
    before = list(store.dump("gate/"))
    for _ in range(2):
        assert [gate.peek("get", {"n": n}, scope=ANN).ruling for n in (1, 2)] == ["block", "hold"]
        assert (await gate.apeek("put", {}, scope=ANN)).ruling == "allow"
    clock.now += 30
    assert gate.peek("get", {"n": 1}).ruling == "allow"
    assert list(store.dump("gate/")) == before and gate.rulings == []


def test_a_released_probe_goes_to_the_next_caller(gate, clock):
    gate.fail("get", {}, "timed out")
    clock.now += 30
    assert gate.ruling("get", {}) == "allow"
    gate.release("get", {})
    assert [gate.ruling("get", {}) for _ in range(2)] == ["allow", "block"]


def test_calls_saved_leaves_out_what_ran_after_all(gate, clock):
    gate.fail("get", {"n": 1}, "not found")
    gate.fail("put", {}, "not found")
    gate.check("put", {})
    clock.now += 10
    for number in (1, 1, "1", "1"):  # two blocks, and a hold that is repeated
        gate.check("get", {"n": number})
    assert list(gate.calls_saved().items()) == [("get", 2), ("put", 1)]
    assert gate.calls_saved(since=clock.now) == {"get": 2}


def test_a_notice_has_the_error_only_for_its_audience(gate):
    gate.fail("get", {}, "404", ANN)
    assert [gate.peek("get", {}, scope=each).notice.error for each in (ANN, BOB)] == ["404", ""]


def test_a_failure_as_the_first_release_stored_it_still_blocks(make_gate, store):
    gate = make_gate(store=store)
    for path in "ab":
        gate.fail("get", {"url": f"https://a.example/{path}"}, "401 Unauthorized", ANN)
    for record in list(store.dump("gate/failures/")):
        old = {
            name: value for name, value in json.loads(record.value).items() if name not in ("tools", "people")
        }
        store.commit([record._replace(value=json.dumps(old))], {})
    assert [gate.ruling("get", {"url": "https://a.example/c"}, who) for who in (ANN, BOB)] == [
        "block",
        "hold",
    ]


def test_the_decision_log_is_bounded(gate, monkeypatch):
    monkeypatch.setattr(records, "MAX_DECISIONS", 5)
    gate.fail("get", {}, "boom")
    for _ in range(9):
        gate.check("get", {})
    assert gate.decisions().calls_saved == 5


def test_export_and_erase_cover_every_agent_and_one_person(make_gate, tmp_path):
    gates = [make_gate("one"), make_gate("two/b")]
    for gate in gates:
        gate.fail("find", {"name": "quince"}, "quince not found", ANN)
        gate.fail("get", {"url": "https://quince.example/"}, "timed out", ANN)
        gate.record("find", {"name": "quince jam"}, True, scope=ANN)
        gate.check("find", {"name": "quince"}, scope=ANN)
        gate.fail("find", {"q": "medlar"}, "not found", BOB)
    exported = gates[0].export("ann")
    assert {entry["agent_id"] for entry in exported} == {"one", "two/b"}
    assert "quince jam" in json.dumps(exported) and "medlar" not in json.dumps(exported)
    gates[0].erase("ann")
    assert b"quince" not in stored_bytes(tmp_path)
    assert gates[1].export("ann") == [] and "medlar" in json.dumps(gates[1].export("bob"))
    assert [gate.ruling("find", {"name": "quince"}) for gate in gates] == ["block", "block"]


@pytest.mark.parametrize("seed", range(3))
def test_no_text_leaves_its_audience(gate, clock, seed):
    dice, stops = random.Random(seed), 0
    for _ in range(300):
        scope = replace(dice.choice([ANN, BOB, STRANGER]), turn=str(dice.randrange(4)))
        number, mark = dice.choice([1, "1", 2, 3]), f"<{scope.place}>"
        args = dice.choice([{"n": number}, {"n": number, "where": mark}])
        notice = gate.peek("get", args, scope=scope).notice
        reason = gate.check("get", args, scope=scope)[1]
        stops += reason is not None
        assert "<" not in f"{reason} {gate.blocks(scope)} {notice}".replace(mark, "")
        if reason is None:
            error = dice.choice(["not found", "timed out", "boom", None])
            gate.record("get", args, error is None, f"{error} {mark}", scope=scope)
        clock.now += dice.choice([1, 20, 400])
    assert stops > 50
