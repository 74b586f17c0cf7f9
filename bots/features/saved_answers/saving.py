"""The steps from a thread to a saved answer: draft, correct, approve. Only staff take them."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from bots import clock, logs
from bots.chat import Button, Card, Place
from bots.chat.markdown import as_code
from bots.features.saved_answers import drafting, records
from bots.features.saved_answers.records import ANSWERS, DRAFTS, OFFERS, SavedAnswer, id_of
from bots.figures import OpenQuestion
from bots.i18n import tr, translatable
from bots.models.failures import ModelFailure
from bots.sessions.wiping import wipe_soon
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory.store import Store, Transaction
from memory.words import one_line

log = logging.getLogger(__name__)

MAX_CHECKED_MESSAGES = 2000
STAFF_ONLY = translatable("Only an admin, or someone who takes that channel's hand-overs, can do that.")
DRAFT_GONE = translatable(
    "That draft has been replaced, saved or dropped. Use the newest card, or start again."
)
THREAD_CHANGED = translatable("The thread has changed since I read it, so nothing is saved. Start again.")

CloseQuestions = Callable[[Store, Callable[[OpenQuestion], bool]], None]


async def is_staff_of(core: Core, request: Request, place: Place) -> bool:
    """A button may be pressed in a DM, where the request says nothing of the person's roles."""
    if place.platform != request.place.platform:
        return False
    _, person = await request.platform.access.look_up(place, request.person)
    return core.rules.admits(person, place) and core.rules.is_staff(person, place)


