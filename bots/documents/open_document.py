"""Writes into an OpenDocument file, as plain text, what its viewer shows and the converter would drop."""

from collections.abc import Iterator

from lxml import etree

from bots.documents.embedded import spell_out_frames
from bots.documents.marks import Shift, aside, sup_or_sub
from bots.documents.package import Node, Package, attribute

OFFICE_NAMESPACE = "urn:oasis:names:tc:opendocument:xmlns:office:1.0"

Box = tuple[int, int, int, int]  # top, left, bottom, right


def spell_out(package: Package) -> tuple[list[str], list[str]]:
    content, styles = package.xml("content.xml"), package.xml("styles.xml")
    remarks = [aside("deleted", _paragraph_text(each), _author(each)) for each in content.iter("{*}deletion")]
    remarks += spell_out_frames(package, content)
    for comment in list(content.iter("{*}annotation")):
        text, parent = aside("comment", _paragraph_text(comment), _author(comment)), comment.getparent()
        assert parent is not None
        if etree.QName(parent).localname in ("p", "span", "h"):
            comment.tag, comment.text, comment[:] = (
                f"{{{etree.QName(parent).namespace}}}span",
                f" {text} ",
                [],
            )
        else:
            parent.remove(comment)
            remarks.append(f"{_paragraph_text(parent)[:40]} {text}".strip())
    text_styles = {
        attribute(style, "name"): style.find("{*}text-properties")
        for style in [*styles.iter("{*}style"), *content.iter("{*}style")]
    }
    for span in content.iter("{*}span"):
        text_style = text_styles.get(attribute(span, "style-name") or "")
        position = attribute(text_style, "text-position") or "0"
        if attribute(text_style, "display") == "none":
            span.text = ""
        elif span.text and not position.startswith("0"):
            shift: Shift = "_" if position.startswith(("sub", "-")) else "^"
            span.text = sup_or_sub(shift, span.text)
    for cell in content.iter("{*}table-cell"):
        if "error" in cell.attrib.values():  # Otherwise an error is read as an empty cell.
            cell.attrib.clear()
            cell.set(f"{{{OFFICE_NAMESPACE}}}value-type", "string")
    package.write("content.xml", content)

    def margins(kind: str) -> list[str]:
        shown = [each for each in styles.iter(f"{{*}}{kind}") if attribute(each, "display") != "false"]
        return [aside(kind, text) for text in dict.fromkeys(map(_paragraph_text, shown)) if text]

    return margins("header"), remarks + margins("footer")


def merged_cells(package: Package) -> dict[str, list[Box]]:
    """Returns each sheet's merged ranges. Calamine reports them only for Excel files."""
    merged: dict[str, list[Box]] = {}
    for sheet in package.xml("content.xml").iter("{*}table"):
        boxes = merged.setdefault(attribute(sheet, "name") or "", [])
        for top, left, cell in cells_of(sheet):
            down, across = count_of(cell, "rows-spanned"), count_of(cell, "columns-spanned")
            if down * across > 1:
                boxes.append((top, left, top + down - 1, left + across - 1))
    return merged


def has_password(package: Package) -> bool:
    return package.xml("META-INF/manifest.xml").find(".//{*}encryption-data") is not None


def cells_of(sheet: Node) -> Iterator[tuple[int, int, Node]]:
    """Yields each cell with its row and column. A repeated cell comes once."""
    top = 0
    for row in sheet.iter("{*}table-row"):
        left = 0
        for cell in row:
            yield top, left, cell
            left += count_of(cell, "columns-repeated")
        top += count_of(row, "rows-repeated")


def cell_text(cell: Node) -> str:
    return " ".join("".join(map(str, each.itertext())) for each in cell.findall("{*}p"))


def read_as_text(cell: Node) -> None:
    """Without its stored number or date, a cell is read from its paragraphs."""
    for name in [key for key in cell.attrib if "value" in str(key).rpartition("}")[2]]:
        del cell.attrib[name]
    cell.set(f"{{{OFFICE_NAMESPACE}}}value-type", "string")


def count_of(node: Node, what: str) -> int:
    return int(attribute(node, f"number-{what}") or 1)


def _paragraph_text(node: Node) -> str:
    return " ".join("".join(map(str, each.itertext())) for each in node.iter("{*}p")).strip()


def _author(node: Node) -> str | None:
    return node.findtext(".//{*}creator")
