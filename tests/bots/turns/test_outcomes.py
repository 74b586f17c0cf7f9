import pytest

from bots.turns.outcomes import whole_answer


@pytest.mark.parametrize(
    ("beside_calls", "last", "whole"),
    [
        (["It is 42."], "", "It is 42."),
        (["It is 42."], "Anything else?", "It is 42.\n\nAnything else?"),
        (["答案是四十二。", ""], "还有别的吗？", "答案是四十二。\n\n还有别的吗？"),
        (["It is 42."], "It is 42. I have noted it.", "It is 42. I have noted it."),
        (["Let me check.", "Sure, I'll look:"], "Paris.", "Paris."),
        (["It is 42. I'll note that."], "Done.", "It is 42. I'll note that.\n\nDone."),
        (["Paris. Let me know if you need more."], "Bye!", "Paris. Let me know if you need more.\n\nBye!"),
        (["Good question! One moment…", "OK, let me see."], "Paris.", "Paris."),
        (["Un instant."], "Longue réponse. " * 20, "Longue réponse. " * 20),
    ],
)
def test_an_answer_beside_a_call_is_kept_and_a_mere_lead_in_is_not(beside_calls, last, whole):
    assert whole_answer(beside_calls, last) == whole
