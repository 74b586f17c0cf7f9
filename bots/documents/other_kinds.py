"""Names the sound files that share a container with Office's own, but that no reader here can open."""

from bots.documents import suffixes
from bots.documents.contents import DAMAGED_REASON, InputFile
from bots.documents.package import Package

OUTLOOK_REASON = (
    "it is an Outlook mail (.msg), which I cannot open; save it as .eml or PDF, or paste its text"
)
# A compound file names its streams in UTF-16, and an archive lists its parts.
KIND_BY_STREAM = {
    "VisioDocument": "a Visio drawing",
    "Quill": "a Publisher file",
    "DRMContent": "protected by rights management",
}
KIND_BY_PART = {
    "visio/document.xml": "a Visio drawing",
    "Index/Document.iwa": "a Pages, Numbers or Keynote file",
    "Index.zip": "a Pages, Numbers or Keynote file",
    "FixedDocumentSequence.fdseq": "an XPS document",
    "FixedDocSeq.fdseq": "an XPS document",
    "content.xml": "an OpenDocument drawing, formula or database",
}
COMPOUND_FILE_START = b"\xd0\xcf\x11\xe0"


def has_stream(data: bytes, name: str) -> bool:
    return data.startswith(COMPOUND_FILE_START) and name.encode("utf-16-le") in data


def is_outlook_mail(source: InputFile, is_also_office: bool) -> bool:
    """A mail can hold an Office file, and an Office file a mail. The name then decides."""
    is_named_office = suffixes.suffix_of(source.name) in suffixes.OFFICE
    return has_stream(source.data, "__substg1.0_") and not (is_also_office and is_named_office)


def reason_not_read(source: InputFile, package: Package | None) -> str:
    kinds = [kind for name, kind in KIND_BY_STREAM.items() if has_stream(source.data, name)]
    kinds += [kind for name, kind in KIND_BY_PART.items() if package and name in package.names]
    if kinds:
        return f"it is {kinds[0]}, which I cannot open; export it as PDF, or a table as XLSX or CSV"
    if package:
        return "it is an archive; send the files in it one by one"
    if suffixes.suffix_of(source.name) in suffixes.OFFICE:
        return DAMAGED_REASON
    return "it is in a format that I cannot open; export it as PDF, or a table as XLSX or CSV"
