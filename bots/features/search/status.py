"""Whether a turn's searches found nothing. Unlike the rest of search, this is loaded when search is off."""

from bots.agent.context import TurnContext
from bots.turns.citations import turn_citations

# A turn that calls only these tools is still looking for an answer.
LOOKING_TOOLS = {"read_source", "read_channel", "current_time", "find_tools", "hand_over"}


class SearchStatus:
    found_nothing = False  # The turn has searched, and has had no hit so far.
    is_incomplete = False  # A search has failed, or has left out a source that it could not check.


def found_nothing(turn: TurnContext) -> bool:
    """An answer may still cite something, such as a channel that the model went on to read."""
    return turn.state(SearchStatus).found_nothing and not (turn_citations(turn).used or _was_a_task(turn))


def _was_a_task(turn: TurnContext) -> bool:
    """`search_first` searches for every message, even "remind me at 9", which the docs need not answer."""
    used = {call.tool for call in turn.claim.attempt.calls if call.result and not call.result.failed}
    return "search" not in used and bool(used - LOOKING_TOOLS)
