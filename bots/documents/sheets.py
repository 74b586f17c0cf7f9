"""Reads each sheet as a table of exact values. A small workbook is also given as text, as it is displayed."""

import datetime
import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from html import escape, unescape
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from python_calamine import PasswordError as PasswordError

from bots.documents import embedded, links, markup, open_document, struck
from bots.documents.columns import CELL_SEPARATOR, MAX_CELLS, batches, pack_cells
from bots.documents.contents import Contents, Unreadable
from bots.documents.grid import Grid
from bots.documents.marks import aside
from bots.documents.open_document import Box
from bots.documents.package import RELATION_ID, Package, text_of
from bots.documents.references import column_letters
from bots.documents.tables import make_tables
from bots.i18n import phrase

MAX_SHOWN_CELLS = 50_000
MAX_SHEETS = 100
MAX_TREE_BYTES = 10 * 2**20  # Larger XML is not parsed into a tree, which takes many times its size.
NOT_READ_NOTE = (
    "[Any comments, links, charts, text boxes and headers were not read. "
    "The tables include hidden rows, have errors as empty cells, and do not mark what is struck out.]"
)
STRUCK_NOTE = "What stands between ~~ and ~~ is struck out. Leave it out of results unless asked, and say so."
HEADING_ROWS = 10
UNCALCULATED_CELL = re.compile(
    rb'<c ([^>]*?)(?: t="\w+")?><f(?: [^>]*)?(?:/>|>([^<]*)</f>)(?:<v ?/>|<v></v>)?</c>'
)
FILLED_CELL = re.compile(rb'<(\w+:)?c (?=[^>]*?\br="(\w+)")[^>]*[^/>]>.*?</(?:\w+:)?c>', re.DOTALL)
EMPTY_RESULT_XML = (b"</f></c>", b"<v/>", b"<v />", b"<v></v>")
HIDDEN_ROW_OR_COLUMN = re.compile(rb'<(?:row|col) [^>]*hidden="(?:1|true)"')
HEADER_OR_FOOTER = re.compile(rb"<(?:odd|even|first)(Header|Footer)>([^<]+)")
HEADER_FORMAT_CODE = re.compile(r'&(?:"[^"]*"|K\w{6}|\d+|[A-Z])')  # These are formatting and page codes.
ISO_DURATION = re.compile(r"PT(\d+)H(\d+)M(\d+)S")

Rows = list[list[Any]]


def read(data: bytes, package: Package | None, as_shown: Callable[[bytes], str]) -> Contents:
    contents = Contents()
    merged: dict[str, list[Box]] = {}
    remarks = [NOT_READ_NOTE]
    if package and "content.xml" in package.names:
        if len(package.read("content.xml")) <= MAX_TREE_BYTES:
            remarks = [line for lines in open_document.spell_out(package) for line in lines]
            merged = open_document.merged_cells(package)
            struck.mark_open_document(package)
            links.mark_open_document(package)
    elif package:
        remarks = _spell_out_excel(package, contents.gaps)
    data = package.data() if package else data
    workbook, cells = CalamineWorkbook.from_filelike(io.BytesIO(data)), 0
    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if sheets[MAX_SHEETS:]:
        contents.gaps.append(
            phrase("I read only the first {limit} of its {total} sheets", limit=MAX_SHEETS, total=len(sheets))
        )
    for about in sheets[:MAX_SHEETS]:
        sheet = workbook.get_sheet_by_name(about.name)
        cells += sheet.height * sheet.width
        if cells > MAX_CELLS:
            raise Unreadable(phrase("it has more than {limit:,} cells", limit=MAX_CELLS))
        boxes = merged.get(about.name) or [(*first, *last) for first, last in sheet.merged_cell_ranges or []]
        if sheet.start is None:
            continue
        rows = _fill_merged_cells(sheet.to_python(), boxes, sheet.start) if boxes else sheet.iter_rows()
        notes = [] if about.visible == SheetVisibleEnum.Visible else ["This sheet is hidden."]
        grid = Grid(_packed_blocks(rows))
        origin = sheet.start if boxes else (0, sheet.start[1])  # `iter_rows` starts at the sheet's first row.
        del sheet, rows  # The cells take far more memory there than in the grid.
        for table in make_tables(about.name, grid, notes, decimal_mark=".", origin=origin):
            if struck.STRIKE_MARK.encode() in table.csv:
                table.notes.insert(0, STRUCK_NOTE)
            table.is_in_text = about.visible == SheetVisibleEnum.Visible
            contents.tables.append(table)
    for table in contents.tables:
        table.is_in_text &= cells <= MAX_SHOWN_CELLS
    if contents.tables:
        shown = as_shown(data) if cells <= MAX_SHOWN_CELLS else ""
        contents.text = "\n".join([shown, *remarks]).strip()
    return contents


