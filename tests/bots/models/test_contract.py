"""What holds on every API, through the real SDKs."""

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import asdict, replace

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from bots.agent import transcript
from bots.models.apis import native
from bots.models.connect import known_window
from bots.models.failures import Cause, ModelFailure
from bots.models.models import Models
from bots.models.prompt import Prompt
from bots.models.reply import Usage
from bots.models.streaming import Completion, Watchdog
from bots.sessions import journal
from bots.settings import Settings
from tests.doubles.model import CUT, KEEP_ALIVE, Call, Failure, ModelDouble, Reply, call
from tests.doubles.model_anthropic import AnthropicDouble
from tests.doubles.model_gemini import GeminiDouble
from tests.doubles.model_responses import ResponsesDouble
from tests.doubles.server import eventually

DOUBLES = {
    "chat": ModelDouble,
    "responses": ResponsesDouble,
    "anthropic": AnthropicDouble,
    "gemini": GeminiDouble,
}
HELLO = [SystemMessage("Be brief."), HumanMessage("Ada: hi")]


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties}
    return {
        "type": "function",
        "function": {"name": name, "description": "A tool.", "parameters": parameters},
    }


TOOLS = [tool("add", a={"type": "integer"}), tool("now")]


def settings_for(double, **changes):
    return Settings(**{name.lower(): value for name, value in double.env.items()} | changes)


def model_for(double, **changes):
    return Models(settings_for(double, **changes)).main


def after_a_restart(reply, result="42"):
    """The step as it comes back from the store."""
    calls = [
        journal.StoredCall(c["id"], c["name"], c["args"], result=journal.StoredResult(result))
        for c in reply.tool_calls
    ]
    step = journal.Step(reply.text, calls, json.loads(json.dumps(reply.echo.stored())))
    return transcript.scratchpad_messages([step])


@pytest.fixture(scope="module")
async def apis():
    """Each API's double with a model for it, shared since an SDK's client is slow to make."""
    async with AsyncExitStack() as stack:
        doubles = {api: await stack.enter_async_context(kind(thinks=True)) for api, kind in DOUBLES.items()}
        yield {api: (double, model_for(double)) for api, double in doubles.items()}


@pytest.fixture(params=DOUBLES)
def served(request, apis):
    return apis[request.param]


@pytest.fixture
def double(served):
    double, _ = served
    double.script, double.context_window = lambda request: "OK", None
    double.requests.clear()
    double.refusals.clear()
    return double


@pytest.fixture
def ask(served):
    return lambda messages=HELLO, tools=TOOLS, into=None: served[1].answer(Prompt(messages, tools), into)


async def failure_of(answer):
    with pytest.raises(ModelFailure) as raised:
        await answer
    return raised.value


async def test_text_streams_as_it_comes(double, ask):
    go_on, completion = asyncio.Event(), Completion()
    double.script = lambda request: Reply("图书", go_on, "馆 is open.")
    history = [HELLO[0], HumanMessage("Ada: one"), AIMessage("Two."), HELLO[1]]
    answer = asyncio.create_task(ask(history, into=completion))
    await eventually(lambda: "".join(completion.pieces) == "图书" or answer.done())
    go_on.set()
    assert ((await answer).text, (await answer).finish_reason) == ("图书馆 is open.", "stop")
    assert double.requests[0].text == "Be brief.\nAda: one\nTwo.\nAda: hi"


@pytest.mark.parametrize("served", ["responses", "anthropic", "gemini"], indirect=True)
async def test_a_run_of_text_costs_one_chunk_and_goes_back_whole_with_its_call(double, ask, monkeypatch):
    chunks, add_chunk = [], native._add_chunk
    monkeypatch.setattr(
        native, "_add_chunk", lambda *given: chunks.append(given[0].text) or add_chunk(*given)
    )
    words = [f"{number} " for number in range(50)]
    double.script = lambda request: Reply(*words[:30], KEEP_ALIVE, "", *words[30:], call("now"))
    reply = await ask()
    assert list(filter(None, chunks)) == ["".join(words[:30]), "".join(words[30:])]
    assert reply.text.split() == "".join(words).split()
    await ask([*HELLO, *after_a_restart(reply)])
    assert double.requests[-1].text.split().count("29") == 1
    assert double.refusals == []


@pytest.mark.parametrize("served", ["responses", "anthropic"], indirect=True)
async def test_a_calls_arguments_cost_one_chunk_and_stay_out_of_the_draft(double, monkeypatch):
    arguments, drafts, completion = [], set(), Completion()
    add_call = completion.add_call
    monkeypatch.setattr(
        Completion, "add_call", lambda _, *given: arguments.append(given[-1]) or add_call(*given)
    )
    monkeypatch.setattr(Watchdog, "feed", lambda _: drafts.add("".join(completion.pieces)))
    double.script = lambda request: Reply("Adding.", call("add", a=10**60), call("add", a=-(10**60)))
    reply = await model_for(double).answer(Prompt(HELLO, TOOLS), completion)
    assert [each["args"] for each in reply.tool_calls] == [{"a": 10**60}, {"a": -(10**60)}]
    assert len(list(filter(None, arguments))) == 2
    assert drafts == {"", "Adding."}


