"""The ways in which real servers stream tool calls and text."""

import json

from aiohttp import web
from langchain_core.messages import HumanMessage, SystemMessage

from bots.agent.budget import Budget
from bots.features.conversation.summary import summarise
from bots.models.apis.chat_reader import ChunkReader
from bots.models.models import Models
from bots.models.streaming import Completion
from bots.settings import Settings
from tests.doubles.model import Failure, ModelDouble, Reply
from tests.doubles.server import Server

MESSAGES = [SystemMessage("Be brief."), HumanMessage("hi")]


async def answer_to(*deltas, end=b"data: [DONE]\n\n"):
    """Sent seven bytes at a time, with CRLF and a comment, and without a finish reason."""
    events = [json.dumps({"choices": [{"delta": delta}]}, ensure_ascii=False) for delta in deltas]
    body = b": keep-alive\n\n" + "".join(f"data:{event}\r\n\r\n" for event in events).encode() + end

    async def stream(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for start in range(0, len(body), 7):
            await response.write(body[start : start + 7])
        return response

    server = Server()
    server.app.router.add_post("/chat/completions", stream)
    async with server:
        return await Models(Settings(bot_model="m", openai_base_url=server.url)).main.ainvoke(MESSAGES)


def whole(name, arguments, **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


async def test_characters_and_line_separators_survive_any_chunking():
    message = await answer_to(
        {"content": "图书\u2028馆"}, {"reasoning_content": "hidden"}, {"content": "\x85👍"}
    )
    assert message.text == "图书\u2028馆\x85👍"


async def test_the_last_event_needs_no_line_end():
    assert (await answer_to({"content": "Hi"}, end=b"data: [DONE]")).text == "Hi"


async def test_calls_are_told_apart_without_an_index_and_get_ids_of_their_own():
    message = await answer_to(
        whole("add", '{"a": 1}', id="x"),
        whole("add", {"a": 2}, id="y"),
        whole("now", "", index=1),
        whole("now", "", index=2, id="x"),
    )
    assert [(call["name"], call["args"]) for call in message.tool_calls] == [
        ("add", {"a": 1}),
        ("add", {"a": 2}),
        ("now", {}),
        ("now", {}),
    ]
    assert len({call["id"] for call in message.tool_calls}) == 4


async def test_a_server_that_refuses_stream_options_is_asked_without_them():
    refusal = Failure(422, "Extra inputs are not permitted: stream_options")
    async with ModelDouble(
        lambda request: refusal if "stream_options" in request.body else "Fine.", key=None
    ) as model:
        models = Models(Settings(bot_model=model.model, openai_base_url=f"{model.url}/v1"))
        assert [await models.complete("Be brief.", "hi") for _ in range(2)] == ["Fine.", "Fine."]
        assert len(model.requests) == 3


async def test_text_that_comes_in_parts_is_read_without_the_thinking():
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
        {"type": "text", "text": "Nine."},
    ]
    assert (await answer_to({"content": parts})).text == "Nine."


async def test_a_summary_that_is_cut_off_does_not_replace_the_old_one():
    async with ModelDouble(lambda request: Reply("The", finish_reason="length"), key=None) as model:
        settings = Settings(bot_model=model.model, openai_base_url=f"{model.url}/v1")
        summary = await summarise(
            Models(settings), Budget(settings).summary, "She is Zephyrine.", ["Ada: I keep bees"]
        )
    assert summary == "She is Zephyrine.\nAda: I keep bees"


async def test_odd_types_in_a_stream_give_a_usable_reply():
    usage = {"prompt_tokens": 9.0, "completion_tokens": -1, "total_tokens": "x", "cached_tokens": [1]}
    end = f"data: {json.dumps({'usage': usage})}\n\ndata: [DONE]\n\n".encode()
    parts = [{"type": "text", "text": None}, {"type": "text", "text": "Hi."}]
    reply = await answer_to({"content": parts}, whole("clock", "{}", id=7), end=end)
    assert (reply.text, reply.tool_calls[0]["id"]) == ("Hi.", "7")
    assert (reply.usage.input, reply.usage.output, reply.usage.cache_read) == (9, 0, 0)


def test_a_byte_order_mark_does_not_cost_the_first_words():
    reader = ChunkReader(completion := Completion())
    reader.read(['\ufeffdata: {"choices": [{"delta": {"content": "Hi."}}]}'.encode()])
    assert completion.pieces == ["Hi."]
