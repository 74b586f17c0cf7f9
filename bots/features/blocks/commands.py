"""The commands that list and lift the gatekeeper's blocks and lessons, and try a blocked call anyway."""

import asyncio
from dataclasses import dataclass, replace

from bots import clock, logs
from bots.chat import Button, Card
from bots.chat.markdown import as_text
from bots.features.blocks.records import RETRY_OFFERS, TRY_ANYWAY, RetryOffer
from bots.features.blocks.wording import block_in_words
from bots.i18n import tr, tr_plural
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory import MemoryGatekeeper
from memory.gatekeeper import Grant
from memory.gatekeeper.reports import MAX_LINES, Blocks

MAX_BUTTONS = 10
RETRY_PROMPT = "Try the blocked call again now, with the same arguments: it is allowed this once."


@dataclass
class BlockCommands:
    core: Core
    gate: MemoryGatekeeper

    async def blocks(self, request: Request) -> Card:
        reader = replace(request.scope, timezone=request.person.timezone or self.core.settings.bot_timezone)
        scope = None if request.place.platform == "terminal" else reader
        match request.argument.lower().replace("`", "").split():
            case []:
                blocks = await asyncio.to_thread(self.gate.blocks, scope)
                if not request.is_operator:  # Only an operator may see the details of other people's calls.
                    blocks[:] = [
                        each if each.person == reader.person else replace(each, call=None, error=None)
                        for each in blocks
                    ]
                ids = [*(each.id for each in blocks), *(each.id for each in blocks.lessons)]
                liftable = ids[:MAX_BUTTONS] if request.is_operator else []
                buttons = (
                    # Translators: This button removes the block on a tool call.
                    Button(tr("Lift {id}", id=id), f"blocks lift {id}", needs_place=True)
                    for id in liftable
                )
                return Card(_listing(blocks), tuple(buttons))
            case ["lift" | "remove", _] if not request.is_operator:
                return Card(tr("Only the bot's operator, and those in `BOT_ADMINS`, can lift a block."))
            case ["lift" | "remove", block_id]:
                if not await asyncio.to_thread(self.gate.lift, block_id, scope):
                    return Card(tr("There is no block or lesson with that id. `blocks` lists them."))
                logs.audit(request.person.key, request.place.session, f"lift:{block_id}", "lifted")
                return Card(tr("Lifted."))
            case _:
                return Card(tr("Use `blocks` to list them, or `blocks lift ID`."))

    async def retry(self, request: Request) -> Card:
        async def grant(offer: RetryOffer) -> str | Card:
            scope = offer.to.place.scope(request.person)
            grants = [await asyncio.to_thread(self.gate.grant_probe, block, scope) for block in offer.blocks]
            if set(grants) == {Grant.TOO_EARLY}:
                return Card(
                    tr("The service has stated when to try again, so I will not call it before then.")
                )
            return RETRY_PROMPT

        def audit(offer: RetryOffer) -> None:
            logs.audit(request.person.key, offer.to.place.session, "try-anyway", "granted")

        return await TRY_ANYWAY.press(self.core, request, RETRY_OFFERS, request.argument, grant, audit)


def _listing(blocks: Blocks) -> str:
    now = clock.now()
    lines = _bullets([f"`{each.id}` {block_in_words(each, now)}" for each in blocks])
    lines = [tr("**Blocked calls**"), *lines] if lines else [tr("Nothing is blocked.")]
    if blocks.lessons:  # A lesson is shown as the model reads it, which is in English.
        lessons = [f"`{each.id}` {as_text(f'{each.tool}: {each.text}')}" for each in blocks.lessons]
        # Translators: These are what the bot has learned from failed calls.
        lines += ["", tr("**Lessons**"), *_bullets(lessons)]
    return "\n".join(lines)


def _bullets(entries: list[str]) -> list[str]:
    if (more := len(entries) - MAX_LINES) > 0:
        entries = [*entries[:MAX_LINES], tr_plural("and {count} more", "and {count} more", more)]
    return [f"- {entry}" for entry in entries]
