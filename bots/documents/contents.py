"""The input and output types of the file readers."""

import re
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field

from bots.i18n import phrase

BLOCK_PATTERN = re.compile(rb"(?s).{1,262144}[^\n]{0,65536}\S*")  # A block ends at the end of a line or word.
# Translators: Each clause in this folder follows "I could not read FILE:" or "I read only part of FILE:".
DAMAGED_REASON = phrase("it is damaged, or not the kind of file that its name says")


def blocks_of(data: bytes) -> Iterator[str]:
    """Decodes UTF-8 in blocks. In one long Python string, a single emoji would quadruple the memory."""
    return (block[0].decode() for block in BLOCK_PATTERN.finditer(data))


class Unreadable(Exception):
    """A file cannot be read. The text is a `phrase` that gives the reason, such as "it holds no text"."""


class ReaderBroken(Unreadable):
    """The fault is in our code or in a library, so the same file may be readable after a repair."""

    def __init__(self, cause: str, details: str = "") -> None:
        super().__init__(cause, details)
        self.cause = cause
        self.details = details  # These are for the log.

    def __str__(self) -> str:
        return phrase(
            "my software for reading it is broken ({cause}); please tell whoever runs me", cause=self.cause
        )

    @classmethod
    def of(cls, error: BaseException) -> "ReaderBroken":
        """Most errors' messages are left out, because they may quote the file."""
        cause = type(error).__name__
        if isinstance(error, ImportError):
            cause = f"{cause} in {error.name}" if error.name else cause
        message = f": {error}" if isinstance(error, ImportError | AttributeError | OSError) else ""
        frames = traceback.extract_tb(error.__traceback__)[-3:]
        return cls(cause, f"{cause}{message}, at {' > '.join(f'{f.filename}:{f.lineno}' for f in frames)}")


def encoding_note(encoding: str) -> str:
    return phrase(
        "it is not Unicode, so I assumed {encoding}, and some characters may be wrong", encoding=encoding
    )


@dataclass(frozen=True)
class InputFile:
    data: bytes
    name: str = ""
    media_type: str = ""  # This includes a charset only if the charset can be trusted.
    url: str = ""  # A web page's URL is used to make its links absolute.
    with_images: bool = False  # Images are produced only if the model can see them.
    with_markup: bool = False  # This adds an HTML file's source, since it may have been sent for its code.
    max_chars: int = 0  # If set, this replaces the default limit on the text's length.


class ContentOnly(InputFile):
    """A page that the HTML reader is to read without its menus."""


@dataclass
class DataTable:
    name: str  # This is the sheet's name. It is empty for a CSV file.
    csv: bytes  # This is comma-separated UTF-8, and starts with the header.
    rows: int  # The header is not counted.
    sample: str  # This is the header and the first rows, with long cells shortened.
    notes: list[str]  # These tell the model what was changed, left out or ambiguous.
    is_in_text: bool = True  # A large table or a hidden sheet is left out of `Contents.text`.


@dataclass(frozen=True)
class TableFile:
    """A workbook or a CSV file that code has saved."""

    name: str
    data: bytes
    summary: str


@dataclass
class Contents:
    text: str = ""  # This is Markdown or the file's own text. It is empty for an image or a large table.
    tables: list[DataTable] = field(default_factory=list)
    images: list[str] = field(default_factory=list)  # These are data URLs of a picture or of scans.
    gaps: list[str] = field(default_factory=list)  # Each is a clause, for chat, about what was not read.
    assumed_encoding: str = ""  # This is set if an encoding other than Unicode was guessed.
    long_text: bytes = b""  # A very long text is held here as UTF-8, instead of in `text`.

    def cut_after(self, max_chars: int) -> None:
        if len(self.text) > max_chars:
            self.text = self.text[:max_chars]
            self.gaps.append(phrase("it was cut short after {limit:,} characters", limit=max_chars))

    def warnings(self) -> list[str]:
        """Returns notes for the model about parts that were not read, or may have been misread."""
        lines = [f"[Only part of it was read: {gap}.]" for gap in self.gaps]
        if self.assumed_encoding:
            lines.append(f"[Note: {encoding_note(self.assumed_encoding)}.]")
        return lines

    def whole_text(self) -> bytes:
        """Returns the text as UTF-8, followed by the tables that it leaves out."""
        tables = [
            (f"## {table.name}\n" if table.name else "").encode()
            + "".join(f"[{note}]\n" for note in table.notes).encode()
            + table.csv
            for table in self.tables
            if not table.is_in_text
        ]
        return b"\n\n".join(filter(None, [self.long_text or self.text.encode(), *tables]))
