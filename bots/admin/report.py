"""`twiceshy report`: use, spend, ratings and open questions, or the audit lines."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from bots import clock
from bots.admin.data import bare_core
from bots.app import FIGURE_SOURCES
from bots.chat.cleaning import escape_invisible
from bots.features.audit import lines_since
from bots.features.blocks import open_gate
from bots.features.report.figures import Figures, dollars, reasons_of
from bots.features.report.page import html_page
from bots.features.report.topics import by_topic
from bots.figures import Spent
from bots.settings import Settings, SetupError
from memory.store import StoreUnavailable


def run_report(settings: Settings, arguments: Namespace) -> int:
    core = bare_core(settings)
    try:
        with closing(core.store):
            if arguments.audit:
                lines = lines_since(core.store, clock.day_of(clock.now() - (arguments.days - 1) * clock.DAY))
                sys.stdout.writelines(f"{json.dumps(asdict(line))}\n" for line in lines)
                return 0
            figures = FIGURE_SOURCES.gather(core.store, arguments.days)
            saved = open_gate(core).calls_saved(figures.since)
    except StoreUnavailable as error:
        raise SetupError(f"The store failed: {error}") from None
    if arguments.html:
        _write_page(arguments.html, html_page(figures, saved, settings.bot_monthly_budget))
    elif arguments.json:
        print(json.dumps(_as_json(figures, saved, settings.bot_monthly_budget), indent=2))
    else:
        _print_tables(figures, saved, settings.bot_monthly_budget)
    return 0


def _write_page(path: Path, page: str) -> None:
    try:
        path.expanduser().write_text(page, encoding="utf-8")
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Give --html another file.") from None
    print(f"Wrote {path}. It holds people's names and questions, so share it with care.")


def _as_json(figures: Figures, saved: Mapping[str, int], budget: float) -> dict[str, object]:
    ratings = figures.ratings
    topics = {each: title for title, questions in by_topic(ratings.open_questions) for each in questions}
    return {
        "format": 1,
        "since": clock.day_of(figures.since),
        "currency": "USD",
        "month": {"cost": figures.spending.month_cost, "budget": budget or None},
        "total": asdict(figures.spending.total),
        "people": [
            {"person": key, "name": figures.names[key], **asdict(each)}
            for key, each in figures.spending.by_person.items()
        ],
        "channels": [
            {"channel": key, "name": figures.channel_names[key], **asdict(each)}
            for key, each in figures.spending.by_channel.items()
        ],
        "models": [{"model": key, **asdict(each)} for key, each in figures.spending.by_model.items()],
        "feedback": ratings.counts,
        "questions": {"total": ratings.questions, "without_person": ratings.without_person},
        "open_questions": [
            {
                "at": datetime.fromtimestamp(each.at, UTC).isoformat(timespec="seconds"),
                "channel": each.place.audience,
                "question": each.text,
                "reasons": sorted(set(each.reasons)),
                "topic": topics[each] or None,
                "link": each.link or None,
            }
            for each in ratings.open_questions
        ],
        "calls_stopped": saved,
    }


def _print_tables(figures: Figures, saved: Mapping[str, int], budget: float) -> None:
    console = Console(width=None if sys.stdout.isatty() else 140, highlight=False, markup=False, emoji=False)

    def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        made = Table(*head, box=None, pad_edge=False)
        for row in rows:
            made.add_row(*(Text(_one_line(cell), overflow="fold") for cell in row))
        if made.rows:
            console.print("", made)

    counts, total = figures.ratings.counts, figures.spending.total
    console.print(
        f"Since {clock.day_of(figures.since)} (UTC): {dollars(total.cost)} in {total.calls:,} model calls."
    )
    console.print(
        f"This month: {dollars(figures.spending.month_cost)}" + (f" of {dollars(budget)}." if budget else ".")
    )
    if total.unpriced_calls:
        console.print(f"{total.unpriced_calls:,} calls have no known price. Give it in BOT_MODEL_PRICES.")
    people = {f"{figures.names[key]} {key}": each for key, each in figures.spending.by_person.items()}
    names = {key: f"#{name}" for key, name in figures.channel_names.items() if name}
    channels = {f"{names.get(key, '')} {key}": each for key, each in figures.spending.by_channel.items()}
    for title, sums in (("person", people), ("channel", channels), ("model", figures.spending.by_model)):
        table(
            (title, "cost", "calls", "input", "cached", "output"),
            ([key, *_spending_cells(each)] for key, each in sums.items()),
        )
    table([name.replace("_", " ") for name in counts], [list(counts.values())])
    if (share := figures.ratings.share_without_person) is not None:
        console.print(f"\nAnswered with no person: {share:.0%} of {figures.ratings.questions:,} questions.")
    _print_open_questions(figures)
    table(("tool", "failing calls stopped (two weeks at most)"), saved.items())


def _print_open_questions(figures: Figures) -> None:
    """These are plain lines, since a table would break a link across its rows."""
    for title, questions in by_topic(figures.ratings.open_questions):
        print(f"\nWhat the docs lack: {_one_line(title) or 'other questions'} ({len(questions):,})")
        for each in questions:
            about = f"{figures.channel_of(each)}, {clock.day_of(each.at)}, {reasons_of(each)}"
            print("  " + _one_line(f"{each.text} ({about}) {each.link}"))


def _one_line(text: object) -> str:
    """People's text may hold escape codes, which must not reach the terminal."""
    return escape_invisible(" ".join(str(text).split()))


def _spending_cells(spent: Spent) -> list[str]:
    counts = spent.calls, spent.input_tokens, spent.cached_tokens, spent.output_tokens
    return [
        "?" if spent.unpriced_calls == spent.calls else dollars(spent.cost),
        *(f"{count:,}" for count in counts),
    ]
