"""Word, PowerPoint, Excel and OpenDocument files, converted by anydoc."""

import re

import anydoc

from bots.documents import markup, open_document, other_kinds, sheets
from bots.documents.contents import Contents, InputFile, Unreadable
from bots.documents.package import Package
from bots.i18n import phrase

PASSWORD_REASON = phrase("it has a password; send a copy without one")
OLD_FORMAT_NOTE = phrase(
    "in this old format I miss raised text, headers, comments and charts; DOCX, PPTX or PDF is read whole"
)
MARKDOWN_ESCAPE = re.compile(r"\\([\[\]_^*#.<>$~\\])")
# Each function edits the package, and returns the lines to put before and after the converted text.
PREPROCESSORS = {
    "docx": markup.spell_out_word,
    "pptx": markup.spell_out_slides,
    "odt": open_document.spell_out,
    "odp": open_document.spell_out,
}


def read(source: InputFile) -> Contents:
    is_zip = source.data.startswith(b"PK")
    package = Package(source.data) if is_zip else None
    kind = anydoc.format_from_bytes(source.data)
    if other_kinds.is_outlook_mail(source, is_also_office=kind is not None):
        raise Unreadable(other_kinds.OUTLOOK_REASON)
    if other_kinds.has_stream(source.data, "EncryptedPackage") or (
        package and open_document.has_password(package)
    ):
        raise Unreadable(PASSWORD_REASON)
    if package and "word/document.xml" in package.names:
        kind = "docx"
    if kind is None:
        raise Unreadable(other_kinds.reason_not_read(source, package))
    try:
        if kind in ("xlsx", "ods"):
            return sheets.read(source.data, package, lambda data: _to_markdown(data, kind))
        if package is None:
            return Contents(_to_markdown(source.data, kind), gaps=[OLD_FORMAT_NOTE])
        before, after = PREPROCESSORS[kind](package) if kind in PREPROCESSORS else ([], [])
        return Contents("\n\n".join(filter(None, [*before, _to_markdown(package.data(), kind), *after])))
    except (anydoc.EncryptedError, sheets.PasswordError):
        raise Unreadable(PASSWORD_REASON) from None
    except anydoc.UnsupportedError:
        raise Unreadable(
            phrase("it is in a version of its format that I cannot open; save it again as PDF, DOCX or XLSX")
        ) from None
    except anydoc.ResourceLimitError:
        raise Unreadable(phrase("it is too complex to read")) from None


def _to_markdown(data: bytes, kind: anydoc.Format) -> str:
    """Converts without Markdown's escapes, which a model would copy and which would break a search."""
    return MARKDOWN_ESCAPE.sub(r"\1", anydoc.to_markdown_bytes(data, kind, ocr="reject")).strip()
