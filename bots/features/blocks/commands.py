"""Seeing and lifting the gatekeeper's blocks, and trying a blocked call anyway."""

import asyncio
from dataclasses import dataclass, replace

from bots import logs
from bots.chat import Button, Card
from bots.chat.markdown import as_code
from bots.features.blocks.records import RETRY_OFFERS
from bots.jobs.queue import JobQueue
from bots.sessions import inbox
from bots.turns.commands import Request
from memory import MemoryGatekeeper
from memory.gatekeeper import Grant
from memory.store import Store, Transaction

MAX_BUTTONS = 10
TRY_AGAIN = "Try the blocked call again now, with the same arguments: it is allowed this once."


@dataclass
class BlockCommands:
    store: Store
    jobs: JobQueue
    gate: MemoryGatekeeper

    async def blocks(self, request: Request) -> Card:
        scope = None if request.place.platform == "terminal" else request.scope
        match request.argument.lower().replace("`", "").split():
            case []:
                blocks = await asyncio.to_thread(self.gate.blocks, scope)
                buttons = [
                    Button(f"Lift {each.id}", f"blocks lift {each.id}", needs_place=True)
                    for each in blocks[:MAX_BUTTONS]
                ]
                return Card(
                    as_code(str(blocks)) if blocks else str(blocks), tuple(buttons) * request.is_admin
                )
            case ["lift", _] if not request.is_admin:
                return Card("Only an admin can lift a block. The operator names admins in `BOT_ADMINS`.")
            case ["lift", block_id]:
                if not await asyncio.to_thread(self.gate.lift, block_id, scope):
                    return Card("There is no block with that id. `blocks` lists them.")
                logs.audit(request.person.key, request.place.session, f"lift:{block_id}", "lifted")
                return Card("Lifted.")
            case _:
                return Card("Use `blocks` to list them, or `blocks lift ID`.")

    async def retry(self, request: Request) -> Card:
        offer = await self.store.atransact(lambda tx: tx.get(RETRY_OFFERS, request.argument))
        used = Card("That button has been used, or is too old. Ask me again.")
        if offer is None:
            return used
        if offer.to.author.key != request.person.key:
            return Card("Only the person who asked can try it anyway.")
        scope = offer.to.place.scope(request.person)
        grants = [await asyncio.to_thread(self.gate.grant_probe, block, scope) for block in offer.blocks]
        if set(grants) == {Grant.TOO_EARLY}:
            return Card("The service has stated when to try again, so I will not call it before then.")

        def ask(tx: Transaction) -> Card:
            if tx.get(RETRY_OFFERS, request.argument) is None:
                return used
            tx.delete(RETRY_OFFERS, request.argument)
            to = replace(offer.to, author=request.person)
            inbox.ask(tx, self.jobs, inbox.Entry(to, True, button="Try anyway", instruction=TRY_AGAIN))
            tx.on_commit(
                lambda: logs.audit(request.person.key, offer.to.place.session, "try-anyway", "granted")
            )
            return Card("Trying it once more.")

        return await self.store.atransact(ask)
