"""Reading the channel that the bot is asked in, or a pasted link to a message."""

from bots.chat import Message
from bots.features.channels.read_channel import read_channel_tool
from bots.sessions.forgetting import without_erased
from bots.turns.feature import Core, Feature


def feature(core: Core) -> Feature:
    async def not_erased(messages: list[Message]) -> list[Message]:
        return await core.store.atransact(lambda tx: without_erased(tx, messages))

    return Feature(tools=[read_channel_tool(not_erased)])
