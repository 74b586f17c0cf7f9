"""Plain text, in whatever encoding it was saved."""

from contextlib import suppress

from bots.documents.contents import Contents, InputFile, Unreadable
from bots.i18n import phrase

# Binary data, UTF-16 and ISO-2022 can pass for UTF-8, but have control bytes outside of these.
TEXT_BYTES = b"\t\n\v\f\r" + bytes(range(32, 256))
COLOUR_CODE_START = b"\x1b["  # Logs have these, and are text all the same.


def read(source: InputFile) -> Contents:
    """No detector is right about every file, so a guess other than Unicode is reported with the text."""
    declared = declared_charset(source)
    encoding = declared or ("utf-8" if is_utf8_text(source.data) else _guess_encoding(source.data))
    if encoding is None:
        raise Unreadable(phrase("it is not text, a PDF, an Office document or an image"))
    text = source.data.decode(f"whatwg-{declared}" if declared else encoding, "replace")
    return Contents(
        text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"),
        assumed_encoding="" if declared else uncertain_encoding(encoding, text),
    )


def is_utf8_text(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return not data.replace(COLOUR_CODE_START, b"").translate(None, TEXT_BYTES)


def _guess_encoding(data: bytes) -> str | None:
    import chardet  # Most files are UTF-8, and their readers would wait for this import.

    sample = data.replace(COLOUR_CODE_START, b" [")  # chardet would take the log for binary data.
    return chardet.detect(
        sample, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(sample), prefer_superset=True
    )["encoding"]


def uncertain_encoding(guess: str, text: str) -> str:
    """Returns the guessed encoding, or "" if it is Unicode or makes no difference to the text."""
    return "" if guess.lower().startswith("utf") or text.isascii() else guess


def declared_charset(source: InputFile) -> str | None:
    """Reads the charset as a browser does: latin1 means Windows-1252, and an unknown name is ignored."""
    if "charset" not in source.media_type.lower():
        return None
    # A shared file declares none, and these imports would add a tenth to the time of a large table.
    from email.message import Message

    import turbohtml.detect  # This registers the whatwg- codecs, which decode as a browser does.

    headers = Message()
    headers["Content-Type"] = source.media_type
    with suppress(LookupError):
        if label := headers.get_content_charset():
            return turbohtml.parse(b"", encoding=label).encoding
    return None
