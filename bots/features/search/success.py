"""Whether a turn's searches found nothing. Unlike the rest of search, this is loaded when search is off."""

from bots.agent.context import TurnContext
from bots.turns.citations import turn_citations


class SearchStatus:
    found_nothing = False  # The turn has searched, and has had no hit so far.
    is_incomplete = False  # A search has failed, or has left out a source that it could not check.


def found_nothing(turn: TurnContext) -> bool:
    """An answer may still cite something, such as a channel that the model went on to read."""
    return turn.state(SearchStatus).found_nothing and not turn_citations(turn).used
