"""Splits a file into pieces of text for the index."""

from collections.abc import Callable

from bots.chat.cleaning import clean
from bots.documents import notebook, suffixes
from bots.documents.batches import run_in_shared_child, run_in_shared_thread
from bots.documents.contents import ContentOnly, Contents, Unreadable, encoding_note
from bots.documents.formats import Format, convert, format_of
from bots.documents.headings import AnchorStyle
from bots.documents.markdown_page import resolve_links
from bots.documents.pieces import Pieces, Text, split_document, table_lines
from bots.documents.reading import read
from bots.features.search.secret_files import KEYS_REASON, SecretFile, is_named_as_secret, refuse_secret_text
from bots.i18n import phrase
from memory.search.cutting import Piece

HIDDEN_NOTE = "This sheet is hidden."
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
MAX_CHARS = 3_000_000
MAX_THREAD_CHARS = 50_000  # A longer text is split in a child process that has resource limits.


async def pieces_of(
    name: str,
    data: bytes,
    credentials: list[str],
    *,
    link: str = "",
    link_to: Callable[[str], str] | None = None,
    anchors: AnchorStyle = AnchorStyle.COMMON,
    media_type: str = "",
) -> Pieces:
    """Raises `Unreadable`, or its subclass `SecretFile` if the file holds secrets.

    `link` is the document's address, against which its relative links are resolved. If the source publishes
    files at other addresses than their paths suggest, `link_to` maps a file's path to its address.
    """
    if is_named_as_secret(name):
        raise SecretFile(KEYS_REASON)
    if data.startswith(LFS_POINTER):
        raise Unreadable(phrase("it is stored in Git LFS, which is not read"))
    page = ContentOnly(data, name, media_type, max_chars=MAX_CHARS)
    if is_html := format_of(page) is Format.HTML:
        contents = await run_in_shared_child(convert, page)
    elif suffixes.suffix_of(name) == ".ipynb":
        contents = await run_in_shared_child(notebook.read, page)
    elif suffixes.suffix_of(name) in suffixes.CSV:  # It is searched as it was written, so it needs no table.
        contents = await read(data, name=f"{name}.txt", background=True, max_chars=MAX_CHARS)
    else:
        contents = await read(data, name=name, media_type=media_type, background=True, max_chars=MAX_CHARS)
    await run_in_shared_thread(_add_large_sheets, contents)
    if not contents.text.strip():
        raise Unreadable(next(iter(contents.gaps), phrase("it holds no text")))
    await run_in_shared_thread(refuse_secret_text, name, contents.text)
    text = await run_in_shared_thread(clean, contents.text, credentials)
    file = Text(name, text, is_html, bool(link), anchors)
    if len(text) <= MAX_THREAD_CHARS:
        document = await run_in_shared_thread(split_document, file)
    else:
        document = await run_in_shared_child(split_document, file)

    def with_addresses(piece: Piece) -> Piece:
        lead = resolve_links(piece.text[: piece.repeated], name, link, link_to)
        rest = resolve_links(piece.text[piece.repeated :], name, link, link_to)
        return piece._replace(text=lead + rest, repeated=len(lead))

    if link:
        document.pieces = await run_in_shared_thread(list, map(with_addresses, document.pieces))
    document.gaps[:0] = contents.gaps
    if encoding := contents.assumed_encoding:
        note = f"assumed to be {encoding}"
        document.pieces = [each._replace(headings=(*each.headings, note)) for each in document.pieces]
        document.gaps.append(encoding_note(encoding))
    return document


def _add_large_sheets(contents: Contents) -> None:
    """The reader leaves a large workbook's sheets out of its text. Hidden sheets stay out."""
    sheets = [each for each in contents.tables if not (each.is_in_text or HIDDEN_NOTE in each.notes)]
    lines, room = [contents.text], MAX_CHARS - len(contents.text)
    for line in (line for sheet in sheets for line in table_lines(sheet)):
        if (room := room - len(line) - 1) < 0:
            contents.gaps.append(phrase("it was cut short after {limit:,} characters", limit=MAX_CHARS))
            break
        lines.append(line)
    contents.text = "\n".join(lines)
