"""Writes a table as an XLSX file with a bold, frozen header and fitted columns.

XlsxWriter and openpyxl either hold every cell in memory or spool the rows, unencrypted, to a temporary file.
This streams them into the archive instead.
"""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import lru_cache
from html import escape
from typing import Any

from wcwidth import width as display_width

from bots.documents.cells import Cell, ColumnKind, to_cell
from bots.documents.references import column_letters

MAX_CELL_CHARS = 32_767  # as in Excel
MAX_SHEET_NAME_CHARS = 31
MIN_WIDTH, MAX_WIDTH = 8, 60
CACHED_CELLS = 50_000  # This many are cached for the whole table, since most columns repeat their values.
# XML cannot hold control characters, so Excel writes them as _x0007_, and escapes text that looks like that.
NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
SCHEMAS = "http://schemas.openxmlformats.org"
MAIN = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main"'
RELATIONS = f"{SCHEMAS}/officeDocument/2006/relationships"
HEADER_STYLE, QUOTED_STYLE = 1, 2  # Style 0 is the default, and the number formats follow these.

Blocks = Callable[[], Iterator[list[tuple[Any, ...]]]]


def write(title: str, header: list[str], blocks: Blocks, count: int) -> bytes:
    """`blocks` is read twice, since the columns' kinds and widths must be known before the first row."""
    kinds = [ColumnKind() for _ in header]
    for columns in blocks():
        for kind, cells in zip(kinds, columns, strict=True):
            kind.observe(cells)
    styles: dict[str, int] = {}
    writers = [_cell_writer(kind, styles, CACHED_CELLS // len(header)) for kind in kinds]
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        for name, xml in _fixed_parts(title).items():
            archive.writestr(name, xml)
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            sheet.write(_sheet_start(header, kinds, count).encode())
            number = 2
            for columns in blocks():
                rows = zip(
                    *(map(each, cells) for each, cells in zip(writers, columns, strict=True)), strict=True
                )
                lines = [f'<row r="{n}">{"".join(row)}</row>' for n, row in enumerate(rows, number)]
                sheet.write("".join(lines).encode())
                number += len(lines)
            sheet.write(b"</sheetData></worksheet>")
        archive.writestr("xl/styles.xml", _styles(list(styles)))
    return output.getvalue()


def _cell_writer(kind: ColumnKind, styles: dict[str, int], cache_size: int) -> Callable[[Any], str]:
    holds_values = kind.holds_values

    @lru_cache(cache_size, typed=True)
    def xml_of(value: Any) -> str:
        cell: Cell = to_cell(value, holds_values)
        if cell is None:
            return "<c/>"
        if isinstance(cell, bool):
            return f'<c t="b"><v>{int(cell)}</v></c>'
        if isinstance(cell, str):
            # This style keeps the cell a text even after someone edits it.
            return _text_cell(cell, QUOTED_STYLE if cell[0] in "=+-@" else 0)
        number, number_format = cell
        if not number_format:
            return f"<c><v>{number}</v></c>"
        return (
            f'<c s="{styles.setdefault(number_format, QUOTED_STYLE + 1 + len(styles))}"><v>{number}</v></c>'
        )

    return xml_of


def _text_cell(text: str, style: int) -> str:
    if len(text) > MAX_CELL_CHARS:
        raise ValueError(f"a workbook's cell takes {MAX_CELL_CHARS:,} characters; shorten it, or save a .csv")
    escaped = NEEDS_ESCAPE.sub(lambda char: f"_x{ord(char[0]):04X}_", escape(text, quote=False))
    spaces = "" if text == text.strip() else ' xml:space="preserve"'
    styled = f' s="{style}"' if style else ""
    return f'<c{styled} t="inlineStr"><is><t{spaces}>{escaped}</t></is></c>'


def _sheet_start(header: list[str], kinds: list[ColumnKind], count: int) -> str:
    columns = []
    for number, (title, kind) in enumerate(zip(header, kinds, strict=True), 1):
        # Bold letters are wider than the digit that is the unit of width.
        width = min(max(display_width(title) * 1.15, kind.width, MIN_WIDTH) + 2, MAX_WIDTH)
        columns.append(f'<col min="{number}" max="{number}" width="{width:.1f}" customWidth="1"/>')
    return (
        f'<worksheet {MAIN}><dimension ref="A1:{column_letters(len(header) - 1)}{count + 1}"/>'
        '<sheetViews><sheetView workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
        f"<cols>{''.join(columns)}</cols><sheetData>"
        f'<row r="1">{"".join(_text_cell(title, HEADER_STYLE) for title in header)}</row>'
    )


def _styles(number_formats: list[str]) -> str:
    numbered = list(enumerate(number_formats, 164))  # Lower numbers are Excel's own formats.
    formats = "".join(f'<numFmt numFmtId="{n}" formatCode="{escape(code)}"/>' for n, code in numbered)
    looks = ['numFmtId="0" fontId="0"', 'numFmtId="0" fontId="1" applyFont="1"']
    looks += ['numFmtId="0" fontId="0" quotePrefix="1"']
    looks += [f'numFmtId="{n}" fontId="0" applyNumberFormat="1"' for n, _ in numbered]
    cell_styles = "".join(f'<xf {look} fillId="0" borderId="0" xfId="0"/>' for look in looks)
    font = '<sz val="11"/><name val="Calibri"/>'
    return (
        f"<styleSheet {MAIN}>{f'<numFmts>{formats}</numFmts>' if formats else ''}"
        f"<fonts><font>{font}</font><font><b/>{font}</font></fonts>"
        '<fills><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill>'
        "</fills><borders><border><left/><right/><top/><bottom/><diagonal/></border></borders>"
        '<cellStyleXfs><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>'
        f'<cellXfs>{cell_styles}</cellXfs><cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/>'
        "</cellStyles></styleSheet>"
    )


def _fixed_parts(title: str) -> dict[str, str]:
    def relations(**targets: str) -> str:
        listed = "".join(
            f'<Relationship Id="{kind}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
            for kind, target in targets.items()
        )
        return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{listed}</Relationships>'

    kinds = {"workbook": "sheet.main", "worksheets/sheet1": "worksheet", "styles": "styles"}
    prefix = "application/vnd.openxmlformats"
    overrides = "".join(
        f'<Override PartName="/xl/{part}.xml" '
        f'ContentType="{prefix}-officedocument.spreadsheetml.{kind}+xml"/>'
        for part, kind in kinds.items()
    )
    # Excel refuses these characters in a sheet's name, and keeps the name "History" for itself.
    name = re.sub(r"[\\/?*\[\]:'\U00010000-\U0010ffff]", " ", title)[:MAX_SHEET_NAME_CHARS].strip()
    name = "Sheet1" if name.lower() in ("", "history") else name
    return {
        "[Content_Types].xml": f'<Types xmlns="{SCHEMAS}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{prefix}-package.relationships+xml"/>{overrides}</Types>',
        "_rels/.rels": relations(officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": relations(worksheet="worksheets/sheet1.xml", styles="styles.xml"),
        "xl/workbook.xml": f'<workbook {MAIN} xmlns:r="{RELATIONS}"><bookViews><workbookView/></bookViews>'
        f'<sheets><sheet name="{escape(name)}" sheetId="1" r:id="worksheet"/></sheets></workbook>',
    }
