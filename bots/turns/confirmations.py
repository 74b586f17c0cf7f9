"""The lines under an answer in which code, not the model, confirms each change that the turn made."""

import re
from collections import Counter

from bots.agent.progress import DONE_MARK, with_count
from bots.chat.markdown import outside_code
from bots.sessions.journal import Attempt

MARK = "☑️"
# Slack also shows the mark for its name between colons, and Markdown for its number.
MARK_IN_TEXT = re.compile(
    r"(?:☑|&#0*9745;|&#x0*2611;)(?:\ufe0f|&#0*65039;|&#x0*fe0f;)?|:ballot_box_with_check:", re.IGNORECASE
)


def confirmation_lines(attempt: Attempt) -> str:
    outcome = attempt.outcome
    if not outcome:
        return ""
    # A reply is deleted with its question, and a routine check that chose silence stays silent.
    is_automatic = attempt.is_scheduled or attempt.to.author.standing == "bot"
    if not outcome.text and (outcome.label != "answered" or is_automatic):
        return ""
    counts = Counter(attempt.confirmations)
    return "\n".join(with_count(f"{MARK} {sentence}", count) for sentence, count in counts.items())


def without_mark(text: str) -> str:
    """Replace the mark in the model's text, so that the model cannot write a confirmation itself."""
    return outside_code(text, lambda prose: MARK_IN_TEXT.sub(DONE_MARK, prose))
