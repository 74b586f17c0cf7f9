import asyncio
import base64
import io
import tempfile
import tracemalloc

import pytest
from langchain_core.tools import ToolException
from PIL import Image

from bots.documents.sandbox import (
    MAX_OUTPUT_CHARS,
    PLAIN_LIMITS,
    SandboxLimits,
    SandboxRequest,
    execute,
)
from bots.documents.sandbox_gaps import LACKS, MODULES
from bots.features.python import data_folder
from bots.features.python.run_python import run_python_tool


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return {}


@pytest.fixture
def tool(files):
    async def each_file(context):
        for item in files.items():
            yield item

    return run_python_tool(each_file, plain=SandboxLimits(seconds=1, megabytes=8))


@pytest.fixture
def run(call, tool):
    async def run(code):
        return (await call(tool, code=code)).content

    return run


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("1233 * 1087", "1340271"),
        ("print('鷺')\n0", "鷺\n0"),
        ("x = 1\r\nx + 1\r\n", "2"),
        ("x = 1", "No output. Print the result, or end with an expression."),
        ("print('a' * 10**6)\n7", "a" * MAX_OUTPUT_CHARS + "\n[… output truncated]\n7"),
    ],
    ids=lambda value: value[:20],
)
async def test_gives_prints_and_the_last_value(run, code, output):
    assert await run(code) == output


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("print('so far')\n1 / 0", r"(?s)so far.*line 2.*ZeroDivisionError"),
        ("x = (", "SyntaxError"),
        ("while True: pass", "TimeoutError"),
        ("import time\ntime.sleep(9)", "TimeoutError"),
        ("'a' * 10**8", "MemoryError"),
        ("open('notes.txt').read()", "PermissionError"),
        ("import socket", "(?s)ModuleNotFoundError.*The modules are csv"),
    ],
)
async def test_errors_are_readable(run, code, problem):
    with pytest.raises(ToolException, match=problem):
        await run(code)


async def test_a_small_value_with_an_enormous_text_is_not_expanded(run):
    assert "too large" in await run("x = [0]\nfor _ in range(50): x = [x, x]\nx")


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("row = 'a' * 1_000_000\n[row] * 600", "too large"),
        ("'a' * 60_000_000", "truncated"),
        ("raise ValueError('a' * 30_000_000)", "truncated"),
        ("chart('bar', ['a'], {'n': [1.5] * 1_000_000})", "but n has 1000000"),
    ],
)
async def test_the_sandboxes_values_do_not_grow_the_bot(run, files, code, output):
    files["a.txt"] = b"a"  # for the higher limit
    tracemalloc.start()
    try:
        assert output in await run(code)
        assert tracemalloc.get_traced_memory()[1] < 5 * 2**20
    finally:
        tracemalloc.stop()


async def test_runs_share_nothing_and_queue_for_workers(run):
    assert await asyncio.gather(*(run(f"x = {n}\nx") for n in range(5))) == [str(n) for n in range(5)]
    with pytest.raises(ToolException, match="NameError"):
        await run("x")


async def test_files_can_only_be_read_and_leave_no_copy(run, files, tmp_path):
    files["销售.csv"] = b"n\n" + b"2\n" * 5000
    assert (
        await run("import csv\nsum(int(row['n']) for row in csv.DictReader(open('/data/销售.csv')))")
        == "10000"
    )
    assert await run("import os\nos.listdir('/data')") == "['销售.csv']"
    for options in ("encoding='utf-8-sig', newline=''", "encoding='cp1252', errors='ignore'"):
        assert await run(f"open('/data/销售.csv', {options}).read(3)") == "n\n2"
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "beside.txt").write_text("not shared")
    path = "from pathlib import Path\nPath('/data/销售.csv')"
    for code in ("open('/data/new.txt', 'w')", f"{path}.write_text('')", f"{path}.unlink()"):
        assert "PermissionError" in await run(code)
    assert "FileNotFoundError" in await run("open('/data/../beside.txt').read()")
    assert await run("open('销售.csv', 'rt').readline(), open('销售.csv', 'rb').read(1)") == "('n\\n', b'n')"
    assert await run(f"{path}.stat().st_size") == "10002"
    assert (
        await run("from pathlib import Path\n[p.name for p in Path('/data').glob('*.csv')]") == "['销售.csv']"
    )
    assert [each.name for each in tmp_path.iterdir()] == ["beside.txt"]


