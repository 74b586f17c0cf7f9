"""The figures that some features collect and the report shows. `Spent` and `OpenQuestion` are also stored."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Literal

from bots.chat import Place

Reason = Literal["down", "found_nothing", "handed_over"]


@dataclass(frozen=True)
class Spent:
    cost: float = 0  # This is in US dollars.
    calls: int = 0
    unpriced_calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0  # These are part of the input tokens.
    output_tokens: int = 0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Spending:
    """Each mapping has the costliest entry first."""

    month_cost: float  # This one always covers the whole installation.
    total: Spent
    by_person: Mapping[str, Spent]
    by_channel: Mapping[str, Spent]
    by_model: Mapping[str, Spent]
    by_day: Mapping[str, Spent]  # This one is in the order of the days.


@dataclass(frozen=True)
class OpenQuestion:
    text: str
    person: str
    message_id: str
    at: float
    place: Place
    reasons: tuple[Reason, ...]
    link: str = ""  # It leads to the question's message.


@dataclass(frozen=True)
class Ratings:
    counts: Mapping[str, int]
    open_questions: list[OpenQuestion]  # The newest comes first.
    # This maps a kind of count to its number on each day. Each question is of the kind "without_person",
    # or "missed" if it was handed over, its answer was rated down, or its search found nothing.
    by_day: Mapping[str, Mapping[str, int]]

    @property
    def without_person(self) -> int:
        return sum(self.by_day.get("without_person", {}).values())

    @property
    def questions(self) -> int:
        return self.without_person + sum(self.by_day.get("missed", {}).values())

    @property
    def share_without_person(self) -> float | None:
        return self.without_person / self.questions if self.questions else None
