"""The `run_python` tool. Its charts and tables are its artifact, and are uploaded with the answer."""

import base64
import hashlib
import re
from functools import partial

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, ToolException, tool
from pydantic import BaseModel

from bots.documents.chart import Chart
from bots.documents.child import run_in_child
from bots.documents.contents import ReaderBroken, TableFile, Unreadable
from bots.documents.rendering import render
from bots.documents.room import LARGE_INPUT_BYTES
from bots.documents.sandbox import (
    LIMITS_WITH_FILES,
    PLAIN_LIMITS,
    DataFolder,
    SandboxLimits,
    SandboxRequest,
    SandboxResult,
    execute,
)
from bots.documents.sandbox_gaps import LACKS
from bots.features.python.data_folder import DataFiles, data_folder
from bots.i18n import current_language, speaking, translatable
from bots.i18n.languages import ENGLISH
from bots.tools.context import ToolContext

DESCRIPTION = (
    f"Run Python; returns prints and last expression. No state, network, {', '.join(LACKS)}. "
    "Files are in /data/. "
    "chart(kind, x, {name: values}, title, stacked=, colors=) attaches a bar, line, scatter or pie chart; "
    "save_table(name, rows) an .xlsx or .csv, from dicts or lists with the header first."
)

Artifact = dict[str, list[dict[str, str]]]


class RunPythonArguments(BaseModel):
    code: str


def run_python_tool(
    files: DataFiles, longest: float = LIMITS_WITH_FILES.seconds, plain: SandboxLimits = PLAIN_LIMITS
) -> BaseTool:
    @tool(args_schema=RunPythonArguments, description=DESCRIPTION, response_format="content_and_artifact")
    async def run_python(runtime: ToolRuntime[ToolContext], code: str) -> tuple[str, Artifact]:
        person = runtime.context.person.key
        async with data_folder(files(runtime.context)) as folder:
            seconds, megabytes = LIMITS_WITH_FILES if folder else plain
            run = SandboxRequest(code, folder, SandboxLimits(min(seconds, longest), megabytes))
            try:
                result = await run_in_child(execute, run, person=person, is_large=_is_large(folder))
            except ReaderBroken as error:
                raise ToolException(f"The sandbox is broken on this server ({error.cause}).") from None
            except Unreadable:
                result = SandboxResult("The run was stopped: it took too much memory or time.", [], [], True)
        output, charts, tables, failed = result
        # Code that uses files may work on other files, so the gatekeeper must not see it as a failure.
        if failed and folder is None and "/data" not in code:
            raise ToolException(output)
        attached = [await _draw_chart(each, person) for each in charts] + list(map(_attach_table, tables))
        text = "\n".join(filter(None, [output, *(note for note, _ in attached)]))
        artifact = {"files": [file for _, file in attached]}
        return text or "No output. Print the result, or end with an expression.", artifact

    # The sandbox and the drawing have their own time limits, and waiting for them is no failure.
    run_python.metadata = {
        "runs_user_code": True,
        "safe_to_repeat": True,
        "read_only": True,
        "timeout": None,
        "progress": translatable("Working it out in Python"),
    }
    return run_python


def _is_large(folder: DataFolder | None) -> bool:
    return (
        folder is not None and sum(each.stat().st_size for each in folder.path.iterdir()) > LARGE_INPUT_BYTES
    )


def _attach_table(table: TableFile) -> tuple[str, dict[str, str]]:
    note = f"{table.name} will be attached to your answer; do not link to it. It has {table.summary}."
    return note, {"name": table.name, "text": table.summary, "binary": base64.b64encode(table.data).decode()}


async def _draw_chart(chart: Chart, person: str) -> tuple[str, dict[str, str]]:
    draw = partial(render, language=current_language())
    try:
        png, lacks_glyphs = await run_in_child(draw, chart, person=person, is_large=True)
    except ReaderBroken as error:
        raise ToolException(f"Drawing is broken on this server ({error.cause}).") from None
    except Unreadable:
        raise ToolException("The chart could not be drawn. Try fewer or plainer values.") from None
    # A reply keeps one file per name. The name ignores the values, so a corrected chart replaces the first.
    words = re.sub(r"\W+", "-", chart.title.lower()).strip("-")[:50]
    subject = repr((chart.kind, chart.title, list(chart.series), chart.labels))
    name = f"{words or 'chart'}-{hashlib.sha256(subject.encode()).hexdigest()[:4]}.png"
    with speaking(ENGLISH):
        note = f"The chart will be attached to your answer; do not link to it. {chart.alt_text()}"
    if lacks_glyphs:
        note += " Some of its letters are not in the font, and show as boxes: label it in another script."
    return note, {"name": name, "text": chart.alt_text(), "png": base64.b64encode(png).decode()}