def _packed_blocks(rows: Iterable[list[Any]]) -> Iterator[list[str]]:
    """Converts cells to text column by column, which is quicker when a column's cells have one type."""
    day_text = cache(str)

    def packed(cells: tuple[Any, ...]) -> str:
        types = set(map(type, cells))
        if types == {float} and all(map(float.is_integer, cells)):
            return (f"%d{CELL_SEPARATOR}" * len(cells) % cells)[:-1]
        if types == {float} and "e+" not in (numbers := f"%.15g{CELL_SEPARATOR}" * len(cells) % cells):
            return numbers[:-1]
        if types == {datetime.date}:
            return CELL_SEPARATOR.join(map(day_text, cells))
        if types == {str} and "PT" not in (texts := pack_cells(cells)):
            return texts
        return pack_cells(list(map(_cell_text, cells)))

    for block in batches(rows):
        yield list(map(packed, zip(*block, strict=True)))


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        # Excel keeps 15 digits, so a longer number is probably an id, and is written out in full.
        return f"{value:.15g}" if abs(value) < 1e15 else f"{value:.0f}"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, str) and (duration := ISO_DURATION.fullmatch(value)):
        return ":".join(duration.groups())
    return str(value)


def _fill_merged_cells(rows: Rows, merged: list[Box], start: tuple[int, int]) -> Rows:
    """Copies a merged label to each row it spans, and a heading to each column. Numbers are not copied."""
    boxes = [(y - start[0], x - start[1], y2 - start[0], x2 - start[1]) for y, x, y2, x2 in merged]
    boxes = [box for box in boxes if 0 <= box[0] < len(rows) and 0 <= box[1] < len(rows[0])]
    for top, left, bottom, _ in boxes:
        if not isinstance(rows[top][left], int | float):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    headings = set()
    for top, left, bottom, right in boxes:
        if top == bottom < min(HEADING_ROWS, len(rows) - 1) and sum(cell != "" for cell in rows[top]) > 1:
            below = rows[top + 1]
            if all(isinstance(cell, str) for cell in below) and all(below[left : right + 1]):
                below[left : right + 1] = [
                    f"{_cell_text(rows[top][left])} {cell}" for cell in below[left : right + 1]
                ]
                headings.add(top)
    for top in headings:
        rows[top + 1] = [cell or above for cell, above in zip(rows[top + 1], rows[top], strict=True)]
        rows[top] = [""] * len(rows[top])
    return rows


