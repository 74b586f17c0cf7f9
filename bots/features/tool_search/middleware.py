"""Chooses, before each step, which of a turn's tools the model is told of.

It only hides tools. Which ones the person may use there has been decided before, and approvals come after.
"""

import json
import threading
from functools import lru_cache
from typing import cast

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool

from bots.agent.context import TurnContext
from bots.agent.middleware.base import CallModel, Middleware, Request, Response, turn_of
from bots.features.tool_search.overview import overview
from bots.features.tool_search.records import MAX_FOUND, found_names, keep_found
from bots.i18n import translatable
from bots.tools.context import ToolContext
from bots.tools.ranking import Ranker
from bots.turns.feature import Core
from memory.tokens import count_tokens
from memory.words import one_line

FIND_TOOLS = "find_tools"
DESCRIPTION = "Get more tools. Say in a few English words what to do, and where. There are tools for:"
MAX_RESULTS = 5
MAX_UNSEARCHED_TOOLS = 60  # Providers refuse more than 128, and models choose badly well before that.
MAX_SMALL_TOKENS = 200  # The operator's own tools are always offered if together they are this small.


class ToolSearchMiddleware(Middleware):
    def __init__(self, core: Core) -> None:
        self._toolbox = core.toolbox
        self._budget = min(max(core.budget.prompt // 8, 1500), 6000)
        self._found_budget = min(core.budget.prompt // 3, 12_000)
        self._ranker = Ranker(core.index)
        self._is_warm = False
        self._sizes: dict[str, tuple[BaseTool, int]] = {}
        self._finder = lru_cache(maxsize=32)(self._make_finder)  # Making a tool takes milliseconds.

    def _make_finder(self, available: str) -> BaseTool:
        @tool(FIND_TOOLS, description=f"{DESCRIPTION}\n{available}")
        async def find_tools(query: str, runtime: ToolRuntime[ToolContext]) -> str:
            return await self._find_tools(cast(TurnContext, runtime.context), query)

        find_tools.metadata = {
            "read_only": True,
            "safe_to_repeat": True,
            "ephemeral": True,
            "progress": translatable("Looking for the right tool"),
        }
        return find_tools

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = turn_of(request)
        added = self._added_tools(turn)
        is_over = len(added) > MAX_UNSEARCHED_TOOLS or sum(map(self._tool_tokens, added)) > self._budget
        # A pending search still needs its tool, even if a server has gone and the rest would now fit.
        is_needed = is_over or any(c.tool == FIND_TOOLS and not c.result for c in turn.claim.attempt.calls)
        # The operator may have a tool of the same name, and then nothing is hidden.
        if is_needed and FIND_TOOLS not in self._toolbox.fixed:
            await self._hide_unfound(turn, added)
        else:
            turn.tools.hide(())
        return await handler(request)

    async def _hide_unfound(self, turn: TurnContext, added: list[BaseTool]) -> None:
        own = [each for each in added if each.name in self._toolbox.fixed]
        kept = own if sum(map(self._tool_tokens, own)) <= MAX_SMALL_TOKENS else []
        hidden = {each.name: each for each in added if not (kept and each.name in self._toolbox.fixed)}
        names = await turn.claim.transact(lambda tx: found_names(tx, turn.place.session))
        found = self._within_budget([hidden[name] for name in names if name in hidden])
        turn.tools.add([self._finder(overview(hidden.values()))])
        # They are sorted by name, so that a search that only changes their ranks leaves the prompt cacheable.
        turn.tools.hide(hidden, except_for=sorted(each.name for each in found))
        if not self._is_warm:
            self._is_warm = True  # Embedding hundreds of tools takes seconds, so it starts before a search.
            threading.Thread(target=self._ranker.rank, args=["", added], daemon=True).start()

    async def _find_tools(self, turn: TurnContext, query: str) -> str:
        ranked = await self._ranker.rank_in_time(query, self._added_tools(turn))
        if not (best := self._within_budget(ranked[:MAX_RESULTS])):
            return "No tool matches. Try other words."
        await turn.claim.update(lambda tx, attempt: keep_found(tx, turn, [each.name for each in best]))
        lines = [f"- {each.name}: {one_line(each.description)[:100]}" for each in best]
        return "\n".join(["You can call these now. If none fits, search with other words.", *lines])

    def _added_tools(self, turn: TurnContext) -> list[BaseTool]:
        """Returns the tools that are not built in: the operator's own, and those of MCP servers."""
        ours = self._toolbox.built_in | ({FIND_TOOLS} - self._toolbox.fixed.keys())
        return [each for name, each in turn.tools.items() if name not in ours]

    def _within_budget(self, tools: list[BaseTool]) -> list[BaseTool]:
        """Keeps the tools that fit the token budget. The first is always kept, however large it is."""
        kept: list[BaseTool] = []
        room = self._found_budget
        for each in tools[:MAX_FOUND]:
            if not kept or self._tool_tokens(each) <= room:
                kept.append(each)
                room -= self._tool_tokens(each)
        return kept

    def _tool_tokens(self, each: BaseTool) -> int:
        cached = self._sizes.get(each.name)
        if cached is None or cached[0] is not each:
            text = json.dumps(self._toolbox.schema(each), ensure_ascii=False)
            cached = self._sizes[each.name] = each, count_tokens(text)
        return cached[1]
