"""Anthropic's Messages API."""

import json
from dataclasses import replace
from typing import Any

from anthropic.types import RawContentBlockStartEvent
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from bots.models.apis.native import NativeModel
from bots.models.apis.text_runs import TextEvent, join_text_in_streams
from bots.models.base import LOOK_UP_ERRORS
from bots.models.cost import stated_cost
from bots.models.failures import Cause, ModelFailure
from bots.models.prompt import Prompt
from bots.models.streaming import Completion

# LangChain takes these parameters as its own arguments. The values are its names for them.
PARAM_NAMES = {
    **{
        name: name for name in ("max_tokens", "temperature", "top_p", "top_k", "thinking", "reasoning_effort")
    },
    "max_completion_tokens": "max_tokens",
    "stop": "stop_sequences",
}
# These kinds of delta carry a piece of text, in this field.
TEXT_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class Claude(NativeModel):
    def connect(self) -> BaseChatModel:
        fields, params = self.split_params(PARAM_NAMES)
        model = _ChatAnthropic(
            model=self.endpoint.model,
            base_url=self.endpoint.url,
            api_key=SecretStr(self.endpoint.token),
            default_headers=self.endpoint.headers,
            max_retries=0,
            stream_chunk_timeout=None,
            model_kwargs={"extra_body": params, "extra_query": self.endpoint.query},
            **fields,
        )
        join_text_in_streams(model._async_client, _read_text)
        return model

    def arguments(self, prompt: Prompt) -> dict[str, Any]:
        functions = [tool["function"] for tool in prompt.tools]
        tools = [
            {
                "name": each["name"],
                "description": each.get("description", ""),
                "input_schema": each["parameters"],
            }
            for each in functions
        ]
        return {"tools": tools} if tools else {}

    def read_finish(self, completion: Completion, metadata: dict[str, Any]) -> None:
        if not (reason := metadata.get("stop_reason")):
            raise ModelFailure(Cause.OUTAGE)
        completion.is_cut_off = reason in ("max_tokens", "model_context_window_exceeded")
        completion.is_filtered = reason == "refusal"
        counts = metadata.get("message_start", {}) | metadata.get("message_delta", {})
        read, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        whole = counts.get("input_tokens", 0) + read + written
        output = counts.get("output_tokens", 0)
        completion.usage = replace(
            completion.usage,
            input=whole,
            cache_read=read,
            cache_write=written,
            output=output,
            cost=stated_cost(counts),
        )

    async def listed_models(self) -> dict[str, int | None]:
        return {name: entry.get("max_input_tokens") for name, entry in (await self._fetch_models()).items()}

    async def shutdown_dates(self) -> dict[str, str]:
        entries = await self._fetch_models()
        return {name: str(day)[:10] for name in entries if (day := entries[name].get("retires_at"))}

    async def _fetch_models(self) -> dict[str, dict[str, Any]]:
        headers = {"x-api-key": self.endpoint.token, "anthropic-version": "2023-06-01"}
        try:
            listing = await self.look_up(f"{self.endpoint.url}/v1/models?limit=1000", headers)
            return {each["id"]: each for each in listing["data"]}
        except LOOK_UP_ERRORS:
            return {}


class _ChatAnthropic(ChatAnthropic):
    """Keeps a stream's first event, which LangChain drops, and hides a field on which LangChain raises."""

    def _make_message_chunk_from_anthropic_event(self, event: Any, **options: Any) -> Any:
        if event.type == "message_delta":
            event.context_management = None
        chunk, block_start = super()._make_message_chunk_from_anthropic_event(event, **options)
        if chunk and event.type == "message_start":  # This first event may hold the whole answer.
            for index, block in enumerate(event.message.content or ()):
                start = RawContentBlockStartEvent.construct(
                    type="content_block_start", index=index, content_block=block
                )
                if piece := super()._make_message_chunk_from_anthropic_event(start, **options)[0]:
                    chunk += piece
            if event.message.stop_reason:
                chunk.response_metadata["stop_reason"] = event.message.stop_reason
        if chunk and (usage := getattr(getattr(event, "message", event), "usage", None)):
            chunk.response_metadata[event.type] = usage.model_dump(exclude_none=True)
        return chunk, block_start


def _read_text(event: Any) -> TextEvent | None:
    def with_text(whole: str) -> Any:
        delta[TEXT_FIELDS[kind]] = whole
        return type(event)(event=event.event, data=json.dumps(fields))

    match event.event == "content_block_delta" and event.data and event.json():
        case {"delta": {"type": str(kind)} as delta} as fields if kind in TEXT_FIELDS:
            if isinstance(text := delta.get(TEXT_FIELDS[kind]), str):
                return TextEvent((fields.get("index"), kind), text, with_text, is_shown=kind == "text_delta")
    return None
