"""What the reply says when a turn ends."""

import json
import re
from collections.abc import Sequence

from bots.agent.agent import Answer
from bots.agent.context import TurnContext
from bots.agent.middleware.journal import UNKNOWN_OUTCOME_NOTE
from bots.chat import File
from bots.chat.markdown import as_text, with_code_closed
from bots.i18n import tr, translated
from bots.models.failures import Cause, ModelFailure
from bots.sessions.journal import Outcome, StoredCall
from bots.tools.for_reply import ForReply
from bots.turns.confirmations import without_mark
from memory.secrets import redact
from memory.tokens import clip

DETAIL_TOKENS = 100
LEAD_IN_CHARS = 160  # characters
COURTESY_PATTERN = (
    r"sure(?: thing)?|ok(?:ay)?|alright|got it|of course|certainly|(?:good|great) question|now|first"
)
INTENT_PATTERN = r"let me|let['’]s|i['’]ll|i will|(?:one|just a) moment|checking|looking|searching"
# A sentence that tells the reader nothing but what the model is about to do.
LEAD_IN = re.compile(
    rf"(?:(?:{COURTESY_PATTERN})\b\W*)*(?:(?:{INTENT_PATTERN})\b.*)?|.*(?:…|\.\.\.|:)", re.IGNORECASE
)


def whole_answer(beside_calls: Sequence[str], last: str) -> str:
    """Join the final answer with text written beside tool calls, which some models use for the answer."""

    def is_part(text: str) -> bool:
        sentences = re.split(r"(?<=[.!?])\s+|\n+", text.strip())
        only_leads_in = len(text) < LEAD_IN_CHARS and (
            all(map(LEAD_IN.fullmatch, sentences)) or len(last) > max(LEAD_IN_CHARS, 3 * len(text))
        )
        return text not in last and not (last and only_leads_in)

    return "\n\n".join(filter(None, [*filter(is_part, dict.fromkeys(beside_calls)), last]))


def answer_outcome(turn: TurnContext, answer: Answer, *, keep_tool_details: bool) -> Outcome:
    text = whole_answer([step.text for step in turn.claim.attempt.steps], answer.text)
    shown = with_code_closed(without_mark(text))
    outcome = Outcome("answered", shown, text, dropped_through=answer.dropped_through)
    if keep_tool_details:
        outcome.tool_details = "\n".join(_call_details(turn, call) for call in turn.claim.attempt.calls)
    return outcome


def failure_outcome(failure: ModelFailure, calls: Sequence[StoredCall] = ()) -> Outcome:
    # A message that the model refuses is dropped, or it would break every later turn. Others are kept.
    keep = failure.cause not in (Cause.FILTERED, Cause.OVERFLOW, Cause.REJECTED)
    can_retry = failure.is_transient or failure.cause is Cause.UNREADABLE
    text = as_text(translated(failure))
    if failure.cause is Cause.DECLINED:  # This text is ours, and tools may already have run.
        ran = ", ".join(dict.fromkeys(f"`{call.tool}`" for call in calls if call.started))
        text = f"{failure} {tr('I had already run {tools}.', tools=ran)}" if ran else str(failure)
    return Outcome("failed", f"⚠️ {text}", keep=keep, can_retry=can_retry)


def add_notes_and_files(turn: TurnContext, outcome: Outcome) -> None:
    """Add the turn's warnings and files to the outcome, since the model may not mention them."""
    turn.notes += [
        tr("A restart cut off `{tool}`, so check whether it took effect.", tool=call.tool)
        for call in turn.claim.attempt.calls
        if call.result and call.result.text == UNKNOWN_OUTCOME_NOTE
        if turn.policy(call.tool).confirmation != ""
    ]
    notes = [outcome.notes, *(f"⚠️ {note}" for note in dict.fromkeys(turn.notes))]
    outcome.notes = "\n\n".join(filter(None, notes))
    outcome.text = "\n\n".join(filter(None, [outcome.text, outcome.notes]))
    artifacts = [call.result.artifact for call in turn.claim.attempt.calls if call.result]
    # A turn that release 0.1 stored has a single "file".
    files = [file for each in artifacts for file in filter(None, [each.get("file"), *each.get("files", ())])]
    outcome.files = list({file["name"]: File(**file) for file in files}.values())


def _call_details(turn: TurnContext, call: StoredCall) -> str:
    arguments = clip(json.dumps(call.arguments, ensure_ascii=False), DETAIL_TOKENS)
    policy = turn.policy(call.tool)
    is_kept = call.tool in turn.tools and not (
        policy.ephemeral or policy.personal or ForReply.from_call(call).personal
    )
    result = clip(call.result.text, DETAIL_TOKENS) if call.result and is_kept else "…"
    return redact(f"[tool {call.tool} {arguments} gave: {result}]")
