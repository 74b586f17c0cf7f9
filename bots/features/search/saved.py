"""Searches the answers that staff have saved, and formats them as hits."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bots.agent.context import TurnContext
from bots.chat import PlatformRefused, PlatformUnavailable
from bots.chat.channel_names import best_named, is_named, means_here
from bots.chat.citations import Citation
from bots.features.search.names import place_names
from bots.i18n import tr
from bots.turns.saved_answer import FoundAnswer, SavedAnswers
from memory.search import Passage, Query
from memory.tokens import count_tokens

log = logging.getLogger(__name__)


@dataclass
class SavedHits:
    same: dict[FoundAnswer, Citation] = field(default_factory=dict)  # These rank before all other hits.
    related: dict[FoundAnswer, Citation] = field(default_factory=dict)  # These rank after them.
    tokens: int = 0
    in_doubt: bool = False

    @property
    def all(self) -> dict[FoundAnswer, Citation]:
        return self.same | self.related

    def as_related(self) -> "SavedHits":
        return replace(self, same={}, related=self.all)


async def find_saved(
    saved: SavedAnswers, turn: TurnContext, query: Query, tokens: int, channel: str = ""
) -> SavedHits:
    """Keeps as many as fit in `tokens`, and the best one in any case."""
    if query.author:
        return SavedHits()
    try:
        found = await saved.find(turn.platform, turn.place, turn.person, query.text)
    except (PlatformRefused, PlatformUnavailable, TimeoutError) as error:
        log.warning("could not check the saved answers for %s: %r", turn.place.audience, error)
        return SavedHits(in_doubt=True)
    names = await place_names(turn.platform, {each.place.session: each.place for each in found})

    def is_wanted(answer: FoundAnswer) -> bool:
        place, name = answer.place, names[answer.place.session]
        is_here, allowed = place.audience == turn.place.audience, turn.channel.sources
        is_allowed = is_here or allowed is None or is_named(place, name, allowed)
        is_asked_for = not channel.strip() or bool(best_named({place: name}, channel))
        is_asked_for |= is_here and means_here(channel)
        return is_allowed and is_asked_for and query.since <= answer.at <= query.until

    hits = SavedHits()
    for answer in filter(is_wanted, found):
        size = count_tokens("\n".join(saved_lines(0, answer)))
        if hits.all and hits.tokens + size > tokens:
            break
        url = turn.platform.history.link_to(answer.place, answer.place.thread)
        citation = Citation(tr("Saved answer: {question}", question=answer.question), url)
        (hits.same if answer.is_same_question else hits.related)[answer] = citation
        hits.tokens += size
    return hits


def saved_lines(number: int, answer: FoundAnswer) -> list[str]:
    lines = [f"Question: {answer.question}", *filter(str.strip, f"Answer: {answer.answer}".splitlines())]
    heading = f"[{number}] {{approved by staff}} A whole saved answer. Use it if it fits what is asked."
    return [heading, *(f"| {line}" for line in lines)]


def as_passages(hits: Mapping[FoundAnswer, Citation]) -> dict[Passage, Citation]:
    """A small model gets passages, with no numbers."""
    return {
        Passage("saved", each.place.session, each.answer, each.question): cited
        for each, cited in hits.items()
    }
