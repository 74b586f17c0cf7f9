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
        ("scratch</thinking>\nNine.", "Nine."),
        ("<think>scratch</think>Nine.</think>", "Nine."),
        ("<thinking><reasoning>a</reasoning> b</thinking>Nine.", "Nine."),
        ("<reasoning>scratch</reasoning><answer>Nine.</answer>", "Nine."),
        ("Wrap it in <thinking> and </thinking> tags.", "Wrap it in <thinking> and </thinking> tags."),
        ("~~~xml\n<thought>kept</thought>\n~~~", "~~~xml\n<thought>kept</thought>\n~~~"),
        ("So:\n\n    <thought>kept</thought>", "So:\n\n    <thought>kept</thought>"),
        ("Use ``<think>`a`</think>``.", "Use ``<think>`a`</think>``."),
        (
            "A <b>bold</b> [think](https://example.com) piece.",
            "A <b>bold</b> [think](https://example.com) piece.",
        ),
        ("See [think] tanks.", "See [think] tanks."),
        ("Type:<think>, then more.", "Type:<think>, then more."),
        ('Nine.\n<tool_call>{"name": "add"}</tool_call>', "Nine."),
        ("Send <answer>9</answer>.", "Send <answer>9</answer>."),
        ("Nine.<|im_end|>", "Nine."),
    ],
)
def test_reasoning_goes_and_talk_about_it_stays(text, expected):
    assert without_reasoning(text) == expected


@pytest.mark.parametrize(
    "stream",
    [
        *(f"<{tag}>scratch</{tag}>Nine." for tag in ("think", "thinking", "thought", "reasoning", "THINK")),
        "<think>scratch</think><final>Nine.</final>",
        "[THINK]scratch[/THINK]Nine.",
        "◁think▷scratch◁/think▷Nine.",
        "<|channel|>analysis<|message|>scratch<|end|><|start|>assistant<|channel|>final<|message|>Nine.<|return|>",
        "Nine. <thinking>scratch</thinking>",
        "Nine.<function=add><parameter=a>1</parameter></function>",
    ],
)
def test_no_prefix_of_a_stream_shows_reasoning_or_half_a_tag(stream):
    assert {visible_so_far(stream[:end]) for end in range(len(stream) + 1)} == {
        "Nine."[:end] for end in range(6)
    }
