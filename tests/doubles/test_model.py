import asyncio

import openai
import pytest

from tests.doubles.model import CUT, Call, Failure, ModelDouble, Reply, call
from tests.doubles.server import eventually

SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": "Hi"}
ANSWER = {"role": "assistant", "content": "Hello"}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "2"}
IMAGE = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}]}


def tool(name):
    return {
        "type": "function",
        "function": {"name": name, "parameters": {"type": "object", "properties": {}}},
    }


def calling(arguments="{}"):
    function = {"name": "add", "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}


@pytest.fixture
async def model():
    async with ModelDouble() as double:
        yield double


@pytest.fixture
async def client(model):
    async with openai.AsyncOpenAI(base_url=f"{model.url}/v1", api_key=model.key, max_retries=0) as client:
        yield client


def ask(client, **options):
    return client.chat.completions.create(**{"model": "double-chat", "messages": [USER], **options})


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"extra_headers": {"Authorization": "Bearer wrong"}}, "Incorrect API key"),
        ({"model": "other"}, "does not exist"),
        ({"messages": [USER, SYSTEM]}, "at the beginning"),
        ({"messages": [USER, USER]}, "alternate"),
        ({"messages": [SYSTEM, ANSWER, USER]}, "alternate"),
        ({"messages": [USER, ANSWER, RESULT]}, "response to a preceding"),
        ({"messages": [USER, calling(), USER]}, "must be followed"),
        ({"messages": [USER, calling("{oops"), RESULT]}, "JSON object"),
        ({"messages": [USER, {"role": "assistant", "content": ""}, USER]}, "either content"),
        ({"messages": [{"content": "Hi"}]}, "could not parse"),
        ({"messages": [USER, calling(), RESULT]}, "toolConfig"),
        ({"tools": []}, "empty array"),
        ({"tools": [tool(f"t{n}") for n in range(129)]}, "too long"),
        ({"tools": [tool("a.b")]}, "does not match"),
        ({"tools": [tool("add")]}, "does not support tools"),
        ({"messages": [IMAGE]}, "image_url"),
        ({"messages": [{"role": "user", "content": "字" * 100}]}, "maximum context length"),
    ],
)
async def test_refuses_what_real_servers_refuse(model, client, options, reason):
    model.context_window, model.images, model.tools = 100, False, False
    with pytest.raises(openai.APIStatusError, match=reason):
        await ask(client, **options)
    assert len(model.refusals) == 1


async def test_a_script_reads_the_request(model, client):
    model.script = lambda r: f"{r.system} {r.last_user} {r.tool_results} {r.tool_names}"
    turn = [USER, calling(), RESULT]
    completion = await ask(client, messages=[SYSTEM, *turn, ANSWER, *turn], tools=[tool("add")])
    assert completion.choices[0].message.content == "Be brief. Hi ['2'] ['add']"
    assert completion.usage.prompt_tokens == model.requests[0].tokens


async def test_streams_calls_and_usage(model, client):
    model.script = lambda _: Reply(
        "On it", call("a", code="1 + 1"), Call("b", "{x"), usage={"prompt_tokens": 7}
    )
    options = {"model": model.model, "messages": [USER], "stream_options": {"include_usage": True}}
    async with client.chat.completions.stream(**options) as stream:
        completion = await stream.get_final_completion()
    [choice] = completion.choices
    assert [each.function.arguments for each in choice.message.tool_calls] == ['{"code": "1 + 1"}', "{x"]
    assert (choice.message.content, choice.finish_reason) == ("On it", "tool_calls")
    assert completion.usage.prompt_tokens == 7


@pytest.mark.parametrize(("step", "error"), [(CUT, "(?i)connection"), (Failure(message="Oh no"), "Oh no")])
async def test_a_stream_breaks_midway(model, client, step, error):
    model.script = lambda _: ["Hel", step, "lo"]
    text = ""
    with pytest.raises(Exception, match=error):
        async for chunk in await ask(client, stream=True):
            text += chunk.choices[0].delta.content
    assert text == "Hel"


async def test_fails_with_headers(model, client):
    model.script = lambda _: Failure(429, headers={"Retry-After": "3"})
    with pytest.raises(openai.RateLimitError) as raised:
        await ask(client)
    assert raised.value.response.headers["Retry-After"] == "3"


async def test_counts_requests_that_wait_together(model, client):
    go = asyncio.Event()
    model.script = lambda _: [go, "Done"]
    asking = asyncio.gather(*(ask(client) for _ in range(3)))
    await eventually(lambda: len(model.requests) == 3)
    go.set()
    await asking
    await ask(client)
    assert model.peak_concurrency == 3


async def test_shared_words_make_vectors_close(model, client):
    assert model.embedder in [each.id async for each in client.models.list()]
    result = await client.embeddings.create(model=model.embedder, input=["Green tea", "tea, green", "a bus"])
    first, same, other = (each.embedding for each in result.data)
    assert first == same
    assert sum(a * b for a, b in zip(first, other, strict=True)) == 0
