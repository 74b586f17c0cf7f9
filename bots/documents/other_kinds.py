"""Names the sound files that share a container with Office's own, but that no reader here can open."""

from bots.documents import suffixes
from bots.documents.contents import DAMAGED_REASON, InputFile
from bots.documents.package import Package
from bots.i18n import phrase

OUTLOOK_REASON = phrase(
    "it is an Outlook mail (.msg), which I cannot open; save it as .eml or PDF, or paste its text"
)
VISIO_REASON = phrase("it is a Visio drawing, which I cannot open; export it as PDF")
APPLE_REASON = phrase(
    "it is a Pages, Numbers or Keynote file, which I cannot open; export it as PDF, or a table as XLSX or CSV"
)
XPS_REASON = phrase("it is an XPS document, which I cannot open; export it as PDF")
# A compound file names its streams in UTF-16, and an archive lists its parts.
REASON_BY_STREAM = {
    "VisioDocument": VISIO_REASON,
    "Quill": phrase("it is a Publisher file, which I cannot open; export it as PDF"),
    "DRMContent": phrase(
        "it is protected by rights management, which I cannot open; export it as PDF, or a table "
        "as XLSX or CSV"
    ),
}
REASON_BY_PART = {
    "visio/document.xml": VISIO_REASON,
    "Index/Document.iwa": APPLE_REASON,
    "Index.zip": APPLE_REASON,
    "FixedDocumentSequence.fdseq": XPS_REASON,
    "FixedDocSeq.fdseq": XPS_REASON,
    "content.xml": phrase(
        "it is an OpenDocument drawing, formula or database, which I cannot open; export it as "
        "PDF, or a table as XLSX or CSV"
    ),
}
COMPOUND_FILE_START = b"\xd0\xcf\x11\xe0"


def has_stream(data: bytes, name: str) -> bool:
    return data.startswith(COMPOUND_FILE_START) and name.encode("utf-16-le") in data


def is_outlook_mail(source: InputFile, is_also_office: bool) -> bool:
    """A mail can hold an Office file, and an Office file a mail. The name then decides."""
    is_named_office = suffixes.suffix_of(source.name) in suffixes.OFFICE
    return has_stream(source.data, "__substg1.0_") and not (is_also_office and is_named_office)


def reason_not_read(source: InputFile, package: Package | None) -> str:
    reasons = [each for name, each in REASON_BY_STREAM.items() if has_stream(source.data, name)]
    reasons += [each for name, each in REASON_BY_PART.items() if package and name in package.names]
    if reasons:
        return reasons[0]
    if package:
        return phrase("it is an archive; send the files in it one by one")
    if suffixes.suffix_of(source.name) in suffixes.OFFICE:
        return DAMAGED_REASON
    return phrase("it is in a format that I cannot open; export it as PDF, or a table as XLSX or CSV")
