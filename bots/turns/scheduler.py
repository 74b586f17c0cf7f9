"""Runs the work that is due, each job under a lease, so that one runner at a time has it."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass

from bots import logs
from bots.agent.model.failures import ModelFailure
from bots.chat import PlatformRefused, PlatformUnavailable
from bots.sessions.due import OWED, UPKEEP, Due, Job, Owed, save
from bots.sessions.journal import Superseded
from memory.extraction import BadExtraction
from memory.store import Store, StoreUnavailable, Transaction

log = logging.getLogger(__name__)

LEASE_SECONDS = 10
SWEEP_SECONDS = 0.5
SWEEP_LIMIT = 500
MAX_UPKEEP = 8  # at once; a backlog of it waits in the store
# Their text is safe to log, and says all there is to know.
EXPECTED = (StoreUnavailable, PlatformUnavailable, PlatformRefused, ModelFailure, BadExtraction)


@dataclass
class Lease:
    job: Job
    holder: str
    failures: int = 0  # of the runs before this one

    def verify(self, tx: Transaction) -> Owed:
        owed = tx.get(OWED.of(self.job.queue), self.job.key)
        if owed is None or owed.holder != self.holder:
            raise Superseded
        return owed


Handler = Callable[[Lease], Awaitable[None]]


class Scheduler:
    def __init__(self, store: Store, due: Due, queues: list[str], handlers: Mapping[str, Handler]) -> None:
        self.queues = queues
        self._store = store
        self._due = due
        self._handlers = handlers
        self._running: dict[asyncio.Task[None], Job] = {}
        self._stopping = False

    async def serve(self) -> None:
        """Run due work in this process, until cancelled."""
        loop = asyncio.get_running_loop()
        self._due.wake = lambda job: loop.call_soon_threadsafe(self.start, job)
        was_away = False
        while True:
            try:
                for job in set(await self.due_jobs()).difference(self._running.values()):
                    self.start(job)
                was_away = False
            except StoreUnavailable as error:
                if not was_away:
                    log.error("the store is away; messages will be answered when it is back: %s", error)
                was_away = True
            await asyncio.sleep(SWEEP_SECONDS)

    async def due_jobs(self) -> list[Job]:
        def find() -> list[Job]:
            now = time.time()
            keys = (
                (queue, key)
                for queue in self.queues
                for key in self._store.due(OWED.of(queue).name, now, SWEEP_LIMIT)
            )
            return [Job(queue, *key.split(" ", 1)) for queue, key in keys]

        return await self._store.offload(find)

    def start(self, job: Job) -> asyncio.Task[None] | None:
        """Run the job, unless it turns out not to be due or another runner has it."""
        if self._stopping or job.queue not in self.queues:
            return None
        if job.queue == UPKEEP and sum(each.queue == UPKEEP for each in self._running.values()) >= MAX_UPKEEP:
            return None
        # A fresh context: the caller's may be that of another session's turn.
        task = asyncio.create_task(self._run(job), context=Context())
        self._running[task] = job
        task.add_done_callback(self._running.pop)
        return task

    async def take_over(self, queues: Iterable[str]) -> None:
        """End the leases in these queues, when no other process can be holding them."""

        def free(tx: Transaction) -> None:
            for queue in queues:
                for key, owed in tx.read(OWED.of(queue)).items():
                    if owed.holder:
                        save(tx, Job(queue, *key.split(" ", 1)), Owed(time.time()))

        await self._store.atransact(free)

    async def settle(self, queue: str) -> None:
        """Wait until the queue has nothing running and nothing to run now."""
        while any(
            owed.holder or owed.failures or owed.at <= time.time()
            for owed in (await self._store.atransact(lambda tx: tx.read(OWED.of(queue)))).values()
        ):
            tasks = [task for task, job in self._running.items() if job.queue == queue]
            await (asyncio.wait(tasks) if tasks else asyncio.sleep(0.02))

    async def stop(self, grace: float) -> None:
        """Start nothing more, let what runs finish for a while, and hand the rest back."""
        self._stopping = True
        if self._running:
            await asyncio.wait(self._running, timeout=grace)
        if self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running, timeout=3)

    async def _run(self, job: Job) -> None:
        logs.current_session.set(job.subject if job.kind in ("turn", "summary", "extraction") else "")
        lease = Lease(job, secrets.token_hex(8))
        # Where the store fails here, the lease runs out and a sweep finds the job again.
        with suppress(StoreUnavailable, Superseded):
            if not await self._store.atransact(lambda tx: self._claim(tx, lease)):
                return
            renewal = asyncio.create_task(self._renew(lease))
            retry_in: float | None = 0  # if it is cancelled
            try:
                await self._handlers[job.kind](lease)
                retry_in = None
            except Superseded:
                retry_in = None  # whoever took it over has asked for it anew
            except Exception as error:
                retry_in = min(0.5 * 2 ** min(lease.failures, 12), 900 if job.queue == UPKEEP else 15)
                cause = error if isinstance(error, EXPECTED) else "a bug"
                log.error(
                    "%s failed, retrying in %g s: %s", job.kind, retry_in, cause, exc_info=cause is not error
                )
            finally:
                renewal.cancel()
                await self._store.atransact(lambda tx: self._release(tx, lease, retry_in))

    def _claim(self, tx: Transaction, lease: Lease) -> bool:
        owed = tx.get(OWED.of(lease.job.queue), lease.job.key)
        if owed is None or (owed.at > time.time() and owed.holder != lease.holder):
            return False
        lease.failures = owed.failures
        # What a runner that died had asked for later still stands.
        again = owed.again if owed.again and owed.again > time.time() else None
        save(tx, lease.job, Owed(time.time() + LEASE_SECONDS, lease.holder, again, owed.failures))
        return True

    async def _renew(self, lease: Lease) -> None:
        def renew(tx: Transaction) -> None:
            owed = lease.verify(tx)
            owed.at = time.time() + LEASE_SECONDS
            save(tx, lease.job, owed)

        with suppress(Superseded):
            while True:
                await asyncio.sleep(LEASE_SECONDS / 4)
                with suppress(StoreUnavailable):
                    await self._store.atransact(renew)

    def _release(self, tx: Transaction, lease: Lease, retry_in: float | None) -> None:
        again = lease.verify(tx).again
        self._due.cancel(tx, lease.job)
        if retry_in is not None:
            save(tx, lease.job, Owed(time.time() + retry_in, failures=lease.failures + bool(retry_in)))
        elif again is not None:
            self._due.owe(tx, lease.job, again)
