"""An OpenAI-compatible server that is as strict as the strictest real ones, and says what a script tells it.

model.script = lambda request: "Hello"
model.script = lambda request: request.tool_results[-1] if request.tool_results else call("clock")
model.script = lambda request: Reply("Hel", 0.2, "lo", some_event, CUT)
model.script = lambda request: Failure(429, "Slow down", headers={"Retry-After": "1"})
"""

import asyncio
import base64
import contextlib
import inspect
import itertools
import json
import math
import re
import struct
import zlib
from dataclasses import dataclass, field
from functools import cached_property

from aiohttp import web

from tests.doubles.model_schemas import schema_problem
from tests.doubles.server import Server

CJK = re.compile("[\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef]")
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
MAY_FOLLOW = {
    None: ("system", "user"),
    "system": ("user",),
    "user": ("assistant",),
    "assistant": ("user", "tool"),
    "tool": ("tool", "assistant"),
}
CUT = object()  # in a Reply: the connection drops here
KEEP_ALIVE = object()  # in a streamed Reply: a sign of life, with nothing from the model


@dataclass
class Call:
    name: str
    arguments: str  # sent as it is, so it may be broken JSON


def call(name, /, **arguments):
    return Call(name, json.dumps(arguments))


@dataclass
class Failure:
    """An HTTP error. Inside a streamed Reply, an error event. A `body` (JSON or text) replaces OpenAI's."""

    status: int = 500
    message: str = "The server had an error while processing your request."
    code: str | None = None
    headers: dict = field(default_factory=dict)
    body: dict | list | str | None = None

    def text(self):
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {"error": {"message": self.message, "type": kind, "param": None, "code": self.code}}
        return self.body if isinstance(self.body, str) else json.dumps(self.body or error)

    def response(self):
        kind = "text/html" if isinstance(self.body, str) else "application/json"
        return web.Response(status=self.status, text=self.text(), content_type=kind, headers=self.headers)


class Reply:
    """Steps in order: text, a Call, a raw delta (dict), seconds or an Event to wait for, a Failure, or CUT.

    A script may return a list of steps instead. `usage` overrides figures; False leaves usage out.
    `model` is the name that the answer gives, as a router's does.
    """

    def __init__(self, *steps, finish_reason=None, usage=None, model=None):
        self.steps = steps
        self.calls = [step for step in steps if isinstance(step, Call)]
        self.text = "".join(step for step in steps if isinstance(step, str))
        self.finish_reason = finish_reason or ("tool_calls" if self.calls else "stop")
        self.usage, self.model = usage, model

    def usage_for(self, request):
        if self.usage is False:
            return None
        written = count_tokens(self.text + "".join(each.arguments for each in self.calls))
        usage = {"prompt_tokens": request.tokens, "completion_tokens": written, **(self.usage or {})}
        return {"total_tokens": usage["prompt_tokens"] + usage["completion_tokens"], **usage}


def count_tokens(text):
    wide = 0 if text.isascii() else len(CJK.findall(text))
    return wide + math.ceil((len(text) - wide) / 4)


def embed(text, dimensions=384):
    vector = [0.0] * dimensions
    for word in re.findall(r"\w+", CJK.sub(r" \g<0> ", text.casefold())) or [text]:
        vector[zlib.crc32(word.encode()) % dimensions] += 1
    length = math.hypot(*vector)
    return [value / length for value in vector]


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(p["text"] for p in content if "text" in p)


