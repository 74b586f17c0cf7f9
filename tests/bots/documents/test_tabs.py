"""The pages have the markup that each generator writes."""

# ruff: noqa: E501

import pytest

TABS = {
    "docusaurus": """<div class="tabs-container"><ul role=tablist><li role=tab aria-selected=true>Linux
        <li role=tab>Windows</ul><div><div role=tabpanel>apt</div><div role=tabpanel hidden>winget</div></div></div>""",
    "mkdocs-material": """<div class="tabbed-set tabbed-alternate"><input checked id=t1 type=radio>
        <input id=t2 type=radio><div class=tabbed-labels><label for=t1>Linux</label><label for=t2>Windows</label></div>
        <div class=tabbed-content><div class=tabbed-block>apt</div><div class=tabbed-block>winget</div></div></div>""",
    "pymdownx": """<div class=tabbed-set><input checked id=t1 type=radio><label for=t1>Linux</label>
        <div class=tabbed-content>apt</div><input id=t2 type=radio><label for=t2>Windows</label>
        <div class=tabbed-content>winget</div></div>""",
    "sphinx-design": """<div class=sd-tab-set><input checked id=t1 type=radio><label for=t1>Linux</label>
        <div class="sd-tab-content docutils">apt</div><input id=t2 type=radio><label for=t2>Windows</label>
        <div class="sd-tab-content docutils">winget</div></div>""",
    "sphinx-tabs": """<div class=sphinx-tabs><div role=tablist><button role=tab aria-controls=p2 id=b2>Windows</button>
        <button role=tab aria-controls=p1 id=b1>Linux</button></div><div role=tabpanel id=p1>apt</div>
        <div role=tabpanel id=p2 hidden=true>winget</div></div>""",
    "bootstrap": """<ul><li><a data-toggle=tab href=#a>Linux</a><li><a data-toggle=tab href=#b>Windows</a></ul>
        <div class=tab-content><div class=tab-pane id=a>apt</div>
        <div class=tab-pane id=b style="display:none">winget</div></div>""",
    "vitepress": """<div class=vp-code-group><div class=tabs><input type=radio id=a checked><label for=a>Linux</label>
        <input type=radio id=b><label for=b>Windows</label></div><div class=blocks><div>apt</div><div>winget</div>""",
    "mediawiki": """<div class=tabber><div class=tabbertab title=Linux>apt</div>
        <div class=tabbertab title=Windows style="display: none">winget</div></div>""",
}


@pytest.fixture
def words(read):
    return lambda page: " ".join(read("a.html", page.encode()).text.split())


@pytest.mark.parametrize("generator", TABS)
def test_each_tab_has_its_steps_under_its_label(words, generator):
    assert words(TABS[generator]) == "[tab: Linux] apt [tab: Windows] winget"


@pytest.mark.parametrize("generator", ["docusaurus", "mkdocs-material", "sphinx-design"])
def test_tabs_inside_tabs_keep_their_own_labels(words, generator):
    inner = TABS[generator].replace("Linux", "x86").replace("Windows", "ARM").replace("winget", "brew")
    assert words(TABS[generator].replace("apt", inner)) == (
        "[tab: Linux] [tab: x86] apt [tab: ARM] brew [tab: Windows] winget"
    )


def test_a_tab_that_is_not_in_the_page_is_named(words):
    page = "<ul><li role=tab>Linux<li role=tab aria-selected=true>Windows</ul><div role=tabpanel>winget</div>"
    assert words(page) == "[tab: Windows] winget [tab that a script loads, not read: Linux]"


@pytest.mark.parametrize(
    "page",
    [
        "<details><summary>More</summary>steps</details>",
        "<button aria-controls=a>More</button><p>or</p><div id=a hidden>steps</div>",
        "<h3><button aria-expanded=false>More</button></h3><div hidden>steps</div>",
        "<a onclick=\"show('a')\">More</a><div id=a style='display:none'>steps</div>",
        "<div class=mw-collapsible>More<div class=mw-collapsible-content style='display:none'>steps</div></div>",
        "<table class='wikitable mw-collapsed'><tr><th>More<tr style='display:none'><td>steps</table>",
        "<div class=expand-container>More<div class=expand-content style='display:none'>steps</div></div>",
    ],
)
def test_a_collapsed_section_is_read(words, page):
    assert "More" in words(page) and "steps" in words(page)


def test_what_no_click_shows_stays_out(words):
    page = """a<div class=table hidden>b</div><button aria-controls=m></button><ul role=menu id=m hidden><li>c</ul>
        <div role=tabpanel hidden>d<p hidden>e</div>"""
    assert words(page) == "a d"
