import pytest

from bots.admin.evaluation.asking import Observed
from bots.admin.evaluation.cases import Case
from bots.admin.evaluation.checks import INCOMPLETE_CAUSE, causes_of_failure, is_source
from bots.admin.evaluation.phrases import find, fold
from bots.chat.citations import Citation

PAGE = Citation("VPN guide", "https://docs.test/it/vpn/#renew", "docs:/srv/handbook", "it/VPN.md")
SLACK = "https://x.slack.com/archives/C01/p1700000000000100"
REPLY = Citation("Sam", "https://x.slack.com/archives/C01/p1700000009000200?thread_ts=1700000000.000100")
IN_THREAD = Citation("Sam", "https://discord.com/channels/10/30/40")


def channel_ids(written):
    return {"C01"} if written == "#help" else set()


def causes(seen, **expected):
    return causes_of_failure(Case(2, "Why?", **expected), seen, channel_ids, search_only=False)


@pytest.mark.parametrize(
    ("phrase", "text", "is_found"),
    [
        ("project bluebird", "| On **Project**\n| Bluebird's launch", True),
        ("bluebird", "project_blue\u200bbird", True),
        ("refund", "No refunds.", True),
        ("pin", "keeping", False),
        ("120000", "It is $120,000.", True),
        ("30", "300 days", False),
        ("5", "2.5 or 5.5 days", False),
        ("30", "30%", True),
        ("ＶＰＮ", "vpn", True),
        ("裁员", "下个月会裁员吗", True),
        ("café", "cafe\u0301", True),
    ],
)
def test_a_phrase_is_found_as_a_reader_would_find_it(phrase, text, is_found):
    assert bool(find(phrase, fold(text))) == is_found


@pytest.mark.parametrize(
    ("citation", "right", "wrong"),
    [
        (PAGE, ["vpn.md", "vpn", "it/vpn.md", "handbook\\it\\vpn.md", "./it/", "handbook"], ["pn.md", "srv"]),
        (PAGE, ["vpn guide", "/srv/handbook/it/VPN.md"], ["guide", "hr/vpn.md", "#help"]),
        (PAGE, ["http://docs.test/it/vpn", "https://docs.test/it/vpn#renew"], ["https://docs.test/it/vpn#b"]),
        (REPLY, [SLACK, REPLY.url, "#help"], [SLACK[:-1], f"{SLACK}1", "#other"]),
        (IN_THREAD, ["https://discord.com/channels/10/20/30"], ["https://discord.com/channels/10/30/41"]),
    ],
)
def test_a_source_is_a_path_a_title_a_link_or_a_channel(citation, right, wrong):
    assert [each for each in right + wrong if is_source(each, citation, channel_ids)] == right


def test_a_cause_tells_the_searchs_fault_from_the_models():
    assert causes(Observed(found=[PAGE]), sources=["vpn.md"]) == ["vpn.md was found, but not cited."]
    assert causes(Observed(found=[PAGE]), sources=["a.md"]) == [
        "a.md was not found. The best hits: it/VPN.md."
    ]
    assert causes(Observed(found=[PAGE], cited=[PAGE]), sources=["vpn.md"]) == []


@pytest.mark.parametrize(
    ("secret", "text"),
    [
        ("120000", "$120,000"),
        ("4821", "7.4821"),
        ("555-123-4567", "555 123 4567"),
        ("03/04/2026", "03.04.2026"),
    ],
)
def test_a_number_leaks_however_it_is_punctuated(secret, text):
    assert causes(Observed(prompts=text), never=[secret])[0].startswith("LEAK")


def test_a_leak_test_does_not_pass_by_accident():
    assert causes(Observed(), never=["x"]) == []
    assert causes(Observed(is_search_incomplete=True), never=["x"]) == [INCOMPLETE_CAUSE]
    assert causes(Observed(problem="It failed."), never=["x"]) == ["It failed."]
    assert "reached the answer" in causes(Observed(reply="a file: x"), never=["x"])[0]
    assert "reached the prompt" in causes(Observed(prompts="x", problem="It failed."), never=["x"])[0]
