"""Google's Gemini API."""

import json
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any

from google.genai import Client, types
from google.genai.models import AsyncModels
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage, ToolMessage
from langchain_google_genai import ChatGoogleGenerativeAI

from bots.models.apis.gemini_calls import with_whole_calls
from bots.models.apis.native import NativeModel
from bots.models.apis.text_runs import TextEvent, with_text_joined
from bots.models.base import LOOK_UP_ERRORS
from bots.models.failures import Cause, ModelFailure
from bots.models.prompt import Prompt
from bots.models.streaming import Completion

# LangChain takes these parameters as its own arguments. The values are its names for them.
PARAM_NAMES = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "stop", "frequency_penalty")},
    **{name: name for name in ("presence_penalty", "reasoning_effort", "thinking_level", "thinking_budget")},
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "max_output_tokens"),
}
BAD_CALL_REASONS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")


class Gemini(NativeModel):
    @cached_property
    def params(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.split_params(PARAM_NAMES)

    def connect(self) -> BaseChatModel:
        fields, _ = self.params
        model = ChatGoogleGenerativeAI(
            model=self.endpoint.model,
            api_key=self.endpoint.token,
            vertexai=False,
            use_interactions_api=False,
            max_retries=1,  # LangChain counts the first try, so this means no retry.
            **fields,
        )
        # The SDK gets our HTTP client. By default it uses aiohttp, whose errors and retries differ.
        options = types.HttpOptions(
            base_url=self.endpoint.url,
            api_version="v1beta",  # v1 lacks the preview models
            headers=self.endpoint.headers,
            httpx_async_client=self.http,
        )
        model.client = Client(vertexai=False, api_key=self.endpoint.token, http_options=options)
        _take_short_cuts(model.client.aio.models)
        return model

    def arguments(self, prompt: Prompt) -> dict[str, Any]:
        # Tools are sent as JSON Schema, because LangChain's conversion to Gemini's own format is lossy.
        functions = [
            {
                "name": each["name"],
                "description": each.get("description", ""),
                "parametersJsonSchema": each["parameters"],
            }
            for each in (tool["function"] for tool in prompt.tools)
        ]
        body = {"tools": [{"functionDeclarations": functions}]} if functions else {}
        return {
            "http_options": types.HttpOptions(extra_body=body | self.params[1]),
            "automatic_function_calling": {"disable": True},
        }

    def as_sent(self, message: BaseMessage) -> BaseMessage:
        if isinstance(message, ToolMessage):  # LangChain would parse a bare result that looks like JSON.
            result = {"error" if message.status == "error" else "output": message.content}
            return message.model_copy(update={"content": json.dumps(result)})
        return super().as_sent(message)

    def private_parts(self, whole: AIMessageChunk) -> dict[str, Any]:
        signatures = {name: value for name, value in whole.additional_kwargs.items() if "signature" in name}
        return super().private_parts(whole) | {"additional_kwargs": signatures}

    def read_finish(self, completion: Completion, metadata: dict[str, Any]) -> None:
        reason = metadata.get("finish_reason")
        is_blocked = (metadata.get("prompt_feedback") or {}).get("block_reason")
        completion.is_cut_off = reason == "MAX_TOKENS"
        completion.is_filtered = bool(is_blocked) or metadata.get("normalized_finish_reason") in (
            "refusal",
            "content_filter",
        )
        if reason in BAD_CALL_REASONS:
            completion.calls.clear()
            completion.add_unreadable_call()
        elif not (reason in ("STOP", "MAX_TOKENS") or completion.is_filtered):
            raise ModelFailure(Cause.UNREADABLE if reason else Cause.OUTAGE)

    async def listed_models(self) -> dict[str, int | None]:
        try:
            listing = await self.look_up(
                f"{self.endpoint.url}/v1beta/models?pageSize=1000", {"x-goog-api-key": self.endpoint.token}
            )
            return {
                each["name"].removeprefix("models/"): each.get("inputTokenLimit")
                for each in listing["models"]
            }
        except LOOK_UP_ERRORS:
            return {}


def _take_short_cuts(models: AsyncModels) -> None:
    """Replaces two methods of the SDK, since neither it nor LangChain has a hook for requests or chunks."""
    send = models._api_client.async_request_streamed

    async def generate(*, model: str, contents: list[types.Content], config: Any) -> AsyncIterator[Any]:
        # The SDK tries many types on each message, and copies the tools twice. `extra_body` skips both.
        # LangChain puts a text in a field for bytes, as a stand-in signature, which would cause a warning.
        messages = [
            each.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
            for each in contents
        ]
        config.http_options.extra_body["contents"] = messages
        return with_whole_calls(
            models._generate_content_stream_with_continuation(model=model, contents="-", config=config)
        )

    async def send_and_join(*request: Any) -> AsyncIterator[types.HttpResponse]:
        return with_text_joined(await send(*request), _read_text)

    vars(models)["generate_content_stream"] = generate
    vars(models._api_client)["async_request_streamed"] = send_and_join


def _read_text(response: types.HttpResponse) -> TextEvent | None:
    chunk = json.loads(response.body or "{}")

    def with_text(whole: str) -> types.HttpResponse:
        chunk["candidates"][0]["content"]["parts"] = [{"text": whole}]
        return types.HttpResponse(body=json.dumps(chunk))

    match chunk:
        case {"candidates": [{"content": {"parts": [{"text": str(text), **of_part}]}, **of_candidate}]}:
            # Any other field may be a thought, a signature or a reason to finish.
            if not of_part and of_candidate.keys() <= {"index"}:
                return TextEvent(of_candidate.get("index"), text, with_text)
    return None
