"""Parks the turn before any tool of a step starts, if one of the step's calls needs approval."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from bots import clock, logs
from bots.agent.context import TurnContext
from bots.agent.middleware.base import CallModel, Middleware, Request, Response, message_of, turn_of
from bots.chat import PlatformRefused
from bots.features.approvals.requests import PASS_ON_KIND, have_approvers_changed, open_request
from bots.jobs.queue import JobQueue
from bots.rules import Rules, is_among, names_tool
from bots.sessions.journal import Approval, Attempt, Decision, Parked, StoredCall, StoredResult
from bots.settings import Settings
from bots.tools.allow_list import AllowList
from bots.tools.policy import rule_holds
from bots.tools.url_arguments import has_composed_address
from memory.store import Transaction

log = logging.getLogger(__name__)

NO_APPROVER_RESULT = "Not run: its approvers cannot see a DM. Tell the person to ask in a channel."
NO_ACCESS_RESULT = "Not run: the rules have changed, and this person may no longer use you here."

# A screen stops a call that is known to fail, so that nobody is asked to approve it. It returns True if so.
Screen = Callable[[StoredCall, TurnContext], Awaitable[bool]]


class ApprovalMiddleware(Middleware):
    def __init__(self, settings: Settings, rules: Rules, jobs: JobQueue, stop_if_blocked: Screen) -> None:
        self._stop_if_blocked = stop_if_blocked
        self._marked = settings.bot_approve_tools
        self._wait_seconds = settings.bot_approval_seconds
        self._allowed_hosts = AllowList(settings.bot_fetch_allow)
        self._rules = rules
        self._jobs = jobs

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        response = await handler(request)
        turn = turn_of(request)
        if not message_of(response).tool_calls:
            return response
        if turn.claim.attempt.approval:
            raise Parked
        for call in turn.claim.attempt.steps[-1].calls:
            if call.decision == "approved" and not (call.result or call.started):
                await self._check_again(call, turn)
        for call in turn.claim.attempt.steps[-1].calls:
            if not (call.result or call.decision or call.started) and await self._needs_approval(call, turn):
                await self._ask(call, turn)
        return response

    async def _check_again(self, call: StoredCall, turn: TurnContext) -> None:
        """The rules may have changed during the wait. The turn's tools were chosen anew when it resumed."""
        if not self._rules.admits(turn.person, turn.place):
            await turn.record_call(replace(call, result=StoredResult(NO_ACCESS_RESULT, failed=True)))
            logs.audit(turn.person.key, turn.place.session, f"tool:{call.tool}", "unavailable")
        elif have_approvers_changed(self._rules, call):
            await turn.record_call(replace(call, decision=None))

    async def _needs_approval(self, call: StoredCall, turn: TurnContext) -> bool:
        rules = self._rules.tool(call.tool)
        if names_tool(self._marked, call.tool) or rules.needs_approval or rules.approvers:
            return True
        policy = turn.policy(call.tool)
        try:
            if policy.opens_urls and has_composed_address(
                turn.tools[call.tool], call.arguments, turn, self._allowed_hosts
            ):
                return True
            if callable(policy.needs_approval):
                return await rule_holds(policy.needs_approval, call.arguments, turn)
        except Exception:  # The model's arguments have not been validated yet, and may break the check.
            log.exception("the check whether %s needs approval failed, so the call waits", call.tool)
            return True
        # The operator can waive a plain `needs_approval = True`, but not the checks above.
        return bool(policy.needs_approval) and rules.needs_approval is None

    async def _ask(self, call: StoredCall, turn: TurnContext) -> None:
        if await self._stop_if_blocked(call, turn):
            return
        policy = turn.policy(call.tool)
        approvers_rule = self._rules.tool(call.tool).approvers
        approvers = approvers_rule or policy.approvers
        if policy.asker_approves:
            approvers = (turn.person.id,)
        approval = Approval(secrets.token_hex(4), call.id, approvers, clock.now() + self._wait_seconds)
        calls = turn.claim.attempt.calls
        decision = _earlier_decision(call, calls[: calls.index(call)])
        call = replace(call, approvers_rule=approvers_rule)
        needs_others = approval.approvers and not is_among(turn.person, approval.approvers)
        leaves_dm = turn.place.kind == "dm" and needs_others
        if leaves_dm and not await _has_approver(turn, approval.approvers):
            await turn.record_call(replace(call, result=StoredResult(NO_APPROVER_RESULT, failed=True)))
            logs.audit(turn.person.key, turn.place.session, f"tool:{call.tool}", "not approved")
        elif decision:
            await turn.record_call(replace(call, decision=decision))
        else:
            approval.kind = PASS_ON_KIND if leaves_dm else ""

            def park(tx: Transaction, attempt: Attempt) -> None:
                attempt.steps[-1].update(call)
                open_request(tx, self._jobs, attempt, approval)

            await turn.claim.update(park)
            raise Parked


async def _has_approver(turn: TurnContext, approvers: tuple[str, ...]) -> bool:
    """Whether any approver can be found. Discord lists a role's members only to some bots."""
    with suppress(PlatformRefused):
        return bool(await turn.platform.access.people(turn.place, approvers))
    return False


def _earlier_decision(call: StoredCall, earlier: list[StoredCall]) -> Decision | None:
    # One denial applies to the rest of the turn, or a model could go on asking.
    if any(each.decision in ("denied", "timed out") for each in earlier):
        return "denied"
    # An approved call that the gatekeeper held has not run, so the approval carries over to its repeat.
    same = [each for each in earlier if (each.tool, each.arguments) == (call.tool, call.arguments)]
    verdict = same[-1].result.artifact.get("gatekeeper", {}) if same and same[-1].result else {}
    return same[-1].decision if verdict.get("verdict") == "hold" else None
