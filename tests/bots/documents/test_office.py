"""The files are written by python-docx, python-pptx and XlsxWriter, and those in samples/ by LibreOffice."""

import datetime
import io
import re
import zipfile
from pathlib import Path

import docx
import pptx
import pytest
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from bots.documents import package
from bots.documents.contents import Unreadable

SAMPLES = Path(__file__).parent / "samples"


def saved(document):
    document.save(output := io.BytesIO())
    return output.getvalue()


def run(text, look=""):
    return f'<w:r><w:rPr>{look}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def word(*paragraphs):
    document = docx.Document()
    for index, xml in enumerate(paragraphs):
        opening = f'<w:p {nsdecls("w", "m")} xmlns:v="urn:schemas-microsoft-com:vml">'
        document.element.body.insert(index, parse_xml(f"{opening}{xml}</w:p>"))
    return document


def test_word_text_reads_as_word_shows_it(read):
    raised = '<w:vertAlign w:val="superscript"/>'
    cases = {
        run("10") + run("-", raised) + run("6", raised): "10^-6",
        run("10")
        + run("9", '<w:position w:val="8"/>')
        + run(" CO")
        + run("2", '<w:position w:val="-2"/>'): "10^9 CO_2",
        run("all", '<w:position w:val="4"/>') + run(" level", '<w:position w:val="4"/>'): "all level",
        run("shown") + run(" secret", "<w:vanish/>"): "shown",
        run(r"C:\_a*b [1] $5"): r"C:\_a*b [1] $5",
        '<w:del w:author="Bob"><w:r><w:delText>30</w:delText></w:r></w:del>'
        f'<w:ins w:author="Bob">{run("60")}</w:ins>': "[deleted by Bob: 30][inserted by Bob: 60]",
        "<w:r><w:pict><v:shape><v:textbox><w:txbxContent>"
        f"<w:p>{run('In a box')}</w:p></w:txbxContent></v:textbox></v:shape></w:pict></w:r>": "In a box",
        '<w:r><w:t>5</w:t><w:sym w:font="Symbol" w:char="F06D"/><w:t>g, </w:t>'
        "<w:noBreakHyphen/><w:t>3</w:t></w:r>": "5μg, -3",
        '<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>'
        f'</w:fldChar></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>{run(" Agree")}': "[x] Agree",
    }
    assert read("a.docx", saved(word(*cases))).text.split("\n\n") == list(cases.values())


def test_word_labels_and_what_stands_around_the_body(read):
    item = '<w:pPr><w:numPr><w:ilvl w:val="0"/><w:numId w:val="90"/></w:numPr></w:pPr>'
    document = word(item + run("Scope"), run("Between"), item + run("Term"))
    level = '<w:start w:val="7"/><w:numFmt w:val="decimal"/><w:lvlText w:val="Article %1"/>'
    for xml in (
        f'<w:abstractNum {nsdecls("w")} w:abstractNumId="90">'
        f'<w:lvl w:ilvl="0">{level}</w:lvl></w:abstractNum>',
        f'<w:num {nsdecls("w")} w:numId="90"><w:abstractNumId w:val="90"/></w:num>',
    ):
        document.part.numbering_part.element.append(parse_xml(xml))
    document.sections[0].header.paragraphs[0].text = "Withdrawn"
    document.sections[0].footer.paragraphs[0].text = "Internal"
    document.add_comment(document.add_heading("Fees").runs, "Too high", author="Ann")
    assert read("a.docx", saved(document)).text.split("\n\n") == [
        "[header: Withdrawn]",
        "- Article 7 Scope",
        "Between",
        "- Article 8 Term",
        "# Fees [comment by Ann: Too high]",
        "[footer: Internal]",
    ]


def test_an_open_document_text(read):
    text = read("contract.odt", (SAMPLES / "contract.odt").read_bytes()).text
    assert "10^6 H_2O ~~struck~~ [comment by Ann: COMMENT is wrong]" in text and "HIDDEN" not in text
    assert text.startswith("[header: HEADER withdrawn]") and "[deleted by Bob: 30]" in text


def test_slides(read):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Dose", "10"
    exponent = slide.placeholders[1].text_frame.paragraphs[0].add_run()
    exponent.text = "6"
    exponent.font._element.set("baseline", "30000")
    slide.notes_slide.notes_text_frame.text = "Say it slowly"
    hidden = deck.slides.add_slide(deck.slide_layouts[1])
    hidden.placeholders[1].text = "Draft"
    hidden.placeholders[1].element.ph.set("type", "ftr")
    hidden.element.set("show", "0")
    assert read("a.pptx", saved(deck)).text.split("\n\n") == [
        "[slide 1]",
        "## Dose",
        "- 10^6",
        "> Speaker's notes: Say it slowly",
        "[hidden slide 2]",
        "- Draft",
    ]


def workbook(fill):
    with xlsxwriter.Workbook(output := io.BytesIO()) as book:
        fill(book, book.add_worksheet("Sales"), lambda code: book.add_format({"num_format": code}))
    return output.getvalue()


