"""Shows the skills, and what is wrong with them, in `/memory skills` and in `doctor`."""

import asyncio
from dataclasses import dataclass
from textwrap import shorten

from bots.chat import Card
from bots.chat.markdown import as_text
from bots.features.skills.folders import SkillFolders
from bots.features.skills.skill import Skill, normal_name
from bots.findings import Finding
from bots.i18n import tr, tr_plural
from bots.rules import did_you_mean
from bots.settings import SetupError
from bots.turns.commands import Request
from bots.turns.feature import Core

MAX_DESCRIBED = 20  # Of more skills, only the names are shown.
MAX_PROBLEMS = 10
DESCRIPTION_CHARS = 160


@dataclass
class SkillReports:
    core: Core
    folders: SkillFolders

    async def list_skills(self, request: Request) -> Card:
        catalogue, rules = await asyncio.to_thread(self.folders.scan), self.core.rules
        skills = list(catalogue.narrowed(rules.channel(request.place).skills).values())
        may_call = rules.may_call("use_skill", request.person, request.place)
        if skills and may_call and self.core.settings.model_gets_tools:
            parts = [
                tr_plural("**{count} skill here**", "**{count} skills here**", len(skills)),
                _list(skills),
            ]
        else:
            parts = [tr("I have no skills to use here.")]
        if catalogue.problems and request.is_operator:  # The problems name paths on the operator's machine.
            count = len(catalogue.problems)
            parts += [
                tr_plural("**{count} problem**", "**{count} problems**", count),
                "\n".join(f"- {as_text(problem)}" for problem in catalogue.problems[:MAX_PROBLEMS]),
            ]
        return Card("\n\n".join(parts))

    async def check(self) -> list[Finding]:
        try:
            await asyncio.to_thread(self.folders.require)
        except SetupError as error:
            return [Finding("FAIL", "Skills", str(error))]
        catalogue = await asyncio.to_thread(self.folders.scan)
        listed = {name for each in self.core.rules.file.channels.values() for name in each.skills or ()}
        doubts = catalogue.problems + [
            f'A channel lists the skill "{name}", which does not exist{did_you_mean(name, catalogue.skills)}'
            for name in sorted(listed)
            if catalogue.skills and normal_name(name) not in catalogue.skills
        ]
        if not self.core.settings.model_gets_tools:
            doubts.append("This model gets no tools, so it cannot load a skill.")
        names = shorten(", ".join(catalogue.skills), 300, placeholder=" …")
        found = [Finding("ok", "Skills", f"{len(catalogue.skills)} loaded: {names}")] if names else []
        return found + [Finding("warn", "Skills", doubt) for doubt in doubts]


def _list(skills: list[Skill]) -> str:
    if len(skills) > MAX_DESCRIBED:
        return ", ".join(f"`{skill.name}`" for skill in skills)
    return "\n".join(f"- `{skill.name}`: {as_text(_opening(skill.description))}" for skill in skills)


def _opening(text: str) -> str:
    return text if len(text) <= DESCRIPTION_CHARS else text[:DESCRIPTION_CHARS].rstrip() + "…"
