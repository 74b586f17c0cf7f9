"""Work on a session's history that nobody waits for: the summary, and reading it for facts."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bots.agent.budget import Budget
from bots.chat import Person
from bots.jobs.queue import JobQueue
from bots.jobs.scheduler import Lease
from bots.models.failures import ModelFailure
from bots.sessions.journal import Superseded
from bots.sessions.session import SESSIONS, Session, extraction_job
from memory.facts.extraction import BadExtraction, Extractor, Proposal
from memory.history import SUMMARIES, Summarise, Summary, Turn, fold, read_turns, save_turn
from memory.store import Store, Transaction

log = logging.getLogger(__name__)

MAX_UNMINED = 20  # summarised turns, after which a session that is never idle is mined anyway
EXTRACTION_TRIES = 12  # over about half an hour


@dataclass
class Upkeep:
    store: Store
    jobs: JobQueue
    budget: Budget
    summarise: Summarise
    extractor: Extractor | None  # None while long-term memory is off

    async def summarise_dropped(self, lease: Lease) -> None:
        session, turns, summary = await self.store.atransact(lambda tx: _read(tx, lease.job.subject))
        room = self.budget.prompt - self.budget.summary - 300  # the instructions
        summary, folded = await fold(summary, turns, self.summarise, room)

        def save(tx: Transaction, turns: dict[int, Turn]) -> None:
            tx.put(SUMMARIES, session.id, summary)
            for number in folded:
                turns[number].summarised = True
            if any(turn.dropped and not turn.summarised for turn in turns.values()):
                self.jobs.schedule(tx, lease.job)
            if sum(turn.summarised and not turn.mined for turn in turns.values()) >= MAX_UNMINED:
                self.jobs.schedule(tx, extraction_job(session.id))

        if folded:
            await self._commit(lease, session, folded, save)

    async def extract_facts(self, lease: Lease) -> None:
        session, turns, _ = await self.store.atransact(lambda tx: _read(tx, lease.job.subject))
        unread = [number for number, turn in turns.items() if not turn.mined]
        said = [each for number in unread for each in turns[number].said]
        proposals: list[Proposal] = []

        async def still_stands() -> None:
            if not await self.store.atransact(lambda tx: self._stands(tx, lease, session)):
                raise Superseded

        try:
            if self.extractor:
                place = session.place.scope(Person("", "", ""))
                extractor = self.extractor.checking(still_stands)
                proposals = await extractor.propose(said, place, session.id, self.budget.prompt)
        except (BadExtraction, ModelFailure) as error:
            if lease.failures < EXTRACTION_TRIES or (isinstance(error, ModelFailure) and error.is_transient):
                raise
            log.warning("gave up reading %d turns for facts: %s", len(unread), error)

        def save(tx: Transaction, turns: dict[int, Turn]) -> None:
            if self.extractor:
                self.extractor.apply(tx, proposals)
            for number in unread:
                turns[number].mined = True

        if unread:
            await self._commit(lease, session, unread, save)

    async def _commit(
        self,
        lease: Lease,
        read: Session,
        numbers: Iterable[int],
        change: Callable[[Transaction, dict[int, Turn]], None],
    ) -> None:
        def commit(tx: Transaction) -> None:
            if not self._stands(tx, lease, read):
                return
            session, turns, _ = _read(tx, read.id)
            change(tx, turns)
            for number in numbers:
                save_turn(tx, session.id, number, turns[number])
            session.save(tx)

        await self.store.atransact(commit)

    def _stands(self, tx: Transaction, lease: Lease, read: Session) -> bool:
        """If words were removed since they were read, the job starts again from what is left."""
        lease.verify(tx)
        session = tx.get(SESSIONS, read.id)
        if session and session.edition == read.edition:
            return True
        self.jobs.schedule(tx, lease.job)
        return False


def _read(tx: Transaction, session_id: str) -> tuple[Session, dict[int, Turn], Summary]:
    session = tx.get(SESSIONS, session_id)
    assert session
    return session, read_turns(tx, session_id), tx.get(SUMMARIES, session_id) or Summary()
