import csv
import io

import pytest
from hypothesis import given, settings, strategies

from bots.documents.contents import InputFile, Unreadable
from bots.documents.formats import convert

CLEAN = "city,day,amount\nZürich,2026-03-14,1234.50\nBern,2026-04-02,-7.25\nBasel,2026-05-01,\n"


def table(text):
    return convert(InputFile(text.encode(), "a.csv")).tables[0]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        f"```csv\n{CLEAN}```\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Sales report\nExported,2026-06-01\n\n" + CLEAN,
        "Sales, by city,\n" + CLEAN,
        CLEAN + "Total,,1227.25\n\nSource: the ledger\n",
        CLEAN.replace("Bern", "city,day,amount\nBern"),
        "city;day;amount\nZürich;14.03.2026;1.234,50 €\nBern;02.04.2026;−7,25 €\nBasel;01.05.2026;\n",
        "city;day;amount\nZürich;14/03/2026;1\u202f234,50\nBern;02/04/2026;7,25-\nBasel;01/05/2026\n",
        'city,day,amount\nZürich,3/14/26,"$1,234.50"\nBern,4/2/26,($7.25)\nBasel,5/1/26,\n',
        "city,day,amount\nZürich,14-Mar-26,1'234.50\nBern,2-Apr-26,-7.25\nBasel,1-May-26,\n",
    ],
)
def test_a_table_as_people_save_it_equals_the_clean_one(saved):
    assert (table(saved).csv.decode(), table(saved).rows) == (CLEAN, 3)


@pytest.mark.parametrize(
    ("saved", "rows", "note"),
    [
        ("a;b\nx;1.234\ny;2.500\n", "a,b x,1.234 y,2.500", "decimals or thousands"),
        ("a;b;c\nx;1.234;0,5\n", "a,b,c x,1234,0.5", "1.234 is given as 1234"),
        ("a,b\nx,01/02/2026\n", "a,b x,01/02/2026", "the day or the month"),
        ("a,b\nx,$1\ny,€2\n", "a,b x,$1 y,€2", "mixes $ and €"),
        ("a,b\nx,1\ny,2\nz,n/a\n", "a,b x,1 y,2 z,n/a", "no numbers, such as n/a"),
        ("a,b\nx,1\ny,1,5\nz,2\n", "a,b,column_3 x,1, y,1,5 z,2,", "more cells than the header"),
        ("a,b\nx,1\nSubtotal,1\ny,2\n", "a,b x,1 Subtotal,1 y,2", "may repeat the sum"),
        ("a,b\nx,1\nTotal 2026,1\n", "a,b x,1 Total 2026,1", "may repeat the sum"),
        ("a;b\nx;1,5\ny;2\n;3,5\n", "a,b x,1.5 y,2 ,3.5", "may be a total"),
        ("a,b\nx,0.1\ny,0.2\nRazem,0.3\n", "a,b x,0.1 y,0.2 Razem,0.3", "may be a total"),
        ("a;b\nx;–5,00 €\n", "a,b x,-5.00", "is given as -5.00"),
        ("a,b\nPen,1\npen.,2\n", "a,b Pen,1 pen.,2", "'Pen' and 'pen.'"),
        ("a,b\nx,5-\ny,4\nz,2+\n", "a,b x,5- y,4 z,2+", "5- may be a grade"),
        ("a,b\nx,5-\ny,2.5\n", "a,b x,5- y,2.5", "5- may be a grade"),
        ("a,b\nx,5-\ny,1.50-\n", "a,b x,-5 y,-1.50", "1.50- is given as -1.50"),
        ("a,b\nx,(1)\ny,(2)\n", "a,b x,(1) y,(2)", "(1) may be a grade or a label"),
        ("a,b\nx,(500)\ny,20\n", "a,b x,-500 y,20", "(500) is given as -500"),
        ("a,b\nx,1)\ny,2\nz,7\nw,-5-\nv,8\n", "a,b x,1) y,2 z,7 w,-5- v,8", "no numbers"),
        ("a,b\nShell,380\nBP,240\nTotal,260\n", "a,b Shell,380 BP,240 Total,260", "Total, is kept"),
        ("a,b,c\nShell,1,4\nBP,2,5\nTotal,3,6\nEni\n", "a,b,c Shell,1,4 BP,2,5 Total,3,6 Eni,,", "is kept"),
        ("a,b\nShell,UK\nTotal,France\n", "a,b Shell,UK Total,France", "Total, is kept"),
        ("a;b\nx;1.000,5\ny;2\nSumme;1.002,50 €\n", "a,b x,1000.5 y,2", "rows: Summe 1.002,50 €"),
        ("a,b\nx,33.3%\ny,33.3%\nz,33.3%\nTotal,100.0%\n", "a,b x,33.3% y,33.3% z,33.3%", "rows: Total"),
        ("a,b\nx,1\nSubtotal,1\ny,2\nGrand total,3\n", "a,b x,1 Subtotal,1 y,2", "rows: Grand total 3"),
        ("a,b,c\nx,10,4.0\ny,30,\nz,5,5.0\nTotal,45,4.5\n", "a,b,c x,10,4.0 y,30, z,5,5.0", "rows: Total"),
        ("a,b,c\nx,100,10%\ny,300,30%\nTotal,400,25%\n", "a,b,c x,100,10% y,300,30%", "rows: Total"),
        ("a,b,c\nEni,1,380\nBP,2,240\nTotal,3,260\n", "a,b,c Eni,1,380 BP,2,240 Total,3,260", "is kept"),
        ("a,b\nEni,200\nBP,400\nTotal,300\n", "a,b Eni,200 BP,400 Total,300", "is kept"),
        ("x,1\ny,2\n", "column_1,column_2 x,1 y,2", "no header row"),
        ("amount\n1,5\n2,25\n", "amount 1.5 2.25", "1,5 is given as 1.5"),
    ],
)
def test_what_is_changed_or_in_doubt_has_a_note(saved, rows, note):
    assert table(saved).csv.decode().split() == rows.split()
    assert note in " ".join(table(saved).notes)


