"""Runs the cases, and prints the failures, the score and the cost."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bots import logs
from bots.admin import built_in_model
from bots.admin.evaluation.askers import Asker, Askers
from bots.admin.evaluation.asking import Asking
from bots.admin.evaluation.cases import Case, read_cases
from bots.admin.evaluation.checks import causes_of_failure, has_leak
from bots.admin.evaluation.isolation import ReadOnlyPlatform, isolated_store
from bots.app import App, chat_platforms
from bots.chat import PlatformRefused, PlatformUnavailable
from bots.chat.cleaning import clean, escape_invisible
from bots.features.report.figures import dollars
from bots.features.spend.prices import Prices
from bots.models.connect import with_known_window
from bots.models.reply import Usage
from bots.settings import Settings, SetupError
from bots.storage import require_rules_file
from bots.terminal.platform import TerminalPlatform
from bots.turns.feature import Role
from memory.scope import Scope
from memory.search import SearchUnavailable
from memory.store import StoreUnavailable

CASES_AT_ONCE = 4
RETRY_PAUSES = (5, 30)  # A search is cut short by a rate limit, which passes within a minute.
PROGRESS_CHARS = 60
NOTHING_TO_SEARCH_ERROR = (
    "There is nothing to search: no document, no indexed channel and no saved answer. So the cases would "
    "prove nothing. Run this where the bot runs, with its .env, or set BOT_DOCS."
)


class Verdict(NamedTuple):
    case: Case
    asker: Asker
    causes: list[str]  # The case has passed if there is none.


def load_eval(settings: Settings, file: Path, *, search_only: bool) -> Callable[[], int]:
    cases = read_cases(file)
    if isinstance(sys.stdout, TextIOWrapper):  # The terminal's encoding may lack a letter of a question.
        sys.stdout.reconfigure(errors="backslashreplace")
    if not search_only:
        settings = settings.or_built_in_model()
        settings.require_model()
        if settings.bot_model_api == "local" and not built_in_model.prepare(settings):
            raise SetupError("No model is set up. Run `twiceshy setup`, or add --search-only.")
    # The runner stays open, since closing it would wait for the thread of a tool that hangs.
    return lambda: asyncio.Runner().run(run_eval(settings, cases, search_only=search_only))


async def run_eval(settings: Settings, cases: Sequence[Case], *, search_only: bool) -> int:
    usages: list[Usage] = []

    async def count(usage: Usage, scope: Scope | None) -> None:
        usages.append(usage)

    try:
        async with _isolated_app(settings, search_only=search_only) as app:
            app.models.usage_listeners.append(count)
            verdicts = await _run_cases(app, cases, search_only=search_only)
    except (PlatformRefused, PlatformUnavailable, SearchUnavailable, StoreUnavailable) as error:
        raise SetupError(f"{str(error).rstrip('.')}. `twiceshy doctor` checks the settings.") from None
    failed = [each for each in verdicts if each.causes]
    _print_failures(failed, app.credentials)
    passed = len(verdicts) - len(failed)
    print(f"{passed:,} of {len(verdicts):,} passed ({100 * passed // len(verdicts)}%).")
    print("No model was asked." if search_only else _cost_line(settings, usages))
    return int(bool(failed))


@asynccontextmanager
async def _isolated_app(settings: Settings, *, search_only: bool) -> AsyncIterator[App]:
    """The app takes no events and runs no jobs, so all that the bot owes is left to the bot."""
    settings = settings if search_only else await with_known_window(settings)
    platforms = [*chat_platforms(settings, None), TerminalPlatform("eval")]
    async with AsyncExitStack() as stack:
        store = isolated_store(settings)
        stack.callback(store.close)
        app = App(settings, [*map(ReadOnlyPlatform, platforms)], store)
        logs.say(f"Data: {store.location}")
        require_rules_file(store, app.rules.path)
        app.rules.from_chat.refresh(store)
        role = Role(listens=True, works=True)
        for feature in app.features:
            if feature.close:
                stack.push_async_callback(feature.close)
            if feature.start:
                feature.start(role)
        for platform in app.platforms.values():
            stack.push_async_callback(platform.close)
            await platform.open()
        for feature in () if search_only else app.features:
            has_servers = any(each is source for each in feature.tools for source in app.toolbox.sources)
            if has_servers and feature.run:
                task = asyncio.create_task(feature.run(role))
                stack.push_async_callback(asyncio.wait, [task], timeout=5)
                stack.callback(task.cancel)
                await asyncio.gather(*(source.started() for source in app.toolbox.sources))
        yield app


async def _run_cases(app: App, cases: Sequence[Case], *, search_only: bool) -> list[Verdict]:
    directory = Askers(app)
    askers = await directory.find_all(cases)
    places = list(dict.fromkeys(each.place for each in askers))
    has_sources = [await each.finish_indexing(places) for each in app.features if each.finish_indexing]
    if not any(has_sources) and (search_only or any(case.never for case in cases)):
        raise SetupError(NOTHING_TO_SEARCH_ERROR)

    asking, verdicts = Asking(app, search_only=search_only), list[Verdict]()
    slots = asyncio.Semaphore(1 if search_only else min(CASES_AT_ONCE, app.settings.bot_concurrency))

    async def run(case: Case, asker: Asker) -> None:
        async with slots:
            for pause in (*RETRY_PAUSES, 0):
                seen = await asking.ask(asker, case.question)
                causes = causes_of_failure(case, seen, directory.channel_ids, search_only=search_only)
                if not (pause and causes and seen.is_search_incomplete) or has_leak(causes):
                    break
                logs.say(f"Row {case.row}: some sources could not be searched. Asking again in {pause} s.")
                await asyncio.sleep(pause)
        verdicts.append(Verdict(case, asker, causes))
        mark, question = "FAIL" if causes else "pass", _printable(case.question, app.credentials)
        note = "" if seen.is_admitted else " (not allowed to ask)"
        logs.say(f"[{len(verdicts)}/{len(cases)}] {mark}  row {case.row}: {question[:PROGRESS_CHARS]}{note}")

    await asyncio.gather(*map(run, cases, askers))
    return sorted(verdicts, key=lambda each: each.case.row)


def _print_failures(failed: Sequence[Verdict], credentials: Sequence[str]) -> None:
    def cell(*lines: str) -> Text:
        return Text("\n".join(_printable(each, credentials) for each in lines if each), overflow="fold")

    if not failed:
        return
    table = Table("row", Column("question", max_width=40), "cause", box=None, pad_edge=False)
    for case, asker, causes in failed:
        table.add_row(str(case.row), cell(case.question, asker.label and f"({asker.label})"), cell(*causes))
    # In a file or a pipe, each cause stays on one line, where it can be searched for.
    console = Console(width=None if sys.stdout.isatty() else 1000, highlight=False)
    with console.capture() as captured:
        console.print(table)
    print("", *map(str.rstrip, captured.get().splitlines()), "", sep="\n")


def _printable(text: str, credentials: Sequence[str]) -> str:
    """An answer may hold escape codes, which must not reach the terminal."""
    return escape_invisible(" ".join(clean(text, credentials).split()))


def _cost_line(settings: Settings, usages: Sequence[Usage]) -> str:
    costs = list(map(Prices(settings).cost, usages))
    models = ", ".join(dict.fromkeys(each.model for each in usages)) or settings.bot_model
    calls = f"{len(usages):,} {'call' if len(usages) == 1 else 'calls'} to {models}"
    calls += f", with {sum(each.total for each in usages):,} tokens"
    if None in costs:
        return f"Cost: not known, for {calls}. Give the price in BOT_MODEL_PRICES."
    return f"Cost: {dollars(sum(filter(None, costs)))}, for {calls}."
