"""Notifies people, by handing a question over or by mentioning someone whom the asker named."""

from collections.abc import Awaitable, Callable

from bots.agent.context import TurnContext
from bots.chat import Place
from bots.chat.markdown import as_text
from bots.features.people.hand_over import HAND_OVERS, HandOver
from bots.features.people.mention import mention_tool
from bots.features.people.notified import MENTION_TIMES, notified_in
from bots.i18n import tr
from bots.sessions.journal import Outcome
from bots.sessions.records import bookkeeping
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature


def feature(core: Core, on_hand_over: Callable[[Place, str], Awaitable[None]]) -> Feature:
    hand_over = HandOver(core, on_hand_over)
    return Feature(
        records=[
            bookkeeping(HAND_OVERS, MENTION_TIMES, holds="when people were mentioned", lasts="up to a week")
        ],
        commands=[Command("hand-over", hand_over.command)],
        tools=[hand_over.tool(), mention_tool(core.store)],
        prepare=hand_over.help_desk_note,
        finish=_add_mentions,
        card=hand_over.with_button,
        on_commit=hand_over.undo_if_not_sent,
    )


def handed_over(turn: TurnContext) -> bool:
    return any(each.hand_over for each in notified_in(turn))


async def _add_mentions(turn: TurnContext, outcome: Outcome) -> None:
    for each in notified_in(turn):
        outcome.mentions += each.mentions
        if each.hand_over:
            line = tr("**Handed over:** {question}", question=as_text(each.hand_over))
            outcome.notes = f"{line}\n\n{outcome.notes}".strip()
