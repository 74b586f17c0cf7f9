"""Stopping a turn, and deciding on a call that waits for approval."""

import time
from dataclasses import dataclass
from functools import partial

from bots.chat import Card
from bots.features.conversation.commands import conversations_meant
from bots.jobs.queue import JobQueue
from bots.rules import is_among
from bots.sessions.inbox import INBOX
from bots.sessions.journal import ATTEMPTS, Attempt, Decision, Outcome
from bots.sessions.session import Session
from bots.turns.commands import Request
from memory.store import Store, Transaction


@dataclass
class ControlCommands:
    store: Store
    jobs: JobQueue

    async def stop(self, request: Request) -> Card:
        def stop(tx: Transaction) -> Card:
            stopped = [self._stop(tx, session, request) for session in conversations_meant(tx, request)]
            if any(stopped):
                return Card("Stopped.")
            return Card("Nothing of yours is running here. Only the asker or an admin can stop an answer.")

        return await self.store.atransact(stop)

    def _stop(self, tx: Transaction, session: Session, request: Request) -> bool:
        attempt = tx.get(ATTEMPTS, session.id)
        if attempt and not attempt.outcome:
            # An admin's stop outside any thread means their own turns, too.
            in_charge = session.id == request.place.session and attempt.may_be_stopped_by(
                request.person, request.is_admin
            )
            if attempt.to.author.key == request.person.key or in_charge:
                attempt.end(tx, self.jobs, _stopped(attempt))
                return True
        if request.argument == "this":  # a reply's button
            return False
        # The stop has overtaken its turn.
        waiting = [
            key
            for key, entry in tx.read(INBOX.of(session.id)).items()
            if entry.wants_answer and entry.message.author.key == request.person.key
            if not attempt or key not in attempt.entries
        ]
        for key in waiting:
            tx.delete(INBOX.of(session.id), key)
            session.save(tx)
        return bool(waiting)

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


def _stopped(attempt: Attempt) -> Outcome:
    """A stop undoes nothing, so both the person and the model's next turn are told what had begun."""
    tools = dict.fromkeys(call.tool for call in attempt.calls if call.started)
    if not tools:
        return Outcome("stopped", "_Stopped._")
    begun = f"Already started, and not undone: {', '.join(f'`{name}`' for name in tools)}."
    return Outcome("stopped", f"_Stopped._ {begun}", f"(Stopped before an answer. {begun})")
