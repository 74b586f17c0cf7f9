"""The gatekeeper in the bot: it stops tool calls that are known to fail, and people can overrule it."""

import asyncio

from bots import clock, metrics
from bots.agent.middleware.base import turn_of
from bots.features.blocks.commands import BlockCommands
from bots.features.blocks.loops import LoopMiddleware
from bots.features.blocks.notices import note_blocks, with_try_anyway
from bots.features.blocks.records import RETRY_OFFERS, erase_offers
from bots.features.blocks.screening import scope_of
from bots.i18n import translatable
from bots.sessions.records import RecordKind, bookkeeping, in_transaction
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature
from memory import MemoryGatekeeper
from memory.gatekeeper import records
from memory.gatekeeper.lesson_records import LESSONS, MISTAKES, REFUTED_CLAIMS
from memory.index import MULTILINGUAL_MODEL

MULTILINGUAL_THRESHOLD = 0.82  # The multilingual embedder gives even unrelated texts a similarity near 0.7.


def open_gate(core: Core) -> MemoryGatekeeper:
    settings = core.settings
    threshold = settings.bot_block_threshold
    if core.index.name == MULTILINGUAL_MODEL and "bot_block_threshold" not in settings.model_fields_set:
        threshold = MULTILINGUAL_THRESHOLD
    return MemoryGatekeeper(
        settings.bot_agent_id,
        threshold,
        store=core.store,
        clock=clock.now,
        exempt=settings.bot_gate_exempt,
        log_only=settings.bot_gate_log_only,
        index=core.index,
        secrets=core.credentials,
        on_verdict=lambda tool, verdict: metrics.VERDICTS.labels(verdict).inc(),
    )


def feature(core: Core, gate: MemoryGatekeeper) -> Feature:
    async def export(person: str) -> dict[str, object]:
        return {"tool_calls": await asyncio.to_thread(gate.export, person)}

    commands = BlockCommands(core, gate)
    return Feature(
        records=[
            RecordKind(
                buckets=(records.FAILURES, records.LOOKALIKES, records.DECISIONS, MISTAKES, LESSONS),
                holds="failed tool calls, and the gatekeeper's verdicts and lessons",
                lasts="by [the class of failure](gatekeeper.md); a lesson up to 90 days",
                export=export,
                erase=lambda person: asyncio.to_thread(gate.erase, person),
            ),
            bookkeeping(REFUTED_CLAIMS, holds="hashes of lessons that proved wrong", lasts="for good"),
            bookkeeping(
                *(records.FLAGS, records.COUNTS, records.SUCCESSES, records.TURNS, records.PENDING),
                holds="the gatekeeper's hashes and counts",
                lasts="with the failures",
            ),
            RecordKind(
                buckets=(RETRY_OFFERS,),
                holds="who may press Try anyway",
                lasts="a day",
                export=None,
                erase=in_transaction(core.store, erase_offers),
            ),
        ],
        commands=[
            Command(
                "blocks",
                commands.blocks,
                translatable("Blocked tool calls and lessons; operators can add: lift ID"),
                "action",
                ("lift", "remove"),
            ),
            Command("retry", commands.retry),
        ],
        middleware=[LoopMiddleware(), gate.middleware(scope=lambda request: scope_of(turn_of(request)))],
        finish=note_blocks,
        card=with_try_anyway,
    )
