"""The configured models, behind one queue, with retries and the fallback."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import cast

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from pydantic import SecretStr

from bots import metrics
from bots.models.failures import Cause, ModelFailure
from bots.models.reply import ModelReply, Usage
from bots.models.slots import GaveWay, Slots
from bots.models.streaming import StreamingChat
from bots.settings import Settings
from memory.scope import Scope

log = logging.getLogger(__name__)

TRIES = 3
LONGEST_WAIT_SECONDS = 20  # past this, a notice serves the person better
MAX_GIVING_WAY = 3  # or on a busy model no summary would ever be finished
REST_SECONDS = 300  # after a timeout the fallback goes first, so that not every call sits one out

Request = Callable[[StreamingChat], Awaitable[AIMessage]]
UsageListener = Callable[[Usage, Scope | None], Awaitable[None]]  # no scope: a background call


class Models:
    def __init__(self, settings: Settings) -> None:
        self.slots = Slots(settings.bot_concurrency)
        self.usage_listeners: list[UsageListener] = []  # told of every call, before its reply is used
        self.main = _connect(settings, settings.bot_model, settings.openai_base_url, settings.openai_api_key)
        self._by_name = {"": self.main}
        self._resting_until: dict[str, float] = {}
        self.fallback: StreamingChat | None = None
        if settings.bot_fallback_model:
            own_server = settings.bot_fallback_base_url
            # Another server gets neither the main one's key nor its parameters.
            key = settings.bot_fallback_api_key or (SecretStr("") if own_server else settings.openai_api_key)
            self.fallback = _connect(
                settings, settings.bot_fallback_model, own_server or settings.openai_base_url, key
            )
            if own_server:
                self.fallback.extra_body = None

    def named(self, name: str) -> StreamingChat:
        if name not in self._by_name:
            self._by_name[name] = self.main.model_copy(update={"model_name": name})
        return self._by_name[name]

    async def call(self, request: Request, scope: Scope | None, name: str = "") -> ModelReply:
        """Make the request, on behalf of a person or (without a scope) as upkeep.

        Each model has its own tries, so whatever is wrong with the fallback costs the main model none.
        """
        main = self.named(name)
        models = [main, self.fallback] if self.fallback else [main]
        if time.monotonic() < self._resting_until.get(name, 0):
            models.reverse()
        failures: dict[int, ModelFailure] = {}
        for round_number in range(1, TRIES + 1):
            for model in models:
                try:
                    reply = await self._try(model, request, scope)
                except ModelFailure as failure:
                    failures[id(model)] = failure
                    if model is not main:
                        self._resting_until.pop(name, None)
                    elif not failure.is_transient:
                        raise
                    elif failure.cause is Cause.TIMEOUT:
                        self._resting_until[name] = time.monotonic() + REST_SECONDS
                    continue
                if model is not main and not (reply.content or reply.tool_calls):
                    self._resting_until.pop(name, None)  # so that the main model is asked next
                return reply
            models = [model for model in models if _is_worth_retrying(failures[id(model)])]
            if not models or round_number == TRIES:
                break
            waits = [failures[id(model)].retry_after for model in models]
            await asyncio.sleep(min(waits) or random.uniform(0.3, 0.6) * round_number)
        failures[id(main)].of_fallback = failures.get(id(self.fallback))
        raise failures[id(main)]

    async def complete(self, system: str, user: str) -> str:
        messages = [SystemMessage(system), HumanMessage(user)]
        reply = await self.call(lambda model: model.ainvoke(messages), None)
        if reply.finish_reason == "length":  # half a summary, or half a fact
            raise ModelFailure(Cause.CUT_OFF)
        return reply.text

    async def _try(self, model: StreamingChat, request: Request, scope: Scope | None) -> ModelReply:
        gave_way = 0
        while True:
            asked_usage = model.stream_usage
            try:
                async with self.slots.hold(scope, gives_way=not scope and gave_way < MAX_GIVING_WAY):
                    reply = cast(ModelReply, await request(model))
            except GaveWay:
                gave_way += 1
            except ModelFailure as failure:
                log.warning(
                    "model %s failed: %s %s",
                    model.model_name,
                    failure.cause.name.lower(),
                    failure.status or "",
                )
                if failure.cause is not Cause.NO_USAGE or not asked_usage:
                    raise
                model.stream_usage = False
            else:
                await self._report(reply.usage, scope)
                return reply

    async def _report(self, usage: Usage, scope: Scope | None) -> None:
        metrics.TOKENS.labels("prompt").inc(usage.input)
        metrics.TOKENS.labels("completion").inc(usage.output)
        for listener in self.usage_listeners:
            try:
                await listener(usage, scope)
            except Exception:
                log.exception("a model call's usage was not recorded")  # no reason to lose its answer


def _is_worth_retrying(failure: ModelFailure) -> bool:
    return failure.cause in (Cause.OUTAGE, Cause.RATE_LIMIT) and failure.retry_after <= LONGEST_WAIT_SECONDS


def _connect(settings: Settings, name: str, url: str, key: SecretStr) -> StreamingChat:
    return StreamingChat(
        model=name,
        base_url=url or "https://api.openai.com/v1",
        api_key=key or SecretStr("unused"),  # the client wants one even where the server does not
        extra_body=settings.bot_model_params,
        timeout=settings.bot_model_timeout,
        max_retries=0,
        stream_usage=True,
        use_responses_api=False,
        disable_streaming=True,  # LangChain's own; _agenerate streams
        http_socket_options=(),  # its own transport would ignore HTTPS_PROXY
        credentials=settings.credentials(),
    )
