from email.message import EmailMessage

import pytest

from bots.documents import formats, reading
from bots.documents.contents import Unreadable
from tests.doubles.files import docx, pdf

CSV = "name;city;price\nJosé;Zürich;12 €\nRenée;Málaga;9 €\n"
CHINESE = "图书馆今天关门，明天上午九点开门。\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CSV, encoding) for encoding in ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le")),
        ("city;price\nZürich;12 €\n", "cp1252"),
        (CHINESE, "utf-8"),
        (CHINESE, "gbk"),
        ("東京の会議室は明日休みです。\n", "iso2022_jp"),
        ("Имя;Город\nИван;Москва\n", "cp1251"),
        ("\x1b[31mERROR\x1b[0m ✗ 🎉\n", "utf-8"),
        ("\x1b[32mINFO\x1b[0m started\n\x1b[2K\x1b[1;31mERROR\x1b[m disk full\n", "ascii"),
        ("\x1b[31mОшибка\x1b[0m: не удалось открыть файл настроек\n", "cp1251"),
        ("é\n", "utf-8"),
        pytest.param("plain\n" * 50_000 + "Zürich\n", "utf-8", id="late"),
    ],
)
def test_text_as_people_save_it(read, text, encoding):
    assert read("a.txt", text.replace("\n", "\r\n").encode(encoding)).text == text


async def test_the_detectors_models_never_load_in_the_bots_own_process(monkeypatch):
    monkeypatch.delattr("chardet.detect")
    for encoding in ("utf-8", "gbk"):
        assert (await reading.read(CHINESE.encode(encoding), name="a.md")).text == CHINESE


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.html"])
@pytest.mark.parametrize(
    ("text", "encoding", "assumed"),
    [
        ("강남,금액\n서울특별시,부산광역시\n김민수,대한민국", "cp949", ("cp949", "euc-kr")),
        ("Имя,Город\nИван,Москва", "cp1251", ("windows-1251",)),
        ("name,price\nZürich,£5", "utf-8", ("",)),
        ("name,price\nBern,5", "ascii", ("",)),
    ],
)
def test_a_guess_other_than_unicode_is_made_known(read, name, text, encoding, assumed):
    contents = read(name, text.encode(encoding))
    assert contents.text.split() == text.split()
    assert contents.assumed_encoding.lower() in assumed


def test_a_declared_charset_is_no_guess(read):
    assert not read("", "Да".encode("cp1251"), media_type="text/plain; charset=windows-1251").assumed_encoding
    assert not read("a.html", "<meta charset=windows-1251>Да".encode("cp1251")).assumed_encoding


@pytest.mark.parametrize(
    ("page", "encoding", "media_type"),
    [
        ("<meta charset=shift_jis><p>東京", "shift_jis", "text/html"),
        (
            '<meta http-equiv="Content-Type" content="text/html; charset=windows-1251"><p>Да',
            "cp1251",
            "text/html",
        ),
        ("<meta charset=utf-8><p>Да", "koi8-r", 'text/html; Charset="KOI8-R"'),
        ("<p>東京", "utf-8", "text/html; charset=nonsense"),
    ],
)
def test_a_page_is_read_in_the_charset_that_it_declares(read, page, encoding, media_type):
    assert read("", page.encode(encoding), media_type=media_type).text == page[-2:]


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("10<sup>6</sup> H<sub>2</sub>O x<sup>n+1</sup>", "10^6 H_2O x^(n+1)"),
        ('10<span style="vertical-align: super">-3</span>', "10^-3"),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", "(1)/(x^2)"),
        ('<ol type="a"><li>x<li><p>y</ol>', "- a. x - b. y"),
        ('<ol style="list-style-type: upper-roman" start=4><li>x</ol>', "- IV. x"),
        ('<ol><li value="7">x<li>y</ol>', "- 7. x - 8. y"),
        ("<ol reversed><li>x<li>y</ol>", "- 2. x - 1. y"),
        ("<ol><li>x<li>y</ol>", "1. x 2. y"),
        (
            "<video><source src=a.mp4></video> <canvas> N 4</canvas>",
            "[video, not read: a.mp4] [drawing, not read] N 4",
        ),
        (
            "<nav>Menu</nav><header>Withdrawn</header><main>a_b</main><footer>Old</footer>",
            "Withdrawn a_b Old Menu",
        ),
        ('<s>9</s> <span style="text-decoration: line-through">8</span> 7', "~~9~~ ~~8~~ 7"),
        ('a<p hidden>b<p style="display: none">c<script>d</script>', "a"),
        (
            "<input value=Ada><input type=checkbox checked><select><option>a<option selected>b",
            "[Ada] [x] [b]",
        ),
        ("<title>Outage</title>Fixed <img alt=Graph src=a.png>", "[title: Outage] Fixed [picture: Graph]"),
        (
            "<table><tr><th>a<th colspan=2>b<tr><td rowspan=2>r<td>1<td>2<tr><td><td>3</table>",
            "| a | b | b | | --- | --- | --- | | r | 1 | 2 | | r | | 3 |",
        ),
    ],
)
def test_a_page_reads_as_a_browser_shows_it(read, page, text):
    assert " ".join(read("a.html", page.encode()).text.split()) == text


