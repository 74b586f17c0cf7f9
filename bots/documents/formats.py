"""Detects a file's format and hands it to that format's reader, which is imported only then."""

import re
from dataclasses import replace
from enum import Enum
from importlib import import_module

from bots.documents import suffixes
from bots.documents.contents import DAMAGED_REASON, Contents, InputFile, ReaderBroken, Unreadable
from bots.i18n import phrase

MAX_CHARS = 30_000_000
LARGE_FILE_BYTES = 2**20
MAX_TABLE_BYTES = 40 * 2**20
DAMAGED_IMAGE_REASON = phrase("it is damaged, or not a PNG, JPEG, GIF, WebP, BMP, TIFF or AVIF image")


class Format(Enum):
    """Each value names the module that reads it."""

    TEXT = "text"
    CSV = "delimited"
    HTML = "html"
    PDF = "pdf"
    OFFICE = "office"
    IMAGE = "images"
    MAIL = "mail"


# The libraries filetype and puremagic would take a CSV file that starts with "BMW" for an image.
MAGIC_BYTES = {
    Format.PDF: re.compile(rb"(?:\xef\xbb\xbf)?\s*%PDF-"),
    Format.OFFICE: re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0|\{\\rtf"),
    Format.IMAGE: re.compile(
        rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|II\*\0|MM\0\*|BM.{4}\0{4}|.{4}ftyp(?:avif|hei|mif1)",
        re.S,
    ),
}
MAIL_START = re.compile(rb"(?:[\w-]+: .*\n){0,20}MIME-Version:", re.IGNORECASE)
HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|meta|table)\b", re.IGNORECASE)


def format_of(source: InputFile) -> Format:
    """Trusts the first bytes over the name, since an exported .xls is often HTML or tab-separated text."""
    for known, signature in MAGIC_BYTES.items():
        if signature.match(source.data):
            return known
    suffix, kind = suffixes.suffix_of(source.name), source.media_type.lower()
    if suffix in {*suffixes.HTML, ".xhtml"} or kind.startswith(("text/html", "application/xhtml")):
        return Format.HTML
    # Confluence's "Export to Word" and a browser's "single file" are pages in a mail's envelope.
    if suffix in (".mht", ".mhtml") or (suffix in (".doc", ".xls") and MAIL_START.match(source.data)):
        return Format.MAIL
    if suffix in ("", ".xls", ".doc") and not kind.startswith("text/") and HTML_START.match(source.data):
        return Format.HTML
    if suffix in {*suffixes.CSV, ".xls"} or kind.startswith(("text/csv", "text/tab-separated")):
        return Format.CSV
    if suffix == ".pdf" or kind.startswith("application/pdf"):
        return Format.PDF
    if suffix == ".eml":
        return Format.MAIL
    if suffix in suffixes.OFFICE:
        return Format.OFFICE
    if kind.startswith("image/") and not kind.startswith("image/svg"):  # SVG is text
        return Format.IMAGE
    return Format.TEXT


def convert(source: InputFile) -> Contents:
    """Blocks, with no limit on time or memory. `reading.read` calls it within limits."""
    kind = format_of(source)
    try:
        contents = _read(kind, source) if source.data else Contents()
    except Unreadable:
        raise
    except MemoryError:
        raise Unreadable(phrase("it takes too much memory to read")) from None
    except Exception as error:  # Parsers raise all kinds on a damaged file.
        raise _cause_of(error, kind, source) from error
    if not (contents.text.strip() or contents.tables or contents.images):
        raise Unreadable(phrase("it holds no text"))
    if sum(len(table.csv) for table in contents.tables) > MAX_TABLE_BYTES:
        raise Unreadable(
            phrase("its tables take more than {limit} MB as CSV", limit=MAX_TABLE_BYTES // 2**20)
        )
    contents.cut_after(source.max_chars or MAX_CHARS)
    # A PDF can yield half of a surrogate pair, which no store or request takes.
    data = contents.text.encode(errors="replace")
    if len(data) > LARGE_FILE_BYTES and not source.max_chars:
        return replace(contents, text="", long_text=data)
    return replace(contents, text=data.decode())


def _read(kind: Format, source: InputFile) -> Contents:
    contents: Contents = import_module(f"bots.documents.{kind.value}").read(source)
    return contents


def _cause_of(error: Exception, kind: Format, source: InputFile) -> Unreadable:
    """Blames the file only if its reader can read a sound file of the same kind."""
    if isinstance(error, ImportError) or kind not in MAGIC_BYTES:  # Text has no structure to be damaged.
        return ReaderBroken.of(error)
    try:
        from bots.documents.sound_files import sound_file_like

        _read(kind, replace(source, data=sound_file_like(kind.value, source.data)))
    except Exception as again:
        return ReaderBroken.of(again)
    return Unreadable(DAMAGED_IMAGE_REASON if kind is Format.IMAGE else DAMAGED_REASON)
