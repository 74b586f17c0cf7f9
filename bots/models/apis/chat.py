"""Chat completions, as OpenAI-compatible servers speak them.

It reads the raw stream itself. OpenAI's SDK takes a second to import, and with LangChain's class it builds
several objects for each chunk, which would be most of a turn's CPU.
"""

import json
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

import aiohttp
import httpx2
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from bots.models import cache_marks
from bots.models.apis.chat_client import ChatClient
from bots.models.apis.chat_reader import ChunkReader
from bots.models.base import LOOK_UP_ERRORS, ChatModel
from bots.models.cache_marks import CacheMark
from bots.models.errors import ProviderError
from bots.models.failures import Cause, ModelFailure
from bots.models.prompt import Prompt, role_of
from bots.models.reply import ModelReply
from bots.models.streaming import Completion, Watchdog

# vLLM, OpenRouter, Together, Groq and Mistral list a model's context window under one of these names.
WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
OMIT_STREAM_OPTIONS = "no stream_options"
RENAME_MAX_TOKENS = "max_completion_tokens for max_tokens"
TURN_REASONING_OFF = "reasoning off (BOT_MODEL_API=responses keeps it on)"
ALWAYS_SEND_REASONING = "reasoning_content on every answer"
OMIT_ECHO = "no reasoning sent back"
FILL_IN_SIGNATURES = "a stand-in for missing signatures"