def sales(book, sheet, style):
    sheet.merge_range("B1:E1", "Report 2026")
    sheet.write_row("B3", ["Region", "Date", "Share", "Zip", "Amount", "Time", "F"])
    sheet.merge_range("B4:B5", "North")
    for row in (3, 4):
        values = {"d-mmm-yy": datetime.date(2026, 3, row), "0.0%": 0.125, "00000": 501, "0.00": 1234.567}
        for column, (code, value) in enumerate([*values.items(), ("[h]:mm", 1.5)], 2):
            sheet.write(row, column, value, style(code))
        sheet.write_formula(row, 7, "=1/0", None, "#DIV/0!")
    sheet.write_comment("C4", "An estimate")
    sheet.set_header("&CDraft")
    sheet.insert_textbox("K2", "Before tax")
    sheet.set_column("G:G", None, None, {"hidden": True})
    secret = book.add_worksheet("Secret")
    secret.write_column("A1", ["k", "a"])
    secret.hide()


@pytest.mark.parametrize("name", ["sales.xlsx", "sales.xls", "sales.ods"])
def test_a_workbook_has_its_cells_as_shown_and_its_sheets_as_exact_tables(read, name):
    contents = read(name, workbook(sales) if name.endswith("xlsx") else (SAMPLES / name).read_bytes())
    assert "| 12.5% | 00501 |" in contents.text and "#DIV/0!" in contents.text
    first, second = contents.tables
    error = "" if name.endswith("xls") else "#DIV/0!"
    assert first.csv.decode().split("\n")[:3] == [
        "Region,Date,Share,Zip,Amount,Time,F",
        f"North,2026-03-03,0.125,501,1234.567,36:00:00,{error}",
        f"North,2026-03-04,0.125,501,1234.567,36:00:00,{error}",
    ]
    assert first.notes == ["Above the header, and not among its rows: Report 2026"]
    assert (second.name, second.notes) == ("Secret", ["This sheet is hidden."])


def test_what_stands_beside_the_cells(read):
    assert read("a.xlsx", workbook(sales)).text.split("\n")[-4:] == [
        "[Sales has hidden rows or columns, which only its table includes]",
        "[header of Sales: Draft]",
        "[text box on Sales: Before tax]",
        "[comment on Sales!C4: An estimate]",
    ]


def test_two_rows_of_headings_and_a_formula_that_was_never_calculated(read):
    def fill(book, sheet, style):
        sheet.merge_range("A1:A2", "Team")
        sheet.merge_range("B1:C1", "Q1")
        sheet.write_row("B2", ["Plan", "Actual"])
        sheet.write_row("A3", [4111111111111111, 0.1 + 0.2])
        sheet.write_formula("C3", "=B3*2", None, "")

    contents = read("a.xlsx", workbook(fill))
    assert contents.tables[0].csv == b"Team,Q1 Plan,Q1 Actual\n4111111111111111,0.3,=B3*2\n"
    assert "no result is saved" in contents.gaps[0]


def test_what_is_struck_out_in_a_workbook_is_marked(read):
    def fill(book, sheet, style):
        struck = book.add_format({"font_strikeout": True})
        struck_day = book.add_format({"font_strikeout": True, "num_format": "d-mmm-yy"})
        sheet.write_row("B2", ["Order", "Amount", "Day"])
        sheet.write_row("B3", ["Pens", 10])
        sheet.write_row("B4", ["R&D <ink>", 25.5], struck)
        sheet.write("D4", datetime.date(2026, 3, 4), struck_day)
        sheet.write_blank("E4", None, struck)
        sheet.write_rich_string("B5", struck, "Paper", " Card")
        sheet.write("C5", 7)

    contents = read("a.xlsx", workbook(fill))
    assert contents.tables[0].csv.decode().splitlines()[1:] == [
        "Pens,10,",
        "~~R&D <ink>~~,~~25.5~~,~~2026-03-04~~",
        "~~Paper~~ Card,7,",
    ]
    assert "| ~~25.5~~ |" in contents.text and "struck out" in contents.tables[0].notes[0]


def test_what_is_struck_out_in_an_ods_is_marked(read):
    ods = package.Package((SAMPLES / "sales.ods").read_bytes())
    style = (
        b'<style:style style:name="gone" style:family="table-cell">'
        b'<style:text-properties style:text-line-through-style="solid"/></style:style>'
    )
    content = ods.read("content.xml").replace(
        b"</office:automatic-styles>", style + b"</office:automatic-styles>"
    )
    cell = rb'<table:table-cell [^>]*?(office:value-type="float" office:value="501")'
    ods.write("content.xml", re.sub(cell, rb'<table:table-cell table:style-name="gone" \1', content, count=1))
    contents = read("a.ods", ods.data())
    assert [row.split(",")[3] for row in contents.tables[0].csv.decode().split()[1:3]] == ["~~00501~~", "501"]
    assert "| ~~00501~~ |" in contents.text


