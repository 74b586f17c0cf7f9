"""Stored turns and steps as LangChain messages."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from bots.agent.budget import Budget
from bots.agent.context import TurnContext
from bots.models.reply import EchoedFields, ModelReply
from bots.sessions.journal import Step, StoredCall
from memory.history import Said, Turn, label_speakers
from memory.tokens import clip, count_tokens

CURRENT_MESSAGE_ID = "current"  # the id of this turn's user message
MESSAGE_OVERHEAD = 4
# Some APIs refuse a user's message straight after a tool's result, so this stands between the two.
BEFORE_ADDED_MESSAGE = "A new message has arrived. I will read it before I go on."
ADDED_HEADING = (
    "(Sent while you were working. The request above is not answered yet, and its tool results still hold."
    " Go on with it, taking this into account.)"
)
CONDENSED_HEADING = "[Only notes on this result fit in your window. They leave out details and exact words.]"


def now_for(turn: TurnContext) -> datetime:
    """Return the asker's local time at the turn's start, so that every step sends the same prompt."""
    return datetime.fromtimestamp(turn.claim.attempt.started_at, ZoneInfo(turn.timezone))


def user_text(said: Sequence[Said], tokens: int, zone: tzinfo | None = None) -> str:
    """Join messages within `tokens`, clipping overheard ones first. With a zone, each gets its date."""
    lines = [
        f"({datetime.fromtimestamp(each.at, zone):%a %Y-%m-%d}) {each}" if zone else str(each)
        for each in said
    ]
    if first := next((position for position, each in enumerate(said) if each.to_bot), 0):
        asked = sum(count_tokens(line) for line, each in zip(lines, said, strict=True) if each.to_bot)
        lines[:first] = [clip("\n".join(lines[:first]), max(tokens - asked - len(said), tokens // 4))]
    return clip("\n".join(filter(None, lines)), tokens)


def question_text(said: Sequence[Said], budget: Budget, now: datetime | None = None) -> tuple[str, bool]:
    """Return this turn's user message, and whether any of the question had to be clipped."""
    text = user_text(said, budget.message, _zone_for_dates(said, _midnight(now)))
    return text, not all(str(each) in text for each in said if each.to_bot)


def user_texts(turn: TurnContext, budget: Budget) -> tuple[dict[int, str], bool]:
    """Return the user messages by the number of steps before each, and whether any had to be clipped."""
    said = label_speakers([entry.to_said() for entry in turn.entries], turn.speakers)
    groups: dict[int, list[Said]] = defaultdict(list)
    for entry, each in zip(turn.entries, said, strict=True):
        groups[turn.claim.attempt.steering.get(entry.key, 0)].append(each)
    texts = {steps: question_text(group, budget, now_for(turn)) for steps, group in groups.items()}
    return {steps: text for steps, (text, _) in texts.items()}, any(clipped for _, clipped in texts.values())


def history_messages(
    turns: Mapping[int, Turn], budget: Budget, now: datetime | None = None
) -> list[AnyMessage]:
    """Build two messages per turn. A fixed clipping rule keeps the prompt's prefix cacheable."""
    messages: list[AnyMessage] = []
    limit = budget.history // 2 - MESSAGE_OVERHEAD
    zone, midnight = None, _midnight(now)
    for number, turn in turns.items():
        # After a dated line, one without a date would seem to be from the same day.
        zone = zone or _zone_for_dates(turn.said, midnight)
        answer = f"{turn.tool_details}\n{turn.answer}".strip() or "(No answer was given.)"
        marks = {"turn": number, "dropped": turn.dropped}
        said = user_text(turn.said, limit, zone)
        messages.append(HumanMessage(said, id=f"{number}-said", response_metadata=marks))
        messages.append(AIMessage(clip(answer, limit), id=f"{number}-answer", response_metadata=marks))
    return messages


def _midnight(now: datetime | None) -> datetime:
    return (now or datetime.now().astimezone()).replace(hour=0, minute=0, second=0, microsecond=0)


def _zone_for_dates(said: Sequence[Said], midnight: datetime) -> tzinfo | None:
    """Return the zone to date messages in, or None if all are from today, whose date the prompt has."""
    today = midnight.timestamp()
    return midnight.tzinfo if any(each.at < today for each in said) else None


def calls_message(step: Step) -> AIMessage:
    calls = [{"id": call.id, "name": call.tool, "args": call.arguments} for call in step.calls]
    return ModelReply(content=step.text, tool_calls=calls, echo=EchoedFields.from_stored(step.echoed))


def result_message(call: StoredCall) -> ToolMessage:
    assert call.result
    status = "error" if call.result.failed else "success"
    text = f"{CONDENSED_HEADING}\n{call.result.condensed}" if call.result.condensed else call.result.text
    return ToolMessage(text, tool_call_id=call.id, name=call.tool, status=status)


def scratchpad_messages(steps: Iterable[Step], added: Mapping[int, str] | None = None) -> list[AnyMessage]:
    """Build the steps, with what the asker added at the points where it arrived."""
    messages: list[AnyMessage] = []
    for number, step in enumerate(steps, start=1):
        if step.is_finished:
            messages += [calls_message(step), *map(result_message, step.calls)]
        if added and number in added:
            messages += [
                AIMessage(BEFORE_ADDED_MESSAGE, id=f"{number}-paused"),
                HumanMessage(f"{ADDED_HEADING}\n{added[number]}", id=f"{number}-added"),
            ]
    return messages


def split_messages(messages: list[AnyMessage]) -> tuple[list[list[AnyMessage]], AnyMessage, list[AnyMessage]]:
    """Split the messages into the history's turns, the current message, and the scratchpad."""
    current = next(position for position, message in enumerate(messages) if message.id == CURRENT_MESSAGE_ID)
    turns = [messages[start : start + 2] for start in range(0, current, 2)]
    return turns, messages[current], messages[current + 1 :]


def tokens_in(messages: Iterable[AnyMessage]) -> int:
    tokens = 0
    for message in messages:
        tokens += MESSAGE_OVERHEAD + count_tokens(str(message.content))
        if isinstance(message, AIMessage) and message.tool_calls:
            tokens += count_tokens(str(message.tool_calls))
        if isinstance(message, ModelReply):
            tokens += message.echo.tokens
    return tokens
