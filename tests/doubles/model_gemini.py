"""Google's Gemini API. Like Gemini 3, it refuses a step whose first call has no signature."""

import base64
import json
from dataclasses import replace

from aiohttp import web

from tests.doubles.model import Failure, Request
from tests.doubles.model_native import NativeDouble, Writer, chat_body, chat_call, chat_image

PARAMETERS = {"contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "safetySettings"}
STATUSES = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
FINISH_REASONS = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}
STAND_IN = "skip_thought_signature_validator"


class GeminiWriter(Writer):
    is_malformed = False

    def _chunk(self, parts, **fields):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **fields}
        return {"candidates": [candidate], "modelVersion": self.model}

    def keep_alive(self):
        yield self._chunk([{"text": ""}])

    def text(self, text):
        yield self._chunk([{"text": text}])

    def call(self, call_id, call, thought):
        try:
            part = {"functionCall": {"name": call.name, "args": dict(**json.loads(call.arguments))}}
        except (TypeError, ValueError):
            self.is_malformed = True  # the server parses calls itself, and sends none that it cannot
        else:
            yield self._chunk([part | ({"thoughtSignature": thought} if thought else {})])

    def end(self):
        usage = {
            "promptTokenCount": self.read,
            "cachedContentTokenCount": self.cached,
            "candidatesTokenCount": self.written - self.reasoning,
            "thoughtsTokenCount": self.reasoning,
            "totalTokenCount": self.read + self.written,
        }
        reason = (
            "MALFORMED_FUNCTION_CALL" if self.is_malformed else FINISH_REASONS.get(self.finish_reason, "STOP")
        )
        yield self._chunk([{"text": ""}], finishReason=reason) | {"usageMetadata": usage}


class GeminiDouble(NativeDouble):
    ROUTE = "/v1beta/models/{model}:streamGenerateContent"
    Writer = GeminiWriter

    def __init__(self, *args, model="gemini-3-double", **options):
        super().__init__(*args, model=model, **options)
        self.app.router.add_get("/v1beta/models", self._list_models)

    @property
    def env(self):
        api = {"BOT_MODEL_API": "gemini", "GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": self.key}
        return api | {"BOT_MODEL": self.model}

    def _key_in(self, http):
        return http.headers.get("x-goog-api-key")

    def _worded(self, failure):
        if failure.status == 401:
            failure = Failure(400, "API key not valid. Please pass a valid API key.")
        if failure.code == "context_length_exceeded":
            failure = Failure(
                400, "The input token count (1196265) exceeds the maximum number of tokens allowed."
            )
        error = {
            "code": failure.status,
            "message": failure.message,
            "status": STATUSES.get(failure.status, "INTERNAL"),
        }
        return replace(failure, body=failure.body or {"error": error})

    async def _list_models(self, http):
        if failure := self._check_access(http, self.model):
            return self._refuse(failure)
        models = [{"name": f"models/{name}", "inputTokenLimit": self.listed_window} for name in self.models]
        return web.json_response({"models": models})

    def _read(self, http, body):
        system = body.get("systemInstruction")
        messages = [{"role": "system", "content": _parts(system)}] if system else []
        for content in body["contents"]:
            calls, results = (_all(content, kind) for kind in ("functionCall", "functionResponse"))
            for position, result in enumerate(results):  # they are matched by their order
                text = "".join(map(str, result["response"].values()))
                messages.append({"role": "tool", "tool_call_id": str(position), "content": text})
            if not results:
                role = {"model": "assistant", "user": "user"}[content["role"]]
                calls = [
                    chat_call(str(n), each["name"], each.get("args", {})) for n, each in enumerate(calls)
                ]
                messages.append({"role": role, "content": _parts(content), "tool_calls": calls})
        functions = [
            {
                "name": each["name"],
                "parameters": each.get("parametersJsonSchema") or each["parameters_json_schema"],
            }
            for tool in body.get("tools", ())
            for each in tool["functionDeclarations"]
        ]
        return Request(chat_body(http.match_info["model"], messages, functions), body)

    def _own_problems(self, request):
        for name in request.raw.keys() - PARAMETERS:
            yield f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'
        valid = {
            *map(base64.b64decode, self.thoughts.values()),
            STAND_IN.encode(),
            base64.urlsafe_b64decode(STAND_IN),
        }
        for content in request.raw["contents"]:
            for part in [each for each in content["parts"] if "functionCall" in each][:1]:
                if "thoughtSignature" not in part:
                    yield "Function call is missing a thought_signature in functionCall parts."
                elif base64.urlsafe_b64decode(part["thoughtSignature"]) not in valid:
                    yield "Corrupted thought signature."


def _all(content, kind):
    return [part[kind] for part in content["parts"] if kind in part]


def _parts(content):
    images = [
        chat_image(f"data:{each.get('mimeType') or each['mime_type']};base64,{each['data']}")
        for each in _all(content, "inlineData")
    ]
    return [{"type": "text", "text": text} for text in _all(content, "text")] + images
