"""Everything that the middleware shares during one turn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.tools import BaseTool

from bots.features.usage import records as usage
from bots.models.reasoning import visible_so_far
from bots.models.streaming import Completion
from bots.rules import ChannelRules
from bots.sessions.journal import Attempt, Call, Claim
from bots.tools.context import ToolContext, ToolOutput
from memory.store import Transaction


@dataclass
class Progress:
    """What the person sees while they wait. The reply asks for it at its own pace."""

    completion: Completion = field(default_factory=Completion)
    queued: bool = False
    tools: list[str] = field(default_factory=list)

    def text(self) -> str:
        return visible_so_far("".join(self.completion.pieces))

    def status(self) -> str:
        if self.queued:
            return "_The model is busy, so you are in the queue…_"
        return (
            f"Running {', '.join(f'`{name}`' for name in dict.fromkeys(self.tools))}…" if self.tools else ""
        )


@dataclass(kw_only=True)
class TurnContext(ToolContext):
    claim: Claim
    channel: ChannelRules
    progress: Progress
    summary: str = ""
    # These travel with the current message and are never stored.
    background: str = ""
    images: list[str] = field(default_factory=list)

    tools: dict[str, BaseTool] = field(default_factory=dict)
    schemas: list[dict[str, Any]] = field(default_factory=list)  # of the tools, as the model gets them
    room: int = 0  # tokens that a prompt may take; a server's overflow error lowers it
    sent: int = 0  # the size of the last prompt
    tokens_used: int = 0  # not yet charged to the person
    notes: list[str] = field(default_factory=list)  # for the end of the reply

    async def record(self, change: Callable[[Attempt], object]) -> None:
        """Write to the journal, and charge the person for the model calls since the last write."""
        tokens, self.tokens_used = self.tokens_used, 0

        def write(tx: Transaction, attempt: Attempt) -> None:
            change(attempt)
            if tokens:
                usage.charge(tx, self.person, self.scope.workspace, tokens)

        await self.claim.update(write)

    async def record_call(self, call: Call) -> None:
        await self.record(lambda attempt: attempt.steps[-1].update(call))

    def recall_outputs(self) -> None:
        """Bring what tools may know of earlier steps up to date with the journal."""
        vouching = {name for name, tool in self.tools.items() if (tool.metadata or {}).get("vouches_urls")}
        self.outputs = [
            ToolOutput(call.tool, call.arguments, call.result.text, call.result.failed, call.tool in vouching)
            for step in self.claim.attempt.steps
            if step.is_finished
            for call in step.calls
            if call.result
        ]
