"""Writes into a DOCX or PPTX, as plain text, what its viewer shows and the converter would drop."""

import re
from collections.abc import Callable
from itertools import groupby

from lxml import etree

from bots.documents.marks import Shift, aside, checkbox, sup_or_sub
from bots.documents.package import RELATION_ID, Node, Package, attribute, text_of

SUP_SUB_SIGNS: dict[str | None, Shift] = {"superscript": "^", "subscript": "_"}
MAX_RAISED_CHARS = 12  # Longer raised or lowered text is layout, not a superscript or subscript.
FALSE_VALUES = ("0", "false", "off")
# Word's "Insert symbol" stores a position in a font, and no character.
SYMBOL_FONTS = {
    "Symbol": dict(
        zip(
            "abgdeqlmprstfwDSW\xa3\xb3\xb1\xb4\xb8\xb9\xbb\xb0\xae\xa5-",
            "αβγδεθλμπρστφωΔΣΩ≤≥±×÷≠≈°→∞−",
            strict=True,
        )
    ),
    "Wingdings": dict(zip("\xfc\xfb\xfe\xfd\xa8o\xe0", "✓✗☑☒☐☐→", strict=True)),
}
TEXTLESS_TAGS = (
    "sym",
    "noBreakHyphen",
    "commentReference",
    "checkBox",
    "ddList",
    "pic",
    "imagedata",
    "OLEObject",
)
CHANGE_LABELS = {"ins": "inserted", "moveTo": "moved here", "del": "deleted", "moveFrom": "moved away"}


def mark_shifts(root: Node, shift_of: Callable[[Node], Shift | None]) -> None:
    """Marks superscripts and subscripts. Adjacent runs count as one, since an editor may split 10^-6."""
    for parent in dict.fromkeys(run.getparent() for run in root.iter("{*}r")):
        assert parent is not None
        for shift, runs in groupby(parent.iterchildren("{*}r"), shift_of):
            if shift and (texts := [text for run in runs for text in run.iterchildren("{*}t")]):
                whole = "".join(text.text or "" for text in texts)
                for text in texts:
                    text.text = ""
                texts[0].text = sup_or_sub(shift, whole)


def vertical_alignment(run: Node) -> Shift | None:
    return SUP_SUB_SIGNS.get(attribute(run.find("{*}rPr/{*}vertAlign"), "val"))


def _shift_by_position(run: Node) -> Shift | None:
    """Reads Word's "Raised by" and "Lowered by", which other programs also use for a superscript."""

    def height(each: Node) -> float:
        return float(re.sub(r"[a-z]", "", attribute(each.find("{*}rPr/{*}position"), "val") or "0"))

    if abs(height(run)) < 2 or len(text_of(run)) > MAX_RAISED_CHARS:  # The height is in half points.
        return None
    if height(next(next(run.iterancestors()).iterchildren("{*}r"))) == height(run):
        return None
    return "^" if height(run) > 0 else "_"


def spell_out_word(package: Package) -> tuple[list[str], list[str]]:
    styles = {attribute(each, "styleId"): each for each in package.xml("word/styles.xml").iter("{*}style")}
    comments = {
        attribute(each, "id"): aside("comment", text_of(each), attribute(each, "author"))
        for each in package.xml("word/comments.xml")
    }

    def shift_of(run: Node) -> Shift | None:
        style = styles.get(attribute(run.find("{*}rPr/{*}rStyle"), "val") or "")
        return (
            vertical_alignment(run)
            or _shift_by_position(run)
            or (None if style is None else vertical_alignment(style))
        )

    for name in package.matching(r"word/(document|footnotes|endnotes|header|footer)\d*\.xml"):
        root = package.xml(name)
        for hidden in root.findall(".//{*}r/{*}rPr/{*}vanish"):
            if attribute(hidden, "val") not in FALSE_VALUES:
                next(hidden.iterancestors("{*}r")).clear()
        for node in list(root.iter(*(f"{{*}}{tag}" for tag in TEXTLESS_TAGS))):
            if (run := next(node.iterancestors("{*}r"), None)) is not None:
                place = next(each for each in (node, *node.iterancestors()) if each.getparent() is run)
                place.addprevious(_new_run(run, _element_text(node, comments))[0])

        for mark, graphic in _unread_graphics(root):
            if (run := next(graphic.iterancestors("{*}r"), None)) is not None:
                run.addprevious(_new_run(run, mark))

        mark_shifts(root, shift_of)
        for change in list(root.iter(*(f"{{*}}{tag}" for tag in CHANGE_LABELS))):
            if text := "".join(each.text or "" for each in change.iter("{*}t", "{*}delText")):
                marked = aside(
                    CHANGE_LABELS[etree.QName(change).localname], text, attribute(change, "author")
                )
                change.addprevious(_new_run(change, marked))
                change.clear()
        package.write(name, root)

    def margins(kind: str) -> list[str]:
        parts = [package.xml(name) for name in package.matching(rf"word/{kind}\d*\.xml")]
        watermarks = [each.get("string", "") for part in parts for each in part.iter("{*}textpath")]
        return [aside(kind, text) for text in dict.fromkeys([*map(text_of, parts), *watermarks]) if text]

    return margins("header"), margins("footer")


