"""Converts HTML to Markdown. What Markdown cannot express is first written into the page as text."""

import re
from contextlib import suppress
from itertools import product
from string import ascii_lowercase
from urllib.parse import urljoin

import turbohtml
from turbohtml import Document, Element, Markdown, Text

from bots.documents import tabs
from bots.documents.contents import ContentOnly, Contents, InputFile
from bots.documents.marks import Shift, aside, checkbox, sup_or_sub
from bots.documents.page_content import keep_content
from bots.documents.text import declared_charset, uncertain_encoding
from bots.documents.text import read as read_text

INVISIBLE_CSS = "script, style, template, datalist, annotation, input[type=hidden i], input[type=password i]"
LIST_STYLE = re.compile(r"list-style(?:-type)?\s*:\s*(lower|upper)-(alpha|latin|roman)", re.IGNORECASE)
SUP_SUB_SELECTORS: dict[Shift, str] = {
    "^": "sup, msup > :nth-child(2), msubsup > :nth-child(3), span[style*=vertical-align][style*=super]",
    "_": "sub, msub > :nth-child(2), msubsup > :nth-child(2), span[style*=vertical-align][style*=sub]",
}
ROMAN_LETTERS = ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i")
ROMAN_VALUES = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)
MAX_SPAN = 100
MAX_REPEATED_CHARS = 100


def read(source: InputFile) -> Contents:
    page = turbohtml.parse(source.data, encoding=declared_charset(source), detect_encoding=True)
    _drop_invisible(page)
    _free_code_from_tables(page)
    if content_only := isinstance(source, ContentOnly):
        keep_content(page)
    for step in (_spell_out_styles, _spell_out_fields, _label_lists, _expand_merged_cells):
        step(page)
    if body := page.select_one("body"):
        for menu in page.select("nav"):  # Menus move to the end, so that a long page starts with its content.
            body.append(menu.extract())
    if source.url:
        base = page.select_one("base[href]")
        page.resolve_links(urljoin(source.url, base.attr("href") if base else ""))
    elif content_only and (base := page.select_one("base[href]")):
        for link in page.select("a[href]"):  # The links stay relative, until the page's address is known.
            with suppress(ValueError):
                link.attrs["href"] = urljoin(base.attr("href") or "", link.attr("href"))
    options = Markdown(
        images=Markdown.Images(mode="alt"),
        tables=Markdown.Tables(cell_blocks="text"),
        escaping=Markdown.Escaping(mode="none", asterisks=False, underscores=False),
    )
    text, title = page.to_markdown(options).strip(), page.select_one("head > title")
    if text and title and (content_only or title.text.strip() not in text):
        text = f"{aside('title', title.text)}\n\n{text}"
    if source.with_markup:
        text = f"{text}\n\n[The page's HTML source]\n{read_text(source).text}".lstrip()
    is_guessed = page.encoding_confidence != "certain"
    return Contents(
        text, assumed_encoding=uncertain_encoding(page.encoding or "", text) if is_guessed else ""
    )


def _drop_invisible(page: Document) -> None:
    for element in page.select(INVISIBLE_CSS):
        element.extract()
    tabs.open_all(page)


def _free_code_from_tables(page: Document) -> None:
    """A Markdown table's cell has only one line, so the lines of code in it would run together."""
    for table in page.select("table:has(td pre)"):
        *gutters, last = table.select("td, th")
        # Highlighters put the line numbers in one cell, and the code in the next.
        if not gutters[1:] and all("".join(each.text.split()).isdecimal() for each in gutters):
            table.replace_with(last.extract())
            last.unwrap()
    for code in page.select("td pre, th pre"):
        for line_break in code.select("br"):
            line_break.replace_with(Text("\n"))
        code.set_text(code.text.strip("\n").replace("\n", " ⏎ "))


