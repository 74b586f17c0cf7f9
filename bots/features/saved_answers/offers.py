"""Offers staff to save their answer, in a thread that was handed over or rated down."""

from contextlib import suppress
from dataclasses import dataclass, replace

from bots import clock
from bots.chat import Button, Card, Message, Person, Place, PlatformRefused
from bots.features.saved_answers.records import OFFERS, Offer, digest, id_of, put_offer
from bots.i18n import speaking, tr
from bots.jobs.queue import Job
from bots.jobs.scheduler import Lease
from bots.turns.feature import Core
from memory.store import Transaction

OFFER_JOB, CHANGED_JOB = "offer-answer", "answer-changed"


def note_gap(tx: Transaction, place: Place) -> None:
    """The bot has failed in this place, so what staff say there next may be worth saving."""
    if place.thread and place.kind != "dm" and not tx.get(OFFERS, id_of(place.session)):
        put_offer(tx, Offer(place))


def offer_job(kind: str, place: Place, person_key: str) -> Job:
    return Job(place.platform, kind, f"{id_of(place.session)} {person_key}")


@dataclass
class Offers:
    core: Core

    def notice_staff(self, tx: Transaction, message: Message, wants_answer: bool) -> None:
        place, author = message.place, message.author
        # A message to the bot counts too: on Discord, staff often answer by replying to the hand-over.
        is_reply = place.thread not in ("", message.id)
        if not (is_reply and author.standing != "bot" and self.core.rules.is_staff(author, place)):
            return
        offer = tx.get(OFFERS, id_of(place.session))
        if offer and digest(author.key) not in offer.told:
            put_offer(tx, replace(offer, told=(*offer.told, digest(author.key))))
            self.core.jobs.schedule(tx, offer_job(OFFER_JOB, place, author.key))

    async def send(self, lease: Lease) -> None:
        id, key = lease.job.subject.split(" ", 1)
        if not (offer := await self.core.store.atransact(lambda tx: tx.get(OFFERS, id))):
            return
        place, person = offer.place, Person(key.rpartition(":")[2], key, "")
        with suppress(PlatformRefused):  # The person or the channel may be gone.
            _, person = await self.core.platforms[place.platform].access.look_up(place, person)
            with speaking(self.core.rules.private_language(place, person)):
                await self._send(lease, place, person)

    async def _send(self, lease: Lease, place: Place, person: Person) -> None:
        platform, id = self.core.platforms[place.platform], id_of(place.session)
        url, writer = platform.history.link_to(place, place.thread), platform.writer
        if lease.job.kind == CHANGED_JOB:
            text = tr(
                "A message in [this thread]({url}) was edited or deleted, so I removed the answer that you "
                "saved from it. You can save it again.",
                url=url,
            )
            await writer.send_dm(person, Card(text, _save_button(id)))
            return
        try:
            await writer.whisper(place, person, _offer_card(id, url))
        except PlatformRefused:  # On Discord a whisper is a DM, and many people take none from a server.
            to = Message("", place, person, "", clock.now())
            tried_since = clock.now() - clock.DAY if lease.failures else None
            with speaking(self.core.rules.language(place)):
                card = _offer_card(id, url)
            await writer.post(to, writer.render(card.text)[0], card.buttons, f"offer{id}", tried_since)


def _save_button(id: str) -> tuple[Button]:
    return (Button(tr("Save as answer"), f"answers save {id}", "primary"),)


def _offer_card(id: str, url: str) -> Card:
    text = tr(
        "Once [this thread]({url}) has its answer, I can give it to the next person who asks. "
        "You see the text before it is saved.",
        url=url,
    )
    return Card(text, _save_button(id))
