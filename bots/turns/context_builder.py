"""Gathers what the agent needs for a turn: who asks, where, and what the features add to the message."""

from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from tzlocal import get_localzone_name

from bots.agent.context import TurnContext
from bots.agent.progress import Progress
from bots.chat import Platform
from bots.sessions.journal import Claim
from bots.tools.toolbox import TurnTools
from bots.turns.citations import turn_citations
from bots.turns.feature import Core, Feature
from bots.turns.lifecycle import StartedTurn
from memory.history import label_speakers
from memory.speakers import Speakers


class ContextBuilder:
    def __init__(self, core: Core, features: Sequence[Feature]) -> None:
        self._settings = core.settings
        self._rules = core.rules
        self._toolbox = core.toolbox
        self._additions = [each.prepare for each in features if each.prepare]
        self._on_tokens = [each.on_tokens for each in features if each.on_tokens]

    async def prepare(
        self,
        begun: StartedTurn,
        claim: Claim,
        platform: Platform,
        progress: Progress,
        before: TurnContext | None = None,
    ) -> TurnContext:
        """`before` is the same turn, as it was before a new message joined it."""
        to, asked = begun.attempt.to, begun.asked
        # Names are assigned in the order of the conversation, so each person keeps theirs between turns.
        speakers = Speakers(begun.summary.names)
        history = {
            n: replace(turn, said=label_speakers(turn.said, speakers)) for n, turn in begun.history.items()
        }
        earlier = [said for turn in history.values() for said in turn.said]
        everything = [*earlier, *label_speakers([entry.to_said() for entry in begun.entries], speakers)]
        turn = TurnContext(
            person=to.author,
            place=to.place,
            scope=to.place.scope(to.author, begun.attempt.id),
            platform=platform,
            timezone=self._timezone(to.author.timezone),
            messages=tuple(entry.message for entry in asked),
            people_wrote=(
                *(said.text for said in earlier if not said.by_bot),
                *(e.message.text for e in begun.entries if e.message.author.standing != "bot"),
            ),
            others_wrote=tuple(said.text for said in everything if said.person != to.author.key),
            shows_outside_text=any(entry.message.author.standing == "bot" for entry in begun.entries),
            is_automatic=bool(asked[-1].task) or to.author.standing == "bot",
            claim=claim,
            channel=self._rules.channel(to.place),
            progress=progress,
            session=begun.session,
            entries=begun.entries,
            history=history,
            summary=begun.summary.text,
            speakers=speakers,
            tools=TurnTools(self._toolbox),
            on_tokens=self._on_tokens,
        )
        if before:  # The model may have cited these sources already, and a new search may not find them.
            turn_citations(turn).restore(turn_citations(before).known.items())
        turn.background = "\n".join(filter(None, [await add(turn) for add in self._additions]))
        if before:
            turn.carry_on_from(before)
        return turn

    def _timezone(self, own: str) -> str:
        try:
            return ZoneInfo(own or self._settings.bot_timezone or get_localzone_name()).key
        except (KeyError, ValueError, TypeError):
            return "UTC"
