"""Finds the time zone that a model has named."""

from functools import cache
from zoneinfo import available_timezones


def find_zone(name: str) -> str:
    """Returns the IANA name, or "" if there is none. The first call reads the disk."""
    return _zones_by_name().get(name.strip().replace(" ", "_").lower(), "")


@cache
def _zones_by_name() -> dict[str, str]:
    """Maps each zone's name in lower case, and its city alone, to its proper name."""
    names = sorted(available_timezones())
    return {name.rpartition("/")[2].lower(): name for name in names} | {name.lower(): name for name in names}
