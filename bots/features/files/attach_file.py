"""The `attach_file` tool. The file is returned as its artifact, and is uploaded with the answer."""

import asyncio

from langchain_core.tools import ToolException, tool

from bots.documents import suffixes
from bots.documents.file_names import safe_name
from bots.documents.formulas import without_formulas
from bots.i18n import translatable

MAX_BYTES = 2**20


@tool(response_format="content_and_artifact")
async def attach_file(name: str, content: str) -> tuple[str, dict[str, list[dict[str, str]]]]:
    """Attach a text file to your answer."""
    data = content.encode(errors="replace")
    if not content.strip() or len(data) > MAX_BYTES:
        raise ToolException("Invalid content: a file must hold some text, and at most 1 MB.")
    name = safe_name(name)
    name = name if "." in name else f"{name}.txt"
    text, suffix = data.decode(), suffixes.suffix_of(name)
    if suffix in suffixes.BINARY:
        raise ToolException(
            f"Invalid name: a {suffix} file is not text, and would not open. "
            "Attach a table as .csv, or as .xlsx with save_table in run_python, "
            "and a document as .md, .html or .txt."
        )
    result = f"{name} will be attached to your answer."
    is_table = suffix in {*suffixes.CSV, ".tab"}
    if is_table and (safe := await asyncio.to_thread(without_formulas, text)) != text:
        text = safe
        result += " Cells that look like formulas got an apostrophe in front, and stay text."
    return result, {"files": [{"name": name, "text": text}]}


attach_file.metadata = {
    "safe_to_repeat": True,
    "read_only": True,
    "failure_class": "invalid_arguments",
    "progress": translatable("Writing a file"),
}