def test_an_archive_is_refused_and_so_is_too_much_to_unpack(read, monkeypatch):
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "a" * 2**21)
    with pytest.raises(Unreadable, match="archive"):
        read("a.zip", output.getvalue())
    monkeypatch.setattr(package, "MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(Unreadable, match="unpacks to more than 1 MB"):
        read("a.docx", output.getvalue())


def test_a_second_table_beside_the_first_leaves_it_whole(read):
    def fill(book, sheet, style):
        sheet.write_row("B2", ["Region", "Units", "Price", "Cost"])
        for row in range(8):
            sheet.write_row(row + 2, 1, [f"R{row}", row, 2.5, 1])
        sheet.write_row("H6", ["Product", "Stock", "Shelf"])
        for row in range(4):
            sheet.write_row(row + 6, 7, [f"P{row}", row, "top"])

    assert [(t.name, t.sample.split()[0], t.rows) for t in read("a.xlsx", workbook(fill)).tables] == [
        ("Sales B2:E10", "Region,Units,Price,Cost", 8),
        ("Sales H6:J10", "Product,Stock,Shelf", 4),
    ]


def runbooks(book, sheet, style):
    sheet.write_row("B3", ["Region", "Units", "Runbook"])
    sheet.write_row("B4", ["N", 4])
    sheet.write_row("B5", ["S", 7])
    sheet.write_url("D4", "https://x.example/a#b", string="open")
    sheet.write_formula("D5", '=HYPERLINK("https://x.example/"&B5,"open")', None, "open")
    chart = book.add_chart({"type": "column"})
    chart.add_series({"categories": "=Sales!$B$4:$B$5", "values": "=Sales!$C$4:$C$5", "name": "Units"})
    chart.set_title({"name": "Units sold"})
    sheet.insert_chart("F3", chart)


@pytest.mark.parametrize("name", ["runbooks.xlsx", "runbooks.ods"])
def test_a_workbook_keeps_its_links_and_names_its_chart(read, name):
    contents = read(name, workbook(runbooks) if name.endswith("xlsx") else (SAMPLES / name).read_bytes())
    assert "| N | 4 | [open](https://x.example/a#b) |" in contents.text
    assert re.search(r"\[chart.*: Units sold; ", contents.text)
    assert contents.tables[0].csv.decode().splitlines() == [
        "Region,Units,Runbook,Runbook link",
        "N,4,open,https://x.example/a#b",
        "S,7,open,https://x.example/S",
    ]


def archive(parts):
    with zipfile.ZipFile(output := io.BytesIO(), "w") as files:
        for name, data in parts.items():
            files.writestr(name, data)
    return output.getvalue()


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text", "<text:p>Before</text:p><text:p>{}</text:p>"),
        (
            "text",
            "<text:p><draw:frame><draw:text-box><text:p>{}Before</text:p></draw:text-box></draw:frame></text:p>",
        ),
        ("text", "{}<text:p>Before</text:p>"),
        ("presentation", "<draw:page>{}</draw:page>"),
    ],
)
def test_an_open_documents_chart_gives_its_data_and_a_picture_a_mark(read, kind, body):
    ods = package.Package((SAMPLES / "runbooks.ods").read_bytes())
    start = ods.read("content.xml").decode().partition("<office:body>")[0]
    frames = '<draw:frame><draw:object xlink:href="./Object 1"/><draw:image/></draw:frame>'
    frames += "<draw:frame><draw:image/><svg:title>Logo</svg:title></draw:frame>"
    content = f"{start}<office:body><office:{kind}>{body.format(frames)}</office:{kind}></office:body>"
    parts = {
        "mimetype": f"application/vnd.oasis.opendocument.{kind}",
        "content.xml": f"{content}</office:document-content>",
        "Object 1/content.xml": ods.read("Object 1/content.xml"),
    }
    text = read("a", archive(parts)).text
    assert "[chart: Units sold; " in text and "N, 4; S, 7]" in text and "[picture, not read: Logo]" in text


def compound_file(stream):
    """Returns LibreOffice's XLS with its main stream renamed."""
    names = (name.ljust(32, "\0").encode("utf-16-le") for name in ("Workbook", stream))
    return (SAMPLES / "sales.xls").read_bytes().replace(*names)


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("lease.msg", lambda: compound_file("__substg1.0_0037001F"), r"an Outlook mail.*save it as \.eml"),
        ("a.vsd", lambda: compound_file("VisioDocument"), "a Visio drawing"),
        ("a.mpp", lambda: compound_file("Props"), "a format that I cannot open"),
        ("a.numbers", lambda: archive({"Index/Document.iwa": "x"}), "Numbers or Keynote"),
        (
            "a.odt",
            lambda: archive({"META-INF/manifest.xml": "<m><f><encryption-data/></f></m>"}),
            "a password",
        ),
        ("a.heic", lambda: b"\0\0\0\x18ftypheic", "a HEIC photo"),
    ],
)
def test_a_sound_file_is_refused_for_its_true_reason(read, name, make, reason):
    with pytest.raises(Unreadable, match=reason):
        read(name, make(), with_images=True)


def test_a_wikis_export_to_word_is_read(read):
    export = b"Subject: Exported\nMIME-Version: 1.0\nContent-Type: multipart/related; boundary=b\n\n"
    export += b"--b\nContent-Type: text/html\n\n<h1>Restore</h1>\n--b--\n"
    assert read("Restore.doc", export).text.endswith("# Restore")