def _unread_graphics(root: Node) -> list[tuple[str, Node]]:
    """The converter gives the data of ordinary charts, but not of newer kinds, such as a waterfall."""
    graphics = [each for each in root.iter("{*}graphicData") if each.get("uri", "").endswith("/chartex")]
    return [(aside("chart, not read"), each) for each in graphics]


def _element_text(node: Node, comments: dict[str | None, str]) -> str:
    match etree.QName(node).localname:
        case "sym":
            position = chr(int(attribute(node, "char") or "0", 16) & 0xFF)
            return SYMBOL_FONTS.get(attribute(node, "font") or "", {}).get(position, "[symbol]")
        case "noBreakHyphen":
            return "-"
        case "commentReference":
            return f" {comments.get(attribute(node, 'id'), '')}"
        case "checkBox":
            states = node.findall("{*}checked") or node.findall("{*}default")
            return checkbox(bool(states) and attribute(states[0], "val") not in FALSE_VALUES)
        case "ddList":
            chosen = int(attribute(node.find("{*}result"), "val") or 0)
            return "".join(
                f"[{attribute(each, 'val')}]" for each in node.findall("{*}listEntry")[chosen:][:1]
            )
        case "OLEObject":
            return aside("embedded object, not read", attribute(node, "ProgID") or "")
    return aside("picture, not read")


def _new_run(beside: Node, text: str) -> Node:
    namespace = etree.QName(beside).namespace
    run = etree.Element(etree.QName(namespace, "r"))
    preserve = {"{http://www.w3.org/XML/1998/namespace}space": "preserve"}
    etree.SubElement(run, etree.QName(namespace, "t"), preserve).text = text
    return run


def spell_out_slides(package: Package) -> tuple[list[str], list[str]]:
    def shift_of(run: Node) -> Shift | None:
        baseline = (attribute(run.find("{*}rPr"), "baseline") or "0").rstrip("%")
        return None if not float(baseline) else "^" if float(baseline) > 0 else "_"

    parts = package.related("ppt/presentation.xml")
    authors = {
        each.get("id"): each.get("name")
        for name in package.matching(r"ppt/(commentA|a)uthors\.xml")
        for each in package.xml(name)
    }
    for number, entry in enumerate(package.xml("ppt/presentation.xml").findall("{*}sldIdLst/*"), 1):
        name = parts.get(entry.get(RELATION_ID, ""), "")
        slide = package.xml(name)
        if (shapes := slide.find(".//{*}spTree")) is None:
            continue
        mark_shifts(slide, shift_of)
        for placeholder in slide.iter("{*}ph"):
            if placeholder.get("type") in ("ftr", "dt"):
                placeholder.attrib.clear()  # Otherwise the converter drops the footer as decoration.
                placeholder.set("idx", "9999")
        kind = "hidden slide" if slide.get("show") in FALSE_VALUES else "slide"
        shapes.insert(2, _new_shape(shapes, aside(f"{kind} {number}")))
        remarks = [aside("picture, not read") for _ in slide.findall(".//{*}pic")[:1]]
        remarks += [mark for mark, _ in _unread_graphics(slide)]
        remarks += [aside("embedded object, not read") for _ in slide.findall(".//{*}oleObj")[:1]]
        for part in package.related(name, "/comments/").values():
            for each in package.xml(part).iter("{*}cm"):
                said = each.findtext("{*}text") or text_of(each)
                remarks.append(aside("comment", said, authors.get(each.get("authorId"))))
        shapes.extend(_new_shape(shapes, remark) for remark in remarks)
        slide.attrib.pop("show", "")
        package.write(name, slide)
        for part in package.related(name, "/notesSlides/").values():
            notes = package.xml(part)
            mark_shifts(notes, shift_of)
            if (first := notes.find(".//{*}r/{*}t")) is not None:
                first.text = f"Speaker's notes: {first.text or ''}"
            package.write(part, notes)
    return [], []


def _new_shape(beside: Node, text: str) -> Node:
    slides, drawing = etree.QName(beside).namespace, "http://schemas.openxmlformats.org/drawingml/2006/main"
    shape = etree.Element(etree.QName(slides, "sp"))
    paragraph = etree.SubElement(
        etree.SubElement(shape, etree.QName(slides, "txBody")), etree.QName(drawing, "p")
    )
    paragraph.append(_new_run(paragraph, text))
    return shape
