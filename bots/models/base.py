"""What a call to a model involves on every API. The files in apis/ add the sending and the reading."""

import asyncio
import hashlib
import logging
import os
import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import httpx2
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import InstanceOf

from bots import logs
from bots.models import cache_marks, tool_filter
from bots.models.cache_marks import CacheMark
from bots.models.endpoint import Endpoint
from bots.models.errors import BAD_SCHEMA_PATTERN, ProviderError
from bots.models.failures import Cause, ModelFailure
from bots.models.ollama import LOOK_UP_SECONDS, Ollama
from bots.models.prompt import Prompt, given_prompts
from bots.models.reasoning import has_unparsed_call
from bots.models.reply import EchoedFields, ModelReply, Usage
from bots.models.streaming import Completion, Watchdog
from bots.models.tool_filter import ToolFilter
from bots.models.tool_schemas import Schema
from memory.tokens import count_tokens

log = logging.getLogger(__name__)

LONGEST_CALL_SECONDS = 1800  # The watchdog would never stop a model that writes without end.
LOOK_UP_ERRORS = (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError)
CALL_AS_TEXT_CORRECTION = (
    "You wrote a tool call as text, so nothing ran. Make a proper tool call, or answer without one."
)
# Claude refuses its own signed reasoning in these words once the tools or earlier messages have changed.
STALE_THINKING_PATTERN = re.compile(
    r"bound to a different conversation|invalid .?signature.? in .?thinking", re.I
)


