"""Shows, clears, stops and summarises a conversation."""

from collections.abc import Awaitable, Callable
from functools import partial

from bots.chat import Card
from bots.features.conversation import retry
from bots.features.conversation.commands import ConversationCommands
from bots.features.conversation.current_time import current_time
from bots.features.conversation.stop import stop_command
from bots.features.conversation.summary import SummaryJob
from bots.i18n import translatable
from bots.turns.commands import Command, Request
from bots.turns.feature import Core, Feature
from memory.facts.facts import Facts


def feature(core: Core, facts: Facts, list_facts: Callable[[Request], Awaitable[Card]]) -> Feature:
    commands, stop = ConversationCommands(core, facts, list_facts), partial(stop_command, core)
    return Feature(
        commands=[
            Command(
                "show", commands.show, translatable("What I remember here: summary, recent turns and facts")
            ),
            Command("clear", commands.clear, translatable("Forget this conversation for good")),
            Command("reset", commands.clear, translatable("Another word for clear")),
            Command("stop", stop, translatable("Stop the answer that I am working on"), who="anyone"),
            Command("forget-from", commands.forget_from),
            Command("again", partial(retry.retry_command, core)),
        ],
        jobs={"summary": SummaryJob(core).run},
        tools=[current_time],
        records=[retry.RECORDS],
        card=retry.with_retry_button,
        on_commit=retry.offer_retry,
    )
