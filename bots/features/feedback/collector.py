"""Counts ratings, searches that found nothing, and hand-overs. Questions are kept only if public."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from bots import clock
from bots.agent.context import TurnContext
from bots.chat import Message, Place, PlatformRefused, PlatformUnavailable
from bots.features.feedback.records import EVENTS, OPEN_QUESTIONS, Event, put_event, put_question
from bots.figures import OpenQuestion, Reason
from bots.sessions.journal import Attempt, Outcome
from bots.sessions.session import SESSIONS
from bots.turns.feature import Core, Listener
from memory.history import Said, read_turns
from memory.secrets import redact
from memory.store import Transaction

QUESTION_CHARACTERS = 500
TurnCheck = Callable[[TurnContext], bool]


class Collector(Listener):
    def __init__(
        self, core: Core, on_gap: Callable[[Transaction, Place], None] = lambda tx, place: None
    ) -> None:
        self._core = core
        self._on_gap = on_gap  # It is told of each hand-over and each 👎, in the commit that counts it.

    def note_answer(self, tx: Transaction, attempt: Attempt) -> None:
        place = attempt.to.place
        if attempt.outcome and attempt.outcome.label == "answered":
            for number, handle in enumerate(attempt.posted.handles):
                event = Event("answer", clock.now(), place.workspace_key, place.session, attempt.to.id)
                if number:
                    event = replace(event, kind="more_of_answer")
                put_event(tx, f"{place.platform} {handle}", event)

    async def note_unanswered(
        self, found_nothing: TurnCheck, handed_over: TurnCheck, turn: TurnContext, outcome: Outcome
    ) -> None:
        reasons: list[Reason] = []
        if found_nothing(turn) and outcome.text:  # If the bot stayed silent, the message was no question.
            reasons.append("found_nothing")
        if handed_over(turn):
            reasons.append("handed_over")
        if not reasons:
            return
        place = turn.place
        is_public = await self.is_public(place)
        question = [entry.to_said() for entry in turn.entries if entry.wants_answer][-1]

        def note(tx: Transaction, attempt: Attempt) -> None:
            for reason in reasons:
                event = Event(reason, clock.now(), place.workspace_key, place.session, attempt.to.id)
                put_event(tx, f"{reason} {attempt.id}", event)
                if is_public:
                    self._add_open_question(tx, place, question, reason)
            if "handed_over" in reasons:
                self._on_gap(tx, place)

        await turn.claim.update(note)

    async def handed_over(self, place: Place, message_id: str) -> None:
        """Counts a press of the "Ask a person" button."""
        event = Event("handed_over", clock.now(), place.workspace_key, place.session, message_id)
        await self._count_event(f"handed_over {place.session} {message_id}", event, "handed_over")

    async def rated(self, platform: str, handle: str, person: str, rating: str, *, added: bool) -> None:
        store = self._core.store
        if not (answer := await store.atransact(lambda tx: tx.get(EVENTS, f"{platform} {handle}"))):
            return
        # The key is a hash, so that each person counts once for an answer and no list of voters is kept.
        vote = hashlib.sha256(f"{answer.session} {answer.message_id} {person}".encode()).hexdigest()[:24]
        key = f"{rating} {vote}"
        event = replace(answer, kind="up" if rating == "up" else "down", at=clock.now())
        if added:
            await self._count_event(key, event, "down" if rating == "down" else None)
        else:
            await store.atransact(lambda tx: _remove_rating(tx, key))

    async def is_public(self, place: Place) -> bool:
        platform = self._core.platforms.get(place.platform)
        with suppress(PlatformRefused, PlatformUnavailable):
            if place.kind == "channel" and platform:
                return (await platform.access.describe(place)).is_public
        return False

    async def _count_event(self, key: str, event: Event, reason: Reason | None) -> None:
        store = self._core.store
        session = await store.atransact(lambda tx: tx.get(SESSIONS, event.session))
        is_public = reason and session and await self.is_public(session.place)

        def count(tx: Transaction) -> None:
            is_new = tx.get(EVENTS, key) is None
            put_event(tx, key, event)
            if not (is_new and reason and session and tx.get(SESSIONS, session.id)):
                return
            self._on_gap(tx, session.place)
            if is_public:
                turns = read_turns(tx, session.id).values()
                for said in (said for turn in turns for said in turn.said if said.id == event.message_id):
                    self._add_open_question(tx, session.place, said, reason)

        await store.atransact(count)

    def _add_open_question(self, tx: Transaction, place: Place, said: Said, reason: Reason) -> None:
        if said.to_bot and not said.by_bot and (session := tx.get(SESSIONS, place.session)):
            known = tx.get(OPEN_QUESTIONS.of(place.session), said.id)
            reasons = (*(known.reasons if known else ()), reason)
            text = redact(said.text)[:QUESTION_CHARACTERS]
            # The link is stored, because `twiceshy report` has no platform to ask for it.
            link = self._core.platforms[place.platform].history.link_to(place, said.id)
            put_question(tx, OpenQuestion(text, said.person, said.id, said.at, place, reasons, link))
            session.save(tx)  # This makes a concurrent erase or clear rerun, and so find the new record.


def follow_edit(tx: Transaction, session: str, message: Message, old: str | None) -> None:
    if question := tx.get(OPEN_QUESTIONS.of(session), message.id):
        put_question(tx, replace(question, text=redact(message.text)[:QUESTION_CHARACTERS]))


def _remove_rating(tx: Transaction, key: str) -> None:
    event = tx.get(EVENTS, key)
    tx.delete(EVENTS, key)
    question = event and event.kind == "down" and tx.get(OPEN_QUESTIONS.of(event.session), event.message_id)
    if question and "down" in question.reasons:
        reasons = list(question.reasons)
        reasons.remove("down")
        put_question(tx, replace(question, reasons=tuple(reasons)))