class ChatModel(BaseChatModel):
    endpoint: InstanceOf[Endpoint]
    # Each key is a change to the request. It is made once a server's error matches its pattern.
    WORKAROUNDS: ClassVar[dict[str, str]] = {"no cache marks": r"cache_control|prompt_cache_"}
    workarounds: set[str] = set()  # noqa: RUF012  # This server's errors have asked for these.

    @abstractmethod
    async def stream_into(self, completion: Completion, prompt: Prompt, watchdog: Watchdog) -> None:
        """Send the prompt once. Raises `ProviderError` or `ModelFailure`."""

    @abstractmethod
    async def listed_models(self) -> dict[str, int | None]:
        """Maps the server's models to their context windows, if known. It is empty if the request fails."""

    async def window(self) -> int | None:
        return (await self.listed_models()).get(self.endpoint.model)

    async def shutdown_dates(self) -> dict[str, str]:
        """Maps each model that the server plans to retire to the date of that."""
        return {}

    @property
    def is_deprecated(self) -> bool:
        return False

    @cached_property
    def ollama(self) -> Ollama:
        return Ollama(self.endpoint, self.http)

    @cached_property
    def tools(self) -> ToolFilter:
        return ToolFilter(self.endpoint.model)

    @cached_property
    def http(self) -> httpx2.AsyncClient:
        # The client needs no limits: `Watchdog` times calls out, and `Slots` caps how many run at once.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
        proxy = os.environ.get("OPENAI_PROXY") if self.endpoint.api in ("chat", "responses") else None
        return httpx2.AsyncClient(timeout=None, limits=limits, follow_redirects=True, proxy=proxy or None)

    async def look_up(self, url: str, key_headers: dict[str, str]) -> Any:
        """Fetches JSON from the server. Raises one of `LOOK_UP_ERRORS` if that fails."""
        headers = key_headers | self.endpoint.headers
        response = await self.http.get(
            url, headers=headers, params=self.endpoint.query or None, timeout=LOOK_UP_SECONDS
        )
        return response.raise_for_status().json()

    @cached_property
    def identity(self) -> str:
        """Identifies the model and its server, so that signed reasoning is sent back only to its source."""
        return f"{self.endpoint.api}:{self.endpoint.host}:{self.endpoint.model}"

    @property
    def marks(self) -> CacheMark | None:
        return None if "no cache marks" in self.workarounds else cache_marks.marks_for(self.endpoint)

    async def answer(self, prompt: Prompt, completion: Completion | None = None) -> ModelReply:
        """Calls the model, and retries whenever its error shows what to change. Raises `ModelFailure`."""
        if (given := given_prompts.get()) is not None:
            given.append(prompt)
        completion = completion or Completion()
        probes: list[Usage] = []
        is_fresh_start = False
        window = await self.ollama.window()
        while True:
            sent = replace(prompt, tools=self.tools.usable(prompt.tools))
            if window and sent.estimated_tokens() > window - min(2048, window // 8):
                raise _overflow_failure(window)
            workarounds = set(self.workarounds)
            try:
                await self._send(sent, completion, is_fresh_start=is_fresh_start)
                break
            except ProviderError as error:
                if STALE_THINKING_PATTERN.search(error.text) and not is_fresh_start:
                    is_fresh_start = True
                    continue
                failure = self._classify_error(error, sent)
                if failure.cause is Cause.BAD_CALL:
                    completion.calls.clear()
                    completion.add_unreadable_call(f"Your tool call was not run: {failure.detail[:500]}")
                    break
                is_worked_around = self._work_around(error, failure) - workarounds
                if not is_worked_around and not await self._leave_tool_out(error, failure, sent, probes):
                    raise failure from None
        reply = self._build_reply(sent, completion, probes)
        if window and reply.usage.input >= window - 1:  # Ollama has truncated the prompt silently.
            completion.restart()
            raise _overflow_failure(window, reply.usage)
        reply.echo = replace(reply.echo, is_fresh_start=is_fresh_start)
        return reply

    async def _send(self, prompt: Prompt, completion: Completion, *, is_fresh_start: bool = False) -> None:
        completion.restart()
        if logs.prompts.isEnabledFor(logging.DEBUG):
            session = logs.current_session.get()
            logs.prompts.debug("===== request to %s %s =====\n%s", self.endpoint.model, session, str(prompt))
        start = len(prompt.messages) if is_fresh_start else _last_fresh_start(prompt.messages)
        messages = self._without_unusable_fields(prompt.messages, start)
        if marks := self.marks:
            messages = cache_marks.with_cache_marks(messages, marks)
        watchdog = Watchdog(self.endpoint.timeout)
        try:
            async with asyncio.timeout(LONGEST_CALL_SECONDS), watchdog.timeout:
                await self.stream_into(completion, replace(prompt, messages=messages), watchdog)
        except TimeoutError:
            raise ModelFailure(Cause.TIMEOUT) from None

    def _without_unusable_fields(self, messages: Sequence[BaseMessage], start: int) -> list[BaseMessage]:
        """Strips private fields, such as signed reasoning, from other models' steps and those before `start`.

        Those steps also get tool call ids that every provider accepts.
        """
        ids: dict[str, str] = {}
        plain: list[BaseMessage] = []
        for position, message in enumerate(messages):
            if isinstance(message, ModelReply) and position >= start and self._is_own_echo(message.echo):
                ids = {}
            elif isinstance(message, AIMessage) and message.tool_calls:
                ids = {str(call["id"]): _call_id(f"{position} {call['id']}") for call in message.tool_calls}
                calls = [{**call, "id": ids[str(call["id"])]} for call in message.tool_calls]
                message = AIMessage(message.content, tool_calls=calls)
            elif isinstance(message, ToolMessage) and message.tool_call_id in ids:
                message = message.model_copy(update={"tool_call_id": ids[message.tool_call_id]})
            plain.append(message)
        return plain

    def _is_own_echo(self, echo: EchoedFields) -> bool:
        if echo.made_by:
            return echo.made_by == self.identity
        return self.endpoint.api == "chat" and not self.endpoint.is_fallback  # Old steps name no model.

    def _classify_error(self, error: ProviderError, prompt: Prompt) -> ModelFailure:
        failure = error.failure(
            self.endpoint.credentials, sent_tools=bool(prompt.tools), sent_images=bool(prompt.image_count)
        )
        failure.variables = self.endpoint.variables
        return failure

    def _work_around(self, error: ProviderError, failure: ModelFailure) -> set[str]:
        """Turns on, for all later requests too, the workarounds that match the error, and returns them."""
        if failure.cause not in (Cause.REJECTED, Cause.NO_TOOLS, Cause.NO_IMAGES):
            return set()
        asked = {
            name for name, words in self.WORKAROUNDS.items() if re.search(words, error.text, re.I | re.S)
        }
        for name in asked - self.workarounds:
            log.warning("%s refused a request, so from now on it is asked with %s", self.endpoint.model, name)
        self.workarounds |= asked
        return asked

    async def _leave_tool_out(
        self, error: ProviderError, failure: ModelFailure, prompt: Prompt, probes: list[Usage]
    ) -> bool:
        async def is_refused(tools: Sequence[Schema]) -> bool:
            probe, completion = Prompt([HumanMessage("Say OK.")], tools), Completion()
            try:
                await self._send(probe, completion)
            except ProviderError as refusal:
                if (failure := self._classify_error(refusal, probe)).is_unavailable:
                    raise failure from None
                return True
            probes.append(completion.usage)
            return False

        is_bad_schema = BAD_SCHEMA_PATTERN.search(error.text)
        may_be_a_tool = is_bad_schema or re.search("schema|grammar|function", error.text, re.I)
        if not (prompt.tools and failure.cause is Cause.REJECTED and may_be_a_tool):
            return False
        tool = tool_filter.tool_named_in(error.text, prompt.tools) if is_bad_schema else None
        if tool := tool or await tool_filter.find_refused_tool(prompt.tools, is_refused):
            self.tools.leave_out(tool, failure.detail)
        return bool(tool)

    def _build_reply(self, prompt: Prompt, completion: Completion, probes: list[Usage]) -> ModelReply:
        text = "".join(completion.pieces)
        if not completion.usage.input:
            written = count_tokens(text + "".join(call.arguments for call in completion.calls.values()))
            completion.usage = replace(
                completion.usage,
                input=prompt.estimated_tokens(),
                output=completion.usage.output or written,
                estimated=True,
            )
        name, served_by = self.endpoint.model, completion.usage.served_by
        total = sum(probes, completion.usage)
        completion.usage = replace(total, model=name, served_by="" if served_by == name else served_by)
        if completion.is_filtered:
            failure = ModelFailure(Cause.FILTERED)
            failure.usage = completion.usage
            raise failure
        # The model is corrected only once, since a server that cannot parse its tool calls never will.
        was_told = any(message.content == CALL_AS_TEXT_CORRECTION for message in prompt.messages)
        if prompt.tools and not completion.calls and not was_told and has_unparsed_call(text):
            completion.add_unreadable_call(CALL_AS_TEXT_CORRECTION)
        return completion.reply(self.identity, self.endpoint.credentials)

    @property
    def _llm_type(self) -> str:
        return self.endpoint.api

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        reply = await self.answer(Prompt(messages, kwargs.get("tools", ())))
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        raise NotImplementedError("The bot's models are async only.")


def _last_fresh_start(messages: Sequence[BaseMessage]) -> int:
    steps = [
        n for n, each in enumerate(messages) if isinstance(each, ModelReply) and each.echo.is_fresh_start
    ]
    return max(steps, default=0)


def _overflow_failure(window: int, usage: Usage | None = None) -> ModelFailure:
    failure = ModelFailure(Cause.OVERFLOW)
    failure.prompt_limit, failure.usage = window - min(4096, window // 4), usage
    return failure


def _call_id(seed: str) -> str:
    """Mistral takes exactly nine letters and digits."""
    return hashlib.sha256(seed.encode()).hexdigest()[:9]
