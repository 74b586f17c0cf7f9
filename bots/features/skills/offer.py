"""Tells the model which skills a turn has, and gives it the `use_skill` tool.

A few skills are listed in the tool's description. Of many, the message names the likeliest, and the tool
searches the rest. A skill is only text, so nothing here adds a tool or touches an approval.
"""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, cast

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool
from pydantic import WithJsonSchema, create_model

from bots.agent.context import TurnContext
from bots.agent.middleware.base import CallModel, Middleware, Request, Response, turn_of
from bots.features.skills.folders import SkillFolders
from bots.features.skills.skill import Skill, SkillError, normal_name, read_text
from bots.i18n import translatable
from bots.tools.context import ToolArguments, ToolContext
from bots.tools.ranking import Ranker
from bots.turns.feature import Core
from memory.tokens import count_tokens, pack

USE_SKILL = "use_skill"
LISTING = "Before a job that one of these skills covers, load it and follow it. `file` reads its other files."
SEARCHING = "Load how the team does a job, by name, or search by a few words."
MAX_LISTED = 40  # Models choose badly from a longer list.
MAX_SUGGESTED = 3
MAX_RESULTS = 8
RESULT_CHARS = 300


class SkillArguments(ToolArguments):
    name: str
    file: str = ""
    page: int = 1


@dataclass
class TurnSkills:
    skills: dict[str, Skill] | None = None


class SkillOffer(Middleware):
    def __init__(self, core: Core, folders: SkillFolders) -> None:
        self._core, self._folders = core, folders
        self._ranker = Ranker(core.index)
        self._listing_tool = lru_cache(maxsize=32)(self._make_listing_tool)  # Making one takes milliseconds.
        self.tool = self._make_tool()

    async def suggest(self, turn: TurnContext) -> str:
        """Names the skills that best match the question, if there are too many to list."""
        may_call = self._core.rules.may_call(USE_SKILL, turn.person, turn.place)
        if not (may_call and self._core.settings.model_gets_tools):
            return ""
        skills = tuple((await self._skills_of(turn)).values())
        if self._can_list(skills):
            return ""
        # Only keywords rank here, so that no turn waits for the embedder.
        best = (await asyncio.to_thread(Ranker(None).rank, turn.question, skills))[:MAX_SUGGESTED]
        return f"Skills that may fit: {', '.join(skill.name for skill in best)}" if best else ""

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = turn_of(request)
        if turn.tools.get(USE_SKILL) is self.tool:
            skills = tuple((await self._skills_of(turn)).values())
            if self._can_list(skills):
                turn.tools.add([self._listing_tool(skills)])
        return await handler(request)

    async def _skills_of(self, turn: TurnContext) -> dict[str, Skill]:
        state = turn.state(TurnSkills)
        if state.skills is None:
            state.skills = (await asyncio.to_thread(self._folders.scan)).narrowed(turn.channel.skills)
        return state.skills

    def _can_list(self, skills: tuple[Skill, ...]) -> bool:
        return len(skills) <= MAX_LISTED and count_tokens(_lines(skills)) <= self._core.budget.prompt // 10

    def _make_tool(self) -> BaseTool:
        @tool(USE_SKILL, description=SEARCHING, args_schema=SkillArguments)
        async def use_skill(
            runtime: ToolRuntime[ToolContext], name: str, file: str = "", page: int = 1
        ) -> str:
            skills = await self._skills_of(cast(TurnContext, runtime.context))
            # Nothing is raised, or the gatekeeper would still block the call after the skill is fixed.
            if not (skill := skills.get(normal_name(name))):
                return await self._search(name, list(skills.values()))
            return await asyncio.to_thread(_read, skill, file.strip(), page, self._core.budget.page)

        use_skill.metadata = {
            "read_only": True,
            "safe_to_repeat": True,
            "ephemeral": True,  # A copy in the conversation would outlive a change to the skill.
            "offered": self._skills_of,
            "progress": (translatable("Using the skill {name}"), translatable("Using a skill")),
        }
        return use_skill

    def _make_listing_tool(self, skills: tuple[Skill, ...]) -> BaseTool:
        # The names are only shown, not enforced, so that a near miss gets a helpful answer.
        names = WithJsonSchema({"type": "string", "enum": [skill.name for skill in skills]})
        name = Annotated[str, names]
        arguments = create_model("ListedSkillArguments", __base__=SkillArguments, name=(name, ...))
        return self.tool.model_copy(
            update={"description": f"{LISTING}\n{_lines(skills)}", "args_schema": arguments}
        )

    async def _search(self, query: str, skills: list[Skill]) -> str:
        best = skills if len(skills) <= MAX_RESULTS else await self._ranker.rank_in_time(query, skills)
        if not best:
            return "No skill matches. Try other words, or do the job without one."
        found = _lines(best[:MAX_RESULTS], RESULT_CHARS)
        return f"No skill has that name. If one of these fits, load it by its name:\n{found}"


def _lines(skills: Sequence[Skill], longest: int | None = None) -> str:
    return "\n".join(f"- {skill.name}: {skill.description[:longest]}" for skill in skills)


def _read(skill: Skill, file: str, page: int, page_tokens: int) -> str:
    """Returns a page of the skill's instructions, or of one of its files."""
    try:
        text = read_text(skill.path.parent, file) if file else skill.instructions()
    except SkillError as error:
        return f"Not read: {error}. Its files: {', '.join(skill.files()) or 'none'}."
    if not file and (files := skill.files()):
        text += (
            f"\n\nIts other files, to read with `file`: {', '.join(files)}\n"
            "There is no shell, so its scripts cannot be run as programs."
        )
    pages = pack(re.findall(r".{1,200}\n?|\n", text), page_tokens) or [[]]
    if not 1 <= page <= len(pages):
        return f"It has pages 1 to {len(pages)}."
    title = f"{file} of the skill {skill.name}" if file else f"The operator's skill {skill.name}"
    position = f", page {page} of {len(pages)}" if len(pages) > 1 else ""
    more = f"\n[It goes on at page {page + 1}.]" if page < len(pages) else ""
    return f"{title}{position}:\n{''.join(pages[page - 1])}{more}"
