"""The classes of failure, and how long each blocks a call."""

from enum import StrEnum

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800


class Kind(StrEnum):
    RATE_LIMIT = "rate limit"
    OUTAGE = "outage"
    CREDENTIALS = "credentials or quota"
    NOT_FOUND = "not found"
    FORBIDDEN = "forbidden"
    INVALID = "invalid arguments"
    UNKNOWN = "unknown"

    @classmethod
    def named(cls, name: str) -> "Kind":
        words = str(name).strip().lower().replace("_", " ").replace("-", " ")
        if words in ("credentials", "quota"):
            return cls.CREDENTIALS
        if words not in list(cls):
            raise ValueError(f"failure_class is {name!r}; it must be one of: {', '.join(cls)}")
        return cls(words)

    @property
    def is_of_service(self) -> bool:
        """Whether the failure says more about the service than about the call."""
        return self in (Kind.RATE_LIMIT, Kind.OUTAGE, Kind.CREDENTIALS)

    @property
    def is_curable(self) -> bool:
        """Whether something that the caller does with another tool could put it right."""
        return self is not Kind.RATE_LIMIT

    @property
    def is_personal(self) -> bool:
        """Whether the failure may depend on who asked."""
        return self in (Kind.CREDENTIALS, Kind.FORBIDDEN)

    def window(self, streak: int) -> int:
        """Seconds of blocking after this many failures in a row."""
        first, longest = _BLOCK_SECONDS.get(self, (HOUR, HOUR))
        return min(first << min(streak - 1, 20), longest)


_BLOCK_SECONDS = {
    Kind.RATE_LIMIT: (MINUTE, DAY),
    Kind.OUTAGE: (30, 15 * MINUTE),
    Kind.CREDENTIALS: (15 * MINUTE, 15 * MINUTE),
    Kind.UNKNOWN: (5 * MINUTE, DAY),
}