async def test_an_error_that_other_files_could_mend_is_no_failure_for_the_gatekeeper(call, tool):
    result = await call(tool, code="open('/data/sales.csv')")
    assert result.status == "success" and "has no files" in result.content


async def test_a_runs_folder_is_encrypted_and_only_a_killed_ones_is_removed(files, tmp_path):
    async def one_file():
        yield "salaries.txt", b"Ada earns 100"

    (tmp_path / f"{data_folder.NAME_PREFIX}killed").mkdir()
    async with data_folder.data_folder(one_file()) as live:
        [copy] = live.path.iterdir()
        assert b"Ada earns" not in copy.read_bytes() and "salaries" not in copy.name
        data_folder.remove_abandoned()
        assert list(tmp_path.iterdir()) == [live.path]


async def test_a_chart_is_a_png_with_alt_text(call, tool):
    sums = "from collections import Counter\nfrom decimal import Decimal\n"
    sums += "sums = Counter({'北京': Decimal('1200.5'), 'Oslo': 3})"
    result = await call(
        tool, code=f"{sums}\nchart('bar', sums.keys(), {{'Sales': sums.values()}}, title='$ in $')"
    )
    (file,) = result.artifact["files"]
    assert file["text"] == "Bar chart: $ in $. Sales: 北京 1,200.50; Oslo 3." and "font" not in result.content
    assert Image.open(io.BytesIO(base64.b64decode(file["png"]))).format == "PNG" and file["name"].endswith(
        ".png"
    )


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("'donut', ['a'], {'n': [1]}", "one of bar, line, scatter, pie"),
        ("'bar', ['a', 'b'], {'n': [1]}", "x has 2 values, but n has 1"),
        ("'bar', ['a'], [1]", "series must map"),
        ("'bar', ['a'], {'n': ['1,5']}", "no number"),
        ("'bar', range(100), {'n': range(100)}", "group or filter"),
        ("'bar', range(10**12), {'n': [1]}", "MemoryError"),
        ("'pie', ['a', 'b'], {'n': [2, -1]}", "no negative"),
        ("'line', [['a']], {'n': [1]}", "not a list"),
        ("'line', ['a'], {'n': [1]}, stacked=True", "only a bar chart"),
        ("'bar', ['a'], {'n': [1]}, colors=['reddish']", "no colour"),
    ],
)
async def test_a_chart_that_cannot_be_drawn_says_what_to_change(run, arguments, problem):
    with pytest.raises(ToolException, match=problem):
        await run(f"chart({arguments})")


def run_plainly(code):
    return execute(SandboxRequest(code, None, PLAIN_LIMITS))


def test_the_description_names_what_the_real_sandbox_lacks_and_the_hint_what_it_has(tool):
    failing = {
        "yield": ("def f():\n    yield 1", "NotImplementedError"),
        "del": ("x = {1: 2}\ndel x[1]", "NotImplementedError"),
        "key=d.get": ("d = {1: 2}\nmax(d, key=d.get)", "write key=lambda"),
    }
    for name in LACKS:
        code, expected = failing.get(name, (f"import {name}", "The modules are"))
        assert name in tool.description and expected in run_plainly(code).text
    assert not run_plainly(f"import {', '.join(MODULES)}").failed


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("sorted(['a'], key=str.lower)", "write key=lambda k: d[k]."),
        ("'a'.nonsense", "has no attribute 'nonsense'"),
        ("import matplotlib.pyplot as plt", "Draw with chart()."),
        ("from datetime import date\ndate.today().isocalendar()", "use strftime('%G-%V')."),
        ("g = (n for n in [1, 2, 3])\nnext(g), next(g), list(g), next((n for n in []), 0)", "(1, 2, [3], 0)"),
        ("try:\n    next(n for n in [])\nexcept StopIteration:\n    print(next(iter('ab')))", "a"),
    ],
)
def test_a_common_idiom_works_or_its_error_says_what_to_write(code, ending):
    assert run_plainly(code).text.endswith(ending)