@dataclass
class Saving:
    core: Core
    close_questions: CloseQuestions

    async def start(self, request: Request, id: str) -> Card:
        core, place = self.core, request.place
        if id:
            known = await core.store.atransact(lambda tx: tx.get(OFFERS, id) or tx.get(ANSWERS, id))
            if not known:
                return Card(
                    tr("That offer has lapsed. In the thread, type `{command}`.", command=self._typed)
                )
            place = known.place
        elif not place.thread or place.kind == "dm":
            return Card(tr("In the thread that has the answer, type `{command}`.", command=self._typed))
        if not await self._may_save(request, place):
            return Card(tr(STAFF_ONLY))
        thread = await drafting.read_thread(core, request.platform, place, drafting.MAX_MESSAGES)
        if not any(source.by_staff for source in thread):
            return Card(
                tr("That thread has no answer from staff. I leave out people who have turned memory off.")
            )

        # The draft is stored before the model is asked, so that an erase or a deletion meanwhile finds it.
        question, answer = drafting.as_written(core, thread)
        first = SavedAnswer(place, question, answer, tuple(thread), request.person.key, clock.now())

        def begin(tx: Transaction) -> None:
            records.put_offer(tx, tx.get(OFFERS, first.id) or records.Offer(place))
            if self._may_keep(tx, first):
                records.put(tx, DRAFTS, first)

        await core.store.atransact(begin)
        try:
            question, answer = await drafting.draft(core, place, request.person, thread)
        except ModelFailure as failure:
            log.warning("the model gave no draft of an answer: %s", failure.cause.name.lower())
            note = tr("The model gave no draft, so these are the thread's own words.")
            return await self._revise(request, first, first, note)
        return await self._revise(request, first, replace(first, question=question, answer=answer))

    async def correct(self, request: Request, part: str, text: str) -> Card:
        """Replaces the question or the answer of the person's newest draft."""
        drafts = await self.core.store.atransact(lambda tx: tx.read(DRAFTS))
        own = [each for each in drafts.values() if each.by == request.person.key]
        here = [each for each in own if each.place.session == request.place.session]
        if not (draft := max(here or own, key=lambda each: each.at, default=None)):
            return Card(tr("You have no draft. In the thread, type `{command}`.", command=self._typed))
        if not await self._may_save(request, draft.place):
            return Card(tr(STAFF_ONLY))
        text = drafting.tidy(self.core, text)
        limit = drafting.MAX_QUESTION_CHARACTERS if part == "question" else drafting.MAX_ANSWER_CHARACTERS
        if not 0 < len(text) <= limit:
            return Card(tr("Add the new text after that word, in up to {limit} characters.", limit=limit))
        new = replace(draft, question=one_line(text)) if part == "question" else replace(draft, answer=text)
        return await self._revise(request, draft, new)

    async def approve(self, request: Request, id: str, version: str) -> Card:
        core = self.core
        draft = await core.store.atransact(lambda tx: tx.get(DRAFTS, id))
        if not (draft and draft.version == version and draft.by == request.person.key):
            return Card(tr(DRAFT_GONE))
        if not await self._may_save(request, draft.place):
            return Card(tr(STAFF_ONLY))
        read_at = clock.now()
        thread = await drafting.read_thread(core, request.platform, draft.place, MAX_CHECKED_MESSAGES)

        def save(tx: Transaction) -> str:
            if tx.get(DRAFTS, id) != draft:
                return DRAFT_GONE
            records.remove(tx, DRAFTS, id)
            wipe_soon(tx, core.jobs)  # An earlier answer or draft may have left the store just now.
            if not (thread.keys() >= set(draft.sources) and self._may_keep(tx, draft)):
                return THREAD_CHANGED
            records.put(tx, ANSWERS, replace(draft, at=read_at))
            tx.delete(OFFERS, id)
            return ""

        if refusal := await core.store.atransact(save):
            return Card(tr(refusal))
        logs.audit(request.person.key, draft.place.session, "save-answer", "done")
        await asyncio.to_thread(self._close_gaps, draft)
        return Card(
            tr("Saved. The next person who asks gets this answer, with a link to its thread."),
            (Button(tr("Remove"), f"answers remove {id}", "danger"),),
        )

    async def discard(self, request: Request, id: str) -> Card:
        def discard(tx: Transaction) -> bool:
            draft = tx.get(DRAFTS, id)
            if is_own := draft is not None and draft.by == request.person.key:
                records.remove(tx, DRAFTS, id)
            return is_own

        return Card(
            tr("I dropped the draft.") if await self.core.store.atransact(discard) else tr(DRAFT_GONE)
        )

    @property
    def _typed(self) -> str:
        """Slack runs no slash command in a thread, and this form works on both platforms."""
        return f"!{self.core.prefix[1:]} answers save"

    async def _may_save(self, request: Request, place: Place) -> bool:
        """An admin need not be in a private channel, so being staff is not enough to read its thread."""
        is_staff = await is_staff_of(self.core, request, place)
        return is_staff and await request.platform.access.is_present(place, request.person)

    def _may_keep(self, tx: Transaction, draft: SavedAnswer) -> bool:
        return all(drafting.may_keep(tx, self.core, draft.place, each) for each in draft.sources)

    async def _revise(self, request: Request, old: SavedAnswer, new: SavedAnswer, note: str = "") -> Card:
        def revise(tx: Transaction) -> bool:
            if is_unchanged := tx.get(DRAFTS, old.id) == old:
                records.put(tx, DRAFTS, new)
            return is_unchanged

        if not await self.core.store.atransact(revise):
            return Card(tr(THREAD_CHANGED))
        url = request.platform.history.link_to(new.place, new.place.thread)
        lines = [
            note,
            tr("**Question**"),
            as_code(new.question),  # A code block shows the exact text, with no link hidden behind a word.
            tr("**Answer**"),
            as_code(new.answer),
            tr("Once it is saved, I give it to people who can read [its thread]({url}).", url=url),
            tr(
                "To correct it, send `{prefix} answers question TEXT` or `{prefix} answers answer TEXT`.",
                prefix=self.core.prefix,
            ),
        ]
        if await self.core.store.atransact(lambda tx: tx.get(ANSWERS, new.id)):
            lines.append(tr("It replaces the answer that was saved from that thread before."))
        buttons = (
            Button(tr("Save"), f"answers approve {new.id} {new.version}", "primary"),
            Button(tr("Discard"), f"answers discard {new.id}"),
        )
        return Card("\n".join(filter(None, lines)), buttons)

    def _close_gaps(self, saved: SavedAnswer) -> None:
        """Takes the thread's questions off the report, and the same question from others in its channel."""
        from bots.features.saved_answers.index import is_same_question  # It loads search's libraries.

        def is_answered(asked: OpenQuestion) -> bool:
            if id_of(asked.place.session) == saved.id:
                return True
            return asked.place.audience == saved.place.audience and is_same_question(
                asked.text, saved.question
            )

        self.close_questions(self.core.store, is_answered)
