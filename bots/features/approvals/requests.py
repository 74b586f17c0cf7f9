"""Asks for approval: in the conversation, and in each named approver's DM."""

import json
import logging
from dataclasses import replace

from bots.chat import Button, Card, PlatformRefused
from bots.chat.cleaning import escape_invisible
from bots.chat.markdown import as_code, as_text
from bots.i18n import speaking, tr
from bots.jobs.queue import Job, JobQueue, queue_of
from bots.jobs.scheduler import Lease
from bots.rules import Rules
from bots.sessions.journal import ATTEMPTS, Approval, Attempt, StoredCall
from bots.turns.feature import Core
from memory.store import Bucket, Transaction

log = logging.getLogger(__name__)

# In this kind of wait, the asker decides whether approvers may see a call from their DM.
PASS_ON_KIND = "pass-on"
MAX_NOTIFIED = 20
REQUESTS = Bucket("approval-requests", str)  # This maps a request's id to its session, for answers from DMs.
NOTIFIED = Bucket("approvers-notified", list[str])


def open_request(tx: Transaction, jobs: JobQueue, attempt: Attempt, approval: Approval) -> None:
    attempt.approval, session = approval, attempt.to.place.session
    tx.put(REQUESTS, approval.id, session, expires=approval.until + 3600)
    if not approval.kind and _other_approvers(attempt):
        jobs.schedule(tx, Job(queue_of(session), "notify-approvers", approval.id))


def waiting_attempt(tx: Transaction, approval_id: str, session: str = "") -> Attempt | None:
    """Finds the attempt that waits for this approval. A request from release 0.1 is found by `session`."""
    attempt = tx.get(ATTEMPTS, tx.get(REQUESTS, approval_id) or session)
    return attempt if attempt and attempt.approval and attempt.approval.id == approval_id else None


def have_approvers_changed(rules: Rules, call: StoredCall) -> bool:
    """Whether twiceshy.toml names other approvers than when the call began to wait."""
    return call.approvers_rule is not None and set(call.approvers_rule) != set(
        rules.tool(call.tool).approvers
    )


def approval_card(attempt: Attempt, card: Card) -> Card:
    approval = attempt.approval
    if attempt.outcome or not approval or approval.kind not in ("", PASS_ON_KIND):
        return card
    asker, tool = as_text(attempt.to.author.name), attempt.steps[-1].call(approval.call).tool
    if approval.kind == PASS_ON_KIND:
        request = _request_card(
            attempt,
            tr(
                "`{tool}` needs its approvers' yes. Shall I ask them? They would see your name and these "
                "arguments, and nothing else of our conversation.",
                tool=tool,
            ),
        )
        return replace(
            # Translators: This button sends the request on to the approvers.
            request,
            buttons=(Button(tr("Ask them"), f"pass-on {approval.id}", "primary"), request.buttons[1]),
        )
    if not approval.approvers:
        who = tr("{name} or an operator can decide.", name=asker)
    elif approval.approvers == (attempt.to.author.id,):
        who = tr("{name} can decide.", name=asker)
    else:
        # Translators: "Its" is the tool's.
        who = tr("Its approvers can decide.")
    needed = tr("I need approval to run `{tool}` with these arguments.", tool=tool)
    request = _request_card(attempt, f"{needed} {who}")
    if attempt.to.place.kind == "dm":
        return request
    # Nobody is watching a scheduled turn, so its owner is mentioned if there is no other approver.
    owner = (attempt.to.author.id,) if attempt.is_scheduled else ()
    return replace(request, mentions=_other_approvers(attempt) or owner)


async def notify_approvers(core: Core, lease: Lease) -> None:
    approval_id = lease.job.subject
    attempt, told = await core.store.atransact(
        lambda tx: (waiting_attempt(tx, approval_id), tx.get(NOTIFIED, approval_id) or [])
    )
    if not (attempt and attempt.approval):
        return
    platform = core.platforms[attempt.to.place.platform]
    tool, until = attempt.steps[-1].call(attempt.approval.call).tool, attempt.approval.until
    asker = as_text(attempt.to.author.name)
    for person in (await platform.access.people(attempt.to.place, _other_approvers(attempt)))[:MAX_NOTIFIED]:
        if person.key in (*told, attempt.to.author.key):
            continue
        try:
            with speaking(core.rules.private_language(attempt.to.place, person)):
                words = tr(
                    "{name} needs your approval to run `{tool}` with these arguments.", name=asker, tool=tool
                )
                await platform.writer.send_dm(person, _request_card(attempt, words))
        except PlatformRefused as refusal:
            log.warning("could not tell the approver %s: %s", person.key, refusal)
        told.append(person.key)
        await core.store.atransact(lambda tx: tx.put(NOTIFIED, approval_id, told, expires=until))


def _other_approvers(attempt: Attempt) -> tuple[str, ...]:
    assert attempt.approval
    return tuple(each for each in attempt.approval.approvers if each != attempt.to.author.id)


def _request_card(attempt: Attempt, words: str) -> Card:
    approval = attempt.approval
    assert approval
    arguments = json.dumps(attempt.steps[-1].call(approval.call).arguments, ensure_ascii=False, indent=2)
    # Backticks are escaped in the JSON, so that they cannot close the code block.
    exact = escape_invisible(arguments).replace("```", r"\u0060\u0060\u0060")
    return Card(
        f"{words}\n{as_code(exact, 'json')}",
        (
            Button(tr("Approve"), f"approve {approval.id}", "primary"),
            Button(tr("Deny"), f"deny {approval.id}", "danger"),
        ),
    )