@pytest.mark.parametrize("served", ["gemini"], indirect=True)
async def test_thoughts_and_signed_text_are_not_joined_with_plain_text(double, ask):
    parts = [{"text": "Hm.", "thought": True}, {"text": "A"}, {"text": "B", "thoughtSignature": "c2ln"}]
    parts += [{"text": "C"}, {"functionCall": {"name": "now"}}]
    candidates = [*({"content": {"parts": [each]}} for each in parts), {"finishReason": "STOP"}]
    double.script = lambda request: stream_of(*({"candidates": [each]} for each in candidates))
    reply = await ask()
    assert reply.text == "ABC"
    assert "c2ln" in json.dumps(reply.echo.fields)


async def test_calls_come_back_with_their_signed_reasoning_after_a_restart(double, ask):
    double.script = lambda r: " ".join(r.tool_results) or Reply("Adding.", call("add", a=1), call("now"))
    step = await ask()
    assert [(each["name"], each["args"]) for each in step.tool_calls] == [("add", {"a": 1}), ("now", {})]
    assert (step.text, step.malformed) == ("Adding.", {})
    answer = await model_for(double).answer(Prompt([*HELLO, *after_a_restart(step, "NaN")], TOOLS))
    assert (answer.text, double.refusals) == ("NaN NaN", [])
    signature = list(double.thoughts.values())[-1]
    assert signature in json.dumps(double.requests[-1].raw).replace("-", "+").replace("_", "/")


async def test_another_model_takes_over_a_step_without_its_private_fields(double, ask, apis):
    double.script = lambda request: call("add", a=1)
    step = after_a_restart(await ask())
    signature = list(double.thoughts.values())[-1]
    async with ModelDouble() as twin:  # the same name at another server
        for spare, model in [
            (twin, model_for(twin)),
            *(each for each in apis.values() if each[0] is not double),
        ]:
            spare.script, spare.context_window = lambda request: request.tool_results[0], None
            spare.requests.clear()
            assert (await model.answer(Prompt([*HELLO, *step], TOOLS))).text == "42"
            assert [signature in json.dumps(request.raw) for request in spare.requests] == [False]


async def test_a_step_of_format_1_resumes(double, ask):
    echoed = {"reasoning_content": "mull", "extra_content": {"c1": {"google": {"thought_signature": "s"}}}}
    step = journal.Step(
        "", [journal.StoredCall("c1", "now", {}, result=journal.StoredResult("noon"))], echoed
    )
    await ask([*HELLO, *transcript.scratchpad_messages([step])])
    assert double.requests[0].tool_results == ["noon"]
    assert ("mull" in str(double.requests[0].raw)) == (type(double) is ModelDouble)


async def test_an_image_arrives(double, ask):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    await ask([HELLO[0], HumanMessage([{"type": "text", "text": "What is this?"}, image])])
    assert double.requests[0].images == [image["image_url"]["url"]]


async def test_usage_has_cached_and_hidden_tokens(double, ask):
    counts = {
        "prompt_tokens": 100,
        "completion_tokens": 30,
        "prompt_tokens_details": {"cached_tokens": 60},
        "completion_tokens_details": {"reasoning_tokens": 25},
    }
    double.script = lambda request: Reply("Hi.", usage=counts)
    assert (await ask()).usage == Usage(double.model, input=100, cache_read=60, output=30)


@pytest.mark.parametrize(
    "reply", [Reply(Call("add", '{"a": 1')), Reply(call("add", a=1), finish_reason="length")]
)
async def test_a_broken_call_is_marked_and_can_be_answered(double, ask, reply):
    double.script = lambda request: "Sorry." if request.tool_results else reply
    step = await ask()
    assert [(each["id"], each["args"]) for each in step.tool_calls] == [(*step.malformed, {})]
    assert (await ask([*HELLO, *after_a_restart(step)])).text == "Sorry."


