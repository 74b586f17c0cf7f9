"""Today's model tokens: one's own, and for admins everyone's."""

from dataclasses import dataclass

from bots.chat import Card
from bots.chat.markdown import as_text
from bots.features.usage.records import Usage, usage_today
from bots.turns.commands import Request
from memory.store import Store

MAX_LISTED = 100


@dataclass
class UsageCommands:
    store: Store
    allowance: int

    async def usage(self, request: Request) -> Card:
        today = await self.store.atransact(lambda tx: tx.read(usage_today()))
        limit = f"of your {self.allowance:,}" if self.allowance else "with no limit set"
        own = today.get(request.person.key, Usage())
        lines = [f"You have used {own.tokens:,} model tokens today (UTC), {limit}."]
        if request.is_admin:
            everyone = request.place.platform == "terminal"
            here = [each for each in today.values() if everyone or request.scope.workspace in each.workspaces]
            here.sort(key=lambda each: -each.tokens)
            lines.append(f"\n**Everyone**: {sum(each.tokens for each in here):,}")
            lines += [f"- {as_text(each.name) or '(erased)'}: {each.tokens:,}" for each in here[:MAX_LISTED]]
        return Card("\n".join(lines))
