"""Risky tool calls wait for a person's Approve or Deny."""

from bots.features.approvals.decisions import Decisions, approval_card
from bots.features.approvals.middleware import ApprovalMiddleware
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature


def feature(core: Core) -> Feature:
    decisions = Decisions(core.store, core.jobs)
    return Feature(
        commands=[Command("approve", decisions.approve), Command("deny", decisions.deny)],
        intercept=decisions.intercept,
        around_model=[ApprovalMiddleware(core.settings, core.rules)],
        card=approval_card,
    )
