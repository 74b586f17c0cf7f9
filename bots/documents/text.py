"""Plain text, in whatever encoding it was saved."""

from contextlib import suppress
from email.message import Message

import chardet
import turbohtml

from bots.documents.contents import Contents, Source, Unreadable

# What a UTF-8 log starts with if it was cut within a character. chardet forgives that only at the end.
CHARACTER_TAILS = bytes(range(0x80, 0xC0))


def read(source: Source) -> Contents:
    return Contents(decode(source))


def decode(source: Source) -> str:
    encoding = declared_charset(source) or chardet.detect(
        source.data.lstrip(CHARACTER_TAILS),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(source.data),
        prefer_superset=True,
    )["encoding"]  # fmt: skip
    if encoding is None:
        raise Unreadable("it is not text, a PDF, an Office document or an image")
    text = source.data.decode(encoding, "replace")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def declared_charset(source: Source) -> str | None:
    """As a browser takes it: latin1 means Windows-1252, and an unknown name means nothing."""
    headers = Message()
    headers["Content-Type"] = source.media_type
    with suppress(LookupError):
        if label := headers.get_content_charset():
            return turbohtml.parse(b"", encoding=label).encoding
    return None
