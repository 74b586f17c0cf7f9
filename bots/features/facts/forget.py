"""The `forget` tool removes one of the speaker's facts. It ignores those that may not be used here."""

from langchain.tools import BaseTool, ToolRuntime, tool
from pydantic import BaseModel

from bots.features.facts.remember import MAX_LISTED, METADATA, format_facts, is_repeated_call
from bots.i18n import translatable
from bots.tools.context import ToolContext
from memory.facts.facts import Facts
from memory.facts.wording import closest, matching_facts
from memory.store import Transaction

FORGOTTEN = "Forgotten."


class ForgetArguments(BaseModel):
    fact: str


def forget_tool(facts: Facts) -> BaseTool:
    def remove(tx: Transaction, runtime: ToolRuntime[ToolContext], text: str) -> str:
        if is_repeated_call(tx, runtime, text):
            return "This call has already run."
        context, scope = runtime.context, runtime.context.scope
        # Extraction must skip their messages so far, or it would learn the fact again from them.
        until = max((message.sent_at for message in context.messages), default=0)
        facts.leave_unmined(tx, scope.person, context.place.session, 0, until)
        own = [fact for fact in facts.usable(tx, scope) if fact.owner == scope.person and not fact.pinned]
        found = matching_facts(own, text)
        in_use = [fact for fact in found or closest(own, text, MAX_LISTED) if not fact.paused]
        # The same words, said in two places, are one fact to the person.
        if len({fact.text for fact in found}) == 1:
            facts.forget(tx, [fact.id for fact in found])
            return f"{FORGOTTEN}{format_facts(in_use[:1])}"
        result = f"Nothing was forgotten: {'several facts match' if found else 'nothing matched'}."
        return f"{result} If they meant one of these, quote it:{format_facts(in_use)}" if in_use else result

    @tool(args_schema=ForgetArguments)
    async def forget(fact: str, runtime: ToolRuntime[ToolContext]) -> str:
        """Forget one of the speaker's facts when asked. Quote it, or key words."""
        return await facts.store.atransact(lambda tx: remove(tx, runtime, fact))

    forget.metadata = METADATA | {
        "progress": translatable("Forgetting a fact"),
        "confirmation": lambda result: (
            translatable("Fact forgotten.") if result.startswith(FORGOTTEN) else ""
        ),
    }
    return forget
