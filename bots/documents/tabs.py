"""Opens what a page keeps one click away: tabs, accordions and collapsed sections.

Each tab's label is moved to the start of its panel, because a row of labels above all the panels does not
say which steps belong to which.
"""

import re
from collections.abc import Iterator
from itertools import zip_longest

from turbohtml import Document, Element, Text

from bots.documents.marks import aside

HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
# These attributes of a button or a link name the element that it opens.
TARGET_ATTRIBUTES = ("aria-controls", "data-bs-target", "data-target", "popovertarget", "onclick")
CONTROLS = ", ".join(["a[href^='#']", *(f"[{name}]" for name in TARGET_ATTRIBUTES)])
# Wikis and older scripts say what can be opened only by the name of a class.
OPENS_BY_CLASS = re.compile(
    r"collaps|accordion|spoiler|expand|toggle|navcontent|foldable|(?:\b|_)tab(?:s|bed|ber\w*|content|panel?)?(?:\b|_)",
    re.IGNORECASE,
)
MENUS = "nav, [role=menu], [role=listbox], [role=navigation]"

# Beside ARIA's roles, these are the classes of MkDocs, Sphinx, Hugo, VitePress, Bootstrap and the wikis.
TAB_CONTENT = "[class*=tab-content], [class*=tabs-content], .tabbed-content"
PANELS = (
    "[role=tabpanel], .tab-pane, .tabs-pane, .tabbed-block, .tabbertab, .tabber__panel, .wds-tab__content, "
    f".vp-code-group > .blocks > *, input[type=radio] + label + div:is({TAB_CONTENT})"
)
LABELS = (
    "[role=tab], [data-toggle=tab], [data-bs-toggle=tab], .tabs-menu a, .tabbed-labels > label, "
    ".wds-tabs__tab, "
    f".vp-code-group > .tabs > label, input[type=radio] + label:has(+ div:is({TAB_CONTENT}))"
)
LEVELS_TO_LABELS = 3  # A tab's labels are at most this many parents away from its panel.


def open_all(page: Document) -> None:
    """Labels each tab, and removes the hidden elements that no click would show."""
    opened_ids = {name for control in page.select(CONTROLS) for name in _targets(control)}
    panels = _label_tabs(page)
    for element in page.select("body [hidden], body [style]"):
        if _is_hidden(element) and element not in panels and not _can_be_opened(element, opened_ids):
            element.extract()


def _is_hidden(element: Element) -> bool:
    has_attribute = "hidden" in element.attrs and element.attr("hidden") != "until-found"
    return has_attribute or bool(HIDING_STYLE.search(element.attr("style") or ""))


def _targets(control: Element) -> list[str]:
    values = [control.attr(name) or "" for name in TARGET_ATTRIBUTES]
    if (link := control.attr("href") or "").startswith("#"):
        values.append(link)
    return re.findall(r"[^\s#'\"(),;]+", " ".join(values))


def _can_be_opened(element: Element, opened_ids: set[str]) -> bool:
    if element.matches(MENUS):
        return False
    if element.attr("id") in opened_ids or element.matches(
        "[aria-expanded] + *, :has(> [aria-expanded]) + *, table[class*=collaps] tr"
    ):
        return True
    # A hidden span in such a place is the button's other caption, such as "Hide".
    classes = " ".join(each.attr("class") or "" for each in [element, *_parents(element, 1)])
    return element.tag not in ("span", "a", "button") and bool(OPENS_BY_CLASS.search(classes))


def _label_tabs(page: Document) -> set[Element]:
    """Returns the panels."""
    panels, labels = page.select(PANELS), page.select(LABELS)
    names = {
        panel: panel.attr("data-title") or panel.attr("title") or panel.attr("aria-label") for panel in panels
    }
    used = []
    for set_of_panels, set_of_labels in _sets_of_tabs(panels, labels):
        for panel, label in _pair(set_of_panels, set_of_labels):
            if label is not None:
                used.append(label)
                if panel is not None:
                    names[panel] = label.text
                else:
                    set_of_panels[-1].insert_after(_paragraph(_not_read(label.text)))
    for label in used:
        is_whole_item = label.matches("li > :only-child")
        (next(_parents(label, 1)) if is_whole_item else label).extract()
    switches = {label.attr("for") for label in used}
    for button in page.select("input[type=radio][id]"):
        if button.attr("id") in switches:
            button.extract()
    for panel, name in names.items():
        if name and name.strip():
            is_loaded = panel.text.strip() or panel.select_one("img, iframe")
            panel.insert(0, _paragraph(aside("tab", name) if is_loaded else _not_read(name)))
    return set(panels)


def _sets_of_tabs(
    panels: list[Element], labels: list[Element]
) -> Iterator[tuple[list[Element], list[Element]]]:
    """Groups panels and labels by the nearest parent that holds both. Tabs can be inside other tabs."""
    panel_set = set(panels)

    def holders(element: Element) -> Iterator[Element]:
        for parent in _parents(element, LEVELS_TO_LABELS + 1):
            yield parent
            if parent in panel_set:
                return

    shared = {each for panel in panels for each in holders(panel)}
    shared &= {each for label in labels for each in holders(label)}
    sets: dict[Element, tuple[list[Element], list[Element]]] = {}
    for side, elements in enumerate((panels, labels)):
        for element in elements:
            if (holder := next((each for each in holders(element) if each in shared), None)) is not None:
                sets.setdefault(holder, ([], []))[side].append(element)
    return (each for each in sets.values() if each[0])


def _pair(panels: list[Element], labels: list[Element]) -> list[tuple[Element | None, Element | None]]:
    """Pairs them by their ids if the page gives ids, and otherwise by their order."""
    by_target = {name: label for label in labels for name in _targets(label)}
    by_id = {name: label for label in labels if (name := label.attr("id"))}
    named = [
        by_target.get(panel.attr("id") or "", by_id.get(panel.attr("aria-labelledby") or ""))
        for panel in panels
    ]
    if (
        len(panels) == 1 and named[0] is None
    ):  # A script loads the other panels, and this is the chosen tab's.
        named = [next((label for label in labels if label.attr("aria-selected") == "true"), None)]
    if any(label is None for label in named):
        return list(zip_longest(panels, labels))
    paired = set(named)
    return [*zip(panels, named, strict=True), *((None, label) for label in labels if label not in paired)]


def _parents(element: Element, count: int) -> Iterator[Element]:
    parent = element.parent
    for _ in range(count):
        if not isinstance(parent, Element):
            return
        yield parent
        parent = parent.parent


def _not_read(label: str) -> str:
    return aside("tab that a script loads, not read", label)


def _paragraph(text: str) -> Element:
    paragraph = Element("p")
    paragraph.append(Text(text))
    return paragraph
