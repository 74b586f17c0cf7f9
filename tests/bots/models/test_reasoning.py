import pytest

from bots.models.reasoning import visible_so_far, without_reasoning


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>scratch</think>Nine.", "Nine."),
        ("\n<think>\nscratch `x` ```\n</think>\n\nNine.", "Nine."),
        ("scratch</think>Nine.", "Nine."),
        ("<think>scratch", ""),
        ("One.\n<think>scratch</think>\nTwo.", "One.\n\nTwo."),
        ("One. <think>scratch</think>Two.", "One. Two."),
        ("Qwen writes <think> first.", "Qwen writes <think> first."),
        ("```\n<think>kept</think>\n```", "```\n<think>kept</think>\n```"),
        ("It ends with a </think> tag, so strip it.", "It ends with a </think> tag, so strip it."),
        ("scratch </think>\nNine.", "Nine."),
        ("Strip `</think>` too.", "Strip `</think>` too."),
    ],
)
def test_reasoning_goes_and_talk_about_it_stays(text, expected):
    assert without_reasoning(text) == expected


def test_no_prefix_of_a_stream_shows_reasoning_or_half_a_tag():
    stream = "<think>scratch</think>Nine."
    assert {visible_so_far(stream[:end]) for end in range(len(stream) + 1)} == {
        "Nine."[:end] for end in range(6)
    }
