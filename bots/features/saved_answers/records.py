"""Saved answers, their drafts, and the threads in which staff are offered to save one."""

import hashlib
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from bots import clock
from bots.chat import Place
from memory.store import Bucket, Store, Transaction

OFFER_DAYS = 30


@dataclass(frozen=True)
class Source:
    """A message that an answer was drafted from."""

    id: str
    person: str
    sent_at: float
    edited_at: float
    by_staff: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class SavedAnswer:
    place: Place  # This is its thread. A thread has one answer at most.
    question: str
    answer: str
    sources: tuple[Source, ...]
    by: str  # This person asked for the draft, and approves it.
    at: float

    @property
    def id(self) -> str:
        return id_of(self.place.session)

    @property
    def people(self) -> set[str]:
        return {self.by, *(each.person for each in self.sources)}

    @property
    def version(self) -> str:
        """The Save button names this, so that it approves only the text on its own card."""
        return digest(repr((self.question, self.answer, self.by)), 24)


@dataclass(frozen=True)
class Offer:
    place: Place
    told: tuple[str, ...] = ()  # These are digests of the people who have had the offer.


# The first three are keyed by `id_of` the thread's session.
ANSWERS = Bucket("saved-answers", SavedAnswer)
DRAFTS = Bucket("answer-drafts", SavedAnswer)
OFFERS = Bucket("answer-offers", Offer)
# This changes with every change to ANSWERS, so a process knows when its index is out of date.
REVISION, REVISION_KEY = Bucket("answers-revision", str), "all"


def digest(text: str, length: int = 12) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def id_of(session: str) -> str:
    return digest(session)


def channel_of(place: Place) -> Place:
    """The place whose readers are the thread's audience."""
    return place if place.kind == "private_thread" else replace(place, session=place.audience, thread="")


def put(tx: Transaction, bucket: Bucket[SavedAnswer], answer: SavedAnswer) -> None:
    if bucket is ANSWERS:
        tx.put(ANSWERS, answer.id, answer)
        tx.put(REVISION, REVISION_KEY, secrets.token_hex(8))
    else:
        tx.put(bucket, answer.id, answer, expires=answer.at + clock.DAY)


def remove(tx: Transaction, bucket: Bucket[SavedAnswer], id: str) -> None:
    tx.delete(bucket, id)
    if bucket is ANSWERS:
        tx.put(REVISION, REVISION_KEY, secrets.token_hex(8))


def put_offer(tx: Transaction, offer: Offer) -> None:
    tx.put(OFFERS, id_of(offer.place.session), offer, expires=clock.now() + OFFER_DAYS * clock.DAY)


def answers_and_drafts(store: Store) -> Iterator[tuple[Bucket[SavedAnswer], SavedAnswer]]:
    """Drafts come first, so one that is approved meanwhile is met among the answers."""
    for bucket in (DRAFTS, ANSWERS):
        for answer in Transaction(store).read(bucket).values():
            yield bucket, answer
