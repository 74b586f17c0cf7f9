"""Skills: folders in which the operator has written how the team does a job."""

from bots.chat import Card
from bots.i18n import tr, translatable
from bots.settings import Settings
from bots.tools.toolbox import Reserved
from bots.turns.commands import Command, Request
from bots.turns.feature import Core, Feature

HELP = translatable("The skills that I can use here")


def feature(core: Core) -> Feature:
    if not core.settings.bot_skills:
        return Feature(tools=[Reserved("use_skill")], commands=[Command("skills", _say_it_is_off, HELP)])
    from bots.features.skills.commands import SkillReports
    from bots.features.skills.folders import SkillFolders
    from bots.features.skills.offer import SkillOffer

    folders = SkillFolders(core.settings.bot_skills)
    offer, reports = SkillOffer(core, folders), SkillReports(core, folders)
    return Feature(
        tools=[offer.tool],
        commands=[Command("skills", reports.list_skills, HELP)],
        prepare=offer.suggest,
        middleware=[offer],
        start=lambda role: folders.require() if role.works else None,
        check=reports.check,
    )


def skill_names(settings: Settings) -> list[str]:
    """The names of all skills, in lower case. This reads the folders."""
    if not settings.bot_skills:
        return []
    from bots.features.skills.folders import SkillFolders

    return list(SkillFolders(settings.bot_skills).scan().skills)


async def _say_it_is_off(request: Request) -> Card:
    return Card(tr("I have no skills. The operator can add folders of them with `BOT_SKILLS`."))
