import sys
from pathlib import Path

import pytest

from bots.settings import SetupError
from bots.tools.operator import load_tools

ROOT = Path(__file__).parents[3]
TOOL = (
    'from langchain.tools import tool\n@tool("{}")\ndef f(n: int) -> int:\n    "Double."\n    return 2 * n\n'
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_loads_files_modules_and_lists():
    Path("json.py").write_text(TOOL.format("one"), encoding="utf-8-sig", newline="\r\n")
    Path("our_listed_tools.py").write_text(TOOL.format("two") + "TOOLS = [f, f]\ndel f\n")
    tools = load_tools(["json.py", "our_listed_tools", "./json.py"])
    assert [tool.name for tool in tools] == ["one", "two"]
    assert tools[0].invoke({"n": 4}) == 8
    assert hasattr(sys.modules["json"], "loads")


@pytest.mark.parametrize(
    ("source", "names", "problem"),
    [
        ("", ["absent.py"], "no Python file at .*absent.py"),
        ("", ["absent_module"], "no module absent_module"),
        ("import absent_library", ["a.py"], "imports absent_library.*Install"),
        ("x = 1\n1 / 0", ["a.py"], "line 2: ZeroDivisionError"),
        ("def (", ["a.py"], "SyntaxError.*line 1"),
        ("def plain(): ...", ["a.py"], "no tools.*@tool"),
        (TOOL.format("two words"), ["a.py"], "refuse the tool name"),
        (TOOL.format("a") + 'f.metadata = {"need_approval": True}', ["a.py"], 'mean "needs_approval"'),
        (TOOL.format("a") + 'f.metadata = {"timeout": "5"}', ["a.py"], 'of a in a.py, "timeout" should'),
        (TOOL.format("a") + 'f.metadata = {"safe_to_repeat": "false"}', ["a.py"], "True or False"),
        (TOOL.format("a") + 'f.metadata = {"approvers": 1.5}', ["a.py"], "list of user or role ids"),
        (TOOL.format("same"), ["a.py", "b.py"], "two tools are named same, in a.py and in b.py"),
    ],
)
def test_a_mistake_is_named_with_its_fix(source, names, problem):
    Path("a.py").write_text(source)
    Path("b.py").write_text(source)
    with pytest.raises(SetupError, match=problem):
        load_tools(names)


async def test_the_documented_example_knows_who_asked(call):
    example = ROOT / "examples/tools.py"
    assert example.read_text() in (ROOT / "docs/tools.md").read_text()
    (tool,) = load_tools([str(example)])
    assert list(tool.tool_call_schema.model_fields) == ["title"]
    assert (await call(tool, title="Printer")).content == "Opened 'Printer' for U1."
