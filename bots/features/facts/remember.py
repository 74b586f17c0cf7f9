"""The `remember` tool. A fact's owner and audience come from the turn, never from the arguments."""

import re
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from langchain.tools import BaseTool, ToolRuntime, tool

from bots import clock
from bots.i18n import translatable
from bots.tools.context import ToolArguments, ToolContext
from memory.facts.audience import Fact
from memory.facts.facts import REFUSAL_TEXTS, Facts, FactSource
from memory.facts.wording import closest, matching_facts
from memory.store import Bucket, Transaction

DESCRIPTION = (
    "Keep a lasting fact that the speaker told you: one short sentence, in their language. "
    "To correct one, quote it in `replaces`."
)
NOT_KEPT = "Not kept."
MAX_LISTED = 5
RECEIPTS = Bucket("fact-calls", bool)  # A key names a turn and one of its calls.
RECEIPT_SECONDS = 7 * clock.DAY
# These words ask for another way of working in a channel. Kept as a fact, they would change nothing.
CHANNEL_RULE = re.compile(
    r"^(?:(?:in|for) (?:this channel|the channel|#\S+),? )?"
    r"(?:(?:please|always|never|only|do not|don't|you|the bot|the assistant|should|must|will) )*"
    r"(?:answer|reply|respond|speak|search|hand|escalate)\b",
    re.IGNORECASE,
)
ABOUT_A_CHANNEL = re.compile(r"\b(?:this channel|the channel|mention(?:ed|s)?)\b|#\w", re.IGNORECASE)
# No pattern can tell such a rule from a fact in every language, so at these words the model is asked to.
CHANNEL_WORD = re.compile(r"\b(?:channel|[ck]anal|salon)\b|频道|頻道|チャンネル", re.IGNORECASE)
HOW_TO_SET = "An admin changes it by asking in that channel, where you have `configure_channel`."
NOT_A_FACT = f"That is a channel's setting, and a fact would change nothing. {HOW_TO_SET}"
MAY_BE_A_SETTING = (
    f"If it says how you must work in a channel, it changes nothing: `forget` it, and say so. {HOW_TO_SET}"
)


class RememberArguments(ToolArguments):
    fact: str
    replaces: str = ""


METADATA: dict[str, Any] = {
    "safe_to_repeat": True,
    "read_only": False,
    "depends_on": ("place", "person"),
    "needs_approval": lambda arguments, context: context.may_be_steered(
        arguments.get("fact"), ("remember", "forget")
    ),
    "offered": lambda context: not context.is_automatic,
    "asker_approves": True,  # An admin cannot consent on the speaker's behalf.
}


def is_repeated_call(tx: Transaction, runtime: ToolRuntime[ToolContext], *arguments: str) -> bool:
    """Records the call, and returns whether it ran before. A rerun could remove a second, similar fact."""
    context = runtime.context
    turn = " ".join([context.place.session, *(message.id for message in context.messages)])
    # Some models give every call the same id.
    key = f"{turn} {runtime.tool_call_id} {zlib.crc32(ascii(arguments).encode())}"
    seen = tx.get(RECEIPTS, key)
    tx.put(RECEIPTS, key, True, expires=clock.now() + RECEIPT_SECONDS)
    return bool(seen)


def format_facts(facts: Sequence[Fact]) -> str:
    return "".join(f"\n- {fact.text}" for fact in facts[:MAX_LISTED])


def remember_tool(facts: Facts, guard: Callable[[Transaction, ToolContext], None]) -> BaseTool:
    """`guard` raises if the turn has been cleared or erased."""

    def keep(tx: Transaction, runtime: ToolRuntime[ToolContext], text: str, replaces: str) -> str:
        context = runtime.context
        guard(tx, context)
        if CHANNEL_RULE.match(text.strip()) and ABOUT_A_CHANNEL.search(text):
            return f"{NOT_KEPT} {NOT_A_FACT}"
        corrects = replaces.strip() and not is_repeated_call(tx, runtime, text, replaces)
        earlier = facts.correctable(tx, context.scope) if corrects else []
        old = matching_facts(earlier, replaces)
        times = {message.id: message.sent_at for message in context.messages}
        source = FactSource(context.scope, context.person.name, context.place.session, times)
        outcome = facts.add(tx, text, source, replaces=[old[0].id] if len(old) == 1 else [])
        if outcome.fact is None:
            return f"{NOT_KEPT} {REFUSAL_TEXTS[outcome.status]}"
        result = "Kept." if outcome.status == "kept" else "Already known."
        if CHANNEL_WORD.search(text):
            result += f" {MAY_BE_A_SETTING}"
        if outcome.replaced:
            return f"{result} It replaces:{format_facts(outcome.replaced)}"
        if others := [fact for fact in old or closest(earlier, replaces, MAX_LISTED) if fact != outcome.fact]:
            return f"{result} Nothing was replaced. To replace one of these, quote it:{format_facts(others)}"
        return result

    @tool(args_schema=RememberArguments, description=DESCRIPTION)
    async def remember(fact: str, runtime: ToolRuntime[ToolContext], replaces: str = "") -> str:
        return await facts.store.atransact(lambda tx: keep(tx, runtime, fact, replaces))

    remember.metadata = METADATA | {
        "progress": translatable("Keeping a fact"),
        "confirmation": lambda result: "" if result.startswith(NOT_KEPT) else translatable("Fact kept."),
    }
    return remember
