import runpy
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"


@pytest.mark.parametrize("name", ["gate-pairs.jsonl", "gate-pairs-wordings.jsonl"])
def test_the_pairs_meet_the_targets(name, real_index):
    benchmark = runpy.run_path(str(BENCHMARKS / "gatekeeper.py"))
    rulings = {"stop": [], "allow": []}
    for pair in benchmark["read_pairs"](BENCHMARKS / "data" / name):
        rulings[pair["expect"]].append(benchmark["by_gatekeeper"](pair, real_index))
    doomed, valid = rulings.values()
    assert doomed.count("allow") * 60 <= 6 * len(doomed)
    assert valid.count("block") * 60 <= len(valid)
    assert valid.count("hold") * 60 <= 12 * len(valid)
