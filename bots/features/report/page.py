"""The report as one HTML page. It is built as a tree, so that people's text cannot become markup."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from lxml.html import tostring
from lxml.html.builder import E

from bots import clock
from bots.chat.cleaning import escape_invisible
from bots.features.report.figures import Figures, dollars, reasons_of
from bots.features.report.topics import by_topic
from bots.figures import OpenQuestion, Spent

Element = Any  # lxml ships no types.

MAX_BARS = 62  # With more days than this, a bar covers several, so that it still shows on a phone.
MAX_SHOWN = 10  # A longer list or table folds the rest away.
POLICY = "default-src 'none'; style-src 'unsafe-inline'"  # The browser runs no script, and loads nothing.


class Series(NamedTuple):
    label: str
    colour: str  # This is a class in page.css.
    by_day: Mapping[str, float]


def html_page(figures: Figures, calls_stopped: Mapping[str, int], budget: float) -> str:
    days = [clock.day_of(at) for at in range(int(figures.since), int(clock.now()) + 1, clock.DAY)]
    head = E.head(
        E.meta(charset="utf-8"),
        E.meta({"http-equiv": "Content-Security-Policy", "content": POLICY}),
        E.meta(name="viewport", content="width=device-width, initial-scale=1"),
        E.title("Twiceshy report"),
        E.style(files(__package__).joinpath("page.css").read_text("utf-8")),
    )
    body = E.body(
        E.h1("Twiceshy report"),
        E.p({"class": "note"}, f"{days[0]} to {days[-1]}, in UTC. Answers and ratings are kept for 90 days."),
        _tiles(figures, budget),
        *_charts(figures, days),
        _open_questions(figures),
        *_spending_tables(figures),
    )
    if calls_stopped:
        rows = [(tool, f"{count:,}") for tool, count in calls_stopped.items()]
        body.append(E.section(E.h2("Failing calls stopped, in two weeks"), *_table(("Tool", "Calls"), rows)))
    return str(tostring(E.html(head, body, lang="en"), doctype="<!DOCTYPE html>", encoding="unicode"))


def _tiles(figures: Figures, budget: float) -> Element:
    ratings, total = figures.ratings, figures.spending.total
    share, counts = ratings.share_without_person, ratings.counts
    month = f"{dollars(figures.spending.month_cost)} this month"
    if budget:
        month += f", of {dollars(budget)}"
    if total.unpriced_calls:
        month += f". Calls with no known price: {total.unpriced_calls:,}"
    tiles = [
        (f"{counts['answers']:,}", "answers", f"{counts['handed_over']:,} handed over"),
        (
            "–" if share is None else f"{share:.0%}",
            "with no person",
            f"{ratings.without_person:,} of {ratings.questions:,} questions",
        ),
        (f"{counts['up']:,} / {counts['down']:,}", "rated up / down", ""),
        (dollars(total.cost), "spent", month),
    ]
    return E.div(
        {"class": "tiles"},
        *(E.div({"class": "tile"}, E.b(figure), label, E.small(note)) for figure, label, note in tiles),
    )


def _charts(figures: Figures, days: Sequence[str]) -> list[Element]:
    def counted(label: str, colour: str, kind: str) -> Series:
        return Series(label, colour, figures.ratings.by_day.get(kind, {}))

    use = [
        counted("With no person", "blue", "without_person"),
        counted("Needed a person", "orange", "missed"),
    ]
    spend = [Series("Spend", "blue", {day: each.cost for day, each in figures.spending.by_day.items()})]
    ratings = [counted("Up", "teal", "up"), counted("Down", "orange", "down")]
    return [
        _chart("Questions", days, use, "{:,.0f}".format, smallest_step=1),
        _chart("Spend", days, spend, dollars, smallest_step=0.0001),
        _chart("Ratings", days, ratings, "{:,.0f}".format, smallest_step=1),
    ]


def _chart(
    title: str,
    days: Sequence[str],
    series: Sequence[Series],
    show: Callable[[float], str],
    smallest_step: float,
) -> Element:
    """Draws stacked bars with CSS. A picture's labels would shrink with it on a phone, and these do not."""
    span = math.ceil(len(days) / MAX_BARS)
    periods = [days[max(end - span, 0) : end] for end in range(len(days), 0, -span)][::-1]
    values = {
        period[0] if span == 1 else f"{period[0]} to {period[-1]}": [
            sum(each.by_day.get(day, 0) for day in period) for each in series
        ]
        for period in periods
    }
    heading = E.h2(title, E.small(" per day" if span == 1 else f" per {span} days"))
    if not (highest := max(map(sum, values.values()))):
        return E.section(heading, E.p({"class": "note"}, "None in this period."))
    step = _round_up(max(highest / 2, smallest_step))

    def bar(period: str) -> Element:
        parts = list(zip(series, values[period], strict=True))
        hint = "\n".join([period, *(f"{each.label}: {show(value)}" for each, value in parts)])
        return E.div(
            {"class": "bar", "title": hint},
            *(E.div({"class": each.colour}, style=f"height:{value / step / 2:.1%}") for each, value in parts),
        )

    keys = [E.small({"class": "key"}, E.i({"class": each.colour}), each.label) for each in series]
    chart = E.div(
        {"class": "chart", "role": "img", "aria-label": f"{title}, as bars. The figures follow."},
        E.div({"class": "scale"}, *(E.span(show(step * times)) for times in (2, 1, 0))),
        E.div({"class": "bars"}, *map(bar, values)),
        E.div({"class": "dates"}, E.span(days[0]), E.span(days[-1])),
    )
    rows = [(period, *map(show, each)) for period, each in values.items() if any(each)]
    table = _plain_table(("Date", *(each.label for each in series)), rows)
    return E.section(heading, *(keys if len(keys) > 1 else []), chart, E.details(E.summary("Figures"), table))


