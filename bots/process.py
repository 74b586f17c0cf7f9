"""Runs the app, from start-up to a clean end: as the bot, as a worker, or in the terminal."""

import asyncio
import logging
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from aiohttp import web

from bots import logs
from bots.app import App, chat_platforms
from bots.backoff import Backoff
from bots.chat import Platform, PlatformRefused, PlatformUnavailable
from bots.host import check_host
from bots.models.connect import with_known_window
from bots.settings import Settings, SetupError
from bots.storage import OLD_KEY_WARNING, note_rules, require_rules_file, single_bot_lock
from bots.turns import housekeeping
from bots.turns.feature import Role
from bots.web import add_monitoring, serving
from memory.store import StoreUnavailable

log = logging.getLogger(__name__)

TOOL_THREADS = 200  # A sync tool holds a thread until it returns, even past its timeout.
CLEAN_UP_SECONDS = 8  # After the turns' own time, a server that does not answer delays the end by this long.
UNENCRYPTED_WARNING = (
    "People's messages are stored unencrypted. Run `twiceshy setup`, or set BOT_ENCRYPTION_KEY and run "
    "`twiceshy memory encrypt`."
)


async def serve(settings: Settings, *, listens: bool, works: bool) -> None:
    if not (listens and works) and not settings.redis_url:
        raise SetupError("Workers and --no-worker share their work through Redis. Set REDIS_URL.")
    check_host(settings)
    stopping = _stop_on_signals(settings, signal.SIGTERM, signal.SIGINT)
    routes = web.Application()
    async with AsyncExitStack() as stack:
        settings = await with_known_window(settings)
        app = App(settings, chat_platforms(settings, routes if listens else None))
        logs.say(f"Model: {settings.bot_model} at {app.models.main.endpoint.host}")
        logs.say(f"Data: {app.store.location}{', encrypted' if app.store.is_encrypted else ''}")
        if not app.store.is_encrypted:
            log.warning(UNENCRYPTED_WARNING)
        if app.store.is_embedded:
            stack.enter_context(single_bot_lock(settings))
            await app.scheduler.take_over(app.platforms)
        await app.store.offload(lambda: _check_rules(app))
        app.scheduler.when_full["turn"] = app.intake.notify_stalled
        if settings.port:
            routes.add_routes(route for each in app.features for route in each.routes)
            checks = {name: check for each in app.features for name, check in each.readiness.items()}
            add_monitoring(routes, app.store, app.models.slots, lambda: _connected(app, listens), checks)
            await stack.enter_async_context(serving(routes, settings.bot_host, settings.port))
        opened = asyncio.Event()
        work = await stack.enter_async_context(
            _running_jobs(app, settings.bot_shutdown_seconds, listens=listens, works=works, after=opened)
        )

        # These tasks are stopped first, so that no message comes in while running turns finish.
        platforms = {name: _connect(app, each, listens, opened) for name, each in app.platforms.items()}
        tasks = {name: await stack.enter_async_context(_as_task(each)) for name, each in platforms.items()}
        await stack.enter_async_context(_as_task(_announce_ready(app, tasks, listens)))
        if listens:
            await stack.enter_async_context(_as_task(_heartbeat(app)))
        stopped = await stack.enter_async_context(_as_task(stopping.wait()))
        all_failed = await stack.enter_async_context(_as_task(asyncio.wait(tasks.values())))
        await asyncio.wait([stopped, all_failed, work], return_when=asyncio.FIRST_COMPLETED)
        if work.done():
            work.result()
        if all_failed.done():
            raise SetupError("No platform is left to talk on. `twiceshy doctor` checks the settings.")
        logs.say("Stopping.")


def _check_rules(app: App) -> None:
    path = app.rules.path
    try:
        require_rules_file(app.store, path)
        note_rules(app.store, has_rules=not app.rules.is_empty)
    except StoreUnavailable as error:
        raise SetupError(f"Cannot write to {app.store.location}: {error}") from None
    logs.say(
        f"Rules: {path.absolute()}" if path else f"Rules: none; there is no twiceshy.toml in {Path.cwd()}"
    )