def _spell_out_excel(package: Package, gaps: list[str]) -> list[str]:
    """Turns errors and uncalculated formulas into text. Returns notes on comments, headers and the like."""
    for name in package.matching(r"xl/sharedStrings\.xml"):
        if re.search(rb"vertAlign|[<:]strike\b", package.read(name)):
            markup.mark_shifts(strings := package.xml(name), markup.vertical_alignment)
            struck.mark_excel_runs(strings)
            package.write(name, strings)
    remarks, struck_styles = [], struck.struck_style_numbers(package)
    for title, name in _sheet_titles_and_parts(package):
        original = package.read(name)
        xml = original.replace(b' t="e"', b' t="str"')
        if b"</f>" in xml and any(each in xml for each in EMPTY_RESULT_XML):
            xml, formulas = _keep_formulas(xml)
            if formulas:
                gaps.append(
                    phrase(
                        "no result is saved for {count:,} of its formulas; open it and save it again",
                        count=formulas,
                    )
                )
        if xml != original:
            package.write(name, xml)
        _mark_cells(package, title, name, xml, struck_styles)
        if b' hidden="' in xml and HIDDEN_ROW_OR_COLUMN.search(xml):
            remarks.append(aside(f"{title} has hidden rows or columns, which only its table includes"))
        for kind, text in HEADER_OR_FOOTER.findall(xml, max(xml.rfind(b"</sheetData>"), 0)):
            if words := HEADER_FORMAT_CODE.sub(" ", unescape(text.decode())).strip():
                remarks.append(aside(f"{kind.decode().lower()} of {title}", words))
        for part in package.related(name, r"/comments?[^/]*\.xml|/drawing[^/]*\.xml").values():
            for each in package.xml(part).iter("{*}comment", "{*}txBody"):
                kind = f"comment on {title}!{each.get('ref')}" if each.get("ref") else f"text box on {title}"
                remarks += [aside(kind, text_of(each))] if text_of(each) else []
            charts = package.related(part, r"/charts/chart[^/]*\.xml").values()
            remarks += [embedded.excel_chart(package.xml(chart), title) for chart in charts]
            if package.related(part, "/media/"):
                remarks.append(aside(f"picture on {title}, not read"))
    return remarks


def _sheet_titles_and_parts(package: Package) -> Iterator[tuple[str, str]]:
    parts = package.related("xl/workbook.xml")
    for sheet in package.xml("xl/workbook.xml").iter("{*}sheet"):
        if name := parts.get(sheet.get(RELATION_ID, "")):
            yield sheet.get("name", ""), name


def _mark_cells(package: Package, title: str, name: str, xml: bytes, struck_styles: list[int]) -> None:
    """Turns struck-out and linked cells into texts that show it."""

    @cache
    def values() -> tuple[Rows, tuple[int, int]]:
        sheet = CalamineWorkbook.from_filelike(io.BytesIO(package.data())).get_sheet_by_name(title)
        if sheet.height * sheet.width > MAX_CELLS:
            raise Unreadable(phrase("it has more than {limit:,} cells", limit=MAX_CELLS))
        return sheet.to_python(), sheet.start or (0, 0)

    def text_at(row: int, column: int) -> str:
        rows, (top, left) = values()
        is_inside = 0 <= row - top < len(rows) and 0 <= column - left < len(rows[0])
        return _cell_text(rows[row - top][column - left]) if is_inside else ""

    marked = {}
    for position in struck.struck_positions(xml, struck_styles):
        # The struck parts of a cell may be marked already.
        if (text := text_at(*position)) and struck.STRIKE_MARK not in text:
            marked[position] = struck.strike_out(text)
    for position, address in links.in_excel(package, name, xml, text_at).items():
        if text := marked.get(position) or text_at(*position):
            marked[position] = links.as_link(text, address)
    values.cache_clear()
    texts = {f"{column_letters(column)}{row + 1}".encode(): text for (row, column), text in marked.items()}

    def as_text(cell: re.Match[bytes]) -> bytes:
        if cell[2] not in texts:
            return cell[0]
        prefix, value = cell[1] or b"", escape(texts[cell[2]], quote=False).encode()
        return b'<%sc r="%s" t="str"><%sv>%s</%sv></%sc>' % (prefix, cell[2], prefix, value, prefix, prefix)

    if texts:
        package.write(name, FILLED_CELL.sub(as_text, xml))


def _keep_formulas(xml: bytes) -> tuple[bytes, int]:
    count = 0

    def as_text(cell: re.Match[bytes]) -> bytes:
        nonlocal count
        if b' t="str"' in cell[0]:  # The formula's saved result is an empty text.
            return cell[0]
        count += 1
        return b'<c %s t="str"><v>=%s</v></c>' % (cell[1], cell[2] or b"?")

    return UNCALCULATED_CELL.sub(as_text, xml), count