@pytest.mark.parametrize(
    "text",
    [
        "zip,phone,host,version\n00501,+41791234567,10.100.200.250,1.10\n02134,+14155550100,192.168.100.200,1.2.3\n",
        "team,2025,2026\nOps,10,20\nSales,30,40\n",
        'name,remark\nAda,a; b; c\nBen,"two\nlines"\n',
        "name,role,team\nAda,,\nBen,chair,Ops\nCy,clerk,Ops\n",
        "name\nAda\nBen\n",
        "name,amount\n",
    ],
)
def test_a_clean_table_is_left_alone(text):
    assert table(text).csv.decode() == text


def test_rows_far_down_count_like_the_first():
    found = table("a,b\n" + "x,1\n" * 1500 + 'y,"2,000.5",late\nTotal,3500.5\n' + ",\n" * 2000)
    assert found.csv.decode() == "a,b,column_3\n" + "x,1,\n" * 1500 + "y,2000.5,late\n"


@pytest.mark.parametrize("rows", [499, 500, 501])
def test_a_total_leaves_wherever_it_falls_among_the_blocks(rows):
    found = table("a,b\n" + "x,1\n" * rows + f"Total,{rows}\n")
    assert (found.csv.decode(), found.rows) == ("a,b\n" + "x,1\n" * rows, rows)


def test_a_very_wide_table_has_a_short_description_or_is_refused():
    found = table(";".join(f"column {n}" for n in range(9000)) + "\n" + "1,5;" * 9000)
    assert len(found.sample) + len("".join(found.notes)) < 60_000
    with pytest.raises(Unreadable, match="16,384 columns"):
        table("a," * 20_000)


def test_a_stray_quote_does_not_swallow_rows():
    contents = convert(InputFile(b'a,b\nx,1\n"y,2\nz,3\n', "a.csv"))
    assert not contents.tables and "line 3" in contents.gaps[0] and "z,3" in contents.text


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    strategies.lists(
        strategies.tuples(strategies.text('ab ,;"\n', max_size=6), strategies.integers(-(10**9), 10**9)),
        min_size=1,
        max_size=8,
    ),
    strategies.sampled_from(",;\t"),
    strategies.booleans(),
)
def test_no_row_or_cent_is_lost(rows, separator, european):
    writer = csv.writer(saved := io.StringIO(), delimiter=separator)
    marks = str.maketrans(",.", ".," if european else ",.")
    writer.writerows(
        [("label", "amount"), *((label, f"{cents / 100:,.2f}".translate(marks)) for label, cents in rows)]
    )
    found = csv.DictReader(io.StringIO(table(saved.getvalue()).csv.decode()))
    assert [round(float(row["amount"]) * 100) for row in found] == [cents for _, cents in rows]


