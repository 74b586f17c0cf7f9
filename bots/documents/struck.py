"""Writes ~~ around struck-out text in a workbook. Calamine and anydoc would both show it as normal text."""

import re
from collections.abc import Callable
from html import escape

from bots.documents.columns import MAX_COLUMNS
from bots.documents.markup import FALSE_VALUES
from bots.documents.open_document import OFFICE_NAMESPACE, count_of
from bots.documents.package import Node, Package, attribute
from bots.documents.references import position_of

STRIKE_MARK = "~~"
CELL_REFERENCE = re.compile(rb'\br="([A-Z]{1,3}\d+)"')


def struck_style_numbers(package: Package) -> list[int]:
    styles = package.xml("xl/styles.xml")
    fonts = {str(number) for number, font in enumerate(styles.findall("{*}fonts/*")) if _is_struck(font)}
    return [
        number for number, each in enumerate(styles.findall("{*}cellXfs/*")) if each.get("fontId") in fonts
    ]


def mark_excel_runs(strings: Node) -> None:
    """A run is a part of a cell's text that has a font of its own."""
    for run in strings.iter("{*}r"):
        if _is_struck(run.find("{*}rPr")) and (text := run.find("{*}t")) is not None and text.text:
            text.text = _strike_out(text.text)


def mark_excel_cells(sheet: bytes, styles: list[int], text_at: Callable[[int, int], str]) -> bytes:
    """Uses a regex, since a sheet can be too large to parse. `text_at` takes a row and column, from 0."""
    numbers = "|".join(map(str, styles)).encode()
    struck_cell = re.compile(rb'<(\w+:)?c( (?=[^>]*\bs="(?:%s)")[^>]*[^/>])>.*?</(?:\w+:)?c>' % numbers, re.S)

    def as_text(cell: re.Match[bytes]) -> bytes:
        reference = CELL_REFERENCE.search(cell[2])
        if not (reference and (position := position_of(reference[1].decode()))):
            return cell[0]
        text = text_at(*position)
        if not text or STRIKE_MARK in text:  # The struck parts of this cell may be marked already.
            return cell[0]
        prefix, value = cell[1] or b"", escape(_strike_out(text), quote=False).encode()
        return b'<%sc %s t="str"><%sv>%s</%sv></%sc>' % (prefix, reference[0], prefix, value, prefix, prefix)

    return struck_cell.sub(as_text, sheet)


def mark_open_document(package: Package) -> None:
    content, struck = package.xml("content.xml"), set[str | None]()
    for style in [*package.xml("styles.xml").iter("{*}style"), *content.iter("{*}style")]:
        line = attribute(style.find("{*}text-properties"), "text-line-through-style")
        if line != "none" and (line or attribute(style, "parent-style-name") in struck):
            struck.add(attribute(style, "name") or "")
    if not struck:
        return
    for span in content.iter("{*}span"):
        if span.text and attribute(span, "style-name") in struck:
            span.text = _strike_out(span.text)
    for sheet in content.iter("{*}table"):
        column_styles: list[str | None] = []
        for column in sheet.iter("{*}table-column"):
            repeats = min(count_of(column, "columns-repeated"), MAX_COLUMNS - len(column_styles))
            column_styles += [attribute(column, "default-cell-style-name")] * repeats
        for row in sheet.iter("{*}table-row"):
            left = 0
            for cell in row:
                style_name = attribute(cell, "style-name") or attribute(row, "default-cell-style-name")
                if not style_name and left < len(column_styles):
                    style_name = column_styles[left]
                if style_name in struck:
                    _mark_open_cell(cell)
                left += count_of(cell, "columns-repeated")
    package.write("content.xml", content)


def _mark_open_cell(cell: Node) -> None:
    for paragraph in cell.findall("{*}p"):
        text = "".join(map(str, paragraph.itertext()))
        if text and STRIKE_MARK not in text:
            paragraph.text, paragraph[:] = _strike_out(text), []
            # Without its stored number or date, a cell is read from its paragraphs.
            for name in [key for key in cell.attrib if "value" in str(key).rpartition("}")[2]]:
                del cell.attrib[name]
            cell.set(f"{{{OFFICE_NAMESPACE}}}value-type", "string")


def _is_struck(font: Node | None) -> bool:
    strike = None if font is None else font.find("{*}strike")
    return strike is not None and strike.get("val") not in FALSE_VALUES


def _strike_out(text: str) -> str:
    core = text.strip()
    return text.replace(core, f"{STRIKE_MARK}{core}{STRIKE_MARK}") if core else text
