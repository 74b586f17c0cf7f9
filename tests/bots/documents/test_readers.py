import pytest

from bots.documents import readers
from bots.documents.readers import Unreadable, read_text, read_text_apart
from tests.doubles.files import docx, pdf

CSV = "name;city\nJosé;Zürich\nRenée;Málaga\n"
CHINESE = "图书馆今天关门，明天上午九点开门。\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CSV, encoding) for encoding in ("utf-8", "utf-8-sig")),
        (CHINESE, "utf-8"),
        ("\x1b[31mERROR\x1b[0m ✗ 🎉\n", "utf-8"),
        ("é\n", "utf-8"),
    ],
)
def test_text_as_people_save_it(text, encoding):
    assert read_text("a.csv", "text/csv", text.replace("\n", "\r\n").encode(encoding)) == (text, False)


def test_a_page_is_read_in_the_charset_that_it_declares_and_despite_a_stray_byte():
    page = "https://a.example/"
    assert read_text("", 'text/plain; Charset="GBK"', CHINESE.encode("gbk"), page).text == CHINESE
    assert read_text("", "text/plain", b"\xa9 Acme", page).text == "\ufffd Acme"


async def test_pdf_and_docx():
    text, _ = await read_text_apart("A.PDF", "", pdf("one", "two", password=""))
    assert text == "[PDF page 1]\none\n\n[PDF page 2]\ntwo"
    text, cut_short = await read_text_apart("A.DOCX", "", docx("R&D <plan>", ["Pen", "2"]))
    assert "R&D" in text and "plan" in text and "| Pen | 2 |" in text and not cut_short


@pytest.mark.parametrize(
    ("name", "make", "problem"),
    [
        ("a.pdf", lambda: pdf("x", password="secret"), "password"),
        ("a.pdf", lambda: pdf("", ""), "scan"),
        ("a.pdf", lambda: pdf("x")[:200], "damaged"),
        ("a.docx", lambda: b"words", "damaged"),
        ("a.docx", lambda: docx("a" * 51 * 2**20), "unpacks to more than 50 MB"),
        ("a.xlsx", lambda: docx("a"), "not PDF, DOCX or text"),
        ("a.csv", lambda: CSV.encode("cp1252"), "save it as UTF-8"),
        ("a.csv", lambda: CSV.encode("utf-16"), "save it as UTF-8"),
        ("a.csv", lambda: "name".encode("utf-16-le"), "save it as UTF-8"),
        ("a.txt", lambda: CHINESE.encode("gbk"), "save it as UTF-8"),
        ("a.txt", lambda: b"", "no text"),
    ],
)
def test_an_unreadable_file_says_why(name, make, problem):
    with pytest.raises(Unreadable, match=problem):
        read_text(name, "", make())


def test_limits_cut_short():
    text, cut_short = read_text("a.pdf", "", pdf(*["page"] * 301))
    assert cut_short and text.count("[PDF page") == 300
    text, cut_short = read_text("a.log", "", b"line\n" * 200_000)
    assert cut_short and len(text) == readers.MAX_CHARS


def test_deep_html_is_never_dropped_silently():
    text, cut_short = read_text("a.html", "", b"<p>top</p>" + b"<div>" * 5000 + b"bottom")
    assert "top" in text and ("bottom" in text or cut_short)


async def test_a_parsers_refusal_and_its_deadline_reach_the_caller(monkeypatch):
    with pytest.raises(Unreadable, match="damaged"):
        await read_text_apart("a.docx", "", b"words")
    monkeypatch.setattr(readers, "MAX_PARSER_SECONDS", 0)
    with pytest.raises(Unreadable, match="too long"):
        await read_text_apart("a.pdf", "", pdf("x"))
