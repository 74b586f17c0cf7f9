"""The Retry button, which is shown when a turn failed because the model stayed unavailable."""

from dataclasses import dataclass

from bots import clock
from bots.chat import Card, Message
from bots.i18n import translatable
from bots.sessions.journal import Attempt
from bots.sessions.records import SessionRecordKind
from bots.turns.commands import Request
from bots.turns.feature import Core
from bots.turns.retry import RetryButton
from memory.store import Bucket, Transaction

RETRY_BUTTON = RetryButton(
    translatable("Retry"),
    translatable("Only the person who asked can retry it."),
    translatable("Trying again."),
)
RETRY_PROMPT = "An outage left the earlier message unanswered. Answer it now."


@dataclass
class UnansweredTurn:
    to: Message  # It has no text, since the history has that.
    at: float
    tools_run: list[str]

    @property
    def person(self) -> str:
        return self.to.author.key

    @property
    def message_id(self) -> str:
        return self.to.id


UNANSWERED = Bucket("unanswered", UnansweredTurn)  # Each session has its own bucket, keyed by attempt id.
RECORDS = SessionRecordKind(
    bucket=UNANSWERED,
    holds="whose message a Retry button stands for",
    export_as="unanswered",
    exported=lambda tx, session, key, record: {"at": record.at},
)


def offer_retry(tx: Transaction, attempt: Attempt) -> None:
    if attempt.outcome and attempt.outcome.can_retry:
        now, tools = clock.now(), list(dict.fromkeys(call.tool for call in attempt.calls if call.started))
        record = UnansweredTurn(attempt.to, now, tools)
        tx.put(UNANSWERED.of(attempt.to.place.session), attempt.id, record, expires=now + 7 * clock.DAY)


def with_retry_button(attempt: Attempt, card: Card) -> Card:
    if not (attempt.outcome and attempt.outcome.can_retry):
        return card
    # The button names the session, since a scheduled task can post outside its conversation.
    return RETRY_BUTTON.add_to(card, f"again {attempt.id} {attempt.to.place.session}")


async def retry_command(core: Core, request: Request) -> Card:
    async def instruct(record: UnansweredTurn) -> str:
        if not record.tools_run:
            return RETRY_PROMPT
        tools = ", ".join(record.tools_run)
        return f"{RETRY_PROMPT} These tools had run, and may have taken effect: {tools}."

    attempt_id, _, session = request.argument.partition(" ")
    return await RETRY_BUTTON.press(core, request, UNANSWERED.of(session), attempt_id, instruct)