def tables(text):
    found = convert(InputFile(text.replace(" ", "\n").encode(), "a.csv")).tables
    return {each.name: " ".join(each.csv.decode().split()) for each in found}


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ("a,b,,, x,1,,, y,2,,c,d z,3,,p,4", {"A1:B4": "a,b x,1 y,2 z,3", "D3:E4": "c,d p,4"}),
        ("a,b,,c,d x,1,,p,4 y,2,,q,5 z,3,,,", {"A1:B4": "a,b x,1 y,2 z,3", "D1:E3": "c,d p,4 q,5"}),
        ("a,b,,a,b x,1,,p,4 y,2,,q,5", {"A1:B3": "a,b x,1 y,2", "D1:E3": "a,b p,4 q,5"}),
        ("a,b,,c,d x,1,,p,4 y,2,,q,5", {"A1:B3": "a,b x,1 y,2", "D1:E3": "c,d p,4 q,5"}),
        ("a,b,,,c,d x,u,,,p,r y,v,,,q,s", {"A1:B3": "a,b x,u y,v", "E1:F3": "c,d p,r q,s"}),
        ("Us,,,Them, a,b,,c,d x,u,,p,r y,v,,q,s", {"A1:B4": "a,b x,u y,v", "D1:E4": "c,d p,r q,s"}),
        ("a,b,,Year,d x,1,,2025,4 y,2,,2026,5", {"A1:B3": "a,b x,1 y,2", "D1:E3": "Year,d 2025,4 2026,5"}),
        ("a,b,,ID,d x,1,,7,p y,2,,8,q z,3,,,", {"A1:B4": "a,b x,1 y,2 z,3", "D1:E3": "ID,d 7,p 8,q"}),
        ("a,b x,1 y,2  Costs  c,d,e p,4,5", {"A1:B3": "a,b x,1 y,2", "A5:C8": "c,d,e p,4,5"}),
        ("a,b,c x,1,2 Total,1,2  d,e,f p,4,5", {"A1:C3": "a,b,c x,1,2", "A5:C6": "d,e,f p,4,5"}),
        ("a,b,c x,y,z  d,e p,q r,s", {"A1:C2": "a,b,c x,y,z", "A4:B6": "d,e p,q r,s"}),
        (
            "a,b,,c,d x,1,,p,4 y,2,,,  e,f,g,h,i q,1,2,3,4",
            {"A1:B3": "a,b x,1 y,2", "D1:E2": "c,d p,4", "A5:E6": "e,f,g,h,i q,1,2,3,4"},
        ),
    ],
)
def test_each_table_on_a_sheet_stands_by_itself(saved, expected):
    assert tables(saved) == expected


@pytest.mark.parametrize(
    ("saved", "whole"),
    [
        ("a,,b,c,,d,e x,,1,2,,3,4 y,,5,6,,,", "a,b,c,d,e x,1,2,3,4 y,5,6,,"),
        ("a,b,,c,d x,1,,p,4 y,2,,p,5", "a,b,c,d x,1,p,4 y,2,p,5"),
        ("a,b,,c,d x,u,,p,4 y,v,,q,5", "a,b,c,d x,u,p,4 y,v,q,5"),
        ("a,b,,,c,d x,1,,,3,4 y,2,,,5,6", "a,b,c,d x,1,3,4 y,2,5,6"),
        ("a,b x,1 y,2,,p z,3,,q w,4,,r", "a,b,column_3 x,1, y,2,p z,3,q w,4,r"),
        ("a,b x,1 y,2,c,d z,3,p,5 w,4,q,6", "a,b,column_3,column_4 x,1,, y,2,c,d z,3,p,5 w,4,q,6"),
        ("a,b,c x,1,2  y,n/a,n/a z,3,4", "a,b,c x,1,2 y,n/a,n/a z,3,4"),
        ("a,b,c x,y,z  p,q,r s,t,u v,w,x", "a,b,c x,y,z p,q,r s,t,u v,w,x"),
        ("a,b,c x,1,2  a,b,c y,3,4", "a,b,c x,1,2 y,3,4"),
        ("By,Ann Team,Ops Day,2026-03-01  a,b,c x,1,2 y,3,4 z,5,6 w,7,8", "a,b,c x,1,2 y,3,4 z,5,6 w,7,8"),
    ],
)
def test_spacing_does_not_split_a_table(saved, whole):
    assert tables(saved) == {"": whole}


def test_a_table_far_down_is_found():
    found = tables("a,b " + "x,1 " * 1200 + " c,d,e p,4,5")
    assert found["A1203:C1204"] == "c,d,e p,4,5" and found["A1:B1201"].count("x,1") == 1200


@pytest.mark.parametrize("units", [",kg,°C", "-,[kg],[°C]", ",(kg),(°C)", "Unit,kg,°C"])
def test_a_row_of_units_joins_the_header(units):
    assert tables(f"a,b,c {units} x,1,2 y,3,4") == {"": "a,b (kg),c (°C) x,1,2 y,3,4"}


@pytest.mark.parametrize("row", ["w,absent,absent", ",n/a,-", ",<5,", ",(5),", ",€5,"])
def test_a_first_row_with_odd_values_is_no_row_of_units(row):
    assert table(f"a,b,c\n{row}\nx,1,2\ny,3,4\n").rows == 3


@pytest.mark.parametrize("blank", ["\u2028", "\f\n\f"])
def test_rare_white_space_alone_is_no_table(blank):
    with pytest.raises(Unreadable, match="holds no text"):
        table(blank)
