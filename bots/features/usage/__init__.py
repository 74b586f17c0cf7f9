"""What each person uses of the model, and their daily allowance."""

from bots.features.usage.commands import UsageCommands
from bots.features.usage.records import USAGE, anonymise, charge, tokens_today
from bots.sessions.inbox import Entry
from bots.sessions.records import RecordKind, in_transaction
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature
from memory.store import Transaction

NO_ALLOWANCE = "You have used your allowance of {tokens:,} model tokens for today. It renews at midnight UTC."


def feature(core: Core) -> Feature:
    allowance = core.settings.bot_daily_tokens

    def refuse(tx: Transaction, entry: Entry) -> str | None:
        is_spent = tokens_today(tx, entry.message.author.key) >= allowance
        return NO_ALLOWANCE.format(tokens=allowance) if is_spent else None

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
        commands=[Command("usage", UsageCommands(core.store, allowance).usage, "Model tokens used today")],
        refuse=refuse if allowance else None,
        on_tokens=lambda tx, turn, tokens: charge(tx, turn.person, turn.scope.workspace, tokens),
    )
