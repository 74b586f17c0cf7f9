"""The base class for the APIs that are called through LangChain: Anthropic, Gemini and OpenAI Responses."""

import asyncio
import json
import logging
from abc import abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import httpx2
from langchain_core.exceptions import ModelConnectionError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks, add_usage
from pydantic import ValidationError

from bots.models.apis.text_runs import current_call
from bots.models.base import ChatModel
from bots.models.endpoint import CHAT_ONLY_PARAMS
from bots.models.errors import ProviderError
from bots.models.failures import Cause, ModelFailure
from bots.models.prompt import Prompt
from bots.models.reply import ModelReply, Usage
from bots.models.streaming import Completion, Watchdog
from memory.secrets import REDACTED

log = logging.getLogger(__name__)

PARSING_ERRORS = (json.JSONDecodeError, ValidationError, LookupError, TypeError, AttributeError)


class NativeModel(ChatModel):
    @abstractmethod
    def connect(self) -> BaseChatModel:
        """Builds LangChain's model, with its own retries and timeout turned off."""

    @abstractmethod
    def arguments(self, prompt: Prompt) -> dict[str, Any]:
        """Returns the keyword arguments for LangChain's call, such as the tools."""

    @abstractmethod
    def read_finish(self, completion: Completion, metadata: dict[str, Any]) -> None:
        """Records why the answer ended. Raises `ModelFailure` if the stream broke off before the end."""

    def read_text(self, completion: Completion, chunks: list[AIMessageChunk]) -> None:
        """Lets an API pick the answer's text, if that is not simply everything that was streamed."""

    def as_sent(self, message: BaseMessage) -> BaseMessage:
        """Sends the model's message back as it came, since a rebuilt one would lose its signatures."""
        if not isinstance(message, ModelReply):
            return message
        original = message.echo.fields.get("message")
        is_redacted = REDACTED in json.dumps(original, ensure_ascii=False)  # Redaction voids a signature.
        if not original or is_redacted:
            return AIMessage(message.content, tool_calls=message.tool_calls)
        return AIMessage(
            **original | {"content": _with_calls(original["content"], message)}, tool_calls=message.tool_calls
        )

    @cached_property
    def client(self) -> BaseChatModel:
        try:
            return self.connect()
        except ValueError as error:
            raise ProviderError(
                f"BOT_MODEL_PARAMS does not suit this API: {_error_text(error)}", 400
            ) from None

    @property
    def is_deprecated(self) -> bool:
        return (self.client.profile or {}).get("status") == "deprecated"

    async def window(self) -> int | None:
        try:
            profile = self.client.profile or {}
        except ProviderError:
            return None
        return profile.get("max_input_tokens") or await super().window()

    async def stream_into(self, completion: Completion, prompt: Prompt, watchdog: Watchdog) -> None:
        chunks: list[AIMessageChunk] = []
        metadata: dict[str, Any] = {}
        # Building the client takes up to a second, so it is done in a thread the first time.
        client = self.client if "client" in vars(self) else await asyncio.to_thread(lambda: self.client)
        current_call.set((completion, watchdog))
        # `astream` would wrap this in callbacks and merge all chunks for them. The bot has no callbacks.
        stream = client._astream([*map(self.as_sent, prompt.messages)], **self.arguments(prompt))
        try:
            async with aclosing(cast(AsyncGenerator[object], stream)):
                async for generation in stream:
                    chunks.append(chunk := cast(AIMessageChunk, generation.message))
                    metadata |= (generation.generation_info or {}) | chunk.response_metadata
                    if chunk.content or chunk.tool_call_chunks:
                        watchdog.feed()
                        _add_chunk(chunk, completion)
        except Exception as error:
            if type(error) in (ValueError, TypeError, ValidationError) and not chunks:
                raise ProviderError(_error_text(error), 400) from None
            raise _as_provider_error(error) from None
        if not chunks:  # The server sent a web page, or another API's stream.
            raise ModelFailure(Cause.UNREADABLE)
        completion.usage = replace(_total_usage(chunks), served_by=metadata.get("model_name") or "")
        self.read_finish(completion, metadata)
        self.read_text(completion, chunks)
        if completion.calls:
            completion.private = {"message": self.private_parts(add_ai_message_chunks(*chunks))}

    def private_parts(self, whole: AIMessageChunk) -> dict[str, Any]:
        """Returns the blocks to send back later. Tool calls keep only their ids, as the step has the rest."""
        blocks = [
            {name: each[name] for name in ("type", "id", "call_id") if name in each}
            if _is_tool_call(each)
            else each
            for each in blocks_in(whole.content)
        ]
        provider = whole.response_metadata.get("model_provider")
        return {"content": blocks, "response_metadata": {"model_provider": provider}}

    def split_params(self, fields: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Splits BOT_MODEL_PARAMS into LangChain's arguments, named in `fields`, and extras for the body."""
        params = dict(self.endpoint.params)
        if isinstance(params.get("stop"), str):
            params["stop"] = [params["stop"]]
        arguments = {fields[name]: params.pop(name) for name in fields if name in params}
        for name in params.keys() & {*CHAT_ONLY_PARAMS, "parallel_tool_calls", "stream_options"}:
            log.warning(
                "BOT_MODEL_PARAMS: %s is left out, since the %s API has none", name, self.endpoint.api
            )
            del params[name]
        return arguments, params


def blocks_in(content: str | list[Any]) -> list[dict[str, Any]]:
    parts = [content] if isinstance(content, str) else content
    return [{"type": "text", "text": each} if isinstance(each, str) else each for each in parts if each]


def _is_tool_call(block: dict[str, Any]) -> bool:
    return block["type"] in ("tool_use", "function_call")


def _with_calls(blocks: list[dict[str, Any]], step: AIMessage) -> list[dict[str, Any]]:
    """Fills each tool call's block with the validated name and arguments from the step."""
    calls = {call["id"]: call for call in step.tool_calls}
    filled = []
    for block in blocks:
        if not _is_tool_call(block):
            filled.append(block)
        elif call := calls.pop(block.get("call_id", block.get("id")), None):
            arguments = (
                {"arguments": json.dumps(call["args"])} if "call_id" in block else {"input": call["args"]}
            )
            filled.append({**block, "name": call["name"], **arguments})
    return filled


def _add_chunk(chunk: AIMessageChunk, completion: Completion) -> None:
    for block in blocks_in(chunk.content):
        if block.get("phase"):  # A new message begins, and the draft shows only that one.
            completion.pieces.clear()
        if block["type"] in ("text", "refusal"):
            completion.pieces.append(block.get(block["type"]) or "")
    for piece in chunk.tool_call_chunks:
        completion.add_call(piece["index"], piece["id"], piece["name"], piece["args"])


def _total_usage(chunks: list[AIMessageChunk]) -> Usage:
    total = add_usage(None, None)
    for chunk in chunks:
        if chunk.usage_metadata:
            total = add_usage(total, chunk.usage_metadata)
    details: dict[str, Any] = {**total.get("input_token_details", {})}

    def count(kind: str) -> int:
        return sum(details[name] for name in details if name.endswith(kind))  # LangChain may prefix the tier.

    return Usage(
        input=total["input_tokens"],
        cache_read=count("cache_read"),
        cache_write=count("cache_creation"),
        output=total["output_tokens"],
    )


def _as_provider_error(error: Exception) -> Exception:
    """Finds the provider's error inside the SDK's and LangChain's exceptions, and returns it as ours."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, httpx2.HTTPError | ModelConnectionError):
            return ModelFailure(Cause.OUTAGE)
        if isinstance(cause, PARSING_ERRORS):
            return ModelFailure(Cause.UNREADABLE)
        if body := getattr(cause, "body", None) or getattr(cause, "details", None):
            break
        cause = cause.__cause__
    else:
        cause, body = error, str(error)
    response = getattr(cause, "response", None)
    status = getattr(response, "status_code", 0)
    return ProviderError(body, status if status >= 400 else 0, getattr(response, "headers", None))


def _error_text(error: Exception) -> str:
    """Describes a validation error without the rejected values, since one of them may be the API key."""
    problems = error.errors() if isinstance(error, ValidationError) else []
    return "; ".join(f"{'.'.join(map(str, each['loc']))} {each['msg']}" for each in problems) or str(error)