def test_a_shared_page_also_has_its_code(read):
    page = "<p id=a>Hi</p><script>go()</script>"
    assert read("a.html", page.encode(), with_markup=True).text == f"Hi\n\n[The page's HTML source]\n{page}"


def test_an_email_is_decoded(read):
    mail = EmailMessage()
    mail["Subject"] = "Grüße"
    mail.set_content("<p>10<sup>6</sup> €</p>", subtype="html", cte="base64")
    mail.add_attachment(b"a", "application", "pdf", filename="a.pdf")
    contents = read("a.eml", mail.as_bytes())
    assert contents.text == "Subject: Grüße\n\n10^6 €" and "attached" in contents.gaps[0]


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [("windows-874", "cp874", "กรุงเทพ"), ("euc-kr", "cp949", "똠방각하"), ("shift_jis", "cp932", "①東京")],
)
def test_a_declared_charset_means_what_it_does_to_a_browser(read, label, encoding, text):
    assert read("", text.encode(encoding), media_type=f"text/plain; charset={label}").text == text


def test_an_email_that_names_no_charset(read):
    contents = read("a.eml", "Subject: Hi\n\nИван живёт в Москве".encode("cp1251"))
    assert contents.text.endswith("Иван живёт в Москве") and contents.assumed_encoding


def test_deep_html_is_not_dropped(read):
    assert read("a.html", b"<p>top</p>" + b"<div>" * 5000 + b"bottom").text.split() == ["top", "bottom"]


@pytest.mark.parametrize(
    ("name", "make", "text"),
    [
        ("notes.txt", lambda: pdf("one"), "[PDF page 1]\none"),
        ("a.xlsx", lambda: docx("one"), "one"),
        ("export.xls", lambda: b"<table><tr><td>one</table>", "| one |\n| --- |"),
        ("export.xls", lambda: b"a\tb\n1\t2\n", "a\tb\n1\t2\n"),
    ],
)
def test_the_bytes_outrank_the_name(read, name, make, text):
    assert read(name, make()).text == text


@pytest.mark.parametrize(
    ("name", "make", "problem"),
    [
        ("a.pdf", lambda: pdf("x", password="secret"), "password"),
        ("a.pdf", lambda: pdf("", ""), "scan"),
        ("a.pdf", lambda: pdf("x")[:200], "damaged"),
        ("a.docx", lambda: b"words", "damaged"),
        ("a.bin", lambda: bytes(range(256)), "not text"),
        ("a.txt", lambda: b"", "no text"),
    ],
)
def test_an_unreadable_file_says_why(read, name, make, problem):
    with pytest.raises(Unreadable, match=problem):
        read(name, make())


def test_a_text_past_the_limit_is_said_to_be_cut(read, monkeypatch):
    monkeypatch.setattr(formats, "MAX_CHARS", 5)
    contents = read("a.log", b"line\n" * 2)
    assert (contents.text, contents.gaps) == ("line\n", ["it was cut short after 5 characters"])
