"""Anthropic's Messages API."""

import json
import re
from dataclasses import replace

from aiohttp import web

from tests.doubles.model import Request
from tests.doubles.model_native import NativeDouble, Writer, chat_body, chat_call, chat_image, pieces

PARAMETERS = {
    *("model", "messages", "max_tokens", "system", "stream", "tools", "tool_choice", "thinking", "metadata"),
    *("temperature", "top_p", "top_k", "stop_sequences", "output_config", "service_tier", "cache_control"),
}
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
}
STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
BOUND = (
    "messages.{position}.content.0: Invalid `signature` in `thinking` block. The block is bound to a"
    " different conversation. Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior`"
    ' to "drop_block".'
)


class AnthropicWriter(Writer):
    index, kind = -1, None

    def __init__(self, double, request, reply):
        super().__init__(double, request, reply)
        self.prefixes, self.prefix = double.prefixes, _prefix(request.raw, len(request.raw["messages"]))
        self.optional_fields = double.optional_fields

    def _open(self, **block):
        yield from self._close()
        self.index, self.kind = self.index + 1, block["type"]
        yield {"type": "content_block_start", "index": self.index, "content_block": block}

    def _close(self):
        return [{"type": "content_block_stop", "index": self.index}] if self.kind else []

    def _delta(self, kind, **fields):
        return {
            "type": "content_block_delta",
            "index": self.index,
            "delta": {"type": f"{kind}_delta", **fields},
        }

    def start(self):
        usage = {
            "input_tokens": self.read - self.cached,
            "cache_read_input_tokens": self.cached,
            "output_tokens": 1,
        }
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": self.model, "content": []}
        yield {"type": "message_start", "message": message | {"usage": usage}}

    def keep_alive(self):
        yield {"type": "ping"}

    def text(self, text):
        if self.kind != "text":
            yield from self._open(type="text", text="")
        yield self._delta("text", text=text)

    def call(self, call_id, call, thought):
        if thought:
            self.prefixes[thought] = self.prefix
            yield from self._open(type="thinking", thinking="", signature="")
            yield self._delta("thinking", thinking="Let me see.")
            yield self._delta("signature", signature=thought)
        yield from self._open(type="tool_use", id=call_id, name=call.name, input={})
        yield from (self._delta("input_json", partial_json=piece) for piece in pieces(call.arguments))

    def end(self):
        yield from self._close()
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": STOP_REASONS[self.finish_reason], "stop_sequence": None},
            "usage": {
                "output_tokens": self.written,
                "output_tokens_details": {"thinking_tokens": self.reasoning},
                **self.cost,
            },
            **self.optional_fields,
        }
        yield {"type": "message_stop"}


class AnthropicDouble(NativeDouble):
    ROUTE = "/v1/messages"
    Writer = AnthropicWriter

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.prefixes = {}  # by signature: all that came before that thinking, which must not change
        self.optional_fields = {"context_management": {"applied_edits": []}}  # of a stream's last delta

    @property
    def env(self):
        api = {"BOT_MODEL_API": "anthropic", "ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": self.key}
        return api | {"BOT_MODEL": self.model}

    def _key_in(self, http):
        key = http.headers.get("x-api-key") or super()._key_in(http)
        return key if http.headers.get("anthropic-version") else None

    def _worded(self, failure):
        is_overflow = failure.code == "context_length_exceeded"
        message = "prompt is too long: 213462 tokens > 200000 maximum" if is_overflow else failure.message
        error = {"type": ERROR_TYPES.get(failure.status, "api_error"), "message": message}
        return replace(failure, body=failure.body or {"type": "error", "error": error})

    async def _list_models(self, http):
        if failure := self._check_access(http, self.model):
            return self._refuse(failure)
        ends = {name: f"{day}T00:00:00Z" for name, day in self.shutdown_dates.items()}
        window = {"max_input_tokens": self.listed_window}
        models = [{"id": name, "retires_at": ends.get(name), **window} for name in self.models]
        return web.json_response({"data": models})

    def _read(self, http, body):
        messages = [{"role": "system", "content": body["system"]}] if "system" in body else []
        for message in body["messages"]:
            blocks = _blocks(message["content"])
            results = [each for each in blocks if each["type"] == "tool_result"]
            calls = [chat_call(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
            messages += [
                {"role": "tool", "tool_call_id": each["tool_use_id"], "content": _result_parts(each)}
                for each in results
            ]
            if not results:
                messages.append({"role": message["role"], "content": _parts(blocks), "tool_calls": calls})
        functions = [
            {"name": each["name"], "parameters": each["input_schema"]} for each in body.get("tools", ())
        ]
        return Request(chat_body(body["model"], messages, functions), body)

    def _own_problems(self, request):
        body = request.raw
        for name in body.keys() - PARAMETERS:
            yield f"{name}: Extra inputs are not permitted"
        if "max_tokens" not in body:
            yield "max_tokens: Field required"
        if json.dumps(body).count('"cache_control"') > 4:
            yield "A maximum of 4 blocks with cache_control may be provided."
        for position, tool in enumerate(body.get("tools", ())):
            if not all(
                re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name)
                for name in tool["input_schema"].get("properties", ())
            ):
                yield f"tools.{position}.custom.input_schema.properties: Keys should match the pattern"
        for position, message in enumerate(body["messages"]):
            blocks = _blocks(message["content"])
            signatures = [each["signature"] for each in blocks if each["type"] == "thinking"]
            if not set(signatures) <= set(self.thoughts.values()):
                yield "Invalid `signature` in `thinking` block"
            if any(self.prefixes.get(each) != _prefix(body, position) for each in signatures):
                yield BOUND.format(position=position)
            for block in blocks:
                if block["type"] == "text" and not block["text"].strip():
                    yield "messages: text content blocks must contain non-whitespace text"
                if "index" in block or "partial_json" in block:
                    yield "messages.content: Extra inputs are not permitted"
                if block["type"] == "tool_use" and not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
                    yield "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
                if block.get("id") in self.thoughts and self.thoughts[block["id"]] not in signatures:
                    yield "Expected `thinking` or `redacted_thinking`, but found `tool_use`."


def _prefix(body, position):
    """What thinking at this position is bound to. Cache marks may move."""

    def plain(value):
        if isinstance(value, list):
            return [plain(each) for each in value]
        if not isinstance(value, dict):
            return value
        return {
            name: plain(_blocks(each) if name in ("content", "system") else each)
            for name, each in value.items()
            if name != "cache_control"
        }

    before = {"system": body.get("system"), "tools": body.get("tools"), "said": body["messages"][:position]}
    return plain(before)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _result_parts(result):
    *parts, last = _parts(result["content"])
    return [*parts, last | {name: result[name] for name in result.keys() & {"cache_control"}}]


def _parts(content):
    return [
        each
        if each["type"] == "text"
        else chat_image("data:{media_type};base64,{data}".format(**each["source"]))
        for each in _blocks(content)
        if each["type"] in ("text", "image")
    ]
