"""The `read_file` tool pages through and searches this conversation's files."""

import asyncio

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool

from bots.documents.contents import Contents
from bots.features.files import pages
from bots.features.files.library import FileLibrary, StoredFile
from bots.i18n import translatable
from bots.tools.context import ToolArguments, ToolContext


class ReadFileArguments(ToolArguments):
    name: str
    search: str = ""
    page: int = 1


def read_file_tool(library: FileLibrary, page_tokens: int = pages.PAGE_TOKENS) -> BaseTool:
    @tool(args_schema=ReadFileArguments)
    async def read_file(runtime: ToolRuntime[ToolContext], name: str, search: str = "", page: int = 1) -> str:
        """Read a page of a file shared in this conversation, or search it by keywords."""
        files = await library.listing(runtime.context)
        file = _find_file(files, name)
        # This is not raised as an error, or the gatekeeper would block the call where the file does exist.
        if file is None:
            names = ", ".join(dict.fromkeys(each.document.name for each in files))
            return f"Name one of this conversation's files: {names or 'none'}."
        name = file.document.name
        if file.document.problem:
            return f"{name} was not read: {file.document.problem}."
        if not file.data_names:
            return f"{name} is an image, and has no text to read."
        contents = await library.contents(runtime.context, file, tables=True)
        return await asyncio.to_thread(_page_or_passages, name, contents, search, page, page_tokens)

    read_file.metadata = {
        "safe_to_repeat": True,
        "read_only": True,
        # Translators: This is a line of progress, and {name} is a file.
        "progress": (translatable("Reading {name}"), translatable("Reading a file")),
        "offered": lambda context: context.has_documents,
    }
    return read_file


def _find_file(files: list[StoredFile], name: str) -> StoredFile | None:
    """Finds a file by its name, its name under /data, or a unique part of its name. The newest wins."""
    wanted = name.strip().casefold().removeprefix("/data/")
    newest = {each.document.name.casefold(): each for each in files}
    exact = {name.casefold(): each for each in files for name in each.data_names} | newest
    partly = [each for key, each in newest.items() if wanted in key]
    return exact.get(wanted) or (partly[0] if len(partly) == 1 else None)


def _page_or_passages(name: str, contents: Contents, query: str, number: int, page_tokens: int) -> str:
    found = pages.paginate(contents.whole_text(), page_tokens)
    gaps = "".join(f"\n{line}" for line in contents.warnings())
    if query.strip():
        passages = pages.search(found, query) or "No match. Try other words, or read a page."
        return f"{name} has {len(found)} pages.{gaps}\n{passages}"
    if not 1 <= number <= len(found):
        return f"{name} has pages 1 to {len(found)}."
    return f"{name}, page {number} of {len(found)}:{gaps}\n{''.join(found[number - 1])}"
