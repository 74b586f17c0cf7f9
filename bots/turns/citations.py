"""Numbers what a turn's tools quote, so that the model can cite it. All tools share one series."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from bots.agent.context import TurnContext
from bots.chat.citations import Citation, link_citations
from bots.i18n import tr
from bots.sessions.journal import Outcome
from bots.tools.for_reply import ForReply

# These are the numbers that code has written into a result: before an entry, and in the request to cite.
_OWN_MARK = re.compile(r"^ *\[\d+\]|Cite as \[\d+\]", re.MULTILINE)


class StoredCitations(ForReply):
    """A result's citations are stored with it, so that they survive a restart or an approval."""

    citations: Sequence[tuple[int, str, str]] = ()  # Each has a number, a label and a URL.
    origins: Mapping[int, tuple[str, str, int]] = {}  # These are the other fields of each `Citation`.

    @classmethod
    def of(cls, shown: Mapping[int, Citation]) -> "StoredCitations":
        return cls(
            citations=[(number, each.label, each.url) for number, each in shown.items()],
            origins={number: (each.source, each.item, each.passage) for number, each in shown.items()},
        )

    def by_number(self) -> dict[int, Citation]:
        return {
            n: Citation(label, url, *self.origins.get(n, ("", "", 0))) for n, label, url in self.citations
        }


class TurnCitations:
    def __init__(self) -> None:
        self.known: dict[int, Citation] = {}
        self.used: list[Citation] = []  # The answer has cited these. It is empty until the turn finishes.
        self.is_expected = False  # The model has searched or read, so `[1]` in its answer is a citation.

    def restore(self, numbered: Iterable[tuple[int, Citation]]) -> None:
        self.known.update(numbered)
        self.is_expected |= bool(self.known)


def citation_number(turn: TurnContext, citation: Citation) -> int:
    """Gives the citation a number that no other gets in this turn, even after a restart or an approval."""
    citations, given = turn_citations(turn), turn.claim.attempt.citation_numbers
    digest = hashlib.sha256(repr(tuple(citation)).encode()).hexdigest()[:16]
    number = given.get(digest) or max([0, *given.values(), *citations.known]) + 1
    if digest not in given:
        turn.claim.update_and_save_later(lambda attempt: attempt.citation_numbers.update({digest: number}))
    citations.restore([(number, citation)])
    return number


def message_label(author: str, channel: str, sent_at: float, zone: ZoneInfo) -> str:
    day = datetime.fromtimestamp(sent_at, zone).date().isoformat()
    return tr("{author} in {channel}, {day}", author=author, channel=channel, day=day)


def turn_citations(turn: TurnContext) -> TurnCitations:
    return turn.state(TurnCitations)


async def restore_citations(turn: TurnContext) -> str:
    """Restores the sources that tools quoted before a restart or an approval."""
    for call in turn.claim.attempt.calls:
        turn_citations(turn).restore(StoredCitations.from_call(call).by_number().items())
    return ""


async def cite_sources(turn: TurnContext, outcome: Outcome) -> None:
    citations = turn_citations(turn)
    if outcome.label != "answered" or not citations.is_expected:
        return
    results = [call.result.text for call in turn.claim.attempt.calls if call.result]
    earlier = [each.answer for each in turn.history.values()]
    quoted = _OWN_MARK.sub("", "\n".join([turn.background, *results, *turn.people_wrote, *earlier]))
    cited = link_citations(outcome.text, citations.known, quoted)
    # The history keeps no citation numbers, since they would mean other passages in the next turn.
    is_same = outcome.answer == outcome.text
    outcome.answer = cited.bare if is_same else link_citations(outcome.answer, citations.known, quoted).bare
    outcome.text, citations.used = cited.linked, cited.used
