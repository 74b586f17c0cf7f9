"""Describes the charts and other objects that a converter would drop without a trace."""

from lxml import etree

from bots.documents.marks import aside
from bots.documents.package import Node, Package, attribute, text_of

TEXT_NAMESPACE = "urn:oasis:names:tc:opendocument:xmlns:text:1.0"
MAX_CHART_CHARS = 20_000


def spell_out_frames(package: Package, content: Node) -> list[str]:
    """Replaces an OpenDocument's charts, formulas and pictures by text. Returns those outside a paragraph."""
    remarks = []
    for frame in list(content.iter("{*}frame")):
        parent, text = frame.getparent(), _frame_text(package, frame)
        if parent is None or not text:
            continue
        place = etree.QName(parent).localname
        if place == "page":  # This is a slide, where a text needs a box.
            frame[:] = []
            box = etree.SubElement(frame, etree.QName(etree.QName(frame).namespace, "text-box"))
            etree.SubElement(box, etree.QName(TEXT_NAMESPACE, "p")).text = text
        elif place in ("p", "h", "span"):
            frame.tag, frame.text, frame[:] = f"{{{TEXT_NAMESPACE}}}span", f" {text} ", []
            frame.attrib.clear()
        else:
            parent.remove(frame)
            remarks.append(text)
    return remarks


def excel_chart(chart: Node, sheet: str) -> str:
    """A workbook's chart draws cells that are read anyway, so it is enough to say which."""
    title = chart.find("{*}chart/{*}title")
    ranges = dict.fromkeys((each.text or "").replace("$", "") for each in chart.iter("{*}f"))
    parts = ["" if title is None else text_of(title), f"drawn from {', '.join(ranges)}" if ranges else ""]
    return aside(f"chart on {sheet}", "; ".join(filter(None, parts))[:MAX_CHART_CHARS])


def _frame_text(package: Package, frame: Node) -> str:
    if frame.find("{*}text-box") is not None or frame.find("{*}table") is not None:
        return ""
    caption = frame.findtext("{*}title") or frame.findtext("{*}desc") or ""
    if (embedded := frame.find("{*}object")) is not None:
        folder = (attribute(embedded, "href") or "").removeprefix("./").strip("/")
        root = package.xml(f"{folder}/content.xml") if folder else embedded
        if (chart := root.find(".//{*}chart/{*}chart")) is not None:
            return _open_chart(chart)
        if (math := next(root.iter("{*}math"), None)) is not None:
            return aside("formula", math.findtext(".//{*}annotation") or " ".join(map(str, math.itertext())))
    if embedded is None and frame.find("{*}object-ole") is None and frame.find("{*}image") is not None:
        return aside("picture, not read", caption)
    return aside("embedded object, not read", caption)


def _open_chart(chart: Node) -> str:
    def words(node: Node | None) -> str:
        paragraphs = [] if node is None else node.findall("{*}p")
        return " ".join("".join(map(str, each.itertext())) for each in paragraphs)

    rows = [", ".join(map(words, row)).strip(", ") for row in chart.iter("{*}table-row")]
    text = "; ".join(filter(None, [words(chart.find("{*}title")), *rows]))
    if not any(rows) or len(text) > MAX_CHART_CHARS:
        return aside("chart, not read", words(chart.find("{*}title")))
    return aside("chart", text)
