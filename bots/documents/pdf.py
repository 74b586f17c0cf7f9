"""A PDF, read with PDFium: its text by position, form values, comments, and scanned pages as images."""

import ctypes
import time
from collections.abc import Callable
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from bots.documents.contents import Contents, InputFile, Unreadable
from bots.documents.layout import Layout, Run
from bots.documents.marks import aside, checkbox
from bots.documents.pdf_runs import runs_of
from bots.i18n import phrase

MAX_PAGES = 1000
MAX_CPU_SECONDS = 20  # After this, the pages read so far are returned, well before the child is killed.
MAX_PAGE_IMAGES = 4
SCAN_COVERAGE = 0.4  # A page may be a scan if pictures cover more than this share of it.
SCAN_CHARS = 300  # with more text than this, a scan has been through OCR
MARKUP_LABELS = {
    raw.FPDF_ANNOT_STRIKEOUT: "struck out",
    raw.FPDF_ANNOT_HIGHLIGHT: "highlighted",
    raw.FPDF_ANNOT_UNDERLINE: "underlined",
}


def read(source: InputFile) -> Contents:
    try:
        pdf = pdfium.PdfDocument(source.data)
    except pdfium.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD:
            raise Unreadable(phrase("it has a password; send a copy without one")) from None
        raise
    pdf.init_forms()
    contents, layout, deadline = Contents(), Layout(), time.process_time() + MAX_CPU_SECONDS
    pages: list[str] = []
    unread_scans: list[int] = []
    has_text = False
    while len(pages) < min(len(pdf), MAX_PAGES) and time.process_time() < deadline:
        page, number = pdf[len(pages)], len(pages) + 1
        text = _page_text(pdf, page, layout)
        has_text |= bool(text)
        if _is_scan(page, text):
            if source.with_images and len(contents.images) < MAX_PAGE_IMAGES:
                contents.images.append(_page_image_url(page))
                text = f"[This page is a scan or a picture. It is given as an image.]\n{text}"
            else:
                unread_scans.append(number)
                text = f"[This page is a scan or a picture, which was not read.]\n{text}"
        pages.append(f"[PDF page {number}]\n{text.strip() or '(no text)'}")
        page.close()
    if not has_text and not contents.images:
        raise Unreadable(
            phrase("it has no text layer, as with a scan; send its pages as images, or run OCR on it")
        )
    if unread_scans:
        listed = ", ".join(map(str, unread_scans[:10])) + (", …" if unread_scans[10:] else "")
        contents.gaps.append(phrase("I could not read the scans or pictures on page {pages}", pages=listed))
    if len(pages) < len(pdf):
        contents.gaps.append(
            phrase("it was cut short after page {page} of {total}", page=len(pages), total=len(pdf))
        )
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        contents.gaps.append(phrase("it is an XFA form, whose values I cannot read; print it to a plain PDF"))
    if pdf.count_attachments():
        contents.gaps.append(phrase("I did not open the files that are attached inside it"))
    contents.text = "\n\n".join(pages)
    return contents


def _page_text(pdf: Any, page: Any, layout: Layout) -> str:
    characters = page.get_textpage()
    fields, remarks = _fields_and_comments(pdf, page, characters)
    directions: dict[int, list[Run]] = {0: []}
    for degrees, run in runs_of(page, characters):
        directions.setdefault(degrees, []).append(run)
    texts = [layout.text(runs, [] if degrees else fields) for degrees, runs in directions.items()]
    return "\n\n".join(filter(None, [*texts, "\n".join(remarks)]))


def _fields_and_comments(pdf: Any, page: Any, characters: Any) -> tuple[list[Run], list[str]]:
    fields, remarks, box = [], [], raw.FS_RECTF()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(note)
        raw.FPDFAnnot_GetRect(note, box)
        comment, author = (_read_str(raw.FPDFAnnot_GetStringValue, note, key) for key in (b"Contents", b"T"))
        if raw.FPDFAnnot_GetFlags(note) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            pass
        elif kind == raw.FPDF_ANNOT_WIDGET:
            height = min(box.top - box.bottom, 24)
            fields.append(
                Run(_field_text(pdf.formenv, note), box.left, box.right, box.top - height / 2 - 3, 14)
            )
        elif kind in MARKUP_LABELS:
            marked = characters.get_text_bounded(box.left, box.bottom, box.right, box.top)
            remarks.append(
                aside(MARKUP_LABELS[kind], marked, author) + (aside("comment", comment) if comment else "")
            )
        elif kind == raw.FPDF_ANNOT_STAMP:
            remarks.append(
                aside("stamp", comment or _read_str(raw.FPDFAnnot_GetStringValue, note, b"Name"), author)
            )
        elif comment and kind not in (raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_LINK):
            remarks.append(aside("comment", comment, author))
        raw.FPDFPage_CloseAnnot(note)
    return fields, remarks


def _field_text(form: Any, widget: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    name = _read_str(raw.FPDFAnnot_GetFormFieldName, form, widget) or _read_str(
        raw.FPDFAnnot_GetStringValue, widget, b"T"
    )
    name = name.rpartition(".")[2]
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return f"{checkbox(raw.FPDFAnnot_IsChecked(form, widget))} ({name})"
    value = _read_str(raw.FPDFAnnot_GetFormFieldValue, form, widget) or _read_str(
        raw.FPDFAnnot_GetStringValue, widget, b"V"
    )
    options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
    chosen = [n for n in options if raw.FPDFAnnot_IsOptionSelected(form, widget, n)]
    labels = ", ".join(_read_str(raw.FPDFAnnot_GetOptionLabel, form, widget, n) for n in chosen)
    return aside(name or "field", labels or value or "(empty)")


def _read_str(getter: Callable[..., int], *arguments: object) -> str:
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")


def _is_scan(page: Any, text: str) -> bool:
    if not text:
        return bool(raw.FPDFPage_CountObjects(page))
    if len(text) > SCAN_CHARS:
        return False
    area = 0.0
    for picture in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]):
        outermost = picture
        while outermost.container:  # Only the outermost object's bounds are in page units.
            outermost = outermost.container
        left, bottom, right, top = outermost.get_bounds()
        area += (right - left) * (top - bottom)
    return bool(area > SCAN_COVERAGE * page.get_width() * page.get_height())


def _page_image_url(page: Any) -> str:
    from bots.documents.images import MAX_SIDE, data_url

    return data_url(page.render(scale=MAX_SIDE / max(page.get_size())).to_pil())