class Request:
    """In the form of chat completions, whichever API it came by. `raw` is the body as it was sent."""

    def __init__(self, body, raw=None):
        self.body, self.raw = body, raw or body
        self.headers, self.query = {}, {}
        self.messages = body.get("messages") or []
        self.tool_names = [tool["function"]["name"] for tool in body.get("tools") or ()]

    def _texts(self, role):
        return [text_of(message) for message in self.messages if message["role"] == role]

    @cached_property
    def calls(self):
        return [each["function"] for message in self.messages for each in message.get("tool_calls") or ()]

    @cached_property
    def text(self):
        """Every message's text, then the arguments of every call."""
        return "\n".join([*map(text_of, self.messages), *(each["arguments"] for each in self.calls)])

    @property
    def system(self):
        return "\n".join(self._texts("system"))

    @property
    def last_user(self):
        return self._texts("user")[-1]

    @property
    def turn_messages(self):
        """The user's messages in this turn: the question, and what they added after a tool's result."""
        texts = []
        for position in reversed(range(len(self.messages))):
            if self.messages[position]["role"] == "user":
                texts.insert(0, text_of(self.messages[position]))
                if position < 2 or self.messages[position - 2]["role"] != "tool":
                    break
        return texts

    @property
    def tool_results(self):
        """The results since the last user message."""
        turn = itertools.takewhile(lambda message: message["role"] != "user", reversed(self.messages))
        return [text_of(message) for message in turn if message["role"] == "tool"][::-1]

    @property
    def images(self):
        lists = [message["content"] for message in self.messages if isinstance(message.get("content"), list)]
        return [part["image_url"]["url"] for parts in lists for part in parts if part["type"] == "image_url"]

    @cached_property
    def tokens(self):
        tools = json.dumps(self.body["tools"], ensure_ascii=False) if self.tool_names else ""
        return count_tokens(self.text + tools) + 3 * len(self.messages)


def problems_in(request):
    body = request.body
    if not request.messages:
        yield "Invalid 'messages': empty array. Expected an array with minimum length 1."
    if body.get("tools") == []:
        yield "Invalid 'tools': empty array. Expected an array with minimum length 1."
    for option, needs in (("tool_choice", "tools"), ("stream_options", "stream")):
        if body.get(option) and not body.get(needs):
            yield f"Invalid value for '{option}': it is only allowed when '{needs}' is specified."
    for name in request.tool_names + [each["name"] for each in request.calls]:
        if not TOOL_NAME.fullmatch(name):
            yield f"Invalid function name {name!r}: string does not match pattern '^{TOOL_NAME.pattern}$'."
    if len(set(request.tool_names)) < len(request.tool_names):
        yield "Tool names must be unique."
    if len(request.tool_names) > 128:
        yield "Invalid 'tools': array too long. Expected an array with maximum length 128."
    for tool in body.get("tools") or ():
        if problem := schema_problem(
            tool["function"].get("parameters", {"type": "object", "properties": {}})
        ):
            yield f"Invalid schema for function '{tool['function']['name']}': {problem}."
    if any(len(message.get("tool_call_id", "")) > 40 for message in request.messages):
        yield "Invalid 'tool_call_id': string too long. Expected a string with maximum length 40."
    for each in request.calls:
        try:
            dict(**json.loads(each["arguments"]))
        except (TypeError, ValueError):
            yield "The 'function.arguments' parameter must be a JSON object."
    unanswered_calls = "An assistant message with 'tool_calls' must be followed by a tool message for each."
    previous, unanswered = None, []
    for message in request.messages:
        role = message["role"]
        if role == "system" and previous:
            yield "System message must be at the beginning."
        if role == "tool" and message.get("tool_call_id") not in unanswered:
            yield "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'."
        if role != "tool" and unanswered:
            yield unanswered_calls
        if role not in MAY_FOLLOW[previous]:
            yield f"Conversation roles must alternate user/assistant: got '{role}' after '{previous}'."
        if role == "assistant" and not (message.get("content") or message.get("tool_calls")):
            yield "Assistant message must have either content or tool_calls, but not none."
        if role == "tool":
            unanswered.remove(message["tool_call_id"])
        else:
            unanswered = [each["id"] for each in message.get("tool_calls") or ()]
        previous = role
    if unanswered:
        yield unanswered_calls
    if previous in ("system", "assistant"):
        yield f"Expected last role user or tool, but got {previous}."
    if request.calls and not request.tool_names:
        yield "The toolConfig field must be defined when using toolUse and toolResult content blocks."


