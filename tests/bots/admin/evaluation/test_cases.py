import csv
import io
from dataclasses import replace

import pytest

from bots.admin.evaluation.cases import Case, read_cases
from bots.documents.formulas import without_formulas
from bots.settings import SetupError

HEADER = ["question", "person", "channel", "source", "contains", "never"]
ROWS = [
    ["Où est le café, s'il vous plaît?", "Ada", "#help", "café.md", "03/04/2026 | 1,000", "0042; x | y, z"],
    ["Total", "", "", "", "", ""],
]
CASES = [
    Case(0, ROWS[0][0], "Ada", "#help", ("café.md",), ("03/04/2026", "1,000"), ("0042", "x", "y", "z")),
    Case(0, "Total"),
]


def table(rows=(HEADER, *ROWS), **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "cases.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_cases(tmp_path / "cases.csv")

    return read


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table(delimiter=";").encode("utf-8-sig"),
        table(delimiter="\t").encode("utf-16"),
        "sep=;\r\n" + table(delimiter=";"),
        table(
            [["Our cases"], [], [f" {each.title()} " for each in HEADER], ROWS[0], [""] * 6, HEADER, ROWS[1]]
        ),
        table([[*row[::-1], note] for row, note in zip([HEADER, *ROWS], ["notes", "x", ""], strict=True)]),
    ],
)
def test_a_file_gives_the_same_cases_however_it_was_saved(read, content):
    assert [replace(each, row=0) for each in read(content)] == CASES


def test_a_case_has_the_number_of_its_row_in_the_spreadsheet(read):
    assert [each.row for each in read('question\n"two\nlines"\n\nlast')] == [2, 4]


@pytest.mark.parametrize("question", ['=HYPERLINK("x"), "¿qué?"', "-v or -q?", "@ada: a,=b", "'tis 'so'"])
def test_an_exported_question_loses_the_apostrophes_that_were_added(read, question):
    assert read(without_formulas(table([["question", "never"], [question, ""]])))[0].question == question


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", 'no column "question"'),
        ("prompt,never\nhi,x", 'no column "question"'),
        ("question,never\n", "0 cases"),
        ("question,nevr\nhi,x", 'did you mean "never"'),
        ("question,never say\nhi,x", 'did you mean "never"'),
        ("question,never,Never\nhi,x,y", "Two columns"),
        ("question,never\nwell, why?,x", "Row 2: It has more cells"),
        ('question,never\n"hi,x\nho,y', "never closed"),
        ("question,never\n,x\n,y", "Rows 2, 3: It has no question"),
        ("question,never\nWhat is Bluebird?,bluebird", "is in the question"),
        ("question,never\nhi,-", "no letter or digit"),
        ("question,person\nhi,1.23457E+17", "A spreadsheet has turned its person"),
        ("question,never\nhi,#NAME?", "A spreadsheet has turned its never"),
        (b"PK\x03\x04 a workbook", "not a CSV file"),
        ("question\n" + "hi\n" * 5001, "5,001 cases"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(SetupError) as refusal:
        read(content)
    assert cause in str(refusal.value)
