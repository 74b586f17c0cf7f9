"""Removes a saved answer or a draft when any of the words that it rests on are withdrawn."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from bots import clock
from bots.chat import Message
from bots.features.saved_answers import records
from bots.features.saved_answers.offers import CHANGED_JOB, offer_job
from bots.features.saved_answers.records import ANSWERS, DRAFTS, OFFERS, Offer, SavedAnswer, Source, id_of
from bots.sessions.forgetting import withdraw_results
from bots.sessions.records import RecordKind, Relocation
from bots.sessions.wiping import wipe_soon
from bots.turns.feature import Core, Listener
from memory.store import Bucket, Transaction


class AnswerPrivacy(Listener):
    def __init__(self, core: Core) -> None:
        self._core, self._store = core, core.store
        self.records = RecordKind(
            buckets=(ANSWERS, DRAFTS),
            holds="answers that staff saved from threads, and their drafts",
            lasts="until removed, a source message changes, or past `BOT_RETENTION_DAYS`; a draft, a day",
            export=lambda person: asyncio.to_thread(self._export, person),
            erase=self._erase,
            expire=self._expire,
            people=lambda: {key for _, each in records.answers_and_drafts(core.store) for key in each.people},
            relocate=self._relocate,
        )

    async def heard(self, message: Message) -> None:
        if message.edited_at and message.place.thread:
            await self._source_changed(
                [message.place.session],
                lambda source: source.id == message.id and source.edited_at < message.edited_at,
            )

    async def deleted(self, sessions: Sequence[str], message_id: str, sent_at: float) -> None:
        await self._source_changed(sessions, lambda source: source.id == message_id)

    async def cleared(self, session: str, until: float) -> None:
        """A saved answer is the team's, so it outlasts its conversation. A draft does not."""
        await self._store.atransact(partial(self._remove_if, lambda draft: True, DRAFTS, id_of(session)))

    async def opted_out(self, person: str) -> None:
        await self._erase(person)

    async def _source_changed(self, sessions: Sequence[str], is_changed: Callable[[Source], bool]) -> None:
        def rests_on_it(answer: SavedAnswer) -> bool:
            return any(map(is_changed, answer.sources))

        def remove(tx: Transaction) -> None:
            for id in map(id_of, sessions):
                self._remove_if(rests_on_it, DRAFTS, id, tx)
                if removed := self._remove_if(rests_on_it, ANSWERS, id, tx):
                    records.put_offer(tx, Offer(removed.place))
                    self._core.jobs.schedule(tx, offer_job(CHANGED_JOB, removed.place, removed.by))

        await self._store.atransact(remove)

    async def _erase(self, person: str) -> bool:
        return await asyncio.to_thread(self._remove_all, lambda answer: person in answer.people)

    async def _expire(self, now: float) -> None:
        if days := self._core.settings.bot_retention_days:
            cutoff = now - days * clock.DAY
            await asyncio.to_thread(self._remove_all, lambda answer: answer.sources[0].sent_at < cutoff)

    def _remove_all(self, is_gone: Callable[[SavedAnswer], bool]) -> bool:
        removed = [
            self._store.transact(partial(self._remove_if, is_gone, bucket, answer.id))
            for bucket, answer in records.answers_and_drafts(self._store)
            if is_gone(answer)
        ]
        return any(removed)

    def _remove_if(
        self, is_gone: Callable[[SavedAnswer], bool], bucket: Bucket[SavedAnswer], id: str, tx: Transaction
    ) -> SavedAnswer | None:
        answer = tx.get(bucket, id)
        if not (answer and is_gone(answer)):
            return None
        records.remove(tx, bucket, id)
        withdraw_results(tx, answer.sources[0].id)  # A turn that waits may hold it as a search's result.
        wipe_soon(tx, self._core.jobs)
        return answer

    def _export(self, person: str) -> dict[str, object]:
        """An asker gets only the question, since they may have left the channel before it was answered."""
        exported = []
        for bucket, each in records.answers_and_drafts(self._store):
            if person in each.people:
                answered = person in (each.by, *(source.person for source in each.sources if source.by_staff))
                exported.append(
                    {
                        "session": each.place.session,
                        "at": each.at,
                        "is_draft": bucket is DRAFTS,
                        "question": each.question,
                        "answer": each.answer if answered else None,
                    }
                )
        return {"saved_answers": exported}

    def _relocate(self, where: Relocation) -> None:
        def move_answer(bucket: Bucket[SavedAnswer], id: str, tx: Transaction) -> None:
            answer = self._remove_if(lambda each: where(each.place) != each.place, bucket, id, tx)
            if answer and (place := where(answer.place)):
                records.put(tx, bucket, replace(answer, place=place))

        def move_offers(tx: Transaction) -> None:
            for id, offer in tx.read(OFFERS).items():
                if (place := where(offer.place)) != offer.place:
                    tx.delete(OFFERS, id)
                    if place:
                        records.put_offer(tx, replace(offer, place=place))

        for bucket, answer in records.answers_and_drafts(self._store):
            self._store.transact(partial(move_answer, bucket, answer.id))
        self._store.transact(move_offers)