async def chat(settings: Settings, session: str) -> None:
    from bots.terminal.platform import TerminalPlatform

    terminal = TerminalPlatform(session)
    stopping = _stop_on_signals(settings, signal.SIGTERM)
    app = App(await with_known_window(settings), [terminal])
    await app.store.offload(lambda: require_rules_file(app.store, app.rules.path))
    queue = terminal.place.session
    app.scheduler.queues.append(queue)
    if settings.has_platform:  # Only the bot can check the clock against a platform, so only it expires data.
        app.scheduler.left_to_others.add(housekeeping.JOB.kind)
    if sys.stdin.isatty():
        logs.say(f"Chatting with {settings.bot_model} in the session {session}. Data: {app.store.location}")
        logs.say("/memory help lists the commands. Ctrl-D leaves.")
    # A script waits for a running summary on exit. A person need not, and it is made at the next start.
    grace = 0 if sys.stdin.isatty() else settings.bot_shutdown_seconds
    async with (
        _running_jobs(app, grace, listens=True, works=True, alone=True) as work,
        _as_task(terminal.converse(app.intake, lambda: app.scheduler.settle(queue))) as talk,
        _as_task(stopping.wait()) as stopped,
    ):
        for task in (await asyncio.wait([work, talk, stopped], return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()


@asynccontextmanager
async def _running_jobs(
    app: App,
    grace: float,
    *,
    listens: bool,
    works: bool,
    alone: bool = False,
    after: asyncio.Event | None = None,
) -> AsyncIterator[asyncio.Task[None]]:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(TOOL_THREADS))
    role = Role(listens, works)
    for start in [each.start for each in app.features if each.start]:
        start(role)

    async def work() -> None:
        if works:
            # A turn that resumes needs its tools.
            await asyncio.gather(*(source.started() for source in app.toolbox.sources))
            app.check_tool_names()
        if after:
            # A platform's first answer checks the clock. Until then, nothing may count as due or expired.
            await after.wait()
        try:
            await app.store.atransact(app.housekeeping.claim_purging if after else app.housekeeping.schedule)
            if app.store.is_encrypted and await app.store.offload(app.store.needs_encrypting):
                log.warning(OLD_KEY_WARNING)
        except StoreUnavailable as error:
            raise SetupError(f"Cannot write to {app.store.location}: {error}") from None
        if alone or app.store.is_embedded:
            await app.scheduler.serve()
        else:
            from bots.jobs.dispatcher import Dispatcher

            await Dispatcher(app.settings, app.scheduler, app.jobs).serve(works=works)

    async with AsyncExitStack() as stack:
        closers = [each.close for each in app.features if each.close]
        for close in closers + [platform.close for platform in app.platforms.values()]:
            stack.push_async_callback(close)
        for run in [each.run for each in app.features if each.run]:
            await stack.enter_async_context(_as_task(run(role)))
        task = await stack.enter_async_context(_as_task(work()))
        stack.push_async_callback(lambda: asyncio.wait([asyncio.create_task(app.intake.finish())], timeout=2))
        stack.push_async_callback(app.scheduler.stop, grace)
        yield task


async def _connect(app: App, platform: Platform, listens: bool, opened: asyncio.Event) -> None:
    """Connect, and reconnect until the platform refuses the bot. Other platforms are not affected."""
    backoff = Backoff(1, 120)
    while True:
        pause = backoff.next_pause()
        try:
            if platform.name not in app.scheduler.queues:
                logs.say(f"{platform.name.title()}: {await platform.open()}")
                app.scheduler.queues.append(platform.name)
                opened.set()
            await (platform.listen(app.intake) if listens else asyncio.Event().wait())
        except (PlatformRefused, SetupError) as refusal:
            log.error("cannot use %s: %s", platform.name, refusal)
            return
        except Exception as error:
            known = isinstance(error, PlatformUnavailable)
            cause = error if known else ""
            log.error("%s is away, retrying in %d s: %s", platform.name, pause, cause, exc_info=not known)
        await asyncio.sleep(pause)


def _connected(app: App, listens: bool) -> dict[str, bool]:
    return {
        name: each.is_connected if listens else name in app.scheduler.queues
        for name, each in app.platforms.items()
    }


async def _announce_ready(app: App, tasks: dict[str, asyncio.Task[None]], listens: bool) -> None:
    """Print "Ready" once every platform has connected or given up."""
    while not all(up or tasks[name].done() for name, up in _connected(app, listens).items()):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    if names := [name for name, up in _connected(app, listens).items() if up]:
        doing = "listening on" if listens else "working for"
        logs.say(f"Ready: {doing} {' and '.join(map(str.title, names))}.")


async def _heartbeat(app: App) -> None:
    """Keep recording that each platform is connected, so that a restart knows when the downtime began."""
    while True:
        await asyncio.sleep(1)
        for name, platform in app.platforms.items():
            with suppress(StoreUnavailable):
                await app.gaps.beat(name, platform.is_connected)


@asynccontextmanager
async def _as_task(work: Coroutine[Any, Any, Any]) -> AsyncIterator[asyncio.Task[Any]]:
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task], timeout=3)


def _stop_on_signals(settings: Settings, *signals: signal.Signals) -> asyncio.Event:
    """The first signal asks for a clean end, and a second one ends the process at once."""
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()

    def give_up() -> None:
        log.warning("Stopping took too long, so it is cut short. The next start resumes what is unfinished.")
        os._exit(1)

    def stop(number: int, _: object) -> None:
        deadline = threading.Timer(settings.bot_shutdown_seconds + CLEAN_UP_SECONDS, give_up)
        deadline.daemon = True
        deadline.start()
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stopping.set)

    for number in signals:
        signal.signal(number, stop)
    return stopping
