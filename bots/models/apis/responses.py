"""OpenAI's Responses API. Nothing is stored there, so reasoning comes encrypted and is sent back."""

import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from bots.models import cache_marks
from bots.models.apis.chat import ChatCompletions
from bots.models.apis.native import NativeModel, blocks_in
from bots.models.apis.text_runs import TextEvent, join_text_in_streams
from bots.models.cache_marks import CacheMark
from bots.models.cost import stated_cost
from bots.models.failures import Cause, ModelFailure
from bots.models.prompt import Prompt
from bots.models.streaming import Completion

# Parameters of chat completions that LangChain renames or moves for this API.
MAPPED_PARAMS = ("max_tokens", "max_completion_tokens", "reasoning_effort", "verbosity", "response_format")
PARAM_NAMES = {name: name for name in (*MAPPED_PARAMS, "reasoning", "text", "parallel_tool_calls")}
OMIT_ENCRYPTED_REASONING = "no encrypted reasoning"
ANSWER_DELTA, ARGUMENTS_DELTA = "response.output_text.delta", "response.function_call_arguments.delta"


class Responses(NativeModel):
    WORKAROUNDS: ClassVar[dict[str, str]] = NativeModel.WORKAROUNDS | {
        OMIT_ENCRYPTED_REASONING: r"encrypted content is not supported"
    }

    def connect(self) -> BaseChatModel:
        model = ChatOpenAI(
            model=self.endpoint.model,
            base_url=self.endpoint.url,
            api_key=SecretStr(self.endpoint.token),
            default_headers=self.endpoint.headers,
            default_query=self.endpoint.query,
            use_responses_api=True,
            store=False,
            max_retries=0,
            stream_chunk_timeout=None,
            http_socket_options=(),  # LangChain's own transport would ignore HTTPS_PROXY.
        )
        join_text_in_streams(model.root_async_client, _read_text)
        responses = model.root_async_client.responses
        create = responses.create

        async def create_with_cost(**request: Any) -> AbstractAsyncContextManager[AsyncIterator[Any]]:
            # `extra_body` skips the SDK's slow conversion of every field.
            request["extra_body"] = {"input": request.pop("input"), **request["extra_body"]}
            return _with_cost(await create(**request))

        vars(responses)["create"] = create_with_cost  # LangChain has no hook for the raw events.
        return model

    @cached_property
    def params(self) -> tuple[dict[str, Any], dict[str, Any]]:
        arguments, body = self.split_params(PARAM_NAMES)
        if effort := arguments.pop("reasoning_effort", None):
            arguments["reasoning"] = {"effort": effort, **arguments.get("reasoning", {})}
        return arguments, body

    def arguments(self, prompt: Prompt) -> dict[str, Any]:
        body = (
            cache_marks.openai_options(prompt.messages, prompt.conversation)
            if self.marks is CacheMark.OPENAI
            else {}
        )
        reasons = not re.match(r"(ft:)?(gpt-[34]|chatgpt)", self.endpoint.model)
        if reasons and OMIT_ENCRYPTED_REASONING not in self.workarounds:
            body["include"] = ["reasoning.encrypted_content"]
        arguments, params = self.params
        body |= params
        if prompt.tools:
            # Strict mode, which is this API's default, would make every argument required.
            body["tools"] = [
                {"type": "function", "strict": False, **tool["function"]} for tool in prompt.tools
            ]
        return {**arguments, "extra_body": body}

    def read_finish(self, completion: Completion, metadata: dict[str, Any]) -> None:
        if metadata.get("status") not in ("completed", "incomplete"):
            raise ModelFailure(Cause.OUTAGE)
        # LangChain puts free-text input under `__arg1`. Only the server's own tools make such calls.
        completion.calls = {
            key: call for key, call in completion.calls.items() if not call.arguments.startswith('{"__arg1"')
        }
        completion.is_cut_off = metadata["status"] == "incomplete"
        completion.is_filtered = (metadata.get("incomplete_details") or {}).get("reason") == "content_filter"
        completion.usage = replace(completion.usage, cost=(metadata.get("metadata") or {}).get("cost"))

    def read_text(self, completion: Completion, chunks: list[AIMessageChunk]) -> None:
        """An answer can hold several messages. Those labelled as commentary only tell of work under way."""
        messages: dict[object, list[str]] = defaultdict(list)
        commentary = set()
        for block in (block for chunk in chunks for block in blocks_in(chunk.content)):
            if block["type"] in ("text", "refusal"):
                messages[block.get("index")].append(block.get(block["type"]) or "")
            if block.get("phase") == "commentary":
                commentary.add(block.get("index"))
        texts = {index: text for index, pieces in messages.items() if (text := "".join(pieces))}
        final = [texts[index] for index in texts if index not in commentary]
        # If commentary is all that the model gave, it is better than no answer.
        kept = final if final or completion.calls else texts.values()
        completion.pieces = ["\n\n".join(dict.fromkeys(kept))]

    async def listed_models(self) -> dict[str, int | None]:
        return await ChatCompletions(endpoint=self.endpoint).listed_models()

    async def shutdown_dates(self) -> dict[str, str]:
        return await ChatCompletions(endpoint=self.endpoint).shutdown_dates()


@asynccontextmanager
async def _with_cost(stream: Any) -> AsyncIterator[AsyncIterator[Any]]:
    """LangChain drops the fields of `usage` that OpenAI lacks, so the cost travels in `metadata`."""

    async def events() -> AsyncIterator[Any]:
        async for event in stream:
            if usage := getattr(getattr(event, "response", None), "usage", None):
                event.response.metadata = {"cost": stated_cost(usage.model_extra or {})}
            yield event

    async with stream:
        yield events()


def _read_text(event: Any) -> TextEvent | None:
    fields = event.json() if event.event in (ANSWER_DELTA, ARGUMENTS_DELTA) else {}
    if not isinstance(text := fields.get("delta"), str):
        return None
    return TextEvent(
        (event.event, fields.get("output_index"), fields.get("content_index")),
        text,
        lambda whole: type(event)(event=event.event, data=json.dumps(fields | {"delta": whole})),
        is_shown=event.event == ANSWER_DELTA,
    )
