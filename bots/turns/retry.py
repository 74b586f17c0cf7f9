"""A button under a reply that asks its question again, once. Retry and Try anyway both use it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from bots.chat import Button, Card, Message
from bots.i18n import tr, translatable
from bots.sessions import inbox
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory.store import Bucket, Transaction

BUTTON_USED_REPLY = translatable("That button has been used, or is too old. Ask me again.")


class Offer(Protocol):
    """The stored record behind one button. A press uses it up."""

    to: Message


OfferT = TypeVar("OfferT", bound=Offer)


@dataclass(frozen=True)
class RetryButton:
    """Its three texts are marked `translatable`. The model reads the label in English."""

    label: str
    not_yours: str  # the answer to anyone but the asker
    accepted: str

    def add_to(self, card: Card, command: str) -> Card:
        return replace(card, buttons=(*card.buttons, Button(tr(self.label), command)))

    async def press(
        self,
        core: Core,
        request: Request,
        offers: Bucket[OfferT],
        key: str,
        instruct: Callable[[OfferT], Awaitable[str | Card]],
        on_asked: Callable[[OfferT], object] = lambda offer: None,
    ) -> Card:
        """Handle a press. `instruct` returns the model's instruction, or a card that declines the press."""
        offer = await core.store.atransact(lambda tx: tx.get(offers, key))
        if offer is None or offer.to.place.audience != request.place.audience:
            return Card(tr(BUTTON_USED_REPLY))
        # A bot cannot press a button, so anyone who may use the bot can press one under a bot's message.
        if offer.to.author.key != request.person.key and offer.to.author.standing != "bot":
            return Card(tr(self.not_yours))
        if isinstance(instruction := await instruct(offer), Card):
            return instruction
        to = replace(offer.to, author=request.person)

        def ask(tx: Transaction) -> Card:
            if tx.get(offers, key) is None:  # Another press came first.
                return Card(tr(BUTTON_USED_REPLY))
            tx.delete(offers, key)
            inbox.start_follow_up(
                tx, core.jobs, inbox.Entry(to, True, button=self.label, instruction=instruction)
            )
            tx.on_commit(lambda: on_asked(offer))
            return Card(tr(self.accepted))

        return await core.store.atransact(ask)