class ModelDouble(Server):
    """With `key=None` any key will do. A script that raises fails the test when the double closes.

    With `thinks`, private reasoning comes before each reply's calls, and must come back with them.
    The doubles of the other APIs replace how a request is read and how a reply is written.
    """

    ROUTE = "/v1/chat/completions"

    def __init__(
        self,
        script=lambda request: "OK",
        *,
        key="sk-double-0123456789abcdef",
        model="double-chat",
        context_window=None,
        images=True,
        tools=True,
        thinks=False,
    ):
        super().__init__()
        self.script, self.key, self.model = script, key, model
        self.context_window, self.images, self.tools = context_window, images, tools
        self.thinks = thinks
        self.thoughts = {}  # what it has signed, by the id of the call that came next
        self.embedder = "double-embed"
        self.models = [model, self.embedder]  # add a name to accept it
        self.requests = []  # for chat, refused ones too
        self.listed_window = None  # what its list of models says
        self.shutdown_dates = {}  # by model, in that list too
        self.embedded = []
        self.will_not_embed = lambda text: False
        self.refusals = []
        self.peak_concurrency = 0
        self._active = {}
        self._script_errors = []
        self._ids = itertools.count(1)
        self.app.router.add_post(self.ROUTE, self._chat)
        self.app.router.add_post("/v1/embeddings", self._embeddings)
        self.app.router.add_get("/v1/models", self._list_models)

    @property
    def env(self):
        key = {"OPENAI_API_KEY": self.key} if self.key else {}
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "BOT_MODEL": self.model, **key}

    async def __aexit__(self, *error):
        await super().__aexit__(*error)
        if self._script_errors:
            raise self._script_errors[0]

    def _refuse(self, failure):
        self.refusals.append(failure.message)
        return self._worded(failure).response()

    def _worded(self, failure):
        """In this API's form."""
        return failure

    def _key_in(self, http):
        return http.headers.get("api-key") or http.headers.get("Authorization", "").removeprefix("Bearer ")

    def _read(self, http, body):
        return Request(body)

    def _own_problems(self, request):
        for message in request.messages:
            made = [
                self.thoughts[c["id"]] for c in message.get("tool_calls") or () if c["id"] in self.thoughts
            ]
            if made and message.get("reasoning_content") != made[0]:
                yield "The `reasoning_content` in the thinking mode must be passed back to the API."

    def _think(self, call_id):
        self.thoughts[call_id] = base64.b64encode(f"{self.url} thought {call_id}".encode()).decode()
        return self.thoughts[call_id]

    def _check_access(self, http, model):
        key = self._key_in(http)
        if self.key and key != self.key:
            return Failure(401, f"Incorrect API key provided: {key}.", "invalid_api_key")
        if model not in self.models:
            message = f"The model `{model}` does not exist or you do not have access to it."
            return Failure(404, message, "model_not_found")
        return None

    def _check_chat(self, request):
        if problem := next(itertools.chain(self._own_problems(request), problems_in(request)), None):
            return Failure(400, problem)
        if not self.tools and request.tool_names:
            return Failure(400, f"registry.ollama.ai/library/{self.model} does not support tools")
        if not self.images and request.images:
            return Failure(400, "Invalid content type. image_url is only supported by certain models.")
        answer = request.body.get("max_completion_tokens") or request.body.get("max_tokens") or 0
        if self.context_window and request.tokens + answer > self.context_window:
            message = (
                f"This model's maximum context length is {self.context_window} tokens. However, your messages"
                f" resulted in {request.tokens + answer} tokens. Please reduce the length of the messages."
            )
            return Failure(400, message, "context_length_exceeded")
        return None

    async def _list_models(self, http):
        if failure := self._check_access(http, self.model):
            return self._refuse(failure)
        models = [{"id": name, "object": "model", "created": 0, "owned_by": "tests"} for name in self.models]
        models = [each | {"shutdown_date": self.shutdown_dates.get(each["id"])} for each in models]
        window = {"max_model_len": self.listed_window} if self.listed_window else {}
        return web.json_response({"object": "list", "data": [each | window for each in models]})

    async def _embeddings(self, http):
        try:
            body = await http.json()
        except ConnectionError:  # the client was killed while it sent
            return web.Response(status=400)
        if failure := self._check_access(http, body.get("model")):
            return self._refuse(failure)
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        if not 1 <= len(texts) <= 2048 or not all(text and isinstance(text, str) for text in texts):
            return self._refuse(Failure(400, "'$.input' is invalid."))
        if any(map(self.will_not_embed, texts)):
            return Failure(400, "The input is longer than the model's context.").response()
        self.embedded += texts
        vectors = [embed(text, body.get("dimensions") or 384) for text in texts]
        if body.get("encoding_format") == "base64":
            vectors = [base64.b64encode(struct.pack(f"<{len(each)}f", *each)).decode() for each in vectors]
        data = [{"object": "embedding", "index": n, "embedding": each} for n, each in enumerate(vectors)]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(map(count_tokens, texts)))
        return web.json_response({"object": "list", "model": body["model"], "data": data, "usage": usage})

    async def _chat(self, http):
        try:
            request = self._read(http, await http.json())
            request.headers, request.query = http.headers, http.query
            self.requests.append(request)
            failure = self._check_access(http, request.body.get("model")) or self._check_chat(request)
        except ConnectionError:  # the client was killed while it sent
            return web.Response(status=400)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            failure = Failure(400, f"We could not parse the body of your request: {error!r}")
        if failure:
            return self._refuse(failure)
        self._active[request] = http
        if len(self._active) > self.peak_concurrency:
            still_waiting = sum(each.transport is not None for each in self._active.values())
            self.peak_concurrency = max(self.peak_concurrency, still_waiting)
        try:
            reply = await self._run_script(request)
            if isinstance(reply, Failure):
                return self._worded(reply).response()
            return await (self._stream if request.body.get("stream") else self._whole)(http, request, reply)
        finally:
            del self._active[request]

    async def _run_script(self, request):
        try:
            reply = self.script(request)
            if inspect.isawaitable(reply):
                reply = await reply
            if isinstance(reply, str):
                return Reply(*re.findall(r"\S+\s*|\s+", reply))
            if isinstance(reply, Call):
                return Reply(reply)
            return reply if isinstance(reply, Reply | Failure) else Reply(*reply)
        except Exception as error:
            self._script_errors.append(error)
            return Failure(500, f"The script raised {error!r}")

    def _envelope(self, request, reply, kind):
        model = reply.model or request.body["model"]
        return {"id": f"chatcmpl-{next(self._ids)}", "object": kind, "created": 1_700_000_000, "model": model}

    def _tool_call(self, name, arguments):
        function = {"name": name, "arguments": arguments}
        return {"id": f"call_{next(self._ids)}", "type": "function", "function": function}

    async def _whole(self, http, request, reply):
        message = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
        for step in reply.steps:
            if isinstance(step, Failure):
                return step.response()
            if step is CUT:
                return cut_off(http, web.Response())
            if isinstance(step, Call):
                message.setdefault("tool_calls", []).append(self._tool_call(step.name, step.arguments))
            elif isinstance(step, dict):
                message.update(step)
            elif not isinstance(step, str):
                await pause(step)
        choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
        completion = {"choices": [choice], "usage": reply.usage_for(request)}
        return web.json_response(self._envelope(request, reply, "chat.completion") | completion)

    async def _stream(self, http, request, reply):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        envelope = self._envelope(request, reply, "chat.completion.chunk")
        indexes = itertools.count()

        def send(data):
            return response.write(f"data: {data}\n\n".encode())

        def send_delta(delta, finish_reason=None):
            choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
            return send(json.dumps({**envelope, "choices": [choice]}))

        with contextlib.suppress(ConnectionError):  # the client may hang up
            await response.prepare(http)
            await send_delta({"role": "assistant", "content": ""})
            for step in reply.steps:
                if isinstance(step, str | dict):
                    await send_delta({"content": step} if isinstance(step, str) else step)
                elif isinstance(step, Call):
                    index = next(indexes)
                    begun = {"index": index, **self._tool_call(step.name, "")}
                    if self.thinks and not index:
                        await send_delta({"reasoning_content": self._think(begun["id"])})
                    await send_delta({"tool_calls": [begun]})
                    for piece in re.findall(r"(?s).{1,8}", step.arguments):
                        await send_delta({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
                elif isinstance(step, Failure):
                    await send(step.text())
                    return response
                elif step is CUT:
                    return cut_off(http, response)
                elif step is KEEP_ALIVE:
                    await response.write(b": PROCESSING\n\n")
                    await send_delta({"content": ""})
                else:
                    await pause(step)
            await send_delta({}, reply.finish_reason)
            if (request.body.get("stream_options") or {}).get("include_usage") and reply.usage is not False:
                await send(json.dumps({**envelope, "choices": [], "usage": reply.usage_for(request)}))
            await send("[DONE]")
        return response


async def pause(step):
    await (step.wait() if isinstance(step, asyncio.Event) else asyncio.sleep(step))


def cut_off(http, response):
    if http.transport:
        http.transport.close()
    return response
