"""Reads a stream of chat completion chunks, allowing for the differences between servers."""

import json
from codecs import BOM_UTF8
from dataclasses import replace
from typing import Any

from bots.models.cost import stated_cost
from bots.models.errors import ProviderError
from bots.models.failures import Cause, ModelFailure
from bots.models.reply import Usage
from bots.models.streaming import Completion

REASONING_FIELDS = ("reasoning_content", "reasoning")
MAX_NON_EVENT_LINES = 1000
MAX_TOKENS = 10**9


class ChunkReader:
    def __init__(self, completion: Completion) -> None:
        self._completion = completion
        self._finish_reason = ""
        self._served_by = ""
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[dict[str, Any]] = []
        self._other_lines: list[bytes] = []  # These hold the body if the server does not stream.
        self._is_stream = False

    def read(self, lines: list[bytes]) -> bool:
        """Adds the lines to the completion, and returns whether the model wrote anything in them."""
        wrote = False
        if lines and not self._is_stream:  # A stream may open with a byte order mark.
            lines[0] = lines[0].removeprefix(BOM_UTF8)
        for line in lines:
            if not line.startswith(b"data:"):
                if line.strip() and line[:1] != b":" and len(self._other_lines) < MAX_NON_EVENT_LINES:
                    self._other_lines.append(line)
            elif (data := line[5:].strip()) == b"[DONE]":
                self._finish_reason = self._finish_reason or "stop"
            elif data:
                self._is_stream = True
                wrote |= self._add_chunk(json.loads(data.decode()))
        return wrote

    def finish(self) -> None:
        reason, completion = self._finish_reason, self._completion
        if not reason and self._other_lines and not self._is_stream:
            whole = json.loads(b"".join(self._other_lines))
            if whole.keys() & {"error", "code", "detail"} or whole.get("object") == "error":
                raise ProviderError(whole)
            raise ModelFailure(Cause.NO_STREAM if "choices" in whole else Cause.UNREADABLE)
        if reason in ("", "error", "network_error", "insufficient_system_resource"):
            raise ModelFailure(Cause.OUTAGE)
        if reason == "model_context_window_exceeded" and not any(completion.pieces):
            raise ModelFailure(Cause.OVERFLOW)
        if "MALFORMED_FUNCTION_CALL" in reason.upper():
            completion.add_unreadable_call()
        completion.is_cut_off = reason in ("length", "model_length", "model_context_window_exceeded")
        completion.is_filtered = reason.startswith("content_filter") or reason == "sensitive"
        completion.usage = replace(completion.usage, served_by=_text(self._served_by))
        completion.private = {name: "".join(pieces) for name, pieces in self._reasoning.items()}
        if self._details:
            completion.private["reasoning_details"] = self._details

    def _add_chunk(self, chunk: dict[str, Any]) -> bool:
        choice = (chunk.get("choices") or [{}])[0]
        if error := chunk.get("error") or choice.get("error") or (chunk.get("object") == "error" and chunk):
            raise ProviderError(error)
        if counts := chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or choice.get("usage"):
            self._completion.usage = _parse_usage(counts)
        self._served_by = chunk.get("model") or self._served_by
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        wrote = False
        for name, value in (choice.get("delta") or {}).items():
            if name in REASONING_FIELDS and isinstance(value, str):
                self._reasoning.setdefault(name, []).append(value)  # DeepSeek wants even an empty one back.
            if not value or name == "role":
                continue
            wrote = True
            if name in ("content", "refusal"):
                self._add_text(value)
            elif name == "tool_calls":
                self._add_calls(value)
            elif name == "reasoning_details":
                self._add_reasoning_details(value)
        return wrote

    def _add_text(self, content: str | list[dict[str, Any]]) -> None:
        if isinstance(content, str):
            self._completion.pieces.append(content)
        else:  # Mistral sends a list of parts, some of which are its reasoning.
            self._completion.pieces += [_text(each["text"]) for each in content if each.get("type") == "text"]

    def _add_calls(self, pieces: list[dict[str, Any]]) -> None:
        for piece in pieces:
            function = piece.get("function") or {}
            call_id, name = _text(piece.get("id")), _text(function.get("name"))
            call = self._completion.add_call(piece.get("index"), call_id, name, function.get("arguments"))
            call.extra_content = piece.get("extra_content") or call.extra_content

    def _add_reasoning_details(self, pieces: list[dict[str, Any]]) -> None:
        """Joins the pieces of a reasoning block, which OpenRouter wants back whole. The signature ends it."""
        for piece in pieces:
            text = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
            last = self._details[-1] if self._details else {}
            is_same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
            if text and is_same and not last.get("signature"):
                joined = (last.get(text) or "") + (piece.get(text) or "")
                last |= {name: value for name, value in piece.items() if value} | {text: joined}
            else:
                self._details.append(piece)


def _text(value: object) -> str:
    """A field that should be text. Some servers number their calls, and JSON can hold half a character."""
    return "" if value is None else str(value).encode(errors="replace").decode()


def _count(*values: object) -> int:
    """The first value that is a number of tokens. Any other would break the budget and the allowances."""
    return next((int(each) for each in values if isinstance(each, int | float) and 0 < each < MAX_TOKENS), 0)


def _parse_usage(counts: dict[str, Any]) -> Usage:
    cache = counts.get("prompt_tokens_details") or {}
    read, written = _count(counts.get("prompt_tokens")), _count(counts.get("completion_tokens"))
    # xAI and Gemini count reasoning only in the total.
    unlisted = max(_count(counts.get("total_tokens")) - read - written, 0) if read else 0
    return Usage(
        input=read,
        cache_read=_count(
            cache.get("cached_tokens"), counts.get("prompt_cache_hit_tokens"), counts.get("cached_tokens")
        ),
        cache_write=_count(cache.get("cache_write_tokens"), counts.get("cache_creation_input_tokens")),
        output=written + unlisted,
        cost=stated_cost(counts),
    )
