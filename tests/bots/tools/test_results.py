import pytest
from langchain_core.tools import tool

from bots.tools.results import text_of

PNG = "iVBORw0KGgo" + "A" * 2000


@pytest.mark.parametrize(
    ("returned", "shown"),
    [
        (["Ana", "Ben"], ["Ana\nBen"]),
        ([], ["[]"]),
        (
            [{"type": "text", "text": "Found."}, {"type": "json", "json": {"rows": 3}}],
            ["Found.\n", '"rows": 3'],
        ),
        ([{"type": "file", "name": "a.txt", "size": 12}], ["a.txt", "12"]),
        (
            [{"type": "text", "text": "A cat."}, {"type": "image", "base64": PNG}],
            ["A cat.", "image", "left out"],
        ),
        ([{"type": "image", "base64": "AAAA", "mime_type": "image/png"}], ["image/png", "left out"]),
        (
            [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}],
            ["image", "left out"],
        ),
        ([{"type": "image", "url": "https://a.example/cat.png"}], ["https://a.example/cat.png", "left out"]),
        (
            [{"type": "text", "text": "Hear."}, {"type": "audio", "base64": PNG}],
            ["Hear.", "audio", "left out"],
        ),
    ],
)
def test_each_part_that_an_operator_tool_returns_is_shown_or_named(returned, shown):
    @tool
    def anything():
        """Returns it."""
        return returned

    text = text_of(anything.invoke({"type": "tool_call", "id": "1", "name": "anything", "args": {}}))
    assert [part for part in shown if part not in text] == []
    assert "AAAA" not in text
