"""What PORT serves: health, readiness and metrics. Slack adds its own route in HTTP mode."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from bots import clock, metrics
from bots.jobs.queue import JOBS, UPKEEP
from bots.models.slots import Slots
from bots.settings import SetupError
from bots.turns.feature import ReadinessCheck
from memory.store import Store, StoreUnavailable

MAX_COUNTED_JOBS = 100_000
STORE_SECONDS = 2  # A health probe gives up long before the store's own timeout, so we wait only this long.


def add_monitoring(
    app: web.Application,
    store: Store,
    slots: Slots,
    connected: Callable[[], Mapping[str, bool]],
    checks: Mapping[str, ReadinessCheck] = {},
) -> None:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def takes_writes() -> bool:
        await store.offload(store.check_writes)
        return True

    async def passes(check: ReadinessCheck) -> bool:
        with suppress(StoreUnavailable, TimeoutError):
            return await asyncio.wait_for(check(), STORE_SECONDS)
        return False

    async def readyz(_: web.Request) -> web.Response:
        named = {"store": takes_writes, **checks}
        results = await asyncio.gather(*map(passes, named.values()))
        parts = {**connected(), **dict(zip(named, results, strict=True))}
        return web.json_response(parts, status=200 if all(parts.values()) else 503)

    def count_due() -> None:
        for queue in (*connected(), UPKEEP):
            due = store.due(JOBS.of(queue).name, clock.now(), MAX_COUNTED_JOBS)
            metrics.QUEUE_DEPTH.labels(queue).set(len(due))

    async def serve_metrics(_: web.Request) -> web.Response:
        metrics.QUEUE_DEPTH.labels("model").set(slots.waiting)
        with suppress(StoreUnavailable, TimeoutError):
            await asyncio.wait_for(store.offload(count_due), STORE_SECONDS)
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app.add_routes(
        [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", serve_metrics)]
    )


@asynccontextmanager
async def serving(app: web.Application, host: str, port: int) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise SetupError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Change PORT or BOT_HOST."
            ) from None
        yield
    finally:
        await runner.cleanup()
