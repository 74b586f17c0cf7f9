"""A parked turn keeps these notes in the store, so each shape that was ever written must still be read."""

from bots.chat import Place
from bots.features.people.notified import Notified
from bots.sessions.journal import StoredCall, StoredResult
from bots.tools.for_reply import ForReply, QuotedMessages
from bots.turns.citations import StoredCitations


def call_with(artifact):
    return StoredCall("c", "tool", {}, result=StoredResult("", artifact=artifact))


def test_the_notes_of_format_2_are_read():
    found = StoredCitations.from_call(
        call_with({"for_reply": {"citations": [[1, "a.md", ""]], "found_nothing": False}})
    )
    assert list(found.citations) == [(1, "a.md", "")] and found.sources is None
    notified = Notified.from_call(call_with({"for_reply": {"mentions": ["U1"], "hand_over": "Why?"}}))
    assert (list(notified.mentions), notified.hand_over) == (["U1"], "Why?")
    assert ForReply.from_call(call_with({"for_reply": {"personal": True}})).personal


def test_a_withdrawn_or_unfinished_call_has_noted_nothing():
    assert (
        StoredCitations.from_call(call_with({"for_reply": {}}))
        == StoredCitations.from_call(StoredCall("c", "search", {}))
        == StoredCitations()
    )


def test_only_what_a_tool_has_noted_is_stored():
    assert Notified(mentions=["U1"]).artifact() == {"for_reply": {"mentions": ["U1"]}}
    sources = QuotedMessages(at=1, places=[(Place("slack", "s", "T1", "C1", "1.0"), ["1.5"])])
    assert ForReply.from_call(call_with(StoredCitations(sources=sources).artifact())).sources == sources
