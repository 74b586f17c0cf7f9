"""What each person uses of the model, and their daily allowance."""

from bots.features.usage.commands import UsageCommands
from bots.features.usage.records import USAGE, anonymise, charge, payer, tokens_today
from bots.sessions.inbox import Entry
from bots.sessions.records import RecordKind, in_transaction
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature
from memory.store import Transaction

NO_ALLOWANCE = "You have used your allowance of {tokens:,} model tokens for today. It renews at midnight UTC."
NO_ALERT_ALLOWANCE = (
    "This channel's alerts have used their {tokens:,} model tokens for today, until midnight UTC."
)


def feature(core: Core) -> Feature:
    allowance = core.settings.bot_daily_tokens

    def refuse(tx: Transaction, entry: Entry) -> str | None:
        author, place = entry.message.author, entry.message.place
        own = core.rules.channel(place).alert_tokens if author.standing == "bot" else None
        limit = allowance if own is None else own
        if not limit or tokens_today(tx, payer(author, place).key) < limit:
            return None
        return (NO_ALERT_ALLOWANCE if author.standing == "bot" else NO_ALLOWANCE).format(tokens=limit)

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
        refuse=refuse,
        on_tokens=lambda tx, turn, tokens: charge(
            tx, payer(turn.person, turn.place), turn.scope.workspace, tokens
        ),
    )
