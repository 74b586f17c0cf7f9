"""Reads twiceshy.toml again when it changes. If the new text cannot be trusted, the last good rules stay."""

from bots.agent.context import TurnContext
from bots.features.rules_file.watcher import RulesWatcher
from bots.i18n import tr
from bots.rules import FILE_REFUSED_NOTE
from bots.sessions.journal import Outcome
from bots.turns.feature import Core, Feature


def feature(core: Core) -> Feature:
    async def warn_admin(turn: TurnContext, outcome: Outcome) -> None:
        """Without BOT_ADMINS, the DM about a mistaken file may have reached nobody."""
        is_untold = core.rules.is_file_refused and not core.settings.bot_admins
        if is_untold and outcome.text and core.rules.is_admin(turn.person, turn.place):
            turn.notes.append(tr(FILE_REFUSED_NOTE))

    return Feature(finish=warn_admin, run=lambda role: RulesWatcher(core).watch())
