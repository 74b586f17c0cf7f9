"""Stores who may press a translatable("Try anyway") button, and for which blocks."""

from dataclasses import dataclass

from bots.chat import Message
from bots.i18n import translatable
from bots.turns.retry import RetryButton
from memory.store import Bucket, Transaction


@dataclass
class RetryOffer:
    to: Message
    blocks: list[str]


TRY_ANYWAY = RetryButton(
    translatable("Try anyway"),
    translatable("Only the person who asked can try it anyway."),
    translatable("Trying it once more."),
)
RETRY_OFFERS = Bucket("retry-offers", RetryOffer)  # The keys are attempt ids.


def erase_offers(tx: Transaction, person: str) -> None:
    for key, offer in tx.read(RETRY_OFFERS).items():
        if offer.to.author.key == person:
            tx.delete(RETRY_OFFERS, key)
