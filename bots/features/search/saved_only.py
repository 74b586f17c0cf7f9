"""Search for a bot with no documents and no channel search. It starts when staff have saved an answer."""

import asyncio
from typing import TYPE_CHECKING

from langchain_core.tools import BaseTool

from bots.agent.context import TurnContext
from bots.sessions.journal import Outcome
from bots.turns.feature import Core
from bots.turns.saved_answer import SavedAnswers

if TYPE_CHECKING:
    from bots.features.search.answers import Answers


class SavedOnlySearch:
    def __init__(self, core: Core, saved: SavedAnswers) -> None:
        self._core, self._saved = core, saved
        self._loaded: tuple[Answers, BaseTool] | None = None

    async def prepare(self, turn: TurnContext) -> str:
        if not await self._saved.exist_for(turn.place):
            return ""
        answers, tool = self._loaded = self._loaded or await asyncio.to_thread(self._load)
        if answers.may_search(turn):
            turn.tools.add([tool])  # An operator's tool of this name is added later, and replaces it.
        return await answers.search_first(turn)

    async def finish(self, turn: TurnContext, outcome: Outcome) -> None:
        if self._loaded:
            await self._loaded[0].add_sources(turn, outcome)

    def _load(self) -> tuple["Answers", BaseTool]:
        from bots.features.search.wiring import without_index

        return without_index(self._core, self._saved)
