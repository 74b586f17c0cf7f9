"""Lets an admin change a channel's settings from chat: a card shows the change, and Apply makes it hold."""

import asyncio
from contextlib import suppress
from functools import partial

from bots.features.channel_settings.changes import Changes, note_reply
from bots.features.channel_settings.command import SettingsCommand
from bots.features.channel_settings.names import Choices, SkillNames, SourceNames
from bots.features.channel_settings.records import StoredSettings
from bots.features.channel_settings.tool import (
    NAME,
    ConfigureChannel,
    ListWhenNeeded,
    keep_out_of_facts,
    with_card,
)
from bots.i18n import translatable
from bots.sessions.journal import Attempt
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature, Role
from memory.store import StoreUnavailable, Transaction

REFRESH_SECONDS = 5


def feature(core: Core, source_names: SourceNames, skill_names: SkillNames) -> Feature:
    changes, choices = Changes(core), Choices(source_names, skill_names)

    async def keep_current(role: Role) -> None:
        """Messages, commands and turns refresh the settings themselves. This is for all other jobs."""
        while True:
            with suppress(StoreUnavailable):
                await core.store.offload(partial(core.rules.from_chat.refresh, core.store))
            await asyncio.sleep(REFRESH_SECONDS)

    command = SettingsCommand(core, changes)
    description = translatable("Show this channel's settings, and undo a change")
    return Feature(
        records=[StoredSettings(core).kind()],
        commands=[Command("settings", command.run, description, "action", ("undo",))],
        tools=[ConfigureChannel(core, changes, choices).tool()],
        middleware=[ListWhenNeeded(core)],
        card=with_card,
        on_commit=_after_turn,
        run=keep_current,
    )


def _after_turn(tx: Transaction, attempt: Attempt) -> None:
    if any(call.tool == NAME for call in attempt.calls):
        keep_out_of_facts(tx, attempt)
        note_reply(tx, attempt)
