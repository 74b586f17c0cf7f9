"""What people see while a turn runs: the answer so far, and its steps in words."""

from dataclasses import dataclass, field
from itertools import groupby

from bots.i18n import tr, tr_plural
from bots.models.reasoning import visible_so_far
from bots.models.streaming import Completion
from bots.sessions.journal import Attempt, StoredCall

MAX_LISTED = 12
DONE_MARK, FAILED_MARK, RUNNING_MARK = "✓", "✗", "→"


@dataclass
class Progress:
    """`Reply` polls this. The steps come from the journal, so they are still listed after a restart."""

    completion: Completion = field(default_factory=Completion)
    queued: bool = False
    details: dict[str, str] = field(default_factory=dict)  # Each tool may report its progress, as Markdown.

    def text(self) -> str:
        return visible_so_far("".join(self.completion.pieces))

    def draft(self, attempt: Attempt) -> str:
        """Return the text so far with the steps. They make way once the model writes again."""
        text = self.text()
        is_tool_running = any(call.started and not call.result for call in attempt.calls)
        steps = self.steps(attempt) if is_tool_running or not text else ""
        queue = f"_{tr('The model is busy, so you are in the queue…')}_" if self.queued else ""
        return "\n\n".join(filter(None, [text.strip(), steps, queue]))

    def steps(self, attempt: Attempt) -> str:
        lines = []
        for number, step in enumerate(attempt.steps, start=1):
            lines += [self._line(call) for call in step.calls if call.progress]
            if number in attempt.steering.values():
                lines.append(f"{DONE_MARK} {tr('Reading your new message')}")
        runs = [(line, len(list(repeats))) for line, repeats in groupby(lines)]
        listed = [with_count(line, count) for line, count in runs[-MAX_LISTED:]]
        if earlier := sum(count for _, count in runs[:-MAX_LISTED]):
            listed.insert(0, tr_plural("{count} earlier step", "{count} earlier steps", earlier))
        return "\n".join(listed)

    def _line(self, call: StoredCall) -> str:
        if call.result:
            return f"{FAILED_MARK if call.result.failed else DONE_MARK} {call.progress}"
        detail = self.details.get(call.tool)
        return f"{RUNNING_MARK} {call.progress}…" + (f" ({detail})" if detail else "")


def with_count(line: str, count: int) -> str:
    return f"{line} (×{count})" if count > 1 else line
