"""ChatOpenAI, reading the raw stream into one message.

The stock class builds several objects for each chunk, which is most of a turn's CPU. It also repairs
broken tool arguments, and then runs the tool with them.
"""

import asyncio
import json
import logging
import secrets
from collections.abc import AsyncIterator
from typing import Any

import httpx2
import openai
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import Field, TypeAdapter

from bots import logs
from bots.chat.cleaning import clean
from bots.models import failures
from bots.models.failures import Cause, ModelFailure
from bots.models.reasoning import without_reasoning
from bots.models.reply import Echo, FinishReason, ModelReply, Usage
from bots.models.tool_names import valid_name
from memory.tokens import count_tokens

LONGEST_CALL_SECONDS = 1800  # keep-alive lines and endless answers never trip the read timeout
MAX_CALLS = 20  # in one step
ARGUMENTS = TypeAdapter(dict[str, Any])


class Completion:
    """One answer as it streams in."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.reasoning: list[str] = []
        self.calls: dict[object, dict[str, Any]] = {}
        self.finish_reason = ""
        self.usage: dict[str, Any] = {}

    def add(self, chunk: dict[str, Any]) -> None:
        self.usage = chunk.get("usage") or self.usage
        for choice in (chunk.get("choices") or ())[:1]:
            delta = choice.get("delta") or {}
            content = delta.get("content") or delta.get("refusal") or []
            if isinstance(content, str):
                self.pieces.append(content)
            else:  # Mistral sends parts, its thinking among them
                self.pieces += [part["text"] for part in content if part.get("type") == "text"]
            if reasoning := delta.get("reasoning_content"):
                self.reasoning.append(reasoning)
            for piece in delta.get("tool_calls") or ():
                self._add_call(piece)
            self.finish_reason = choice.get("finish_reason") or self.finish_reason

    def _add_call(self, piece: dict[str, Any]) -> None:
        index, function = piece.get("index"), piece.get("function") or {}
        earlier = self.calls.get(index)
        if earlier and function.get("name") and piece.get("id") not in (None, "", earlier["id"]):
            # Some servers give every call the same index, or none.
            self.calls[object()] = self.calls.pop(index)
        call = self.calls.setdefault(index, {"id": "", "name": "", "arguments": ""})
        call["id"] = call["id"] or piece.get("id") or ""
        call["name"] = call["name"] or function.get("name") or ""
        call["extra_content"] = piece.get("extra_content") or call.get("extra_content")
        arguments = function.get("arguments") or ""
        call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def message(self, model: str, credentials: list[str]) -> ModelReply:
        """A call that must not run gets no arguments, and a reason in `malformed`."""
        calls: dict[str, dict[str, Any]] = {}
        malformed = {}
        # Within a turn, DeepSeek and Kimi want their reasoning back, and Gemini each call's signature.
        echoed: dict[str, Any] = {}
        if self.calls and self.reasoning:
            echoed["reasoning_content"] = clean("".join(self.reasoning), credentials)
        for call in list(self.calls.values())[:MAX_CALLS]:
            call_id = call["id"] if call["id"] and call["id"] not in calls else secrets.token_hex(5)[:9]
            arguments = None if self.finish_reason == "length" else _parse(call["arguments"])
            if arguments is None:
                malformed[call_id] = "The arguments were cut off or not a JSON object. Call the tool again."
            # An invented name goes back to the server with the error, and must be one that it accepts.
            name = valid_name(call["name"])
            calls[call_id] = {"id": call_id, "name": name or "_", "args": arguments or {}}
            if call["extra_content"]:
                echoed.setdefault("extra_content", {})[call_id] = call["extra_content"]
        finish: FinishReason = (
            "length" if self.finish_reason == "length" else "tool_calls" if calls else "stop"
        )
        return ModelReply(
            clean(without_reasoning("".join(self.pieces)), credentials),
            tool_calls=list(calls.values()),
            additional_kwargs=echoed,
            response_metadata={"finish_reason": finish, "malformed": malformed},
            finish_reason=finish,
            malformed=malformed,
            echo=Echo(model, echoed),
            usage=_usage(model, self.usage),
        )


def _usage(model: str, counts: dict[str, Any]) -> Usage:
    cache = counts.get("prompt_tokens_details") or {}
    read, written = counts.get("prompt_tokens") or 0, counts.get("completion_tokens") or 0
    # xAI and Gemini count reasoning only in the total.
    unlisted = max((counts.get("total_tokens") or 0) - read - written, 0)
    return Usage(
        model,
        input=read,
        cache_read=cache.get("cached_tokens") or counts.get("prompt_cache_hit_tokens") or 0,
        cache_write=cache.get("cache_write_tokens") or 0,
        output=written + unlisted,
        reasoning=(counts.get("completion_tokens_details") or {}).get("reasoning_tokens") or unlisted,
    )


def _parse(arguments: str) -> dict[str, Any] | None:
    try:
        return ARGUMENTS.validate_json(arguments.strip() or "{}")
    except ValueError:
        return None


class StreamingChat(ChatOpenAI):
    credentials: list[str] = Field(default=[], repr=False, exclude=True)

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        completion: Completion = kwargs.get("completion") or Completion()
        body = {"messages": [_to_wire(message) for message in messages], **(self.extra_body or {})}
        if kwargs.get("tools"):
            body["tools"] = kwargs["tools"]
        if self.stream_usage:
            body["stream_options"] = {"include_usage": True}
        if logs.prompts.isEnabledFor(logging.DEBUG):
            logs.prompts.debug(_sections(self.model_name, body))
        try:
            async with asyncio.timeout(LONGEST_CALL_SECONDS):
                await self._read(body, completion)
        except openai.APIStatusError as error:
            raise failures.from_response(error, self.credentials) from None
        except (openai.APITimeoutError, httpx2.TimeoutException, TimeoutError):
            raise ModelFailure(Cause.TIMEOUT) from None
        except (openai.APIConnectionError, httpx2.HTTPError, ValueError, AttributeError):
            raise ModelFailure(Cause.OUTAGE) from None
        if completion.finish_reason == "content_filter":
            raise ModelFailure(Cause.FILTERED)
        reply = completion.message(self.model_name, self.credentials)
        if not reply.usage.input:
            read = count_tokens(json.dumps([body["messages"], body.get("tools")], ensure_ascii=False))
            written = count_tokens(f"{reply.text}{reply.tool_calls or ''}")
            reply.usage = Usage(self.model_name, input=read, output=written, estimated=True)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _read(self, body: dict[str, Any], completion: Completion) -> None:
        # As extra_body, the messages skip the SDK's slow walk over every field.
        async with self.root_async_client.chat.completions.with_streaming_response.create(
            model=self.model_name, messages=[], stream=True, extra_body=body
        ) as response:
            async for data in _events(response.iter_bytes()):
                if data == b"[DONE]":
                    completion.finish_reason = completion.finish_reason or "stop"
                elif error := (chunk := json.loads(data)).get("error"):
                    raise failures.from_body(error, 0, self.credentials)
                else:
                    completion.add(chunk)
        if completion.finish_reason in ("", "error"):
            raise ModelFailure(Cause.OUTAGE)


async def _events(stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    # Split as bytes: decoded text would also break at U+2028, which JSON leaves unescaped.
    rest = b""
    async for block in stream:
        *lines, rest = (rest + block).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and (data := line[5:].strip()):
                yield data
    if rest.startswith(b"data:"):
        yield rest[5:].strip()


def _to_wire(message: BaseMessage) -> dict[str, Any]:
    if isinstance(message, SystemMessage | HumanMessage):
        return {"role": "system" if message.type == "system" else "user", "content": message.content}
    if isinstance(message, ToolMessage):
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.content}
    assert isinstance(message, AIMessage)
    echoed = dict(message.additional_kwargs)
    extras = echoed.pop("extra_content", {})
    calls = [
        {
            **({"extra_content": extras[call["id"]]} if call["id"] in extras else {}),
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": json.dumps(call["args"], ensure_ascii=False)},
        }
        for call in message.tool_calls
    ]
    return {
        "role": "assistant",
        "content": message.content,
        **echoed,
        **({"tool_calls": calls} if calls else {}),
    }


def _sections(model: str, body: dict[str, Any]) -> str:
    """A request, for --debug-prompts."""
    messages = body["messages"]
    user = max(position for position, message in enumerate(messages) if message["role"] == "user")
    sections = {
        "system": messages[:1],
        "history": messages[1:user],
        "user": [messages[user]],
        "scratchpad": messages[user + 1 :],
    }
    lines = [f"===== request to {model} {logs.current_session.get()} ====="]
    for title, section in sections.items():
        lines.append(f"--- {title} ---")
        for message in section:
            lines.append(f"[{message['role']}] {message['content']}")
            lines += [
                f"[call] {json.dumps(call, ensure_ascii=False)}" for call in message.get("tool_calls", ())
            ]
    lines += ["--- tools ---", *(json.dumps(tool, ensure_ascii=False) for tool in body.get("tools", ()))]
    return "\n".join(lines)
