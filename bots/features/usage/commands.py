"""The `usage` command shows a person their model tokens for today, and shows operators everyone's."""

from bots.chat import Card
from bots.chat.markdown import as_text
from bots.features.usage.allowance import DailyAllowance
from bots.features.usage.records import DailyUsage, usage_today
from bots.i18n import tr, tr_plural
from bots.i18n.formats import format_number
from bots.turns.commands import Request
from memory.store import Store

MAX_LISTED = 100


async def show_usage(store: Store, allowance: DailyAllowance, request: Request) -> Card:
    today = await store.atransact(lambda tx: tx.read(usage_today()))
    limit = allowance.limit_for(request.person, request.place)
    own = today.get(request.person.key, DailyUsage()).tokens
    lines = [_own_use(own, limit)]
    workspace, everywhere = request.scope.workspace, request.place.platform == "terminal"
    if request.is_operator and not workspace:
        lines.append(tr("Run this in a server to see everyone's use there."))
    elif request.is_operator:
        used = [
            (each.tokens if everywhere else each.tokens_in(workspace), _payer_name(key, each))
            for key, each in today.items()
        ]
        here = sorted((each for each in used if each[0]), reverse=True)
        lines += ["", tr("**Everyone**: {tokens}", tokens=format_number(sum(tokens for tokens, _ in here)))]
        lines += [f"- {name}: {format_number(tokens)}" for tokens, name in here[:MAX_LISTED]]
    return Card("\n".join(lines))


def _payer_name(key: str, usage: DailyUsage) -> str:
    if key.startswith("alerts:"):
        return tr("alerts in {channel}", channel=as_text(key.rpartition(":")[2]))
    return as_text(usage.name) or tr("(erased)")


def _own_use(tokens: int, limit: int) -> str:
    if not limit:
        return tr_plural(
            "You have used {count} model token today (UTC), with no limit set.",
            "You have used {count} model tokens today (UTC), with no limit set.",
            tokens,
        )
    return tr_plural(
        "You have used {count} model token today (UTC), of your {limit}.",
        "You have used {count} model tokens today (UTC), of your {limit}.",
        tokens,
        limit=format_number(limit),
    )
