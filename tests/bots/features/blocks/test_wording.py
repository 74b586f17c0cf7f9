from dataclasses import replace

import pytest

from bots.features.blocks.wording import block_in_words, notice_in_words
from memory.gatekeeper.notices import BlockNotice
from memory.gatekeeper.reports import Block

NOW = 1_800_000_000  # This is 08:00 UTC on Friday, January 15, 2027.
NOTICE = BlockNotice("get", "not found", NOW - 120, NOW + 3600, True, False, "404")


@pytest.mark.parametrize(
    ("zone", "changes", "ending"),
    [
        ("Asia/Tokyo", {}, "The error was “404”. I can try again in 60 minutes (18:00 Asia/Tokyo)."),
        ("Nowhere/Land", {"error": ""}, "It found nothing. I can try again in 60 minutes (09:00 UTC)."),
        (
            "UTC",
            {"is_stated": True, "until": NOW + 72_000},
            "back in 20 hours (Sat, Jan 16, 2027 04:00 UTC).",
        ),
        ("UTC", {"until": NOW}, "It's being tried again right now, so ask me in a minute or two."),
    ],
)
def test_a_notice_is_in_plain_words_and_the_readers_time(zone, changes, ending):
    text = notice_in_words(replace(NOTICE, **changes), zone, NOW)
    assert text.startswith("Blocked for now: I didn't run get, because the same call failed 2 minutes ago.")
    assert text.endswith(ending)


def test_a_listed_block_of_no_known_class_is_a_sentence():
    block = Block("ab12", "read_channel", "unknown", NOW - 120, NOW + 180, False, None, None)
    assert block_in_words(block, NOW) == (
        "read_channel is blocked, because it failed 2 minutes ago. I can try again in 3 minutes (08:03 UTC)."
    )


def test_a_listed_blocks_words_stay_text():
    block = Block("ab12", "get", "outage", NOW, NOW + 30, True, 'get(q="*a*")', "[x](http://a.test)\n# b")
    text = block_in_words(block, NOW)
    assert text.startswith(r'The service behind get(q="\*a\*") is blocked')
    assert r"“\[x](http://a.test) # b”" in text