def _spell_out_styles(page: Document) -> None:
    for shift, selector in SUP_SUB_SELECTORS.items():
        for element in reversed(page.select(selector)):  # Inner elements must be replaced first.
            element.replace_with(Text(sup_or_sub(shift, element.text)))
    for fraction in reversed(page.select("mfrac")):
        fraction.set_text(
            "/".join(f"({part.text})" for part in fraction.children if isinstance(part, Element))
        )
    for root in reversed(page.select("msqrt")):
        root.set_text(f"√({root.text})")
    for element in page.select("s, strike, del, [style*=line-through]"):
        element.insert(0, Text("~~"))
        element.append(Text("~~"))
        if element.tag in ("s", "strike", "del"):
            element.unwrap()
    for picture in page.select("img[alt]:not([alt=''])"):
        picture.replace_with(Text(aside("picture", picture.attr("alt") or "")))
    for frame in page.select("iframe[src]"):
        frame.replace_with(Text(aside("embedded page, not read", frame.attr("src") or "")))
    for media in page.select("video, audio, object[data], embed[src], canvas"):
        holder = media.select_one("source[src]") or media
        about = media.attr("aria-label") or holder.attr("src") or holder.attr("data") or ""
        kind = {"canvas": "drawing", "object": "embedded file", "embed": "embedded file"}.get(
            media.tag, media.tag
        )
        media.insert_before(Text(aside(f"{kind}, not read", "" if about.startswith("data:") else about)))
        media.unwrap()  # What is inside stands in for it, such as a chart's data.


def _spell_out_fields(page: Document) -> None:
    for field in page.select("input, select, textarea, button, progress, meter"):
        if (field.attr("type") or "").lower() in ("checkbox", "radio"):
            shown = checkbox(field.checked)
        elif field.tag == "select":
            chosen = field.select("option[selected]") or field.select("option")[:1]
            shown = f"[{', '.join(option.text.strip() for option in chosen)}]"
        else:
            value = field.text.strip() or field.attr("value")
            shown = f"[{value}]" if value else ""
        field.replace_with(Text(f" {shown} "))


def _label_lists(page: Document) -> None:
    """Markdown only counts up in digits, so any other list becomes bullets that carry their labels."""
    for listing in page.select("ol"):
        items = [each for each in listing.children if isinstance(each, Element) and each.tag == "li"]
        step = -1 if "reversed" in listing.attrs else 1
        number = _int_attr(listing, "start", len(items) if step < 0 else 1)
        labels = []
        for item in items:
            number = _int_attr(item, "value", number)
            labels.append(_list_item_label(number, _numbering_style(item) or _numbering_style(listing)))
            number += step
        if labels != [str(count) for count in range(1, len(items) + 1)]:
            for item, label in zip(items, labels, strict=True):
                first = next((each for each in item.children if each.text.strip()), None)
                (first if isinstance(first, Element) and first.tag == "p" else item).insert(
                    0, Text(f"{label}. ")
                )
            listing.wrap(Element("ul"))
            listing.unwrap()


def _numbering_style(element: Element) -> str:
    if style := LIST_STYLE.search(element.attr("style") or ""):
        letter = "i" if style[2].lower() == "roman" else "a"
        return letter.upper() if style[1].lower() == "upper" else letter
    return element.attr("type") or ""


def _list_item_label(number: int, numbering: str) -> str:
    if numbering.lower() not in ("a", "i") or not 0 < number < 4000:
        return str(number)
    label = ""
    if numbering.lower() == "i":
        for letters, value in zip(ROMAN_LETTERS, ROMAN_VALUES, strict=True):
            count, number = divmod(number, value)
            label += letters * count
    while number:
        number, letter = divmod(number - 1, 26)
        label = ascii_lowercase[letter] + label
    return label.upper() if numbering.isupper() else label


def _expand_merged_cells(page: Document) -> None:
    """Gives each position that a merged cell covers a cell of its own, so that columns line up."""
    for group in page.select("thead, tbody, tfoot"):
        rows = [each for each in group.children if isinstance(each, Element) and each.tag == "tr"]
        covered: dict[tuple[int, int], str] = {}
        for y, row in enumerate(rows):
            x = 0
            for cell in [*(each for each in row.children if isinstance(each, Element)), None]:
                while (y, x) in covered:
                    filler = Element("td")
                    filler.set_text(covered.pop((y, x)))
                    row.append(filler) if cell is None else cell.insert_before(filler)
                    x += 1
                if cell is not None:
                    down, across = (
                        min(_int_attr(cell, span, 1), MAX_SPAN) for span in ("rowspan", "colspan")
                    )
                    if down > 1 or across > 1:
                        text = cell.text if len(cell.text) <= MAX_REPEATED_CHARS else ""
                        for dy, dx in list(product(range(max(down, 1)), range(max(across, 1))))[1:]:
                            covered[y + dy, x + dx] = text if cell.tag == "th" or not dx else ""
                    for span in ("rowspan", "colspan"):
                        cell.attrs.pop(span, None)
                    x += 1


def _int_attr(element: Element, attribute: str, default: int) -> int:
    found = re.match(r"\s*(-?\d{1,9})", element.attr(attribute) or "")
    return int(found[1]) if found else default