async def test_no_credential_is_kept_with_a_step(double, ask):
    double.script = lambda request: (
        "Done." if request.tool_results else Reply(f"I know {double.key}", call("now"))
    )
    step = await ask()
    assert double.key not in f"{step.text}{asdict(step.echo)}"


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        (Failure(401, "Incorrect API key provided: sk-double-0123456789abcdef"), Cause.CREDENTIALS),
        (Failure(404, "No such model"), Cause.NO_MODEL),
        (Failure(400, "Your credit balance is too low."), Cause.QUOTA),
        (Failure(400, "temperature: out of range"), Cause.REJECTED),
        (Failure(429, "Slow down"), Cause.RATE_LIMIT),
        (Failure(529, "Overloaded"), Cause.OUTAGE),
        (Failure(502, body="<html>Bad gateway <img src=image.png></html>"), Cause.OUTAGE),
        (Failure(200, body="<html>Welcome</html>"), Cause.UNREADABLE),
        (Failure(200, body="event: message_start\ndata: {oops}\n\n"), Cause.UNREADABLE),
        (Reply("Hal", Failure(500)), Cause.OUTAGE),
        (Reply("Hal", CUT), Cause.OUTAGE),
        (Reply("Some", finish_reason="content_filter"), Cause.FILTERED),
    ],
)
async def test_trouble_is_classed_after_one_request(double, ask, trouble, cause):
    double.script = lambda request: trouble
    failure = await failure_of(ask())
    assert (failure.cause, len(double.requests)) == (cause, 1)
    assert double.key not in f"{failure} {failure.detail}"


def stream_of(*events):
    lines = [
        ("event: {type}\n".format(**e) if "type" in e else "") + f"data: {json.dumps(e)}" for e in events
    ]
    return Failure(200, body="\n\n".join([*lines, ""]))


@pytest.mark.parametrize("served", ["chat"], indirect=True)
@pytest.mark.parametrize("end", ["", ": busy\n\n", 'data: {"choices": []}\n\n', 'data: {"choi'])
async def test_a_stream_that_is_closed_early_is_an_outage(double, ask, end):
    double.script = lambda request: Failure(200, body=f"\n{end}")
    assert (await failure_of(ask())).cause is Cause.OUTAGE


@pytest.mark.parametrize("served", ["anthropic"], indirect=True)
async def test_claudes_first_event_may_hold_the_whole_answer(double, ask):
    content = [
        {"type": "text", "text": "So."},
        {"type": "tool_use", "id": "t", "name": "add", "input": {"a": 1}},
    ]
    usage = {"input_tokens": 9, "output_tokens": 4}
    message = {"content": content, "stop_reason": "tool_use", "usage": usage}
    double.script = lambda r: stream_of(
        {"type": "message_start", "message": message}, {"type": "message_stop"}
    )
    step = await ask()
    assert (step.text, [each["args"] for each in step.tool_calls], step.usage.total) == (
        "So.",
        [{"a": 1}],
        13,
    )


@pytest.mark.parametrize("served", ["gemini"], indirect=True)
async def test_arguments_that_come_value_by_value_are_put_together(double, ask):
    pieces = [
        {"jsonPath": "$.rows[0]['a.b']", "stringValue": "x"},
        {"jsonPath": "$.rows[0]['a.b']", "stringValue": "y"},
        {"jsonPath": "$.rows[1].n", "numberValue": 0},
        {"jsonPath": "$.on", "boolValue": False},
    ]
    calls = [{"name": "add"}, *({"partialArgs": [piece]} for piece in pieces)]
    calls = [*(each | {"willContinue": True} for each in calls), {}, {"name": "now"}]
    candidates = [
        *({"content": {"parts": [{"functionCall": each}]}} for each in calls),
        {"finishReason": "STOP"},
    ]
    double.script = lambda request: stream_of(*({"candidates": [each]} for each in candidates))
    whole = {"rows": [{"a.b": "xy"}, {"n": 0}], "on": False}
    assert [(each["name"], each["args"]) for each in (await ask()).tool_calls] == [
        ("add", whole),
        ("now", {}),
    ]


async def test_an_overflow_a_wait_and_the_setting_to_check_are_told(double, ask):
    double.script = lambda request: Failure(429, "Slow down", headers={"Retry-After": "7"})
    assert (await failure_of(ask())).retry_after == 7
    double.script = lambda request: Failure(401, "No")
    assert next(name for name in double.env if name.endswith("_KEY")) in str(await failure_of(ask()))
    double.context_window = 1
    assert (await failure_of(ask())).cause is Cause.OVERFLOW


async def test_keep_alive_lines_do_not_put_the_timeout_off(served, double, ask, monkeypatch):
    double.script = lambda request: Reply(*[KEEP_ALIVE, 0.05] * 100, "Late.")
    monkeypatch.setattr(served[1], "endpoint", replace(served[1].endpoint, timeout=0.2))
    assert (await failure_of(ask())).cause is Cause.TIMEOUT


async def test_parameters_written_for_chat_completions_and_extra_headers_arrive(double):
    params = {"max_tokens": 777, "temperature": 0.25, "reasoning_effort": "low", "seed": 1, "stop": "END"}
    model = model_for(double, bot_model_params=params, bot_model_headers={"X-Team": "platform"})
    await model.answer(Prompt(HELLO))
    sent = json.dumps(double.requests[0].raw).lower()
    assert all(value in sent for value in (": 777", ": 0.25", '"low"'))
    assert double.requests[0].headers["X-Team"] == "platform"


