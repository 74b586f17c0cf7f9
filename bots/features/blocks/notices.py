"""Tells the asker of a blocked call, and offers to try it anyway."""

from typing import Any

from bots import clock
from bots.agent.context import TurnContext
from bots.chat import Card
from bots.chat.markdown import as_text
from bots.features.blocks.records import RETRY_OFFERS, TRY_ANYWAY, RetryOffer
from bots.features.blocks.verdicts import last_verdicts
from bots.features.blocks.wording import notice_in_words
from bots.sessions.journal import Attempt, Outcome
from memory.gatekeeper.notices import BlockNotice


async def note_blocks(turn: TurnContext, outcome: Outcome) -> None:
    """Adds a note about each blocked call to the reply, since the model may not mention it."""
    # Only a call's last try counts, since a call that was blocked may have run later in the turn.
    last_tries = last_verdicts(turn.claim.attempt.calls)
    blocks = {each["id"]: each for each in last_tries.values() if each and each["verdict"] == "block"}
    notes = [f"⛔ {_note(each, turn.timezone)}" for each in list(blocks.values())[:3]]
    outcome.notes = "\n\n".join(filter(None, [outcome.notes, *notes]))
    outcome.blocks = [key for key, block in blocks.items() if block["can_try"]]
    if outcome.blocks:
        offer = RetryOffer(turn.claim.attempt.to, outcome.blocks)
        expires = clock.now() + clock.DAY
        await turn.claim.update(lambda tx, attempt: tx.put(RETRY_OFFERS, attempt.id, offer, expires=expires))


def _note(verdict: dict[str, Any], timezone: str) -> str:
    if "block" not in verdict:  # The turn began under an earlier release.
        return as_text(verdict["reason"])
    return notice_in_words(BlockNotice(**verdict["block"]), timezone, clock.now())


def with_try_anyway(attempt: Attempt, card: Card) -> Card:
    if not (attempt.outcome and attempt.outcome.blocks):
        return card
    return TRY_ANYWAY.add_to(card, f"retry {attempt.id}")
