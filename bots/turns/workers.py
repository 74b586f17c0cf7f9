"""Carries due work to any number of worker processes, on Docket."""

import asyncio
from datetime import timedelta

from docket import Docket, Perpetual, Worker

from bots.sessions.due import Due, Job
from bots.settings import Settings
from bots.turns.scheduler import Scheduler


async def carry(settings: Settings, scheduler: Scheduler, due: Due, *, works: bool) -> None:
    """Queue this process's due work, and if it `works`, run its share. Returns only when cancelled."""
    woken: asyncio.Queue[Job] = asyncio.Queue()
    loop = asyncio.get_running_loop()
    due.wake = lambda job: loop.call_soon_threadsafe(woken.put_nowait, job)

    async def run(queue: str, kind: str, subject: str) -> None:
        if task := scheduler.start(Job(queue, kind, subject)):
            await asyncio.shield(task)

    async def sweep(perpetual: Perpetual = Perpetual(timedelta(seconds=1), automatic=True)) -> None:  # noqa: B008
        for job in await scheduler.due_jobs():
            woken.put_nowait(job)

    async with (
        Docket("twiceshy-docket", settings.redis_url.get_secret_value()) as docket,
        asyncio.TaskGroup() as tasks,
    ):
        docket.register(run)
        docket.register(sweep)

        async def work() -> None:
            async with Worker(docket, concurrency=settings.bot_concurrency + 1) as worker:
                await worker.run_forever()

        if works:
            tasks.create_task(work())
        while True:
            await docket.add(run)(*await woken.get())
