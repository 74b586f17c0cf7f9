"""The tool. Its charts travel as its artifact, and are uploaded with the answer."""

import base64
import hashlib
import re

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, ToolException, tool
from pydantic import BaseModel

from bots.documents.chart import Chart, make_chart, render
from bots.documents.child import run_in_child
from bots.documents.contents import Unreadable
from bots.features.python.data_folder import DataFiles, data_folder
from bots.features.python.sandbox import Sandbox
from bots.tools.context import ToolContext

MAX_CHARTS = 4  # in one run
DESCRIPTION = (
    "Run Python; returns its prints and last expression. No state, network, numpy or pandas. "
    "Shared files are in /data/. "
    "chart(kind, x, {name: values}, title) attaches a bar, line, scatter or pie chart."
)
# Run in the sandbox, which can hand out a list, but not a range or a dict's keys.
CHART = """
def chart(kind, x, series, title="", x_label="", y_label=""):
    if isinstance(series, dict):
        series = {name: list(values) for name, values in series.items()}
    _chart(kind, list(x), series, title, x_label, y_label)
"""
# The sandbox refuses `errors` and other encodings, which models pass by habit. Every file there is UTF-8.
OPEN = """
_open = open
def open(file, mode="r", buffering=-1, encoding=None, errors=None, newline=None):
    return _open(file, mode)
"""

Artifact = dict[str, list[dict[str, str]]]


class Arguments(BaseModel):
    code: str


def run_python_tool(sandbox: Sandbox, files: DataFiles) -> BaseTool:
    @tool(args_schema=Arguments, description=DESCRIPTION, response_format="content_and_artifact")
    async def run_python(runtime: ToolRuntime[ToolContext], code: str) -> tuple[str, Artifact]:
        charts: list[Chart] = []

        def chart(*arguments: object) -> None:
            if len(charts) == MAX_CHARTS:
                raise ValueError(f"one run can draw {MAX_CHARTS} charts")
            charts.append(make_chart(*arguments))

        async with data_folder(files(runtime.context)) as folder:
            try:
                output = await sandbox.run(code, folder, CHART + OPEN, {"_chart": chart})
            except ToolException as error:
                if folder is None and "/data" not in code:
                    raise
                # The same code may work on other files. As a failure, it would be blocked there too.
                return str(error), {}
        drawn = [await _draw(each, runtime.context.person.key) for each in charts]
        text = "\n".join(filter(None, [output, *(note for note, _ in drawn)]))
        return text or "No output. Print the result, or end with an expression.", {
            "files": [file for _, file in drawn]
        }

    # The sandbox and the drawing have their own time limits, and waiting for them is no failure.
    run_python.metadata = {"runs_user_code": True, "safe_to_repeat": True, "read_only": True, "timeout": None}
    return run_python


async def _draw(chart: Chart, person: str) -> tuple[str, dict[str, str]]:
    try:
        png, lacks_letters = await run_in_child(render, chart, person=person)
    except Unreadable:
        raise ToolException("The chart could not be drawn. Try fewer or plainer values.") from None
    # The reply has one file of each name. So a corrected chart replaces the first, if only its values differ.
    words = re.sub(r"\W+", "-", chart.title.lower()).strip("-")[:50]
    subject = repr((chart.kind, chart.title, list(chart.series), chart.labels))
    name = f"{words or 'chart'}-{hashlib.sha256(subject.encode()).hexdigest()[:4]}.png"
    note = f"The chart will be attached to your answer; do not link to it. {chart.alt_text()}"
    if lacks_letters:
        note += " Some of its letters are not in the font, and show as boxes: label it in another script."
    return note, {"name": name, "text": chart.alt_text(), "png": base64.b64encode(png).decode()}
