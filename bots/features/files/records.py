"""A conversation's files. Each has a small header, and bodies that are read only when they are needed."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import zstandard

from bots.chat import cleaning
from bots.documents.contents import Contents, DataTable, blocks_of
from bots.sessions.records import SessionRecordKind
from memory.store import Bucket, Transaction

MAX_INLINE_BYTES = 2000


@dataclass(frozen=True)
class TableHeader:
    name: str
    rows: int
    sample: str
    notes: list[str]
    is_in_text: bool
    size: int = 0  # This is the size of its CSV in bytes.


@dataclass(frozen=True)
class Document:
    name: str
    person: str  # This is the key of the person who shared the file, or whose turn produced it.
    message_id: str
    text: str = ""  # Only a short text is stored here, except in format 1, which stored every text here.
    image: str = ""  # Only format 1 stored an image here, as a data URL.
    at: float = 0
    chars: int = 0  # This is the size of the text in TEXTS.
    images: int = 0  # This is the number of images in IMAGES.
    tables: list[TableHeader] = field(default_factory=list)  # The tables' rows are in TABLES.
    gaps: list[str] = field(default_factory=list)  # Each gap describes a part that was not read.
    assumed_encoding: str = ""
    problem: str = ""  # This says why the file could not be read at all.
    reasons: list[str] = field(default_factory=list)  # These are the gaps or the problem, translated.
    tool: str = ""  # If the file is a long tool result, this names the tool.
    personal: bool = False  # If it is true, only `person` may open the file.


@dataclass(frozen=True)
class Packed:
    """A document with its bodies, ready to be stored."""

    document: Document
    text: str = ""
    tables: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)


# Each session has its own buckets. A key is "{message id}/{attachment id}" or "{message id}/{result's name}".
DOCUMENTS = Bucket("documents", Document)
TEXTS = Bucket("document-texts", str)  # Texts and tables are stored compressed.
TABLES = Bucket("document-tables", list[str])
IMAGES = Bucket("document-images", list[str])


def pack(document: Document, contents: Contents, credentials: list[str]) -> Packed:
    """Removes credentials and sign-in codes, and compresses the bodies. This blocks."""
    clean = partial(cleaning.clean, credentials=credentials)
    text = contents.long_text or contents.text.encode(errors="replace")
    is_short = len(text) <= MAX_INLINE_BYTES
    header = replace(
        document,
        text=clean(text.decode()) if is_short else "",
        chars=0 if is_short else len(text),
        images=len(contents.images),
        tables=[
            TableHeader(
                clean(t.name), t.rows, clean(t.sample), [*map(clean, t.notes)], t.is_in_text, len(t.csv)
            )
            for t in contents.tables
        ],
        gaps=contents.gaps,
        assumed_encoding=contents.assumed_encoding,
    )
    return Packed(
        header,
        "" if is_short else _compress(map(clean, blocks_of(text))),
        [_compress(map(clean, blocks_of(table.csv))) for table in contents.tables],
        contents.images,
    )


def save(tx: Transaction, session: str, key: str, packed: Packed) -> None:
    tx.put(DOCUMENTS.of(session), key, packed.document)
    if packed.text:
        tx.put(TEXTS.of(session), key, packed.text)
    for bucket, parts in ((TABLES, packed.tables), (IMAGES, packed.images)):
        if parts:
            tx.put(bucket.of(session), key, parts)


def delete(tx: Transaction, session: str, key: str) -> None:
    for bucket in (DOCUMENTS, *RECORD_KIND.bodies):
        tx.delete(bucket.of(session), key)


def load(tx: Transaction, session: str, key: str, document: Document, *, tables: bool) -> Packed:
    """Reads the compressed bodies. `unpack` decompresses them later, off the store's threads."""
    return Packed(
        document,
        (document.chars and tx.get(TEXTS.of(session), key)) or "",
        (tables and document.tables and tx.get(TABLES.of(session), key)) or [],
    )


def unpack(packed: Packed) -> Contents:
    document = packed.document
    tables = [
        DataTable(header.name, _decompress(body), header.rows, header.sample, header.notes, header.is_in_text)
        for header, body in zip(document.tables, packed.tables, strict=False)
    ]
    text = _decompress(packed.text) if packed.text else document.text.encode()
    return Contents(
        tables=tables, gaps=document.gaps, assumed_encoding=document.assumed_encoding, long_text=text
    )


def images_of(tx: Transaction, session: str, key: str, document: Document) -> list[str]:
    return [document.image] if document.image else (document.images and tx.get(IMAGES.of(session), key)) or []


def _export_document(tx: Transaction, session: str, key: str, document: Document) -> dict[str, object]:
    text = unpack(load(tx, session, key, document, tables=True)).whole_text().decode()
    first, *others = images_of(tx, session, key, document) or [""]
    whole = {"text": text, "image": first, "more_images": others, "tool": document.tool}
    return {name: getattr(document, name) for name in ("name", "person", "message_id", "at")} | whole


def _compress(blocks: Iterable[str]) -> str:
    stream = zstandard.ZstdCompressor(level=1).compressobj()
    packed = [stream.compress(block.encode()) for block in blocks]
    return base64.b64encode(b"".join([*packed, stream.flush()])).decode()


def _decompress(packed: str) -> bytes:
    return zstandard.ZstdDecompressor().decompressobj().decompress(base64.b64decode(packed))


RECORD_KIND = SessionRecordKind(
    bucket=DOCUMENTS,
    bodies=(TEXTS, TABLES, IMAGES),
    holds="shared files, and long results of tools",
    export_as="files",
    exported=_export_document,
)
