"""Long-term memory: facts that people tell the bot, recalled only where they may be."""

from functools import partial

from bots import clock
from bots.agent.context import TurnContext, check_still_running
from bots.chat import Card, Message
from bots.features.facts.commands import FactCommands
from bots.features.facts.extraction import ExtractionJob
from bots.features.facts.first_fact import FirstFactNotice
from bots.features.facts.forget import forget_tool
from bots.features.facts.places import hide_removed, relocate_facts
from bots.features.facts.remember import RECEIPTS, remember_tool
from bots.i18n import tr, translatable
from bots.sessions.inbox import Entry
from bots.sessions.journal import Attempt
from bots.sessions.records import RecordKind, bookkeeping, in_transaction
from bots.sessions.session import SESSIONS, SPOKE_IN, extraction_job
from bots.sessions.wiping import wipe_soon
from bots.tools.toolbox import Reserved
from bots.turns.commands import Command, Request
from bots.turns.feature import Core, Feature
from memory.facts import buckets
from memory.facts.extraction import Extractor
from memory.facts.facts import CHOICES, Facts, FactSource
from memory.facts.recall import facts_block
from memory.history import Turn, save_turn
from memory.store import Transaction

RESERVED_TOOLS = (Reserved("remember"), Reserved("forget"))


def open_facts(core: Core) -> Facts:
    def is_by_admin(tx: Transaction, source: FactSource) -> bool:
        session = tx.get(SESSIONS, source.session)
        speaker = tx.get(SPOKE_IN.of(source.scope.person), source.session)
        return bool(session and speaker and core.rules.is_admin(speaker, session.place))

    return Facts(
        core.store,
        core.index,
        retention_days=core.settings.bot_retention_days,
        secrets=core.credentials,
        is_by_admin=is_by_admin,
        clock=clock.now,
    )


def feature(core: Core, facts: Facts, commands: FactCommands) -> Feature:
    is_on = core.settings.bot_long_term_memory
    # The built-in model would mistake every message for a fact, even "Hello".
    extracts = is_on and core.settings.model_gets_tools
    first_fact = FirstFactNotice(facts, core.jobs, core.platforms, core.rules, core.prefix)
    facts.on_first_fact = first_fact.schedule
    facts.on_removal = lambda tx: wipe_soon(tx, core.jobs)
    extractor = Extractor(facts, lambda system, user: core.models.complete(system, user))

    def export(tx: Transaction, person: str) -> dict[str, object]:
        is_off = facts.choices(tx, person).off_since is not None
        return {"memory_is_off": is_off, "facts": facts.export(tx, person)}

    async def recall(turn: TurnContext) -> str:
        scope = await commands.pins.scope(turn.platform, turn.place, turn.person)
        return facts_block(
            await core.recheck.verify_facts(await facts.choose(scope, turn.question)), turn.speakers
        )

    def extract_later(tx: Transaction, session: str) -> None:
        # Extraction must run before the turn expires from the history.
        after = min(core.settings.bot_extract_after_seconds, core.expiry.shortest / 2)
        core.jobs.schedule(tx, extraction_job(session), clock.now() + after)

    def on_commit(tx: Transaction, attempt: Attempt) -> None:
        if is_on and attempt.outcome and attempt.outcome.keep:
            extract_later(tx, attempt.to.place.session)

    def on_edit(tx: Transaction, session: str, message: Message, old: str | None) -> None:
        if old == "" and any(message.id in fact.messages for fact in facts.from_session(tx, session)):
            _queue_for_extraction(tx, session, message)
        if old is not None:
            facts.revise_message(tx, session, message.id, old, message.text)
            extract_later(tx, session)

    return Feature(
        records=[
            RecordKind(
                buckets=(buckets.FACTS, buckets.OWNERS, buckets.SESSIONS, buckets.REVISIONS, CHOICES),
                holds="facts and pins, with a copy for each audience; who has turned memory off",
                lasts="until forgotten, or past `BOT_RETENTION_DAYS`",
                export=in_transaction(core.store, export),
                erase=in_transaction(core.store, facts.erase),
                expire=facts.expire,
                relocate=partial(relocate_facts, core.store),
                hide=partial(hide_removed, core.store),
            ),
            bookkeeping(RECEIPTS, holds="which calls of `remember` and `forget` have run", lasts="a week"),
        ],
        commands=[
            Command(
                "facts",
                commands.facts,
                translatable("List the facts usable here, and your own"),
                "page",
                on_home=True,
            ),
            Command(
                "forget", commands.forget, translatable("Remove a fact, by its id or by words in it"), "fact"
            ),
            Command(
                "share",
                commands.share if is_on else _memory_off_card,
                translatable("Let me use one of your facts wherever you speak"),
                "fact",
            ),
            Command(
                "pin",
                commands.pin if is_on else _memory_off_card,
                translatable("Admins: teach the whole workspace or server a fact"),
                "text",
                who="admins",
            ),
            Command("off", commands.off, translatable("Stop keeping facts about you"), who="anyone"),
            Command(
                "on", commands.on if is_on else _memory_off_card, translatable("Keep facts about you again")
            ),
        ],
        jobs={
            "first-fact": first_fact.send,
            "extraction": ExtractionJob(core, extractor if extracts else None).run,
        },
        tools=[remember_tool(facts, check_still_running), forget_tool(facts)] if is_on else RESERVED_TOOLS,
        on_edit=on_edit,
        on_delete=facts.forget_message,
        prepare=recall if is_on else None,
        on_commit=on_commit,
    )


def _queue_for_extraction(tx: Transaction, session_id: str, message: Message) -> None:
    """Queues an edited message that has left the history for extraction, unless it was cleared."""
    session = tx.get(SESSIONS, session_id)
    if not session or message.sent_at <= session.cleared_at:
        return
    turn = Turn([Entry(message, True).to_said()], "", message.sent_at, dropped=True, summarised=True)
    save_turn(tx, session_id, session.turns, turn)
    session.turns += 1
    session.save(tx)


async def _memory_off_card(request: Request) -> Card:
    return Card(tr("The operator has turned long-term memory off, so I keep no facts."))
