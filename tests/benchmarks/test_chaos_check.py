import pytest

from benchmarks.chaos_check import VIOLATIONS, check

NOTICE = "⚠️ The model timed out. Try again in a moment."


@pytest.mark.parametrize(
    ("shown", "violations"),
    [
        (["re s0m0 end", "re s0m1 s0m2 end"], {}),
        (["re s0m0 end", "<@U1> re s0m1 s0m2 end"], {}),
        (["re s0m0 end\n\n⚠️ I could not search just now.", "re s0m1 s0m2 end"], {}),
        (
            ["re s0m0 end\n\n⚠️ `scan.pdf` is damaged.", "re s0m1 s0m2 end"],
            {"lost": 1, "stray or unfinished": 1},
        ),
        (["re s0m0 end", "re s0m2 end"], {"lost": 1}),
        (["re s0m0 s0m1 end", NOTICE], {"lost": 1, "stray or unfinished": 1}),
        (["re s0m0 s0m1 end", "re s0m1 s0m2 end"], {"answered twice": 1}),
        (["re s0m0 s0m2 end", "re s0m1 end"], {"out of order": 1}),
        (["re s0m0 s0m1 s0m2 end", "re s1m0 end"], {"in the wrong thread": 1}),
        (["re", "re s0m0 s0m1 s0m2 end"], {"stray or unfinished": 1}),
    ],
)
def test_each_kind_of_violation_is_counted(shown, violations):
    counts = check([3], [shown])
    assert {name: counts[name] for name in VIOLATIONS if counts[name]} == violations


def test_an_answer_outside_every_session_is_in_the_wrong_thread():
    counts = check([1], [[], ["re s0m0 end"]])
    assert (counts["in the wrong thread"], counts["lost"]) == (1, 1)


def test_only_a_message_that_joins_its_authors_turn_may_overtake_another_persons():
    assert not check([3], [["re s0m0 s0m2 end", "re s0m1 end"]], [2])["out of order"]
    assert check([3], [["re s0m0 end", "re s0m2 end", "re s0m1 end"]], [2])["out of order"]
