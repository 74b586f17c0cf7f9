import pytest

from memory import MemoryGatekeeper
from memory.index import Index, IndexUnavailable


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now


class AbsentIndex(Index):
    asked = 0

    def embed(self, texts, wait=None):
        self.asked += 1
        raise IndexUnavailable("no model here")


class Gate(MemoryGatekeeper):
    def __init__(self, *args, **options):
        self.rulings = []
        super().__init__(*args, on_verdict=lambda tool, ruling: self.rulings.append(ruling), **options)

    def ruling(self, tool, args, scope=None):
        allowed, reason = self.check(tool, args, scope=scope)
        assert allowed == (reason is None) == (self.rulings[-1] == "allow")
        return self.rulings[-1]

    def fail(self, tool, args, error, scope=None):
        self.record(tool, args, False, error, scope=scope)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def absent_index():
    return AbsentIndex()


@pytest.fixture(scope="session")
def real_index():
    index = Index()
    index.embed(["loaded"])
    return index


@pytest.fixture
def make_gate(tmp_path, clock, absent_index):
    gates = []

    def make(*args, **options):
        defaults = {"data_dir": tmp_path / "gate", "clock": clock, "index": absent_index}
        gates.append(Gate(*args, **defaults | options))
        return gates[-1]

    yield make
    for gate in gates:
        gate.close()


@pytest.fixture
def gate(make_gate):
    return make_gate()
