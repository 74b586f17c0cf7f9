"""The configured models, behind one queue, with retries and the fallback."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from pydantic import SecretStr

from bots import metrics
from bots.models.failures import Cause, ModelFailure
from bots.models.slots import GaveWay, Slots
from bots.models.streaming import StreamingChat
from bots.settings import Settings
from memory.scope import Scope

log = logging.getLogger(__name__)

TRIES = 3
LONGEST_WAIT_SECONDS = 20  # past this, a notice serves the person better
MAX_GIVING_WAY = 3  # or on a busy model no summary would ever be finished
REST_SECONDS = 300  # after a timeout the fallback goes first, so that not every call sits one out


class Models:
    def __init__(self, settings: Settings) -> None:
        self.slots = Slots(settings.bot_concurrency)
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

    async def call(
        self, request: Callable[[StreamingChat], Awaitable[AIMessage]], scope: Scope | None, name: str = ""
    ) -> AIMessage:
        """Make the request, on behalf of a person or (without a scope) as upkeep."""
        models = list(filter(None, [self.named(name), self.fallback]))
        if time.monotonic() < self._resting_until.get(name, 0):
            models.reverse()
        tries = gave_way = 0
        while True:
            model = models[tries % len(models)]
            asked_usage = model.stream_usage
            try:
                async with self.slots.hold(scope, gives_way=not scope and gave_way < MAX_GIVING_WAY):
                    return _counted(await request(model))
            except GaveWay:
                gave_way += 1
            except ModelFailure as failure:
                log.warning(
                    "model %s failed: %s %s",
                    model.model_name,
                    failure.cause.name.lower(),
                    failure.status or "",
                )
                if failure.cause is Cause.NO_USAGE and asked_usage:
                    model.stream_usage = False
                    continue
                if not failure.is_transient:
                    raise
                if failure.cause is Cause.TIMEOUT:
                    self._resting_until[name] = (
                        0 if model is self.fallback else time.monotonic() + REST_SECONDS
                    )
                tries += 1
                if tries % len(models):
                    continue
                hopeless = (
                    failure.cause in (Cause.TIMEOUT, Cause.QUOTA)
                    or failure.retry_after > LONGEST_WAIT_SECONDS
                )
                if hopeless or tries == TRIES * len(models):
                    raise
                await asyncio.sleep(failure.retry_after or random.uniform(0.3, 0.6) * tries)

    async def complete(self, system: str, user: str) -> str:
        messages = [SystemMessage(system), HumanMessage(user)]
        answer = await self.call(lambda model: model.ainvoke(messages), None)
        if answer.response_metadata["finish_reason"] == "length":  # half a summary, or half a fact
            raise ModelFailure(Cause.CUT_OFF)
        return answer.text


def _counted(message: AIMessage) -> AIMessage:
    for kind in ("prompt", "completion"):
        metrics.TOKENS.labels(kind).inc(message.response_metadata["usage"].get(f"{kind}_tokens") or 0)
    return message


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
