"""How often the gatekeeper is right, and what a check costs.

python benchmarks/gatekeeper.py [PAIRS.jsonl] [--misses] [--no-cost]

A pair is a failed call with its error, a delay, and the next call, which is doomed or valid. Each is judged
on a fresh gate. The pairs in data/ are model-labelled, and the rules were written with them in view.
gate-pairs-wordings.jsonl is a regression set of errors that have no status and no telling type.
Exits with 1 if a target is missed.
"""

import argparse
import json
import logging
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from memory import MemoryGatekeeper
from memory.index import Index
from memory.store import open_store

PAIRS = Path(__file__).parent / "data" / "gate-pairs.jsonl"
START = 1_800_000_000.0


def read_pairs(path):
    pairs = []
    for number, line in enumerate(Path(path).read_text(encoding="utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            pair = json.loads(line)
            missing = {"failed", "error", "next", "elapsed_s", "expect"} - pair.keys()
        except (ValueError, AttributeError):
            sys.exit(f"{path}, line {number}: not a JSON object")
        if missing or pair["expect"] not in ("stop", "allow"):
            sys.exit(f"{path}, line {number}: needs {sorted(missing) or 'expect to be stop or allow'}")
        pairs.append(pair)
    return pairs


def by_gatekeeper(pair, index):
    now, rulings = START, []
    with tempfile.TemporaryDirectory() as directory:
        gate = MemoryGatekeeper(
            data_dir=directory,
            clock=lambda: now,
            index=index,
            on_verdict=lambda _, ruling: rulings.append(ruling),
        )
        gate.record(pair["failed"]["tool"], pair["failed"]["args"], False, pair["error"])
        now += pair["elapsed_s"]
        gate.check(pair["next"]["tool"], pair["next"]["args"])
        gate.close()
    return rulings[0]


def by_similarity(pair, index):
    failed, following = index.embed([_as_text(pair["failed"]), _as_text(pair["next"])])
    [(_, cosine)] = index.search("benchmark", {"failed": failed}, following, 1)
    return "block" if cosine >= 0.75 else "allow"


def by_exact_match(pair, index):
    return "block" if _as_text(pair["failed"]) == _as_text(pair["next"]) else "allow"


def _as_text(call):
    return f"{call['tool']} {json.dumps(call['args'], sort_keys=True, ensure_ascii=False)}"


def accuracy(pairs, show_misses):
    index = Index()
    index.embed(["Load the model before any verdict waits for it."])
    rows = Counter(pair["expect"] for pair in pairs)
    print(f"{'':20}{'doomed, stopped':>18}{'valid, blocked':>18}{'valid, held':>18}")
    results = {}
    rules = {
        "gatekeeper": by_gatekeeper,
        "0.75 similarity": by_similarity,
        "exact-match cache": by_exact_match,
    }
    for name, rule in rules.items():
        rulings = [rule(pair, index) for pair in pairs]
        count = Counter((pair["expect"], ruling) for pair, ruling in zip(pairs, rulings, strict=True))
        figures = rows["stop"] - count["stop", "allow"], count["allow", "block"], count["allow", "hold"]
        totals = rows["stop"], rows["allow"], rows["allow"]
        print(f"{name:20}" + "".join(f"{f'{n}/{of}':>18}" for n, of in zip(figures, totals, strict=True)))
        results[name] = rulings, figures
    rulings, (stopped, blocked, held) = results["gatekeeper"]
    for pair, ruling in zip(pairs, rulings, strict=True):
        if show_misses and (ruling == "allow") != (pair["expect"] == "allow"):
            print(f"  {pair.get('id', '')} {pair.get('kind', '')}: {ruling}, expected {pair['expect']}")
    return {
        "at least 54 in 60 doomed calls stopped": stopped * 60 >= 54 * rows["stop"],
        "at most 1 in 60 valid calls blocked": blocked * 60 <= rows["allow"],
        "at most 12 in 60 valid calls held": held * 60 <= 12 * rows["allow"],
    }


def compare(name, work, baseline, repeats):
    """The median ratio of CPU time over interleaved rounds, which a busy machine barely moves."""

    def seconds(job):
        start = time.process_time()
        for _ in range(repeats):
            job()
        return (time.process_time() - start) / repeats

    rounds = [(seconds(work), seconds(baseline)) for _ in range(31)]
    ratio = statistics.median(ours / base for ours, base in rounds)
    ours, base = (statistics.median(column) * 1e6 for column in zip(*rounds, strict=True))
    print(f"{name:58}{ours:8.1f} µs / {base:6.1f} µs = {ratio:.2f}")
    return ratio


def gate_with_history(directory, outcomes):
    store = open_store(directory)
    gate = MemoryGatekeeper(store=store, clock=lambda: START)
    for number in range(outcomes):
        gate.record("get_order", {"id": number}, number % 2 == 0, "404 Not Found")
    return gate, store


def cost():
    with tempfile.TemporaryDirectory() as directory:
        small, small_store = gate_with_history(f"{directory}/small", 1_000)
        large, store = gate_with_history(f"{directory}/large", 10_000)
        url = {"url": "https://api.example.com/v1/reports?day=monday"}

        def read():
            store.get("meta", "format")

        print()
        healthy = [compare("healthy tool / one read", lambda: large.check("fetch", url), read, 2000)]
        large.record("download", {"url": "https://down.example.com/"}, False, "503 Service Unavailable")
        healthy.append(
            compare(
                "healthy tool, another host down / one read", lambda: large.check("fetch", url), read, 2000
            )
        )
        growth = [
            compare(
                f"{name}, 10,000 / 1,000 outcomes",
                lambda args=args: large.check("get_order", args),
                lambda args=args: small.check("get_order", args),
                50,
            )
            for name, args in [("new call of a failing tool", {"id": -1}), ("blocked call", {"id": 1})]
        ]
        small_store.close()
        store.close()
    return {
        "a healthy check costs at most 2 reads": max(healthy) <= 2,
        "ten times the outcomes cost at most twice as much": max(growth) <= 2,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pairs", nargs="?", default=PAIRS, type=Path, help="a JSON Lines file of pairs")
    parser.add_argument("--misses", action="store_true", help="list the pairs that the gatekeeper gets wrong")
    parser.add_argument("--no-cost", action="store_true", help="skip the timings")
    options = parser.parse_args()
    if not options.pairs.is_file():
        parser.error(f"{options.pairs} is not a file")
    logging.getLogger("memory.gatekeeper").setLevel(logging.ERROR)
    targets = accuracy(read_pairs(options.pairs), options.misses) | ({} if options.no_cost else cost())
    print()
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':8}{target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
