"""Removes what has expired, so that nothing grows without bound."""

import time
from dataclasses import dataclass
from functools import partial

from bots.jobs.queue import JOBS, UPKEEP, Job, JobQueue
from bots.jobs.scheduler import Lease
from bots.sessions.expiry import Expiry
from bots.sessions.session import SESSIONS
from memory.facts.facts import Facts
from memory.store import Store, Transaction

JOB = Job(UPKEEP, "housekeeping", "all")
EVERY_SECONDS = 600


@dataclass
class Housekeeping:
    store: Store
    jobs: JobQueue
    expiry: Expiry
    facts: Facts

    def owe(self, tx: Transaction) -> None:
        at = time.time() + min(EVERY_SECONDS, max(self.expiry.shortest, 1))
        owed = tx.get(JOBS.of(UPKEEP), JOB.key)
        # A restart must not put it off.
        if owed is None or owed.holder or owed.at > at:
            self.jobs.schedule(tx, JOB, at)

    async def run(self, lease: Lease) -> None:
        now = time.time()
        while await self.store.offload(lambda: self.store.purge(now)):
            pass
        await self.facts.expire(now)
        if self.expiry.shortest < now:
            for session in await self.store.offload(lambda: self.store.due(SESSIONS.name, 0, 10**9)):
                await self.store.atransact(partial(self._expire, session))
        await self.store.atransact(self.owe)

    def _expire(self, session_id: str, tx: Transaction) -> None:
        if session := tx.get(SESSIONS, session_id):
            self.expiry.apply(tx, session)
