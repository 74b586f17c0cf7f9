"""Writes a linked cell as [text](address). Its table then gets the addresses in a column of their own."""

import re
from collections.abc import Callable, Iterator
from html import unescape

from lxml import etree

from bots.documents import open_document
from bots.documents.columns import CELL_SEPARATOR, Column
from bots.documents.package import RELATION_ID, Node, Package, attribute
from bots.documents.references import position_of

LINKED_CELL = re.compile(r"\[(.*)\]\(([^\s()]+)\)", re.DOTALL)
LINK_LIST = re.compile(rb"<((?:\w+:)?hyperlinks)>.*</\1>", re.DOTALL)
ROOT_TAG = re.compile(rb"<((?:\w+:)?worksheet)\b[^>]*>")
LINK_FORMULA = re.compile(rb'<c [^>]*?\br="(\w+)"[^>]*><f[^>]*>([^<]*HYPERLINK\([^<]*)</f>', re.IGNORECASE)
# An address in a formula is understood if it only joins texts and cells, as in "https://example.com/"&A2.
TERM = r'"(?:[^"]|"")*"|\$?[A-Z]{1,3}\$?\d+|\[\.\$?[A-Z]{1,3}\$?\d+\]'
ADDRESS = re.compile(rf"HYPERLINK\(\s*((?:{TERM})(?:\s*&\s*(?:{TERM}))*)\s*[,;)]", re.IGNORECASE)
UNKNOWN_ADDRESS = "computed-address-not-read"
MAX_LINKED_ROWS = 1000  # One link can cover a range of cells.

Position = tuple[int, int]
TextAt = Callable[[int, int], str]


def as_link(text: str, address: str) -> str:
    if not address or text in (address, address.removeprefix("mailto:")):
        return text
    address = re.sub(r"[\s()]", lambda char: f"%{ord(char[0]):02X}", address)
    return f"[{text}]({address})"


def in_excel(package: Package, name: str, xml: bytes, text_at: TextAt) -> dict[Position, str]:
    """Returns the address that each linked cell of this sheet leads to."""
    addresses = {}
    end = max(xml.rfind(b"sheetData>"), 0)
    if (listed := LINK_LIST.search(xml, end)) and (root := ROOT_TAG.search(xml)):
        targets = package.targets(name)
        parser = etree.XMLParser(resolve_entities=False)
        for link in etree.fromstring(b"%s%s</%s>" % (root[0], listed[0], root[1]), parser).iter(
            "{*}hyperlink"
        ):
            place = f"#{link.get('location')}" if link.get("location") else ""
            for position in _positions(link.get("ref", "")):
                addresses[position] = targets.get(link.get(RELATION_ID, ""), "") + place
    for reference, formula in LINK_FORMULA.findall(xml) if b"HYPERLINK(" in xml else ():
        for position in _positions(reference.decode()):
            addresses[position] = _formula_address(unescape(formula.decode()), text_at)
    return addresses


def mark_open_document(package: Package) -> None:
    if not re.search(rb":a |HYPERLINK\(", package.read("content.xml")):
        return
    content = package.xml("content.xml")
    for sheet in content.iter("{*}table"):
        _mark_open_sheet(sheet)
    package.write("content.xml", content)


def _mark_open_sheet(sheet: Node) -> None:
    cells = {(top, left): cell for top, left, cell in open_document.cells_of(sheet)}
    texts = {position: open_document.cell_text(cell) for position, cell in cells.items()}
    for position, cell in cells.items():
        formula, link = attribute(cell, "formula") or "", cell.find("{*}p//{*}a")
        if texts[position] and (len(cell.findall("{*}p//{*}a")) == 1 or "HYPERLINK(" in formula):
            address = attribute(link, "href") or _formula_address(formula, lambda *at: texts.get(at, "?"))
            first, *others = cell.findall("{*}p")
            first.text, first[:] = as_link(texts[position], address), []
            for paragraph in others:
                cell.remove(paragraph)
            open_document.read_as_text(cell)


def without_links(name: str, column: Column) -> list[tuple[str, Column]]:
    """Returns the column with its plain values, so that code can use them, and then their addresses."""
    name = LINKED_CELL.sub(r"\1", name)
    if not any("](" in block for block in column.blocks):
        return [(name, column)]
    texts, addresses = Column([]), Column([])
    for block in column.blocks:
        cells = [(cell, LINKED_CELL.fullmatch(cell)) for cell in block.split(CELL_SEPARATOR)]
        texts.blocks.append(CELL_SEPARATOR.join(link[1] if link else cell for cell, link in cells))
        addresses.blocks.append(CELL_SEPARATOR.join(link[2] if link else "" for _, link in cells))
    return [(name, column)] if addresses.is_empty() else [(name, texts), (f"{name} link".strip(), addresses)]


def _positions(reference: str) -> Iterator[Position]:
    first, last = position_of(reference), position_of(reference.rpartition(":")[2])
    if first and last:
        yield from ((row, first[1]) for row in range(first[0], last[0] + 1)[:MAX_LINKED_ROWS])


def _formula_address(formula: str, text_at: TextAt) -> str:
    if not (found := ADDRESS.search(formula)):
        return UNKNOWN_ADDRESS
    parts = []
    for term in re.findall(TERM, found[1]):
        if term.startswith('"'):
            parts.append(term[1:-1].replace('""', '"'))
        elif position := position_of(term.strip("[.]")):
            parts.append(text_at(*position))
    return "".join(parts)