class ChatCompletions(ChatModel):
    WORKAROUNDS: ClassVar[dict[str, str]] = ChatModel.WORKAROUNDS | {
        OMIT_STREAM_OPTIONS: r"stream_options",
        RENAME_MAX_TOKENS: r"max_tokens.*use .?max_completion_tokens",
        TURN_REASONING_OFF: r"/responses.*reasoning_effort to .?none",
        ALWAYS_SEND_REASONING: r"reasoning_content.*(passed back|is missing)|missing .?reasoning_content",
        OMIT_ECHO: r"reasoning(_content|_details)?\W+(is |msg\W+)?(unsupported|not permitted|extra inputs)",
        FILL_IN_SIGNATURES: r"missing a .?thought_signature",
    }

    @cached_property
    def headers(self) -> httpx2.Headers:
        headers = httpx2.Headers(
            {"Authorization": f"Bearer {self.endpoint.token}", "Content-Type": "application/json"}
        )
        headers.update(self.endpoint.headers)
        return headers

    @cached_property
    def client(self) -> ChatClient:
        url = httpx2.URL(f"{self.endpoint.url}/chat/completions", params=self.endpoint.query or None)
        return ChatClient(url, self.headers)

    async def stream_into(self, completion: Completion, prompt: Prompt, watchdog: Watchdog) -> None:
        reader = ChunkReader(completion)
        body = json.dumps(self._request_body(prompt), ensure_ascii=False, separators=(",", ":")).encode(
            "utf-8", "replace"
        )
        try:
            async with self.client.post(body) as response:
                if response.status >= 400:
                    text = await response.text("utf-8", errors="replace")
                    raise ProviderError(text, response.status, response.headers)
                async for lines in _line_batches(response.content.iter_any()):
                    if reader.read(lines):
                        watchdog.feed()
            reader.finish()
        except aiohttp.ClientError:
            raise ModelFailure(Cause.OUTAGE) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ModelFailure(Cause.UNREADABLE) from None

    def _request_body(self, prompt: Prompt) -> dict[str, Any]:
        messages = [self._to_wire(message) for message in prompt.messages]
        body = {"model": self.endpoint.model, "messages": messages, "stream": True}
        if self.marks is CacheMark.OPENAI:
            body |= cache_marks.openai_options(prompt.messages, prompt.conversation)
        body |= self.endpoint.params
        if prompt.tools:
            body["tools"] = prompt.tools
        else:
            body = {name: body[name] for name in body if name not in ("tool_choice", "parallel_tool_calls")}
        if OMIT_STREAM_OPTIONS not in self.workarounds:
            body["stream_options"] = {"include_usage": True}
        if RENAME_MAX_TOKENS in self.workarounds and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        if prompt.tools and TURN_REASONING_OFF in self.workarounds:
            body["reasoning_effort"] = "none"
        return body

    def _to_wire(self, message: BaseMessage) -> dict[str, Any]:
        wire: dict[str, Any] = {"role": role_of(message), "content": message.content}
        if isinstance(message, ToolMessage):
            wire["tool_call_id"] = message.tool_call_id
        if not isinstance(message, AIMessage):
            return wire
        private = dict(message.echo.fields) if isinstance(message, ModelReply) else {}
        signatures = private.pop("extra_content", {})
        if message.tool_calls:
            wire["tool_calls"] = [
                {
                    "id": call["id"],
                    "type": "function",
                    "function": {
                        "name": call["name"],
                        "arguments": json.dumps(call["args"], ensure_ascii=False),
                    },
                    **({"extra_content": signatures[call["id"]]} if call["id"] in signatures else {}),
                }
                for call in message.tool_calls
            ]
            if self._wants_signatures:
                wire["tool_calls"][0].setdefault("extra_content", PLACEHOLDER_SIGNATURE)
            if self.endpoint.model.startswith("deepseek-v"):
                private.setdefault("reasoning_content", "")
        if ALWAYS_SEND_REASONING in self.workarounds:
            # The server refuses an empty text here.
            private["reasoning_content"] = private.get("reasoning_content") or " "
        return wire if OMIT_ECHO in self.workarounds else wire | private

    @property
    def _wants_signatures(self) -> bool:
        name = self.endpoint.model.removeprefix("models/")
        return name.startswith("gemini-3") or FILL_IN_SIGNATURES in self.workarounds

    async def listed_models(self) -> dict[str, int | None]:
        return {name: _window_in(entry) for name, entry in (await self._fetch_models()).items()}

    async def shutdown_dates(self) -> dict[str, str]:
        entries = await self._fetch_models()
        return {name: str(day)[:10] for name in entries if (day := entries[name].get("shutdown_date"))}

    async def window(self) -> int | None:
        entries, name = await self._fetch_models(), self.endpoint.model
        # llama.cpp answers to any name with its one model.
        any_name = (each for each in entries.values() if each.get("owned_by") == "llamacpp")
        entry = entries.get(name) or entries.get(f"{name}:latest") or next(any_name, {})
        root = self.endpoint.url.removesuffix("/v1")
        # llama.cpp lists the window that a model was trained for. Only /props gives the one that is in use.
        with suppress(*LOOK_UP_ERRORS):
            if entry.get("owned_by") == "llamacpp":
                return int((await self._get_json(f"{root}/props"))["default_generation_settings"]["n_ctx"])
        return _window_in(entry)

    async def _fetch_models(self) -> dict[str, dict[str, Any]]:
        try:
            listing = await self._get_json(f"{self.endpoint.url}/models")
            return {each["id"]: each for each in (listing if isinstance(listing, list) else listing["data"])}
        except LOOK_UP_ERRORS:
            return {}

    async def _get_json(self, url: str) -> Any:
        return await self.look_up(url, {"Authorization": self.headers["Authorization"]})


def _window_in(entry: dict[str, Any]) -> int | None:
    return next((entry[name] for name in WINDOW_FIELDS if isinstance(entry.get(name), int)), None)


async def _line_batches(stream: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    # The stream is split as bytes, because decoded text could also break at a U+2028 inside the JSON.
    rest = b""
    async for block in stream:
        *lines, rest = (rest + block).replace(b"\r", b"\n").split(b"\n")
        yield lines
    if not rest.startswith(b"data:") or rest.rstrip().endswith((b"}", b"[DONE]")):
        yield [rest]
