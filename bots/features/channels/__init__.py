"""Gives the model the channel's name and topic, the messages of channels, and those at pasted links."""

import asyncio
from functools import partial

from bots.agent.context import TurnContext
from bots.chat import Message, Place
from bots.features.channels import names
from bots.features.channels.description import describe_place
from bots.features.channels.language import describe_language
from bots.features.channels.read_channel import read_channel_tool
from bots.sessions.forgetting import without_erased
from bots.turns.consent import Consent, retention_cutoff
from bots.turns.feature import Core, Feature


def feature(core: Core) -> Feature:
    def with_consent(messages: list[Message], room: Place) -> list[Message]:
        consent, own_id = Consent(core), core.platforms[room.platform].own_id
        # The bot's answers in another channel may repeat the words of someone who is left out.
        return [
            each
            for each in messages
            if each.place.audience == room.audience
            or (each.author.id != own_id and consent.covers(each.author.key, each.place, each.sent_at))
        ]

    async def visible(messages: list[Message], room: Place) -> list[Message]:
        kept = await core.store.atransact(lambda tx: without_erased(tx, messages))
        return await asyncio.to_thread(with_consent, kept, room)

    async def describe(turn: TurnContext) -> str:
        return f"{await describe_place(turn)} {describe_language(turn, core.settings.bot_language)}".strip()

    return Feature(
        records=[names.record_kind(core.store)],
        tools=[read_channel_tool(visible, core.budget.page, partial(retention_cutoff, core))],
        prepare=describe,
    )
