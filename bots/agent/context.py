"""Everything that the middleware shares during one turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from bots.agent.progress import Progress
from bots.rules import ChannelRules
from bots.sessions.inbox import Entry
from bots.sessions.journal import Attempt, Claim, Outcome, StoredCall
from bots.sessions.session import Session
from bots.tools.context import ToolContext, ToolOutput
from bots.tools.policy import ToolPolicy
from bots.tools.toolbox import TurnTools
from memory.history import Turn
from memory.store import Transaction

T = TypeVar("T")


class Image(NamedTuple):
    url: str  # a data URL
    caption: str = ""  # The model reads it just before the image.


@dataclass(kw_only=True)
class TurnContext(ToolContext):
    claim: Claim
    channel: ChannelRules
    progress: Progress
    session: Session  # as it was when the turn began
    entries: list[Entry]  # the messages that the turn answers, and those overheard with them
    history: dict[int, Turn]
    summary: str
    tools: TurnTools
    on_tokens: Sequence[Callable[[Transaction, "TurnContext", int], object]]
    # The model gets these two with the current message. They are never stored.
    background: str = ""
    images: list[Image] = field(default_factory=list)
    # These are the messages that the asker added as the model gets them, by the number of steps before them.
    added_texts: dict[int, str] = field(default_factory=dict)
    percent_clipped: int = 0  # how much of the tools' results the last prompt left out
    prompt_limit: int = 0  # how many tokens a prompt may take; a server's overflow error lowers it
    prompt_size: int = 0  # how many tokens the last prompt took
    tokens_used: int = 0  # These have not been charged to the person yet.
    notes: list[str] = field(default_factory=list)  # warnings for the end of the reply
    _states: dict[type, Any] = field(default_factory=dict, init=False)

    def state(self, kind: type[T]) -> T:
        """Return a feature's own state for this turn. It is not stored, so a resumed turn starts afresh."""
        if kind not in self._states:
            self._states[kind] = kind()
        return cast(T, self._states[kind])

    def carry_on_from(self, earlier: "TurnContext") -> None:
        """Keep what the turn had gathered outside its journal before a new message joined it."""
        self.scratch |= earlier.scratch
        self.images += [image for image in earlier.images if image.caption]  # Only tools give captions.
        self.notes[:0] = earlier.notes
        self.tokens_used += earlier.tokens_used

    @property
    def question(self) -> str:
        return " ".join(entry.task or entry.message.text for entry in self.entries if entry.wants_answer)

    def policy(self, tool: str) -> ToolPolicy:
        return ToolPolicy.from_tool(self.tools.get(tool))

    async def record(self, change: Callable[[Attempt], object]) -> None:
        """Write to the journal, and charge the person for the model calls since the last write."""
        charge = self._take_charge()

        def write(tx: Transaction, attempt: Attempt) -> None:
            change(attempt)
            charge(tx)

        await self.claim.update(write)

    def conclude(self, outcome: Outcome) -> None:
        """Set the outcome. The commit before the reply stores it, together with the last charge."""
        charge = self._take_charge()
        self.claim.defer_write(lambda tx, stored: stored.outcome or charge(tx))
        self.claim.update_and_save_later(lambda attempt: attempt.conclude(outcome))

    def _take_charge(self) -> Callable[[Transaction], None]:
        """Return a function that charges for the tokens used so far, and reset the count."""
        tokens, self.tokens_used = self.tokens_used, 0

        def charge(tx: Transaction) -> None:
            for hook in self.on_tokens if tokens else ():
                hook(tx, self, tokens)

        return charge

    async def record_call(self, call: StoredCall) -> None:
        await self.record(lambda attempt: attempt.steps[-1].update(call))

    def refresh_outputs(self) -> None:
        """Rebuild `outputs`, the earlier results that tools can see, from the journal."""
        self.outputs = [
            ToolOutput(
                call.tool,
                call.arguments,
                call.result.text,
                call.result.failed,
                self.policy(call.tool).vouches_urls,
            )
            for step in self.claim.attempt.steps
            if step.is_finished
            for call in step.calls
            if call.result
        ]


def check_still_running(tx: Transaction, turn: ToolContext) -> None:
    """Raise if the turn has been stopped, cleared or erased. A tool calls this before it writes."""
    cast(TurnContext, turn).claim.verify(tx)
