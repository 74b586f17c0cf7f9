"""The tools `search` and `read_source`. Their arguments only narrow what the turn may see."""

import math
from datetime import date, datetime, time
from typing import Annotated, Any, cast
from zoneinfo import ZoneInfo

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool
from pydantic import BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from bots.agent.context import TurnContext
from bots.features.search.answers import Answers
from bots.features.search.results import READ_TOOL_NAME, TOOL_NAME
from bots.i18n import translatable
from bots.tools.context import ToolArguments, ToolContext
from memory.search import Query
from memory.speakers import without_tag
from memory.words import normalise

SHARED_METADATA: dict[str, object] = {
    "read_only": True,
    "safe_to_repeat": True,
    "ephemeral": True,
    "depends_on": "place",
}


def _without_brackets(given: object) -> object:
    return given.strip("[] ") if isinstance(given, str) else given


def _date_only(given: object) -> object:
    """Keeps only the date, because models also send a time of day, or an empty text."""
    return given.strip()[:10] or None if isinstance(given, str) else given


Day = Annotated[date | SkipJsonSchema[None], BeforeValidator(_date_only)]


class SearchArguments(ToolArguments):
    query: str
    channel: str = ""
    author: str = ""
    since: Day = Field(None, description="YYYY-MM-DD")
    until: Day = None


def search_tool(answers: Answers) -> BaseTool:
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
        result = await answers.search(turn, Query(query, without_tag(author), start, end), channel)
        return result.text, result.artifact

    progress = translatable("Searching for “{query}”"), translatable("Searching")
    search.metadata = SHARED_METADATA | {"progress": progress}
    return search


class ReadSourceArguments(ToolArguments):
    number: Annotated[int, BeforeValidator(_without_brackets)]
    page: int = 1


def read_source_tool(answers: Answers) -> BaseTool:
    @tool(READ_TOOL_NAME, args_schema=ReadSourceArguments, response_format="content_and_artifact")
    async def read_source(
        runtime: ToolRuntime[ToolContext], number: int, page: int = 1
    ) -> tuple[str, dict[str, Any]]:
        """Read the whole document or thread that a search hit is part of."""
        result = await answers.read(cast(TurnContext, runtime.context), number, page)
        return result.text, result.artifact

    read_source.metadata = SHARED_METADATA | {
        "progress": translatable("Reading a source"),
        "offered": answers.may_search,
    }
    return read_source
