import re
from types import SimpleNamespace

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool

from bots.agent.budget import Budget
from bots.features.files.library import FileLibrary
from bots.features.files.long_results import LongResultMiddleware
from bots.features.files.read_file import read_file_tool
from bots.rules import Rules
from bots.sessions.session import Session
from bots.settings import Settings
from bots.tools.policy import ToolPolicy
from bots.tools.toolbox import Toolbox, TurnTools
from memory.store import open_store
from memory.tokens import count_tokens

LONG = "".join(f"line {number}: 图书馆 xoxb-secret\n" for number in range(300))


@pytest.fixture
def core(tmp_path, context):
    """With a small window, in which a usual page would not fit."""
    settings = Settings(bot_context_tokens=4096)
    store, rules = open_store(tmp_path), Rules(settings)
    store.transact(Session(context.place, 0, 0).save)
    core = SimpleNamespace(
        rules=rules, budget=Budget(settings), toolbox=Toolbox(rules), credentials=["xoxb-secret"]
    )
    core.library = FileLibrary(store, rules)
    core.toolbox.add([read_file_tool(core.library, core.budget.page)])
    attempt = SimpleNamespace(id="a", steps=[], to=SimpleNamespace(id="m"))
    context.claim = SimpleNamespace(
        session=context.place.session,
        transact=lambda work, **_: store.atransact(work),
        verify=id,
        attempt=attempt,
    )
    context.tools = TurnTools(core.toolbox)
    context.policy = lambda name: ToolPolicy.from_tool(context.tools[name])
    yield core
    store.close()


@pytest.fixture
def returns(core, context):
    async def returns(name, text, **metadata):
        async def handler(request):
            return ToolMessage(text, tool_call_id="c")

        tool = StructuredTool.from_function(lambda: text, name=name, description="-", metadata=metadata)
        context.tools.add([tool])
        request = SimpleNamespace(
            tool_call={"name": name, "id": "c"}, runtime=SimpleNamespace(context=context)
        )
        return (await LongResultMiddleware(core, core.library).awrap_tool_call(request, handler)).content

    return returns


async def test_the_start_and_the_pages_after_it_are_the_whole_result(returns, core, context, call):
    start = await returns("diff", LONG)
    text, shown, last, name = re.fullmatch(
        r"(?s)(.*)\n\[.* page (\d+) of (\d+)\. .* file (\S+\.txt).*", start
    ).groups()
    pages = [
        (await call(context.tools["read_file"], name=name, page=number)).content
        for number in range(int(shown) + 1, int(last) + 1)
    ]
    assert text + "".join(page.partition("\n")[2] for page in pages) == LONG.replace(
        "xoxb-secret", "[redacted]"
    )
    assert max(map(count_tokens, [start, *pages])) <= core.budget.tool_result


async def test_a_large_window_takes_a_large_diff_in_a_few_pages(returns, core):
    core.budget = Budget(Settings(bot_context_tokens=200_000))
    diff = "+    total = total + price\n" * 9000
    assert count_tokens(diff) > 85_000
    start = await returns("diff", diff)
    assert "page 1 of 3." in start and count_tokens(start) <= core.budget.tool_result


async def test_a_short_or_ephemeral_result_is_not_kept(returns, core, context):
    assert (await returns("wiki", "short"), await returns("read_channel", LONG, ephemeral=True)) == (
        "short",
        LONG,
    )
    assert await core.library.listing(context) == [] and "read_file" not in context.tools


async def test_a_personal_result_stays_so_when_code_prints_it(returns, core, context):
    await returns("my_mail", LONG, personal=True)
    await returns("run_python", LONG)
    (file,) = await core.library.listing(context)
    assert file.document.personal
