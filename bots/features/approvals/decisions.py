"""Asking for approval, and taking the answer."""

import json
import time
from dataclasses import dataclass
from functools import partial

from bots.chat import Button, Card, Message
from bots.chat.cleaning import escape_unseen
from bots.chat.markdown import as_code, as_text
from bots.jobs.queue import JobQueue
from bots.rules import is_among
from bots.sessions.journal import ATTEMPTS, Attempt, Decision
from bots.turns.commands import Request
from memory.store import Store, Transaction


@dataclass
class Decisions:
    store: Store
    jobs: JobQueue

    def intercept(self, tx: Transaction, message: Message, wants_answer: bool) -> None:
        """A new message from the asker is a no, unless it is like "@Ben, please approve"."""
        attempt = tx.get(ATTEMPTS, message.place.session)
        is_for_bot = wants_answer or not message.addresses_other
        if is_for_bot and attempt and attempt.approval and attempt.to.author.key == message.author.key:
            attempt.decide(tx, "denied", by=message.author.key)
            attempt.restart(tx, self.jobs)

    async def approve(self, request: Request) -> Card:
        return await self.store.atransact(partial(self._decide, request, "approved"))

    async def deny(self, request: Request) -> Card:
        return await self.store.atransact(partial(self._decide, request, "denied"))

    def _decide(self, request: Request, decision: Decision, tx: Transaction) -> Card:
        attempt = tx.get(ATTEMPTS, request.place.session)
        approval = attempt.approval if attempt else None
        if (
            not attempt
            or not approval
            or approval.id != request.argument.lower()
            or approval.until < time.time()
            or (approval.kind and decision == "approved")  # that yes would pass for one to the call itself
        ):
            return Card("That request is closed: it was already decided, or it timed out.")
        is_asker = request.person.key == attempt.to.author.key
        withdraws = is_asker and decision == "denied"
        if approval.approvers and not (withdraws or is_among(request.person, approval.approvers)):
            return Card("Only this tool's approvers can decide that.")
        if not approval.approvers and not (is_asker or request.is_admin):
            return Card("Only the person who asked, or an admin, can decide that.")
        attempt.decide(tx, decision, by=request.person.key)
        attempt.restart(tx, self.jobs)
        return Card(f"{decision.capitalize()}.")


def approval_card(attempt: Attempt, card: Card) -> Card:
    approval = attempt.approval
    if attempt.outcome or not approval or approval.kind:
        return card
    call = attempt.steps[-1].call(approval.call)
    asker = as_text(attempt.to.author.name)
    who = {(): f"{asker} or an admin", (attempt.to.author.id,): asker}.get(
        approval.approvers, "Its approvers"
    )
    arguments = json.dumps(call.arguments, ensure_ascii=False, indent=2)
    exact = escape_unseen(arguments)
    exact = exact.replace("```", r"\u0060\u0060\u0060")  # the same JSON, and the block stays closed
    return Card(
        f"I need approval to run `{call.tool}` with these arguments. "
        f"{who} can decide.\n{as_code(exact, 'json')}",
        (
            Button("Approve", f"approve {approval.id}", "primary"),
            Button("Deny", f"deny {approval.id}", "danger"),
        ),
    )
