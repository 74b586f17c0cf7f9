import pytest

from bots.features.blocks.loops import is_looping
from bots.sessions.journal import Step, StoredCall, StoredResult


def tried(verdict, label="a"):
    artifact = {} if verdict == "ran" else {"gatekeeper": {"verdict": verdict}}
    return StoredCall("id", "get", {"label": label}, result=StoredResult("", True, artifact))


@pytest.mark.parametrize(
    ("verdicts", "ends"),
    [
        ("ran block block", False),
        ("ran block block block", True),
        ("hold ran block block", True),
        ("ran hold ran hold ran hold ran block", False),
    ],
)
def test_the_third_block_of_one_call_ends_the_loop(verdicts, ends):
    assert is_looping([Step("", [tried(verdict)]) for verdict in verdicts.split()]) is ends


def test_different_calls_and_twins_in_one_step_are_no_loop():
    assert not is_looping([Step("", [tried("block", label)]) for label in "abc"])
    assert not is_looping([Step("", [tried("block")] * 3)])