def _round_up(value: float) -> float:
    """The next number that suits an axis: one digit, followed by zeros."""
    unit = 10.0 ** math.floor(math.log10(value))
    return math.ceil(value / unit) * unit


def _open_questions(figures: Figures) -> Element:
    def item(question: OpenQuestion) -> Element:
        about = f"{figures.channel_of(question)} · {clock.day_of(question.at)} · {reasons_of(question)}"
        note = E.small(_shown(about))
        if question.link.startswith("https://"):
            note.text += " · "
            note.append(E.a("thread", href=question.link, rel="noreferrer"))
        return E.li(E.bdi(_shown(question.text)), note)

    section = E.section(E.h2("What the docs lack"))
    for title, questions in by_topic(figures.ratings.open_questions):
        section.append(E.h3(E.bdi(_shown(title or "Other questions")), E.small(f" {len(questions):,}")))
        section.extend(_folded(questions, lambda some: E.ul(*map(item, some))))
    if not figures.ratings.open_questions:
        section.append(E.p({"class": "note"}, "No question is open."))
    return section


def _spending_tables(figures: Figures) -> Iterable[Element]:
    def cells(spent: Spent) -> tuple[str, ...]:
        cost = "?" if spent.unpriced_calls == spent.calls else dollars(spent.cost)
        return cost, f"{spent.calls:,}", f"{spent.input_tokens + spent.output_tokens:,}"

    channels = {key: f"#{name}" for key, name in figures.channel_names.items() if name}
    spending = figures.spending
    for title, sums, names in (
        ("Person", spending.by_person, figures.names),
        ("Channel", spending.by_channel, channels),
        ("Model", spending.by_model, {}),
    ):
        if rows := [(names.get(key) or key, *cells(spent)) for key, spent in sums.items()]:
            tables = _table((title, "Cost", "Calls", "Tokens"), rows)
            yield E.section(E.h2(f"Spend by {title.lower()}"), *tables)


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Element]:
    return _folded(rows, lambda some: _plain_table(head, some))


def _plain_table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> Element:
    return E.table(E.tr(*map(E.th, head)), *(E.tr(*(E.td(_shown(cell)) for cell in row)) for row in rows))


def _folded(items: Sequence[Any], draw: Callable[[Sequence[Any]], Element]) -> list[Element]:
    first, rest = items[:MAX_SHOWN], items[MAX_SHOWN:]
    if not rest:
        return [draw(first)]
    return [draw(first), E.details(E.summary(f"{len(rest):,} more"), draw(rest))]


def _shown(text: str) -> str:
    """People's text may hold control characters, which HTML does not allow."""
    return escape_invisible(" ".join(text.split()))
