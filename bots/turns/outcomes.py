"""What the reply says when a turn ends or waits."""

import json

from bots.agent.agent import Answer
from bots.agent.context import TurnContext
from bots.chat import Button, Card, File
from bots.chat.cleaning import escape_unseen
from bots.chat.markdown import as_code, as_text
from bots.models.failures import Cause, ModelFailure
from bots.sessions.journal import Attempt, Call, Outcome
from memory.secrets import redact
from memory.tokens import clip

DETAIL_TOKENS = 100


def answered(turn: TurnContext, answer: Answer, *, keep_tool_details: bool) -> Outcome:
    outcome = _with_tool_effects(turn, Outcome("answered", answer.text, answer.text))
    outcome.dropped_through = answer.dropped_through
    if keep_tool_details:
        outcome.tool_details = "\n".join(map(_detail, turn.claim.attempt.calls))
    return outcome


def failed(turn: TurnContext, failure: ModelFailure) -> Outcome:
    # Kept, a message that the model refuses would spoil every later turn. Others stay for "try again".
    keep = failure.cause not in (Cause.FILTERED, Cause.OVERFLOW, Cause.REJECTED)
    return _with_tool_effects(turn, Outcome("failed", f"⚠️ {as_text(str(failure))}", keep=keep))


def final_card(attempt: Attempt) -> Card:
    assert attempt.outcome
    buttons = (Button("Try anyway", f"retry {attempt.id}"),) if attempt.outcome.blocks else ()
    return Card(attempt.outcome.text, buttons)


def approval_card(attempt: Attempt) -> Card:
    approval = attempt.approval
    assert approval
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


def _with_tool_effects(turn: TurnContext, outcome: Outcome) -> Outcome:
    """Blocks and notes are added here, since the model cannot be relied on to mention them."""
    artifacts = [call.result.artifact for call in turn.claim.attempt.calls if call.result]
    verdicts = [each["gatekeeper"] for each in artifacts if "gatekeeper" in each]
    blocks = {each["id"]: each for each in verdicts if each["verdict"] == "block"}
    notes = [f"⛔ {as_text(block['reason'])}" for block in list(blocks.values())[:3]]
    notes += [f"⚠️ {note}" for note in dict.fromkeys(turn.notes)]
    outcome.text, outcome.notes = "\n\n".join([outcome.text, *notes]), "\n\n".join(notes)
    outcome.blocks = [key for key, block in blocks.items() if block["can_try"]]
    outcome.files = list(
        {each["file"]["name"]: File(**each["file"]) for each in artifacts if "file" in each}.values()
    )
    return outcome


def _detail(call: Call) -> str:
    arguments = clip(json.dumps(call.arguments, ensure_ascii=False), DETAIL_TOKENS)
    # Other people's messages would be out of reach of their erase here.
    result = clip(call.result.text, DETAIL_TOKENS) if call.result and call.tool != "read_channel" else "…"
    return redact(f"[tool {call.tool} {arguments} gave: {result}]")
