import pytest
from langchain_core.tools import ToolException

from bots.features.conversation.current_time import current_time


@pytest.mark.parametrize(
    ("zone", "ending"),
    [
        ("", "+09:00 (Asia/Tokyo)"),
        (" asia/KATHMANDU ", "+05:45 (Asia/Kathmandu)"),
        ("Hong Kong", "+08:00 (Asia/Hong_Kong)"),
    ],
)
async def test_tells_the_time_in_the_speakers_zone_or_a_named_one(call, zone, ending):
    assert (await call(current_time, timezone=zone)).content.endswith(ending)


async def test_an_unknown_zone_says_what_to_give(call):
    with pytest.raises(ToolException, match="IANA"):
        await call(current_time, timezone="Mars/Olympus")
