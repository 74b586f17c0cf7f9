"""What every double has: a loopback server on a free port, and a way to wait for an outcome."""

import asyncio
import inspect

from aiohttp import web

PATIENCE_SECONDS = 60  # only a failing test waits this long


async def eventually(probe, what="the condition", timeout=PATIENCE_SECONDS):
    """Poll until `probe()` gives something true, and return it."""
    deadline = asyncio.get_running_loop().time() + timeout
    while True:
        result = probe()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert asyncio.get_running_loop().time() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.02)


class Server:
    """Add routes to `self.app`, then use `async with`."""

    def __init__(self):
        self.app = web.Application(client_max_size=50_000_000)

    async def __aenter__(self):
        self._runner = web.AppRunner(
            self.app, access_log=None, shutdown_timeout=0.1, handler_cancellation=False
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
