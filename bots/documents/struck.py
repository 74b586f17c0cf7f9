"""Writes ~~ around struck-out text in a workbook. Calamine and anydoc would both show it as normal text."""

import re

from bots.documents.columns import MAX_COLUMNS
from bots.documents.markup import FALSE_VALUES
from bots.documents.open_document import count_of, read_as_text
from bots.documents.package import Node, Package, attribute
from bots.documents.references import position_of

STRIKE_MARK = "~~"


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
            text.text = strike_out(text.text)


def struck_positions(sheet: bytes, styles: list[int]) -> list[tuple[int, int]]:
    """Uses a regex, since a sheet can be too large to parse."""
    numbers = "|".join(map(str, styles)).encode()
    struck_cell = re.compile(rb'<(?:\w+:)?c (?=[^>]*\bs="(?:%s)")[^>]*?\br="(\w+)"' % numbers)
    references = struck_cell.findall(sheet) if styles else []
    return [position for each in references if (position := position_of(each.decode()))]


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
            span.text = strike_out(span.text)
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
            paragraph.text, paragraph[:] = strike_out(text), []
            read_as_text(cell)


def _is_struck(font: Node | None) -> bool:
    strike = None if font is None else font.find("{*}strike")
    return strike is not None and strike.get("val") not in FALSE_VALUES


def strike_out(text: str) -> str:
    core = text.strip()
    return text.replace(core, f"{STRIKE_MARK}{core}{STRIKE_MARK}") if core else text
