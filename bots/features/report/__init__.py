"""The admins' short report in chat. `twiceshy report` prints the long one."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from bots.chat import Card, Place
from bots.chat.markdown import as_text
from bots.features.report.figures import Figures, FigureSources
from bots.features.report.topics import by_topic
from bots.figures import OpenQuestion, Spent
from bots.i18n import tr, tr_plural, translatable
from bots.i18n.formats import format_dollars, format_number, format_percent
from bots.turns.commands import Command, Request
from bots.turns.feature import Core, Feature
from memory import MemoryGatekeeper

PERIOD_DAYS = 30
MAX_LISTED = 5
MAX_OF_ONE_TOPIC = 2


def feature(
    core: Core,
    sources: FigureSources,
    flush_spend: Callable[[], Awaitable[None]],
    is_public: Callable[[Place], Awaitable[bool]],
    gate: MemoryGatekeeper,
) -> Feature:
    async def report(request: Request) -> Card:
        in_terminal = request.place.platform == "terminal"
        if not request.scope.workspace:
            return Card(tr("A report is about one server. Run this there."))
        await flush_spend()
        workspace = None if in_terminal else request.scope.workspace
        figures = await asyncio.to_thread(sources.gather, core.store, PERIOD_DAYS, workspace)
        lines = _use_and_spend(figures)
        if request.is_operator:  # These figures include other servers.
            saved = sum((await asyncio.to_thread(gate.calls_saved, figures.since)).values())
            lines += ["", _whole_bot(saved, figures.spending.month_cost, core.settings.bot_monthly_budget)]
        questions = figures.ratings.open_questions
        if not in_terminal:  # A channel may have been made private since the question was asked.
            channels = {each.place.audience: each.place for each in questions}
            may_read = request.person.standing == "member"
            public = {audience for audience, place in channels.items() if may_read and await is_public(place)}
            questions = [each for each in questions if each.place.audience in public]
        if questions:
            lines += await asyncio.to_thread(_open_questions, questions)
        return Card("\n".join(lines))

    return Feature(
        commands=[
            Command(
                "report",
                report,
                translatable("Admins: spend, ratings and open questions"),
                who="admins",
                on_home=True,
            )
        ]
    )


def _use_and_spend(figures: Figures) -> list[str]:
    ratings, counts, total = figures.ratings, figures.ratings.counts, figures.spending.total
    lines = [
        tr_plural(
            "**The last {days} days**: {count} answer, 👍 {up}, 👎 {down}; "
            "{found_nothing} found nothing, {handed_over} handed over.",
            "**The last {days} days**: {count} answers, 👍 {up}, 👎 {down}; "
            "{found_nothing} found nothing, {handed_over} handed over.",
            counts["answers"],
            days=PERIOD_DAYS,
            **{kind: format_number(counts[kind]) for kind in ("up", "down", "found_nothing", "handed_over")},
        )
    ]
    if ratings.share_without_person is not None:
        lines.append(
            tr_plural(
                "**Answered with no person**: {share} of {count} question.",
                "**Answered with no person**: {share} of {count} questions.",
                ratings.questions,
                share=format_percent(ratings.share_without_person),
            )
        )
    return [
        *lines,
        _spend(total),
        *(
            f"- {as_text(figures.names[person] or person)}: {format_dollars(spent.cost)}"
            for person, spent in list(figures.spending.by_person.items())[:MAX_LISTED]
            if spent.unpriced_calls < spent.calls  # A cost that is not known must not read as $0.00.
        ),
    ]


def _spend(total: Spent) -> str:
    if not total.unpriced_calls:
        return tr_plural(
            "**Spend**: {cost} in {count} model call.",
            "**Spend**: {cost} in {count} model calls.",
            total.calls,
            cost=format_dollars(total.cost),
        )
    return tr_plural(
        "**Spend**: {cost} in {count} model call, {unpriced} of them at no known price.",
        "**Spend**: {cost} in {count} model calls, {unpriced} of them at no known price.",
        total.calls,
        cost=format_dollars(total.cost),
        unpriced=format_number(total.unpriced_calls),
    )


def _whole_bot(calls_stopped: int, month_cost: float, budget: float) -> str:
    if not budget:
        return tr_plural(
            "**The whole bot**: {count} failing call stopped in two weeks; {cost} this month.",
            "**The whole bot**: {count} failing calls stopped in two weeks; {cost} this month.",
            calls_stopped,
            cost=format_dollars(month_cost),
        )
    return tr_plural(
        "**The whole bot**: {count} failing call stopped in two weeks; {cost} this month, of {budget}.",
        "**The whole bot**: {count} failing calls stopped in two weeks; {cost} this month, of {budget}.",
        calls_stopped,
        cost=format_dollars(month_cost),
        budget=format_dollars(budget),
    )


def _open_questions(questions: Sequence[OpenQuestion]) -> list[str]:
    lines, topics = ["", tr("**What the docs lack**")], by_topic(questions)
    for title, asked in topics[:MAX_LISTED]:
        if title:
            lines += ["", f"{as_text(title[:60])} ({format_number(len(asked))})"]
        elif len(topics) > 1:
            lines += ["", tr("Other questions ({count})", count=format_number(len(asked)))]
        for question in asked[: MAX_OF_ONE_TOPIC if title else MAX_LISTED]:
            link = tr("[thread]({url})", url=question.link) if question.link else ""
            lines.append(f"- {as_text(question.text[:150])} {link}".rstrip())
    return lines
