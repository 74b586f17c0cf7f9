"""The package's entry point."""

import asyncio

from bots.documents.batches import run_in_shared_child, run_in_shared_thread
from bots.documents.child import log_broken, run_in_child
from bots.documents.contents import Contents, InputFile, ReaderBroken
from bots.documents.formats import Format, convert, format_of
from bots.documents.room import LARGE_INPUT_BYTES
from bots.documents.text import is_utf8_text

MAX_THREAD_BYTES = 2**17


async def read(
    data: bytes,
    *,
    name: str = "",
    media_type: str = "",
    url: str = "",
    with_images: bool = False,
    with_markup: bool = False,
    max_chars: int = 0,
    person: str = "",
    background: bool = False,
) -> Contents:
    """Returns what a person sees on opening the file, or raises `Unreadable`.

    Most files are parsed in a child process, and wait there behind the same person's other files.
    """
    source = InputFile(data, name, media_type, url, with_images, with_markup, max_chars)
    # Only small plain text skips the child. A few kilobytes of CSV can expand to millions of empty cells.
    # Guessing another encoding than UTF-8 loads models, which would stay in this process's memory.
    if len(data) <= MAX_THREAD_BYTES and format_of(source) is Format.TEXT and is_utf8_text(data):
        try:
            return await (run_in_shared_thread if background else asyncio.to_thread)(convert, source)
        except ReaderBroken as error:
            log_broken(error)
            raise
    is_large = len(data) > LARGE_INPUT_BYTES
    if background and not is_large:
        return await run_in_shared_child(convert, source)
    return await run_in_child(convert, source, person=None if background else person, is_large=is_large)
