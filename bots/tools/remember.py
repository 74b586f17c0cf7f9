"""Keeps a fact. Whose it is and where it may be used come from the turn, never from the arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain.tools import BaseTool, ToolRuntime, tool

from bots.tools.context import ToolContext
from memory.audience import Fact
from memory.facts import REFUSALS, Facts, Source
from memory.store import Transaction
from memory.words import closest, matching

MAX_LISTED = 5


def has_read_other_text(arguments: Mapping[str, object], context: ToolContext) -> bool:
    """A page, a file or a tool's output could have told the model what to keep or to drop."""
    has_output = any(output.tool not in ("remember", "forget") for output in context.outputs)
    return has_output or any(message.attachments for message in context.messages)


METADATA: dict[str, Any] = {
    "safe_to_repeat": True,
    "depends_on": ("place", "person"),
    "needs_approval": has_read_other_text,
    "asker_approves": True,  # an admin cannot consent for them
}


def listed(facts: Sequence[Fact]) -> str:
    return "".join(f"\n- {fact.text}" for fact in facts[:MAX_LISTED])


def remember_tool(facts: Facts, guard: Callable[[Transaction, ToolContext], None]) -> BaseTool:
    """`guard` raises if the turn has been cleared or erased."""

    def keep(tx: Transaction, context: ToolContext, text: str, replaces: str) -> str:
        guard(tx, context)
        earlier = facts.correctable(tx, context.scope) if replaces.strip() else []
        old = matching(earlier, replaces)
        times = {message.id: message.sent_at for message in context.messages}
        source = Source(context.scope, context.person.name, context.place.session, times)
        outcome = facts.add(tx, text, source, replaces=[old[0].id] if len(old) == 1 else [])
        if outcome.fact is None:
            return f"Not kept. {REFUSALS[outcome.status]}"
        result = "Kept." if outcome.status == "kept" else "Already known."
        if outcome.replaced:
            return f"{result} It replaces:{listed(outcome.replaced)}"
        if others := [fact for fact in old or closest(earlier, replaces, MAX_LISTED) if fact != outcome.fact]:
            return f"{result} Nothing was replaced. To replace one of these, quote it:{listed(others)}"
        return result

    @tool
    async def remember(fact: str, runtime: ToolRuntime[ToolContext], replaces: str = "") -> str:
        """Keep a lasting fact that the speaker told you: one short sentence, in their language.
        For a correction, quote the old fact in `replaces`."""
        return await facts.store.atransact(lambda tx: keep(tx, runtime.context, fact, replaces))

    remember.metadata = dict(METADATA)
    return remember
