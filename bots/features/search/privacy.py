"""Applies export, erase, `off`, `clear` and retention to the index."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from bots import clock
from bots.features.search.library import Library
from bots.features.search.location import SERVER_BUCKET
from bots.features.search.places import place_states
from bots.jobs.queue import UPKEEP, Job
from bots.jobs.scheduler import Handler, Lease
from bots.sessions.records import RecordKind
from bots.sessions.session import SESSIONS
from bots.sessions.wiping import Wiper, wipe_soon
from bots.turns.consent import retention_cutoff
from bots.turns.feature import Core, Listener
from memory.facts.facts import CHOICES
from memory.search import Database, SearchUnavailable
from memory.store import StoreUnavailable

R = TypeVar("R")

REMOVE_PERSON_JOB, CLEAR_DM_JOB = "search-remove", "search-clear"
WIPE_INDEX_JOB = Job(UPKEEP, "search-wipe", "index")
RETRY_SECONDS = 30  # A removal that a crash or an outage interrupted runs again after this long.


class IndexPrivacy:
    def __init__(self, core: Core, library: Library) -> None:
        self._core = core
        self._library = library
        self.records = RecordKind(
            buckets=(SERVER_BUCKET,),
            holds="the search index, outside the store; in the store, which server has it",
            lasts="until the message is deleted, or past `BOT_RETENTION_DAYS`",
            export=self.export,
            erase=self.remove_person,
            expire=self.expire,
            people=self.people,
        )
        self.jobs: dict[str, Handler] = {
            REMOVE_PERSON_JOB: self._run_removal_job,
            CLEAR_DM_JOB: self._run_removal_job,
            WIPE_INDEX_JOB.kind: Wiper(core.store, core.jobs, self._rewrite_index).run,
        }

    def people(self) -> set[str]:
        with suppress(SearchUnavailable):  # The erase or the export that follows reports the outage.
            return set().union(*self._library.in_every_copy(Database.authors))
        return set()

    async def export(self, person: str) -> dict[str, object]:
        copies = await self._in_every_copy(lambda database: database.find(author=person))
        passages = [
            {"place": row.source, "message": row.item, "at": row.at, "title": row.title, "text": row.text}
            for copy in copies
            for row in copy
        ]
        return {"search_index": passages}

    async def remove_person(self, person: str) -> bool:
        """Returns whether they may have been quoted, since a running turn keeps its hits in the store."""
        choices = await self._core.store.atransact(lambda tx: tx.get(CHOICES, person))
        was_indexed = await self._run_durably(Job(UPKEEP, REMOVE_PERSON_JOB, person))
        return was_indexed or bool(choices and choices.off_until)

    async def clear(self, session: str) -> None:
        found = await self._core.store.atransact(lambda tx: tx.get(SESSIONS, session))
        if found and found.place.kind == "dm":
            await self._run_durably(Job(UPKEEP, CLEAR_DM_JOB, session))

    async def expire(self, now: float) -> None:
        def expire(database: Database) -> None:
            for audience in place_states(database.sources()):
                database.remove(audience, before=cutoff)

        if cutoff := retention_cutoff(self._core):
            await self._in_every_copy(expire)
        await self.wipe_soon()

    async def wipe_soon(self) -> None:
        """Schedules a rewrite of the index file, which happens only if something was removed from it."""
        if self._core.settings.bot_search_channels and not self._core.settings.bot_search_url:
            await self._core.store.atransact(lambda tx: wipe_soon(tx, self._core.jobs, WIPE_INDEX_JOB))

    def _rewrite_index(self) -> bool:
        try:
            return self._library.use(lambda engine: engine.database.scrub())
        except SearchUnavailable:
            return False

    async def _run_durably(self, job: Job) -> bool:
        """Stores the job before running it, so that it is retried if this try fails."""
        store, jobs = self._core.store, self._core.jobs
        await store.atransact(lambda tx: jobs.schedule(tx, job, clock.now() + RETRY_SECONDS))
        found = await self._remove(job)
        await store.atransact(lambda tx: jobs.cancel(tx, job))
        return found

    async def _run_removal_job(self, lease: Lease) -> None:
        await self._remove(lease.job)

    async def _remove(self, job: Job) -> bool:
        def remove_person(database: Database) -> int:
            removed = database.remove(author=job.subject)
            if not database.scrub():
                raise SearchUnavailable(f"another program has {database.location} open, so traces remain")
            return removed

        def clear(database: Database) -> int:
            if not (session := self._core.store.transact(lambda tx: tx.get(SESSIONS, job.subject))):
                return 0
            place, before = session.place, math.nextafter(session.cleared_at, math.inf)
            in_thread = {"thread": place.thread} if place.thread else {}
            if removed := database.remove(place.audience, before=before, **in_thread):
                database.scrub()
            return removed

        return any(await self._in_every_copy(remove_person if job.kind == REMOVE_PERSON_JOB else clear))

    async def _in_every_copy(self, work: Callable[[Database], R]) -> list[R]:
        try:
            return await asyncio.to_thread(self._library.in_every_copy, work)
        except SearchUnavailable as error:  # The core knows how to report and retry a `StoreUnavailable`.
            raise StoreUnavailable(f"the search index: {error}") from None


class OptOutListener(Listener):
    """Applies `clear` and `off` to the index, even while no new messages are being indexed."""

    def __init__(self, privacy: IndexPrivacy) -> None:
        self._privacy = privacy

    async def cleared(self, session: str, until: float) -> None:
        await self._privacy.clear(session)

    async def opted_out(self, person: str) -> None:
        await self._privacy.remove_person(person)