@pytest.mark.parametrize("served", ["anthropic", "gemini"], indirect=True)
async def test_a_parameter_that_the_sdk_refuses_is_no_outage(double):
    failure = await failure_of(
        model_for(double, bot_model_params={"temperature": "warm"}).answer(Prompt(HELLO))
    )
    assert (failure.cause, "temperature" in str(failure), double.key in str(failure)) == (
        Cause.REJECTED,
        True,
        False,
    )


async def test_schemas_are_repaired_and_the_tools_capped(double, ask):
    either = tool("either")
    either["function"]["parameters"] = {
        "anyOf": [{"properties": {"ids": {"type": "array"}}}, {"required": ["x"]}]
    }
    await ask(tools=[either, *(tool(f"t{n}") for n in range(135))])
    assert (double.refusals, len(double.requests[0].tool_names)) == ([], 128)


@pytest.mark.parametrize(
    "words",
    [
        "Invalid schema for function 'get_image': no.",
        "tools.{}.custom.input_schema: JSON schema is invalid.",
        "* GenerateContentRequest.tools[0].function_declarations[{}].parameters: no.",
        "JSON schema conversion failed.",
    ],
)
async def test_a_tool_that_is_still_refused_is_left_out_from_then_on(double, ask, words, caplog):
    double.script = lambda r: (
        Failure(400, words.format(r.tool_names.index("get_image")))
        if "get_image" in r.tool_names
        else "Fine."
    )
    tools = [
        *TOOLS,
        tool("get_image", size={"description": words}),
        tool("last"),
    ]  # changed, so it is tried again
    assert (await ask(tools=tools)).text == "Fine."
    double.requests.clear()
    await ask(tools=tools)
    assert [request.tool_names for request in double.requests] == [["add", "now", "last"]]
    assert "refused the tool get_image" in caplog.text


async def test_the_usage_names_the_model_that_answered(double, ask):
    double.script = lambda request: Reply("OK", model="the-real-one")
    usage = (await ask()).usage
    assert (usage.model, usage.served_by, usage.cost) == (double.model, "the-real-one", None)


@pytest.mark.parametrize("served", ["chat", "responses", "anthropic"], indirect=True)
async def test_the_usage_has_the_cost_that_a_gateway_states(double, ask):
    double.script = lambda request: Reply("OK", usage={"cost": 0.75})
    assert (await ask()).usage.cost == 0.75


ASIDE, FINAL = {"phase": "commentary"}, {"phase": "final_answer"}


@pytest.mark.parametrize("served", ["responses"], indirect=True)
@pytest.mark.parametrize(
    ("steps", "text"),
    [
        ([ASIDE, "It ends in May.", FINAL, "It ends ", "in May."], "It ends in May."),
        ([ASIDE, "April, I think.", FINAL, "May.", ASIDE, "Done."], "May."),
        ([FINAL, "May.", FINAL, "May."], "May."),
        ([{}, "One.", {}, "Two."], "One.\n\nTwo."),
        ([ASIDE, "April, I think.", call("now")], ""),
        ([ASIDE, "May.", FINAL], "May."),
    ],
)
async def test_commentary_is_no_part_of_the_answer(double, ask, steps, text):
    double.script = lambda request: Reply(*steps)
    assert (await ask()).text == text


@pytest.mark.parametrize("served", ["anthropic"], indirect=True)
@pytest.mark.parametrize(
    ("start", "tools"),
    [
        (HELLO, [*TOOLS, tool("found")]),
        ([SystemMessage("Be brief. You are signed in."), HELLO[1]], TOOLS),
        ([HELLO[0], HumanMessage("Ada: hi, with an image")], TOOLS),
    ],
)
async def test_claude_goes_on_when_what_came_before_its_thinking_has_changed(double, ask, start, tools):
    double.script = lambda request: call("now") if len(request.tool_results) < 2 else "Done."
    first = after_a_restart(await ask())
    second = after_a_restart(await ask([*start, *first], tools))
    assert (await ask([*start, *first, *second], tools)).text == "Done."
    [refusal] = double.refusals
    assert "bound to a different conversation" in refusal
    assert list(double.thoughts.values())[-1] in json.dumps(double.requests[-1].raw)


@pytest.mark.parametrize("served", ["chat", "responses", "anthropic"], indirect=True)
async def test_the_list_of_models_gives_shutdown_dates(served, double, monkeypatch):
    monkeypatch.setitem(double.shutdown_dates, double.model, "2031-02-03")
    assert await served[1].shutdown_dates() == {double.model: "2031-02-03"}


async def test_the_window_comes_from_the_server(double):
    double.listed_window = 8192
    assert await known_window(settings_for(double)) == 8192
