"""Handles a person's answer to a request for approval."""

from dataclasses import dataclass, replace
from functools import partial

from bots import clock
from bots.chat import Card, Message, Person
from bots.chat.short_answers import is_yes
from bots.features.approvals.requests import (
    PASS_ON_KIND,
    have_approvers_changed,
    open_request,
    waiting_attempt,
)
from bots.i18n import tr, translatable
from bots.rules import NOT_ALLOWED_REPLY, is_among
from bots.sessions.journal import ATTEMPTS, Decision
from bots.turns.commands import Request
from bots.turns.feature import Core, Intercepted
from memory.store import Transaction

CLOSED_REPLY = translatable("That request is closed: it was already decided, or it timed out.")


@dataclass
class Approvals:
    core: Core

    def intercept(self, tx: Transaction, message: Message, wants_answer: bool) -> Intercepted | None:
        """A new message from the asker denies the request, unless it says yes or is for someone else."""
        attempt = tx.get(ATTEMPTS, message.place.session)
        is_for_bot = message.author.standing != "bot" and (wants_answer or not message.addresses_other)
        if is_for_bot and attempt and attempt.approval and attempt.to.author.key == message.author.key:
            # A typed yes names no request, so it could approve a later one than its author read.
            if is_yes(message.text):
                return Intercepted(command="how-to-approve")
            attempt.decide(tx, "denied", by=message.author.key)
            attempt.restart(tx, self.core.jobs)
        return None

    async def how_to_approve(self, request: Request) -> Card:
        return Card(tr("Nothing has run yet. The request is still open: use its buttons to decide."))

    async def pass_on(self, request: Request) -> Card:
        def ask_approvers(tx: Transaction) -> Card:
            attempt = waiting_attempt(tx, request.argument.lower())
            approval = attempt and attempt.approval
            if not (attempt and approval and approval.kind == PASS_ON_KIND and approval.until > clock.now()):
                return Card(tr(CLOSED_REPLY))
            if attempt.to.author.key != request.person.key:
                return Card(tr(CLOSED_REPLY))
            until = clock.now() + self.core.settings.bot_approval_seconds
            open_request(tx, self.core.jobs, attempt, replace(approval, kind="", until=until, shown=False))
            attempt.restart(tx, self.core.jobs)
            return Card(tr("I am asking them."))

        return await self.core.store.atransact(ask_approvers)

    async def answer(self, request: Request, decision: Decision) -> Card:
        store, person = self.core.store, request.person
        attempt = await store.atransact(
            lambda tx: waiting_attempt(tx, request.argument.lower(), request.place.session)
        )
        if not attempt or attempt.to.place.platform != request.place.platform:
            return Card(tr(CLOSED_REPLY))
        if attempt.to.place.workspace not in ("", request.place.workspace):
            # The answer came from a Discord DM, so their roles are looked up in the request's server.
            _, person = await request.platform.access.look_up(attempt.to.place, person)
        return await store.atransact(partial(self._decide, request, person, decision))

    def _decide(self, request: Request, person: Person, decision: Decision, tx: Transaction) -> Card:
        attempt = waiting_attempt(tx, request.argument.lower(), request.place.session)
        approval = attempt and attempt.approval
        if not attempt or not approval or approval.until < clock.now():
            return Card(tr(CLOSED_REPLY))
        # Other kinds of wait cannot be approved, or the yes would count for the call itself.
        if approval.kind and decision == "approved":
            return Card(tr(CLOSED_REPLY))
        is_asker = person.key == attempt.to.author.key
        withdraws = is_asker and decision == "denied"
        if not withdraws and have_approvers_changed(self.core.rules, attempt.steps[-1].call(approval.call)):
            attempt.approval = None
            attempt.restart(tx, self.core.jobs)
            return Card(tr("The rules for this tool have changed, so I am checking the request again."))
        if approval.approvers and not (withdraws or is_among(person, approval.approvers)):
            return Card(tr("Only this tool's approvers can decide that."))
        if not approval.approvers and not (is_asker or self.core.rules.is_operator(person)):
            return Card(tr("Only the person who asked, or an operator of mine, can decide that."))
        if not approval.approvers and not self.core.rules.admits(person, attempt.to.place):
            return Card(tr(NOT_ALLOWED_REPLY))
        attempt.decide(tx, decision, by=person.key)
        attempt.restart(tx, self.core.jobs)
        return Card(tr("Approved.") if decision == "approved" else tr("Denied."))
