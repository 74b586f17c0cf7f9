"""Leaves of a web page only its content, for search. Menus would match most questions, on every page."""

from urllib.parse import quote

from turbohtml import Document, Element, Text

HEADINGS = "h1, h2, h3, h4, h5, h6"
MAIN = "main, [role=main]"
# Beside standard names, these are the classes of Sphinx, MkDocs, Docusaurus, VitePress and MediaWiki.
FURNITURE = (
    "nav, search, [role=navigation], [role=search], [role=banner], [role=contentinfo], [role=menu], "
    ".headerlink, .hash-link, .header-anchor, .anchor-link, .mw-editsection, .viewcode-link, "
    ".md-sidebar, .sphinxsidebar, .breadcrumb, .breadcrumbs, .wy-breadcrumbs, .prev-next-area, "
    ".rst-footer-buttons, .theme-edit-this-page, .skip-link, .md-skip, .noprint, .onlyprint, "
    ".copybtn, .md-clipboard, .md-content__button, .linenos, .footnote-backref, "
    "form:has(input[type=search])"
)
# Inside an article, these hold its title, its author or a side note.
FRAME = "header, footer, aside, .sidebar, #sidebar, .navbar, .footer, #footer"
# A linked number in brackets would pass for a citation if the model repeated it.
FOOTNOTE_LINKS = "a.footnote-reference, a[role=doc-backlink]"
DEFINITIONS = "dl:has(> dt.sig[id])"  # Sphinx describes each function, class and option in one of these.
PERMALINK_SIGNS = ("", "#", "¶", "§", "🔗")


def keep_content(page: Document) -> None:
    """Also writes each heading's id after it, as `{#id}`."""
    if not (body := page.select_one("body")):
        return
    mains = [each for each in body.select(MAIN) if each.text.strip()]
    if mains:
        outermost = [each for each in mains if not _parent(each).closest(MAIN)]
        for each in outermost:
            each.extract()
        body.clear()
        body.extend(outermost)
    else:
        for element in body.select(FRAME):
            if not element.closest("article, section") and not element.select_one("h1"):
                element.extract()
    anchors = {heading: _anchor(heading) for heading in body.select(HEADINGS)}
    for element in body.select(FURNITURE):
        element.extract()
    for heading, anchor in anchors.items():
        for link in heading.select("a"):
            link.extract() if link.text.strip(" \n\u200b") in PERMALINK_SIGNS else link.unwrap()
        if anchor and heading.text.strip():
            heading.append(Text(f" {{#{quote(anchor, safe=':/@!$&+,;=', errors='replace')}}}"))
    for link in body.select(FOOTNOTE_LINKS):
        link.unwrap()
    _head_definitions(body)
    for label in body.select("p:first-child"):
        if label.text.startswith("[tab: "):
            _parent(label).append(Element("p", children=[Text("[end of tab]")]))


def _head_definitions(body: Element) -> None:
    """Gives each entry of a reference a heading, so that all its passages name it and link to it."""
    section: tuple[str, str] | None = None
    entries = set(body.select(DEFINITIONS))
    for element in body.select(f"{HEADINGS}, {DEFINITIONS}"):
        if element not in entries:
            section = element.tag, element.text
            continue
        name = element.select("dt.sig[id]")[0].attr("id") or ""
        is_member = bool(_parent(element).closest(DEFINITIONS))
        title = f"{name} {{#{quote(name, errors='replace')}}}"
        element.insert_before(Element("h6" if is_member else "h5", children=[Text(title)]))
        # Prose that follows the entry belongs to the section again.
        if section and not is_member and element.matches(":has(+ :not(dl, section, .section, span))"):
            element.insert_after(Element(section[0], children=[Text(section[1])]))


def _anchor(heading: Element) -> str:
    if own := heading.attr("id"):
        return own
    parent = _parent(heading)
    if parent.matches("section[id], .section[id]") and parent.select_one(HEADINGS) == heading:
        return parent.attr("id") or ""
    inner = heading.select_one("[id], a[name]")
    return (inner.attr("id") or inner.attr("name") or "") if inner is not None else ""


def _parent(element: Element) -> Element:
    return element.parent if isinstance(element.parent, Element) else element
