"""What one OpenAI-compatible server wants and another refuses."""

import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from bots.models.models import Models
from bots.models.prompt import Prompt
from bots.settings import Settings
from tests.doubles.model import Failure, ModelDouble, Reply, call

HELLO = [SystemMessage("Be brief."), HumanMessage("hi")]
TOOLS = [{"type": "function", "function": {"name": "now"}}]


@pytest.fixture
async def double():
    async with ModelDouble() as double:
        yield double


def model_for(double, name="double-chat", **changes):
    double.models.append(name)
    return Models(
        Settings(**{k.lower(): v for k, v in double.env.items()} | {"bot_model": name} | changes)
    ).main


async def step_as_sent_back(double, model, *steps):
    double.script = lambda request: "Done." if request.tool_results else Reply(*steps)
    step = await model.answer(Prompt(HELLO, TOOLS))
    await model.answer(
        Prompt([*HELLO, step, ToolMessage("noon", tool_call_id=step.tool_calls[0]["id"])], TOOLS)
    )
    return double.requests[-1].messages[-2]


@pytest.mark.parametrize("private", [{"reasoning_content": ""}, {"reasoning": "mull"}])
async def test_reasoning_goes_back_under_its_own_name_also_when_empty(double, private):
    sent = await step_as_sent_back(double, model_for(double), private, call("now"))
    assert {name: sent[name] for name in sent if "reasoning" in name} == private


async def test_reasoning_details_go_back_whole(double):
    text = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    encrypted = {"type": "reasoning.encrypted", "index": 0, "data": "abc", "id": "call_1"}
    pieces = [
        text | {"text": "mu", "signature": None},
        text | {"text": "ll"},
        text | {"signature": "s"},
        encrypted,
    ]
    sent = await step_as_sent_back(
        double, model_for(double), *({"reasoning_details": [p]} for p in pieces), call("now")
    )
    assert sent["reasoning_details"] == [text | {"text": "mull", "signature": "s"}, encrypted]


@pytest.mark.parametrize(
    ("refusal", "is_fine"),
    [
        (
            "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
            lambda body: "max_tokens" not in body,
        ),
        (
            "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions."
            " To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
            lambda body: body.get("reasoning_effort") == "none" and body["tools"],
        ),
        (
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
            lambda body: body["messages"][2].get("reasoning_content"),
        ),
        ("Extra inputs are not permitted: cache_control", lambda body: "cache_control" not in str(body)),
    ],
)
async def test_a_refusal_that_names_its_cure_is_met_once(double, refusal, is_fine):
    double.script = lambda request: "Fine." if is_fine(request.body) else Failure(400, refusal)
    model = model_for(double, "claude-x", bot_model_params={"max_tokens": 99})
    prompt = Prompt([*HELLO, AIMessage("Hello."), HumanMessage("again")], TOOLS)
    assert [(await model.answer(prompt)).text for _ in range(2)] == ["Fine.", "Fine."]
    assert len(double.requests) == 3


GROQ = Failure(
    400, body={"error": {"code": "tool_use_failed", "message": "missing 'zone'", "status_code": 400}}
)


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (GROQ, "missing 'zone'"),
        (Reply(GROQ), "missing 'zone'"),
        ('<tool_call>{"name": "now"}</tool_call>', "as text"),
    ],
)
async def test_a_call_that_the_server_could_not_read_is_explained_to_the_model(double, reply, told):
    double.script = lambda request: reply
    step = await model_for(double).answer(Prompt(HELLO, TOOLS))
    assert (step.text, told in step.malformed[step.tool_calls[0]["id"]]) == ("", True)


async def test_azure_gets_its_query_and_its_header(double):
    url = f"{double.url}/v1/chat/completions?api-version=2024-10-21"
    await model_for(double, openai_base_url=url).answer(Prompt(HELLO))
    [request] = double.requests
    assert (dict(request.query), request.headers["api-key"]) == ({"api-version": "2024-10-21"}, double.key)


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("anthropic/claude-sonnet-5", "cache_control"),
        ("openai/gpt-5.6", "prompt_cache_breakpoint"),
        ("gpt-5.4", None),
    ],
)
async def test_cache_marks_end_before_the_newest_message(double, name, mark):
    turns = [each for n in range(4) for each in (HumanMessage(f"q{n}"), AIMessage(f"a{n}"))]
    await model_for(double, name).answer(Prompt([HELLO[0], *turns, HELLO[1]]))
    parts = [m["content"][0] for m in double.requests[0].messages if isinstance(m["content"], list)]
    assert [(part["text"], mark in part) for part in parts] == [
        (text, True) for text in ("Be brief.", "q2", "q3") if mark
    ]


def test_no_makers_sdk_is_imported():
    code = """
import sys
from bots.models.models import Models, Settings
Models(Settings(bot_model_api="chat"))
print({"openai", "anthropic", "google.genai"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
