"""The `search` tool. Its arguments only narrow what the turn may see."""

import math
from datetime import date, datetime, time
from typing import Annotated, Any, cast
from zoneinfo import ZoneInfo

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool
from pydantic import BeforeValidator, Field

from bots.agent.context import TurnContext
from bots.features.search.answers import Answers
from bots.features.search.results import TOOL_NAME
from bots.i18n import translatable
from bots.tools.context import ToolArguments, ToolContext
from memory.search import Query
from memory.speakers import without_tag
from memory.words import normalise


def _date_only(given: object) -> object:
    """Keeps only the date, because models also send a time of day, or an empty text."""
    return given.strip()[:10] or None if isinstance(given, str) else given


Day = Annotated[date | None, BeforeValidator(_date_only)]


class SearchArguments(ToolArguments):
    query: str
    channel: str = ""
    author: str = ""
    since: Day = Field(None, description="YYYY-MM-DD")
    until: Day = None


def search_tool(answers: Answers, tokens: int) -> BaseTool:
    @tool(TOOL_NAME, args_schema=SearchArguments, response_format="content_and_artifact")
    async def search(
        runtime: ToolRuntime[ToolContext],
        query: str,
        channel: str = "",
        author: str = "",
        since: date | None = None,
        until: date | None = None,
    ) -> tuple[str, dict[str, Any]]:
        """Search the team's documents and past chat. Use it for any question about the team's work."""
        turn = cast(TurnContext, runtime.context)
        zone = ZoneInfo(turn.timezone)
        author = turn.person.name if normalise(author) in ("me", turn.person.id.casefold()) else author
        start = datetime.combine(since, time.min, zone).timestamp() if since else -math.inf
        end = datetime.combine(until, time.max, zone).timestamp() if until else math.inf
        result = await answers.search(turn, Query(query, without_tag(author), start, end), channel, tokens)
        return result.text, result.artifact

    search.metadata = {
        "progress": (translatable("Searching for “{query}”"), translatable("Searching")),
        "read_only": True,
        "safe_to_repeat": True,
        "ephemeral": True,
        "depends_on": "place",
    }
    return search
