"""The configured models, behind one queue, with retries, the fallback and a circuit breaker for each."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from dataclasses import replace
from typing import cast

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from bots import metrics
from bots.models.base import ChatModel
from bots.models.breaker import Breaker
from bots.models.connect import connect
from bots.models.endpoint import Endpoint, fallback_endpoint, main_endpoint
from bots.models.failures import Cause, ModelFailure
from bots.models.prompt import Prompt
from bots.models.reply import ModelReply, Usage
from bots.models.slots import Preempted, Slots
from bots.settings import Settings
from memory.scope import Scope

log = logging.getLogger(__name__)

TRIES = 3
LONGEST_WAIT_SECONDS = 20  # If a provider asks for a longer wait, the person is told of the failure instead.
MAX_PREEMPTIONS = 3  # Without this cap, a summary might never finish on a busy model.
COOLDOWN_SECONDS = 300  # After the main model times out, the fallback is tried first for this long.

Request = Callable[[ChatModel], Awaitable[AIMessage]]
UsageListener = Callable[[Usage, Scope | None], Awaitable[None]]  # A background call has no scope.
Permit = Callable[[Endpoint], AbstractAsyncContextManager[object]]


class Models:
    def __init__(self, settings: Settings) -> None:
        self.slots = Slots(settings.bot_concurrency)
        self.usage_listeners: list[UsageListener] = []  # Each is called before a reply is used.
        # This is held from before each call until its usage is recorded. It may wait, or raise
        # `ModelFailure`.
        self.permit: Permit = nullcontext
        self.before_upkeep: list[Callable[[], Awaitable[None]]] = []  # each may raise `ModelFailure`
        self.main = connect(main_endpoint(settings))
        self._by_name = {"": self.main}
        self.fallback = connect(fallback_endpoint(settings)) if settings.bot_fallback_model else None
        self._cooldown_until: dict[str, float] = {}
        self._breakers: dict[int, Breaker] = {}

    def named(self, name: str) -> ChatModel:
        if name not in self._by_name:
            self._by_name[name] = connect(replace(self.main.endpoint, model=name))
        return self._by_name[name]

    def _breaker(self, model: ChatModel) -> Breaker:
        if id(model) not in self._breakers:
            self._breakers[id(model)] = Breaker(model.endpoint.model)
        return self._breakers[id(model)]

    async def call(self, request: Request, scope: Scope | None, name: str = "", job: int = 0) -> ModelReply:
        """Makes the request for a person, or as background work if there is no scope.

        Retries are counted per model, so a failing fallback does not use up the main model's.
        `job` tells one piece of background work from another, as the scope does for turns.
        """
        main = self.named(name)
        models = [main, self.fallback] if self.fallback else [main]
        if time.monotonic() < self._cooldown_until.get(name, 0):
            models.reverse()
        failures: dict[int, ModelFailure] = {}
        for round_number in range(1, TRIES + 1):
            for model in models:
                is_patient = model is models[-1] or self._breaker(models[-1]).is_down
                try:
                    await self._breaker(model).wait_for_turn(scope or job, scope, is_patient=is_patient)
                    reply = await self._call_with_retries(model, request, scope, scope or job)
                except ModelFailure as failure:
                    failures[id(model)] = failure
                    if model is not main:
                        self._cooldown_until.pop(name, None)
                    elif not failure.is_unavailable:
                        raise
                    elif failure.cause is Cause.TIMEOUT:
                        self._cooldown_until[name] = time.monotonic() + COOLDOWN_SECONDS
                    continue
                if model is not main and not (reply.content or reply.tool_calls):
                    self._cooldown_until.pop(name, None)  # The main model is then asked first next time.
                return reply
            models = [model for model in models if _is_worth_retrying(failures[id(model)])]
            if not models or round_number == TRIES:
                break
            waits = [failures[id(model)].retry_after for model in models]
            await asyncio.sleep(min(waits) or random.uniform(0.3, 0.6) * round_number)
        failures[id(main)].fallback_failure = failures.get(id(self.fallback))
        raise failures[id(main)]

    async def complete(self, system: str, user: str) -> str:
        for check in self.before_upkeep:
            await check()
        prompt = Prompt([SystemMessage(system), HumanMessage(user)])
        reply = await self.call(lambda model: model.answer(prompt), None, job=hash(user))
        if reply.finish_reason == "length":  # Half a summary or half a fact must not be stored.
            raise ModelFailure(Cause.CUT_OFF)
        return reply.text

    async def _call_with_retries(
        self, model: ChatModel, request: Request, scope: Scope | None, caller: Hashable
    ) -> ModelReply:
        preemptions = 0
        while True:
            async with AsyncExitStack() as until_reported:
                try:
                    async with self.slots.hold(
                        scope, preemptible=not scope and preemptions < MAX_PREEMPTIONS
                    ):
                        await until_reported.enter_async_context(self.permit(model.endpoint))
                        with self._breaker(model).watch(caller):
                            reply = cast(ModelReply, await request(model))
                except Preempted:
                    preemptions += 1
                except ModelFailure as failure:
                    # The bot itself raises a spending limit and Ollama's overflow, so they are not logged.
                    if failure.cause is not Cause.DECLINED and not failure.prompt_limit:
                        name, cause = model.endpoint.model, failure.cause.name.lower()
                        log.warning("model %s failed: %s %s", name, cause, failure.status or "")
                    if failure.usage:
                        await self.report(failure.usage, scope)
                    raise
                else:
                    await self.report(reply.usage, scope)
                    return reply

    async def report(self, usage: Usage, scope: Scope | None) -> None:
        metrics.TOKENS.labels("prompt").inc(usage.input)
        metrics.TOKENS.labels("completion").inc(usage.output)
        for listener in self.usage_listeners:
            try:
                await listener(usage, scope)
            except Exception:
                log.exception("a model call's usage was not recorded")  # The answer is still used.


def _is_worth_retrying(failure: ModelFailure) -> bool:
    is_temporary = failure.cause in (Cause.OUTAGE, Cause.RATE_LIMIT, Cause.UNREADABLE)
    return is_temporary and failure.retry_after <= LONGEST_WAIT_SECONDS
