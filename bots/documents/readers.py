"""Bytes to text, for attachments and fetched pages. It imports nothing of ours, to start fast as a script."""

import asyncio
import io
import json
import sys
import zipfile
from collections.abc import Callable
from email.message import Message
from pathlib import PurePosixPath
from typing import NamedTuple

MAX_CHARS = 500_000
MAX_PDF_PAGES = 300
MAX_UNZIPPED_BYTES = 50 * 2**20
MAX_PARSER_BYTES = 2**30
MAX_PARSER_SECONDS = 30

_parsers = asyncio.Semaphore(2)


class Unreadable(Exception):
    """The text says why, as a clause that is fit for chat."""


class Extracted(NamedTuple):
    text: str
    cut_short: bool = False


def read_text(name: str, media_type: str, data: bytes, base_url: str = "") -> Extracted:
    """This blocks. With `base_url`, a page's links are made absolute."""
    reader = _reader_for(name, media_type, data)
    try:
        text, cut_short = reader(data, media_type, base_url)
    except Unreadable:
        raise
    except MemoryError:
        raise Unreadable("it takes too much memory to read") from None
    except Exception:  # parsers raise all kinds on a damaged file
        raise Unreadable("it is damaged, or not the kind of file that its name says") from None
    if not text.strip():
        raise Unreadable("it holds no text")
    # A PDF can yield half of a surrogate pair, which no store or request takes.
    return Extracted(text[:MAX_CHARS].encode(errors="replace").decode(), cut_short or len(text) > MAX_CHARS)


async def read_text_apart(name: str, media_type: str, data: bytes, base_url: str = "") -> Extracted:
    """`read_text` off the event loop. Parsers get a process, since a thread that hangs cannot be ended."""
    # A page names its own charset, and some codecs are slow.
    if _reader_for(name, media_type, data) is _plain and not base_url:
        return await asyncio.to_thread(read_text, name, media_type, data)
    request = json.dumps([name, media_type, base_url]).encode() + b"\n" + data
    pipe = asyncio.subprocess.PIPE
    async with _parsers:
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", __file__, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL
        )
        try:
            async with asyncio.timeout(MAX_PARSER_SECONDS):
                output, _ = await child.communicate(request)
        except TimeoutError:
            raise Unreadable("it takes too long to read") from None
        finally:
            if child.returncode is None:
                child.kill()
                await child.wait()
    answer = json.loads(output) if child.returncode == 0 else "it is too complex to read"
    if isinstance(answer, str):
        raise Unreadable(answer)
    return Extracted(*answer)


def _reader_for(name: str, media_type: str, data: bytes) -> Callable[[bytes, str, str], Extracted]:
    suffix, kind = PurePosixPath(name.strip().lower()).suffix, media_type.lower()
    if data.startswith(b"%PDF-") or suffix == ".pdf" or kind.startswith("application/pdf"):
        return _pdf
    if suffix == ".docx" or "wordprocessingml" in kind:
        return _docx
    if suffix in (".html", ".htm") or kind.startswith(("text/html", "application/xhtml")):
        return _html
    return _plain


def _plain(data: bytes, media_type: str, base_url: str) -> Extracted:
    headers = Message()
    headers["Content-Type"] = media_type
    unknown = Unreadable("it is not PDF, DOCX or text in UTF-8; if it is text, save it as UTF-8")
    try:
        # A person can save their file again, but not someone else's page.
        text = data.decode(headers.get_content_charset("utf-8"), "replace" if base_url else "strict")
    except (UnicodeError, LookupError):
        raise unknown from None
    if "\0" in text:
        raise unknown
    return Extracted(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def _html(data: bytes, media_type: str, base_url: str) -> Extracted:
    return _markdown(_plain(data, media_type, base_url).text, base_url)


def _markdown(html: str, base_url: str) -> Extracted:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=base_url or None,
        skip_images=True,
        extract_metadata=False,
        compact_tables=True,
        preprocessing=PreprocessingOptions(remove_forms=False),  # some sites put the whole page in one
    )
    result = convert(html, options)
    return Extracted((result.content or "").strip(), cut_short=bool(result.warnings))


def _docx(data: bytes, media_type: str, base_url: str) -> Extracted:
    import mammoth  # type: ignore[import-untyped]

    if data.startswith(b"\xd0\xcf\x11\xe0"):  # the container of both
        raise Unreadable("it has a password or Word's old format; save it as a plain DOCX or PDF")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED_BYTES:
            raise Unreadable(f"it unpacks to more than {MAX_UNZIPPED_BYTES // 2**20} MB")
    return _markdown(mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda image: []).value, "")


def _pdf(data: bytes, media_type: str, base_url: str) -> Extracted:
    from pypdf import PdfReader

    pdf = PdfReader(io.BytesIO(data))
    if pdf.is_encrypted and not pdf.decrypt(""):
        raise Unreadable("it has a password; send a copy without one")
    pages: list[str] = []
    size = 0
    for page in pdf.pages[:MAX_PDF_PAGES]:
        pages.append(page.extract_text().strip())
        size += len(pages[-1])
        if size > MAX_CHARS:
            break
    if not size:
        raise Unreadable("it has no text layer, as with a scan; send its pages as images, or run OCR on it")
    texts = (f"[PDF page {number}]\n{text or '(no text)'}" for number, text in enumerate(pages, 1))
    return Extracted("\n\n".join(texts), cut_short=len(pages) < len(pdf.pages))


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_PARSER_BYTES, MAX_PARSER_BYTES))
    file_name, file_type, url = json.loads(sys.stdin.buffer.readline())
    try:
        print(json.dumps(read_text(file_name, file_type, sys.stdin.buffer.read(), url)))
    except Unreadable as error:
        print(json.dumps(str(error)))
