"""The report's topics, its share of questions that needed no person, and its page."""

import lxml.html
import pytest

from bots import clock
from bots.app import FIGURE_SOURCES
from bots.chat import Place
from bots.features.feedback.records import Event, put_event, put_question
from bots.features.report.page import html_page
from bots.features.report.topics import by_topic
from bots.features.spend.records import Account, add_spend
from bots.figures import OpenQuestion, Spent
from memory.store import open_store

PLACE = Place("slack", "slack:T1:C1:1.0", "T1", "C1", "1.0")


@pytest.fixture
def store(tmp_path):
    opened = open_store(str(tmp_path / "data"))
    yield opened
    opened.close()


def question(text, id="1.0", link=""):
    return OpenQuestion(text, "slack:T1:U1", id, clock.now(), PLACE, ("handed_over",), link)


def test_questions_are_grouped_by_their_subject_and_not_by_their_manners():
    vpn = ["Hi, does anyone know how to set up the VPN?", "VPN keeps dropping", "my vpn won't connect, help"]
    expenses = ["Where do I file expenses?", "How long do expense claims take to be paid?"]
    chinese = ["报销流程是什么？", "请问差旅报销流程在哪里"]
    alone = ["Hi, does anyone know who runs payroll?", "?"]
    topics = by_topic([question(text) for text in (*alone, *expenses, *vpn, *chinese)])
    assert [[each.text for each in topic.questions] for topic in topics] == [vpn, expenses, chinese, alone]
    assert [topic.title for topic in topics] == ["VPN", "expenses", "报销流程是什么", ""]


def test_a_question_counts_once_however_many_ways_it_was_missed(store):
    def fill(tx):
        for number in range(5):
            put_event(tx, f"slack {number}", Event("answer", clock.now(), "slack:T1", "s", str(number)))
        for kind in ("down", "handed_over", "found_nothing"):
            put_event(tx, f"{kind} a", Event(kind, clock.now(), "slack:T1", "s", "0"))
        for kind in ("handed_over", "found_nothing"):  # Format 2 did not say which question these were for.
            put_event(tx, f"{kind} b", Event(kind, clock.now(), "slack:T1"))
        put_event(tx, "up c", Event("up", clock.now(), "slack:T1", "s", "2"))
        put_event(tx, "down d", Event("down", clock.now(), "discord:9", "t", "2"))

    store.transact(fill)
    ratings = FIGURE_SOURCES.gather(store, 30, "slack:T1").ratings
    assert (ratings.without_person, ratings.questions, ratings.share_without_person) == (3, 5, 0.6)


def test_peoples_text_stays_text_and_the_page_loads_nothing(store):
    text = '</li><script>alert(1)</script><img src="http://x.test/a"> &amp; \x00\x1b\u202e'

    def fill(tx):
        put_question(tx, question(text, "1.0", "https://x.slack.com/archives/C1/p10"))
        put_question(tx, question(text, "2.0", "javascript:alert(1)"))
        add_spend(tx, clock.day_of(clock.now()), Account("p", "w", "c", "<b>model"), Spent(1, 1))

    store.transact(fill)
    page = lxml.html.fromstring(html_page(FIGURE_SOURCES.gather(store, 30), {"<i>tool": 1}, 0))
    assert [link for _, _, link, _ in page.iterlinks()] == ["https://x.slack.com/archives/C1/p10"]
    assert not page.xpath("//script | //img")
    for shown in (text[:-3] + r"\u0000\u001b\u202e", "<b>model", "<i>tool"):
        assert shown in page.text_content()


@pytest.mark.parametrize("days", [1, 30, 63, 3650])
def test_the_bars_add_up_to_the_spend_over_any_period(store, days):
    def fill(tx):
        for ago in {0, days // 2, days - 1, days}:
            day = clock.day_of(clock.now() - ago * clock.DAY)
            add_spend(tx, day, Account("p", "w", "c", "m"), Spent(3, 1))

    store.transact(fill)
    figures = FIGURE_SOURCES.gather(store, days)
    [chart] = lxml.html.fromstring(html_page(figures, {}, 0)).find_class("chart")
    top = float(chart.find_class("scale")[0][0].text.lstrip("$"))
    heights = [float(each.get("style")[7:-1]) / 100 for each in chart.find_class("blue")]
    assert len(heights) <= 62 and max(heights) <= 1
    assert sum(heights) * top == pytest.approx(figures.spending.total.cost, rel=0.01)
