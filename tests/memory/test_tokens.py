from hypothesis import given, settings
from hypothesis import strategies as st

from memory.tokens import clip, count_tokens


def test_cjk_digits_and_short_words_are_not_undercounted():
    assert count_tokens("图书馆今天关门。" * 12) >= 96
    assert count_tokens("3141592653" * 10) >= 100
    assert count_tokens("z " * 100) >= 100


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(min_size=1, max_size=40), st.integers(1, 400), st.integers(25, 300))
def test_a_clip_fits_and_says_when_it_cut(piece, times, tokens):
    text = piece * times
    clipped = clip(text, tokens)
    assert count_tokens(clipped) <= tokens
    assert clipped == text if count_tokens(text) <= tokens else "truncated" in clipped
