import io

import pytest
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, RectangleObject, TextStringObject

from bots.documents import pdf as reader
from tests.doubles.files import pdf


def drawn(*pages):
    """Each page is a list of (x, y, text), or of PDF operators."""
    writer = PdfWriter(io.BytesIO(pdf(*["x"] * len(pages))))
    for page, items in zip(writer.pages, pages, strict=True):
        content = page.get_contents()
        operators = [
            i if isinstance(i, str) else "BT /F1 10 Tf {} {} Td ({}) Tj ET".format(*i) for i in items
        ]
        content.set_data("\n".join(operators).encode())
        page.replace_contents(content)
    return writer


def saved(writer):
    writer.write(output := io.BytesIO())
    return output.getvalue()


@pytest.fixture
def lines(read):
    return lambda writer: [line for line in read("a.pdf", saved(writer)).text.split("\n") if line][1:]


def test_pages_are_numbered_and_an_empty_password_is_none(read):
    assert read("A.PDF", pdf("one", "two", password="")).text == "[PDF page 1]\none\n\n[PDF page 2]\ntwo"


@pytest.mark.parametrize("order", [list, sorted], ids=["by row", "by column"])
@pytest.mark.parametrize("turn", ["", "0 1 -1 0 800 0 cm", "0 -1 1 0 -300 700 cm", "-1 0 0 -1 600 900 cm"])
def test_a_cell_keeps_its_column_also_on_the_next_page(lines, order, turn):
    first = [(50, 700, "Item"), (200, 700, "Debit"), (300, 700, "Credit")]
    first += [(50, 685, "Deposit"), (310, 685, "450"), (50, 670, "Rent"), (208, 670, "300")]
    assert lines(drawn([turn, *order(first)], [turn, (50, 700, "Refund"), (316, 700, "12")])) == [
        "| Item | Debit | Credit |",
        "| Deposit |  | 450 |",
        "| Rent | 300 |  |",
        "[PDF page 2]",
        "| Refund |  | 12 |",
    ]


def test_columns_of_prose_are_read_one_after_the_other(lines):
    page = [(x, 700 - 12 * n, f"line {n} of the column at {x}") for x in (50, 300) for n in range(6)]
    assert lines(drawn(page)) == [text for _, _, text in page]


def test_raised_lowered_and_struck_text(lines):
    dose = "BT /F1 10 Tf 50 700 Td (10) Tj /F1 7 Tf 4 Ts (-6) Tj /F1 10 Tf 0 Ts ( g of H) Tj"
    water = "/F1 7 Tf -2 Ts (2) Tj /F1 10 Tf 0 Ts (O) Tj ET"
    strike, underline = "50 688 11 0.5 re f", "64 683.5 11 0.5 re f"
    page = [dose, water, (50, 685, "30 60 days"), strike, underline]
    assert lines(drawn(page)) == ["10^-6 g of H_2O", "~~30~~ 60 days"]


def test_form_values_stand_beside_their_labels_and_comments_follow(lines):
    writer = drawn([(50, 700, "Name:"), (50, 600, "Agree")])

    def annotate(box, **entries):
        values = {
            key: (NameObject if text[0] == "/" else TextStringObject)(text) for key, text in entries.items()
        }
        entries = {
            NameObject(f"/{key}"): each for key, each in (values | {"Rect": RectangleObject(box)}).items()
        }
        return writer.add_annotation(0, DictionaryObject(entries)).indirect_reference

    fields = [
        annotate((100, 695, 200, 712), Subtype="/Widget", FT="/Tx", T="name", V="Zoë"),
        annotate((100, 595, 112, 612), Subtype="/Widget", FT="/Btn", T="terms", V="/Yes", AS="/Yes"),
    ]
    annotate((300, 600, 320, 620), Subtype="/Text", T="Ann", Contents="Wrong year")
    writer.root_object[NameObject("/AcroForm")] = DictionaryObject(
        {NameObject("/Fields"): ArrayObject(fields)}
    )
    assert lines(writer) == ["Name:  [name: Zoë]", "Agree  [x] (terms)", "[comment by Ann: Wrong year]"]


def test_a_stamped_scan_is_shown_or_said_to_be_unread(read):
    Image.new("RGB", (600, 800), "grey").save(scan := io.BytesIO(), "PDF")
    writer = drawn([(50, 20, "Received 3 March")])
    writer.pages[0].merge_page(PdfWriter(scan).pages[0], over=False)
    seen, blind = (read("a.pdf", saved(writer), with_images=each) for each in (True, False))
    assert len(seen.images) == 1 and not seen.gaps and "Received 3 March" in seen.text
    assert "scan" in blind.text and blind.gaps == ["I could not read the scans or pictures on page 1"]


def test_pages_past_the_limit_are_said_to_be_unread(read, monkeypatch):
    monkeypatch.setattr(reader, "MAX_PAGES", 2)
    assert read("a.pdf", pdf("a", "b", "c")).gaps == ["it was cut short after page 2 of 3"]
