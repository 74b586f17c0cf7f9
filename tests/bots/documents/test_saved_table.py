"""The workbooks are read back by openpyxl, and in an end-to-end test by LibreOffice."""

import csv
import datetime
import io

import openpyxl
import pytest
from hypothesis import given, settings, strategies
from python_calamine import CalamineWorkbook

from bots.documents.sandbox import PLAIN_LIMITS, SandboxRequest, execute
from bots.documents.saved_table import SavedTable


def run(arguments):
    code = f"from datetime import *\nfrom decimal import Decimal\nsave_table({arguments})"
    return execute(SandboxRequest(code, None, PLAIN_LIMITS))


def saved(name, rows):
    table = SavedTable(name)
    table.add(rows)
    return table.finish().data


def sheet_of(data):
    return openpyxl.load_workbook(io.BytesIO(data)).active


def test_a_workbook_has_a_bold_frozen_header_fitted_columns_and_typed_cells():
    row = "['研究开发部门北京上海', 3, 0.5, Decimal('1.50'), "
    row += "date(2026, 3, 14), datetime(2026, 3, 14, 9), True, None]"
    [file] = run(f"'../Q1: sales', [list('abcdefgh'), {row}]").tables
    sheet = sheet_of(file.data)
    day = datetime.datetime(2026, 3, 14)
    assert file.name == "Q1_ sales.xlsx" and sheet.freeze_panes == "A2"
    assert all(cell.font.b for cell in sheet[1]) and not any(cell.font.b for cell in sheet[2])
    assert [cell.value for cell in sheet[2]][1:] == [3, 0.5, 1.5, day, day.replace(hour=9), True, None]
    widths = [sheet.column_dimensions[letter].width for letter in "ABF"]
    assert widths[0] > 20 > widths[1] and widths[2] > 19


@pytest.mark.parametrize(
    ("cells", "values", "shown_as"),
    [
        (["1.10", "-2", "n/a", ""], [1.1, -2, "n/a", None], "0.00"),
        (["12.5%"], [0.125], "0.0%"),
        (["2026-03-14", "2026-02-30"], [datetime.datetime(2026, 3, 14), "2026-02-30"], "yyyy-mm-dd"),
        (["2026-03-14T09:00:00+02:00"], [datetime.datetime(2026, 3, 14, 7)], 'yyyy-mm-dd hh:mm:ss "UTC"'),
        (["10001", "00501"], ["10001", "00501"], "General"),
        (["1712345678.123456"], ["1712345678.123456"], "General"),
        (["2.5e-07", "0.5", "1E5"], [2.5e-07, 0.5, "1E5"], "General"),
        (["+4930123456"], ["+4930123456"], "General"),
        ([4006381333931, 12345678901234567], [4006381333931, "12345678901234567"], "0"),
        ([float("nan"), float("inf"), datetime.date(1850, 1, 2)], [None, "inf", "1850-01-02"], "General"),
        ([datetime.timedelta(hours=30)], [datetime.timedelta(hours=30)], "[h]:mm:ss"),
    ],
)
def test_numbers_and_dates_are_such_and_codes_keep_every_digit(cells, values, shown_as):
    sheet = sheet_of(saved("a.xlsx", [["x"], *([cell] for cell in cells)]))
    assert [cell.value for cell in sheet["A"][1:]] == values and sheet["A2"].number_format == shown_as


def test_text_that_looks_like_a_formula_stays_text():
    texts = ["=1+1", "@SUM(A1)", "-2+3", "{=A1}", "#N/A"]
    assert {cell.data_type for row in sheet_of(saved("a.xlsx", [texts, texts])) for cell in row} == {"s"}
    assert saved("a.csv", [["=a", "b"], ["=1+1", -2], ["x;=1", 0.1 + 0.2]]) == b"'=a,b\n'=1+1,-2\nx;'=1,0.3\n"


def test_named_tuples_give_the_header_and_lose_no_row():
    code = "from collections import namedtuple\nP = namedtuple('P', 'a b')\n"
    for rows in ("[P(1, 2), P(3, 4)]", "[['a', 'b'], P(1, 2), P(3, 4)]"):
        [file] = execute(SandboxRequest(f"{code}save_table('a.csv', {rows})", None, PLAIN_LIMITS)).tables
        assert file.data == b"a,b\n1,2\n3,4\n"


def test_dicts_give_the_header_even_if_a_key_first_comes_late():
    [file] = run("'a.CSV', ({'n': n} if n < 1500 else {'é': 'x', 'n': n} for n in range(1501))").tables
    lines = file.data.decode().splitlines()
    assert (lines[:2], lines[-1], len(lines)) == (["\ufeffn,é", "0,"], "1500,x", 1502)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(strategies.text(strategies.sampled_from(" a<&\"',\n\r\t\x07鷺🎉") | strategies.just("_")))
def test_any_text_comes_back_as_it_was(text):
    rows = [["a", "b"], [f"x{text}_x0041_", f" {text}."]]
    book = CalamineWorkbook.from_filelike(io.BytesIO(saved("a.xlsx", rows)))
    assert book.get_sheet_by_index(0).to_python() == rows
    assert list(csv.reader(io.StringIO(saved("a.csv", rows).decode("utf-8-sig"), newline=""))) == rows


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("'a.pdf', [['a']]", "must end in .xlsx or .csv"),
        ("'a', []", "no header"),
        ("'a', {'a': [1]}", "lists with the header first, or dicts"),
        ("'a', [['a'], [1, 2]]", "a row has 2 values, but the header has 1"),
        ("'a', [['a'], [[1]]]", "not a list"),
        ("'a', [['a'], ['x' * 40000]]", "shorten it, or save a .csv"),
    ],
)
def test_a_table_that_cannot_be_saved_says_what_to_change(arguments, problem):
    result = run(arguments)
    assert result.failed and problem in result.text
