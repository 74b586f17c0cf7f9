"""How many model tokens each person may use in a day, and the checks of that."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bots import logs
from bots.agent.context import TurnContext
from bots.agent.middleware.base import CallModel, Middleware, Request, Response, turn_of
from bots.chat import Person, Place
from bots.features.usage.records import charge, charge_upkeep, payer, tokens_today
from bots.i18n import tr, translatable
from bots.models.failures import Cause, ModelFailure
from bots.models.reply import Usage
from bots.rules import Rules
from bots.sessions.session import SESSIONS, SPOKE_IN
from bots.settings import Settings
from memory.scope import Scope
from memory.store import Store, StoreUnavailable, Transaction

USED_UP_REPLY = translatable(
    "You have used your allowance of {tokens:,} model tokens for today. It renews at midnight UTC."
)
ALERTS_USED_UP_REPLY = translatable(
    "This channel's alerts have used their {tokens:,} model tokens for today, until midnight UTC."
)


class DailyAllowance:
    def __init__(self, settings: Settings, rules: Rules) -> None:
        self._rules = rules
        self._tokens = settings.bot_daily_tokens
        self._is_default = "bot_daily_tokens" not in settings.model_fields_set

    def limit_for(self, person: Person, place: Place) -> int:
        """Returns the daily limit, or 0 for none. The default limit exempts operators and alerts."""
        is_alert = person.standing == "bot"
        if is_alert and (own := self._rules.channel(place).alert_tokens) is not None:
            return own
        if self._is_default and (is_alert or self._rules.is_operator(person)):
            return 0
        return self._tokens

    def refusal(self, tx: Transaction, person: Person, place: Place) -> str | None:
        limit = self.limit_for(person, place)
        if not limit or tokens_today(tx, payer(person, place).key) < limit:
            return None
        reply = ALERTS_USED_UP_REPLY if person.standing == "bot" else USED_UP_REPLY
        return tr(reply, tokens=limit)


class UpkeepAllowance:
    """Charges summaries and fact extraction to everyone in the conversation, since any edit repeats them.

    This count is separate, so that nobody can use up the allowance for another person's turns.
    """

    def __init__(self, allowance: DailyAllowance, store: Store) -> None:
        self._allowance, self._store = allowance, store

    async def check(self) -> None:
        if not await self._charge(0):
            raise ModelFailure(Cause.DECLINED)

    async def count(self, usage: Usage, scope: Scope | None) -> None:
        if scope is None:
            await self._charge(usage.input + usage.output)

    async def _charge(self, tokens: int) -> bool:
        """Charges each person in the conversation, and returns whether all have some allowance left."""
        session_id = logs.current_session.get()

        def charge_all(tx: Transaction) -> bool:
            if not (session := tx.get(SESSIONS, session_id)):
                return True
            people = filter(None, (tx.get(SPOKE_IN.of(key), session_id) for key in session.people))
            limits = {each.key: self._allowance.limit_for(each, session.place) for each in people}
            left = [limit - charge_upkeep(tx, key, tokens) for key, limit in limits.items() if limit]
            return min(left, default=1) > 0

        return await self._store.atransact(charge_all)


class AllowanceMiddleware(Middleware):
    """Checks again before each later model call of a turn. The first was checked as the turn began."""

    def __init__(self, allowance: DailyAllowance, store: Store) -> None:
        self._allowance, self._store = allowance, store

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = turn_of(request)
        attempt = turn.claim.attempt
        # An unfinished step, such as one that has just been approved, is resumed without the model.
        is_later_call = attempt.steps[-1].is_finished if attempt.steps else attempt.waiting_since is not None
        check = partial(self._allowance.refusal, person=turn.person, place=turn.place)
        if is_later_call and (notice := await self._store.atransact(check)):
            raise ModelFailure(Cause.DECLINED, detail=notice)
        try:
            return await handler(request)
        except asyncio.CancelledError:
            await self._charge_stopped_turn(turn)
            raise

    async def _charge_stopped_turn(self, turn: TurnContext) -> None:
        """A stopped turn can no longer write to its journal, which is how turns are usually charged."""
        tokens, turn.tokens_used = turn.tokens_used, 0
        # The name is left out, because an erase may be what stopped the turn.
        person = replace(payer(turn.person, turn.place), name="")
        if tokens:
            with suppress(StoreUnavailable):
                await self._store.atransact(lambda tx: charge(tx, person, turn.scope.workspace, tokens))
