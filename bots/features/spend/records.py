"""What was spent each day, by person, channel and model. It holds ids, but no names or words."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from bots import clock
from bots.figures import Spending, Spent
from bots.models.endpoint import Endpoint
from memory.store import Bucket, Store, Transaction

KEPT_DAYS = 400
BACKGROUND_PAYER, ERASED_PAYER = "(background)", "(erased)"  # These stand in for a person in an `Account`.


@dataclass(frozen=True)
class Rate:
    """The cost of the last answer from a model that has no listed price."""

    per_token: float | None = None  # It is in US dollars, or None if no answer has had a price.


class Account(NamedTuple):
    person: str
    workspace: str
    channel: str  # This is an audience, or "dm".
    model: str

    @property
    def key(self) -> str:
        return " ".join(self)


SPEND = Bucket("spend", Spent)  # Each UTC day has its own bucket, keyed by account.
MONTH_TOTALS = Bucket("spend-months", float)  # This is each UTC month's cost so far.
SENT_WARNINGS = Bucket("budget-warnings", bool)  # A key names a month, a threshold and a budget.
RATES = Bucket("model-rates", Rate)  # The keys come from `rate_key`.


def this_month() -> str:
    return clock.day_of(clock.now())[:7]


def used_this_month(tx: Transaction) -> float:
    # Every model call changes this record, so `tx.get` would make the transaction rerun too often.
    return tx.read(MONTH_TOTALS).get(this_month(), 0)


def rate_key(endpoint: Endpoint) -> str:
    return hashlib.sha256(f"{endpoint.api} {endpoint.host} {endpoint.model}".encode()).hexdigest()[:16]


def has_no_price(tx: Transaction, endpoint: Endpoint) -> bool:
    rate = tx.read(RATES).get(rate_key(endpoint))
    return rate is not None and rate.per_token is None


def add_spend(tx: Transaction, day: str, account: Account, spent: Spent) -> None:
    total = (tx.get(SPEND.of(day), account.key) or Spent()) + spent
    tx.put(SPEND.of(day), account.key, total, expires=clock.now() + KEPT_DAYS * clock.DAY)


def spend_since(store: Store, first_day: str = "") -> Iterator[tuple[str, Account, Spent]]:
    """This scans the store, so call it in a thread."""
    for day, key, spent in SPEND.scan(store, first_day):
        yield day, Account(*key.split(" ", 3)), spent


def spending(store: Store, start: float, workspace: str | None) -> Spending:
    rows = [row for row in spend_since(store, clock.day_of(start)) if workspace in (None, row[1].workspace)]
    by_day: dict[str, Spent] = {}
    for day, _, spent in sorted(rows, key=lambda row: row[0]):
        by_day[day] = by_day.get(day, Spent()) + spent

    def sums_by(part: str) -> dict[str, Spent]:
        sums: dict[str, Spent] = defaultdict(Spent)
        for _, account, spent in rows:
            sums[getattr(account, part)] += spent
        return dict(sorted(sums.items(), key=lambda item: (-item[1].cost, -item[1].input_tokens)))

    month_cost, total = used_this_month(Transaction(store)), sum(by_day.values(), Spent())
    return Spending(month_cost, total, sums_by("person"), sums_by("channel"), sums_by("model"), by_day)


def anonymise(store: Store, person: str) -> None:
    """Removes the person's id but keeps the sums, or an erase would renew the budget."""

    def move(day: str, account: Account, tx: Transaction) -> None:
        if spent := tx.get(SPEND.of(day), account.key):
            tx.delete(SPEND.of(day), account.key)
            add_spend(tx, day, account._replace(person=ERASED_PAYER), spent)

    for day, account, _ in [each for each in spend_since(store) if each[1].person == person]:
        store.transact(partial(move, day, account))
