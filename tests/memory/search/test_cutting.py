from hypothesis import given, settings
from hypothesis import strategies as st

from memory.search import Passage
from memory.search.cutting import PIECE_CHARS, cut, join

RUNBOOK = """\
# Disk full

## Diagnosis
Look at the volume.

```sh
# not a heading
df -h
```

Mitigation
----------
Rotate the logs.
## Still to write
"""


def test_pieces_carry_their_headings():
    assert [piece[:2] for piece in cut(RUNBOOK.replace("\n", "\r\n"))] == [
        (("Disk full", "Diagnosis"), "Look at the volume.\n\n```sh\n# not a heading\ndf -h\n```"),
        (("Disk full", "Mitigation"), "Rotate the logs."),
        (("Disk full", "Still to write"), "## Still to write"),
    ]


def test_a_comment_in_code_is_no_heading():
    [piece] = cut("# comment\nx = 1", is_markdown=False)
    assert piece[:2] == ((), "# comment\nx = 1")


def test_long_text_is_cut_between_paragraphs():
    paragraph = " ".join(["word"] * 90)
    assert [piece.text for piece in cut("\n\n".join([paragraph] * 3))] == [
        f"{paragraph}\n\n{paragraph}",
        paragraph,
    ]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.sampled_from(["a" * 700, "語" * 1500, "b ", ". ", "。", "\n", "\n\n", "c d " * 200])))
def test_no_text_is_lost_and_no_piece_is_too_long(parts):
    pieces = [piece.text[piece.repeated :] for piece in cut("".join(parts))]
    assert "".join("".join(pieces).split()) == "".join("".join(parts).split())
    assert all(0 < len(piece) <= PIECE_CHARS for piece in pieces)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(["## Part", "|a|b|\n|-|-|" + "\n|1|2|" * 200, "Do:\n" + "- it\n" * 300, "語" * 1500])
    )
)
def test_the_pieces_join_into_the_document(blocks):
    text = "\n\n".join(block.strip() for block in blocks)
    passages = [
        Passage("docs", "a", each.text, part=n, parts=99, before=each.before, repeated=each.repeated)
        for n, each in enumerate(cut(text), 1)
    ]
    assert join(reversed(passages)) == text
