"""What each person uses of the model, and their daily allowance."""

from functools import partial

from bots.features.usage.allowance import AllowanceMiddleware, DailyAllowance, UpkeepAllowance
from bots.features.usage.commands import show_usage
from bots.features.usage.records import USAGE, anonymise, charge, payer, tokens_today
from bots.i18n import translatable
from bots.sessions.records import RecordKind, in_transaction
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature, Role


def feature(core: Core) -> Feature:
    allowance = DailyAllowance(core.settings, core.rules)
    upkeep = UpkeepAllowance(allowance, core.store)

    def start(role: Role) -> None:
        core.models.before_upkeep.append(upkeep.check)
        core.models.usage_listeners.append(upkeep.count)

    return Feature(
        records=[
            RecordKind(
                buckets=(USAGE,),
                holds="each person's tokens today",
                lasts="until midnight UTC",
                export=in_transaction(
                    core.store, lambda tx, person: {"tokens_today": tokens_today(tx, person)}
                ),
                erase=in_transaction(core.store, anonymise),
            )
        ],
        commands=[
            Command(
                "usage", partial(show_usage, core.store, allowance), translatable("Model tokens used today")
            )
        ],
        refuse=lambda tx, entry: allowance.refusal(tx, entry.message.author, entry.message.place),
        middleware=[AllowanceMiddleware(allowance, core.store)],
        start=start,
        on_tokens=lambda tx, turn, tokens: charge(
            tx, payer(turn.person, turn.place), turn.scope.workspace, tokens
        ),
    )
