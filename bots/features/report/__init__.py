"""The admins' short report in chat. `twiceshy report` prints the long one."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from bots.chat import Card, Place
from bots.chat.markdown import as_text
from bots.features.report.figures import Figures, FigureSources, dollars
from bots.features.report.topics import by_topic
from bots.figures import OpenQuestion
from bots.i18n import tr, tr_plural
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
            return Card("A report is about one server. Run this there.")
        await flush_spend()
        workspace = None if in_terminal else request.scope.workspace
        figures = await asyncio.to_thread(sources.gather, core.store, PERIOD_DAYS, workspace)
        lines = _use_and_spend(figures)
        if request.is_operator:  # These figures include other servers.
            saved = sum((await asyncio.to_thread(gate.calls_saved, figures.since)).values())
            lines.append(
                f"\n**The whole bot**: {saved:,} failing calls stopped in two weeks; "
                f"{dollars(figures.spending.month_cost)} this month"
                + (f", of {dollars(budget)}." if (budget := core.settings.bot_monthly_budget) else ".")
            )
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
        commands=[Command("report", report, "Admins: spend, ratings and open questions", who="admins")]
    )


def _use_and_spend(figures: Figures) -> list[str]:
    ratings, counts, total = figures.ratings, figures.ratings.counts, figures.spending.total
    lines = [
        f"**The last {PERIOD_DAYS} days**: {counts['answers']:,} answers, "
        f"👍 {counts['up']}, 👎 {counts['down']}; "
        f"{counts['found_nothing']} found nothing, {counts['handed_over']} handed over."
    ]
    if ratings.share_without_person is not None:
        lines.append(
            tr_plural(
                "**Answered with no person**: {share} of {count} question.",
                "**Answered with no person**: {share} of {count} questions.",
                ratings.questions,
                share=f"{ratings.share_without_person:.0%}",
            )
        )
    return [
        *lines,
        f"**Spend**: {dollars(total.cost)} in {total.calls:,} model calls"
        + (f", {total.unpriced_calls:,} of them at no known price." if total.unpriced_calls else "."),
        *(
            f"- {as_text(figures.names[person] or person)}: {dollars(spent.cost)}"
            for person, spent in list(figures.spending.by_person.items())[:MAX_LISTED]
        ),
    ]


def _open_questions(questions: Sequence[OpenQuestion]) -> list[str]:
    lines, topics = ["", tr("**What the docs lack**")], by_topic(questions)
    for title, asked in topics[:MAX_LISTED]:
        if title:
            lines += ["", f"{as_text(title[:60])} ({len(asked):,})"]
        elif len(topics) > 1:
            lines += ["", tr("Other questions ({count})", count=len(asked))]
        for question in asked[: MAX_OF_ONE_TOPIC if title else MAX_LISTED]:
            link = tr("[thread]({url})", url=question.link) if question.link else ""
            lines.append(f"- {as_text(question.text[:150])} {link}".rstrip())
    return lines
