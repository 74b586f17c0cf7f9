"""Links the citations in an answer, whichever tool gave out their numbers."""

from bots.turns.citations import cite_sources, restore_citations
from bots.turns.feature import Feature


def feature() -> Feature:
    return Feature(prepare=restore_citations, finish=cite_sources)
