"""One answer as it streams in, from any API, and the reply that it becomes."""

import asyncio
import json
import secrets
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from bots.chat.cleaning import clean
from bots.models.reasoning import without_reasoning
from bots.models.reply import EchoedFields, FinishReason, ModelReply, Usage
from bots.models.tool_names import valid_name

MAX_TOOL_CALLS = 20  # A step's tool calls beyond this many are dropped.
ARGUMENTS_PARSER = TypeAdapter(dict[str, Any])
MALFORMED_CALL_ERROR = "Your tool call was malformed, and was not run. Call the tool again."
BAD_ARGUMENTS_ERROR = "The arguments were cut off or not a JSON object. Call the tool again."


@dataclass
class StreamedCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    problem: str = ""  # If this is set, the call is not run, and the model is given this error.
    extra_content: Any = None  # Gemini's OpenAI-compatible endpoint puts its signature here.


@dataclass
class Completion:
    pieces: list[str] = field(default_factory=list)
    calls: dict[object, StreamedCall] = field(default_factory=dict)
    private: dict[str, Any] = field(default_factory=dict)  # The model wants these back with its tool calls.
    is_cut_off: bool = False
    is_filtered: bool = False
    usage: Usage = field(default_factory=Usage)

    def restart(self) -> None:
        vars(self).update(vars(Completion()))

    def add_call(self, index: object, call_id: str | None, name: str | None, arguments: Any) -> StreamedCall:
        earlier = self.calls.get(index)
        if earlier and earlier.name and name and call_id not in (None, "", earlier.id):
            # Some servers give every call the same index, or none.
            self.calls = {object() if key == index else key: call for key, call in self.calls.items()}
        call = self.calls.setdefault(index, StreamedCall())
        call.id, call.name = call.id or call_id or "", call.name or name or ""
        call.arguments += (
            arguments if isinstance(arguments, str) else json.dumps(arguments) if arguments else ""
        )
        return call

    def add_unreadable_call(self, problem: str = MALFORMED_CALL_ERROR) -> None:
        """Adds a placeholder for a call that could not be parsed, so that the model is shown the error."""
        self.calls[object()] = StreamedCall(name="unreadable_call", problem=problem)

    def reply(self, made_by: str, credentials: list[str]) -> ModelReply:
        """Marks a call with broken arguments as malformed, whereas LangChain would guess at a repair."""
        calls: dict[str, dict[str, Any]] = {}
        malformed = {}
        private = dict(self.private) if self.calls else {}
        for call in list(self.calls.values())[:MAX_TOOL_CALLS]:
            call_id = call.id if call.id and call.id not in calls else secrets.token_hex(5)[:9]
            arguments = None if self.is_cut_off else _parse_arguments(call.arguments)
            if call.problem or arguments is None:
                malformed[call_id] = call.problem or BAD_ARGUMENTS_ERROR
            # An invented name goes back to the server with the error, and must be one that it accepts.
            calls[call_id] = {"id": call_id, "name": valid_name(call.name) or "_", "args": arguments or {}}
            if call.extra_content:
                private.setdefault("extra_content", {})[call_id] = call.extra_content
        finish_reason: FinishReason = "length" if self.is_cut_off else "tool_calls" if calls else "stop"
        echo = EchoedFields(made_by, json.loads(clean(json.dumps(private, ensure_ascii=False), credentials)))
        return ModelReply(
            content=clean(without_reasoning("".join(self.pieces)), credentials),
            tool_calls=list(calls.values()),
            finish_reason=finish_reason,
            malformed=malformed,
            echo=echo,
            usage=self.usage,
        )


def _parse_arguments(arguments: str) -> dict[str, Any] | None:
    try:
        return ARGUMENTS_PARSER.validate_json(arguments.strip() or "{}")
    except ValueError:
        return None


class Watchdog:
    """Times a call out once the model has written nothing for a while. Keep-alive lines do not count."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.timeout = asyncio.timeout(seconds)

    def feed(self) -> None:
        deadline = asyncio.get_running_loop().time() + self._seconds
        if deadline - (self.timeout.when() or 0) > self._seconds / 100:  # A new timer for each chunk is slow.
            self.timeout.reschedule(deadline)
