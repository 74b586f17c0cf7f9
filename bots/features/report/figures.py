"""Gathers a report's figures from the features that collect them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bots import clock
from bots.figures import OpenQuestion, Ratings, Spending
from bots.sessions.session import name_of
from memory.store import Store, Transaction

REASON_LABELS = {"down": "rated down", "found_nothing": "found nothing", "handed_over": "handed over"}


@dataclass
class Figures:
    since: float
    spending: Spending
    ratings: Ratings
    names: Mapping[str, str]
    channel_names: Mapping[str, str]  # A name is empty if it is not known.

    def channel_of(self, question: OpenQuestion) -> str:
        name = self.channel_names[question.place.audience]
        return f"#{name}" if name else question.place.channel


@dataclass(frozen=True)
class FigureSources:
    """`spending` and `ratings` take a start time, and a workspace or None for all workspaces."""

    spending: Callable[[Store, float, str | None], Spending]
    ratings: Callable[[Store, float, str | None], Ratings]
    channel_name: Callable[[Transaction, str], str]

    def gather(self, store: Store, days: int, workspace: str | None = None) -> Figures:
        """Covers today and the UTC days before it. It scans the store, so the bot runs it in a thread."""
        since = (clock.now() // clock.DAY - days + 1) * clock.DAY
        spending, ratings = self.spending(store, since, workspace), self.ratings(store, since, workspace)
        tx = Transaction(store)  # It only reads, so it is never committed.
        names = {person: name_of(tx, person) for person in spending.by_person}
        channels = {*spending.by_channel, *(each.place.audience for each in ratings.open_questions)}
        return Figures(since, spending, ratings, names, {key: self.channel_name(tx, key) for key in channels})


def reasons_of(question: OpenQuestion) -> str:
    return ", ".join(REASON_LABELS[why] for why in dict.fromkeys(question.reasons))


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.4f}"
