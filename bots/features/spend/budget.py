"""Keeps the month's model calls within BOT_MONTHLY_BUDGET, and warns the admins."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from bots import clock
from bots.features.spend.prices import Prices
from bots.features.spend.records import (
    RATES,
    SENT_WARNINGS,
    Rate,
    has_no_price,
    rate_key,
    this_month,
    used_this_month,
)
from bots.i18n import speaking, tr, translatable
from bots.i18n.formats import (
    format_dollars,
)
from bots.models.endpoint import Endpoint
from bots.models.failures import Cause, ModelFailure
from bots.models.reply import Usage
from bots.sessions.inbox import Entry
from bots.turns.feature import Core
from memory.store import Transaction

log = logging.getLogger(__name__)

WARN_AT_SHARE = 0.8
MIN_RESERVE_DOLLARS = 1.0  # At least this many US dollars are set aside for each call in flight.
BUDGET_SPENT_REPLY = translatable(
    "This month's budget for the model is used up. It renews on the 1st, or an admin can raise it."
)
UNPRICED_REPLY = translatable(
    "I do not know the model's price, so I cannot keep to the monthly budget, and have stopped using it. "
    "An admin can give the price in `BOT_MODEL_PRICES`."
)
BUDGET_WARNING = translatable(
    "I have used {used} of this month's budget of {budget}. At the budget I stop answering "
    "until the 1st (UTC). `BOT_MONTHLY_BUDGET` sets it, and `{prefix} report` shows where it went."
)
NO_PRICE_WARNING = translatable(
    "The price of `{model}` is not known and its answers do not give it, so `BOT_MONTHLY_BUDGET` cannot be "
    "kept, and calls to it are declined. Set its dollars for a million tokens (0 if it is free) and restart: "
    '`BOT_MODEL_PRICES={{"{model}": {{"input": 1, "output": 4}}}}`'
)


class MonthlyBudget:
    def __init__(self, core: Core, prices: Prices) -> None:
        self._core, self._prices = core, prices
        self._dollars = core.settings.bot_monthly_budget
        self._started = self._ended = 0  # These count model calls.
        self._reserve = MIN_RESERVE_DOLLARS  # It rises to the cost of the most expensive call so far.
        self._call_ended = asyncio.Event()

    def refuse(self, tx: Transaction, entry: Entry) -> str | None:
        endpoint = self._prices.endpoint(self._core.rules.channel(entry.message.place).model)
        left = None if self._prices.is_free(endpoint) else self._dollars_left(endpoint, tx)
        return left if isinstance(left, str) else None

    @asynccontextmanager
    async def permit(self, endpoint: Endpoint) -> AsyncIterator[None]:
        """Lets one call run, or declines it.

        A call's cost is known only at its end. So a call waits while those in flight could use up what is
        left, or a burst of turns, as after an outage, would all start against the same last dollar.
        """
        if self._prices.is_free(endpoint):
            yield
            return
        while True:
            ended_before, call_ended = self._ended, self._call_ended
            left = await self._core.store.atransact(partial(self._dollars_left, endpoint))
            if isinstance(left, str):
                raise ModelFailure(Cause.DECLINED, detail=left)
            # A call that ended during that read may be missing from `left`, so it still counts as in flight.
            if (self._started - ended_before) * self._reserve < left:
                break
            await call_ended.wait()
        self._started += 1
        try:
            yield
        finally:
            self._ended += 1
            self._call_ended.set()
            self._call_ended = asyncio.Event()

    def cost_to_charge(self, tx: Transaction, usage: Usage, cost: float | None) -> float | None:
        """Returns a call's cost for the budget. An unpriced call gets its model's last known rate."""
        if self._prices.is_listed(usage.model):
            return cost
        key = rate_key(self._prices.endpoint(usage.model))
        known = tx.get(RATES, key)
        if cost is None and known and known.per_token is not None:
            return known.per_token * usage.total
        if usage.was_stopped:  # A stopped call had no chance to report its price.
            return cost
        rate = Rate(None if cost is None else cost / max(usage.total, 1))
        tx.put(RATES, key, rate, expires=clock.now() + 32 * clock.DAY)
        if cost is None and not known:
            tx.on_commit(lambda: log.error("%s", NO_PRICE_WARNING.format(model=usage.model)))
            self._core.admins.tell_once(tx, f"price of {key}", NO_PRICE_WARNING, model=usage.model)
        return cost

    def note_spent(self, tx: Transaction, month: str, cost: float, used: float) -> None:
        """Adjusts the reserve, and warns the admins if `used` has passed a threshold."""
        self._reserve = max(self._reserve, cost)
        if passed := [share for share in (WARN_AT_SHARE, 1) if self._dollars * share <= used]:
            self._warn_once(tx, month, passed[-1], used)

    def _dollars_left(self, endpoint: Endpoint, tx: Transaction) -> float | str:
        """Returns the dollars that are left, or the reason why the model may not be called."""
        used = used_this_month(tx)
        left = self._dollars - used
        if left <= 0:
            # The budget may have been lowered since the last call.
            self._warn_once(tx, this_month(), 1, used)
            return tr(BUDGET_SPENT_REPLY)
        if has_no_price(tx, endpoint) and not self._prices.is_listed(endpoint.model):
            return tr(UNPRICED_REPLY)
        return left

    def _warn_once(self, tx: Transaction, month: str, share: float, used: float) -> None:
        if not tx.get(SENT_WARNINGS, key := f"{month} {share:g} of {self._dollars:g}"):
            tx.put(SENT_WARNINGS, key, True, expires=clock.now() + 32 * clock.DAY)
            percent = round(100 * share)
            tx.on_commit(lambda: log.warning("%d%% of BOT_MONTHLY_BUDGET is used", percent))
            with speaking(self._core.settings.bot_language):  # The admins are told in that language.
                amounts = {"used": format_dollars(used), "budget": format_dollars(self._dollars)}
            self._core.admins.tell_once(tx, key, BUDGET_WARNING, prefix=self._core.prefix, **amounts)
