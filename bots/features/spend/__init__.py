"""What the model costs in money, and the monthly budget."""

import asyncio
from dataclasses import asdict

from bots.features.spend import records
from bots.features.spend.meter import Meter
from bots.sessions.records import RecordKind
from bots.turns.feature import Core, Feature, Role


def feature(core: Core, meter: Meter) -> Feature:
    budget = meter.budget

    async def export(person: str) -> dict[str, object]:
        await meter.pending.flush()
        rows = await asyncio.to_thread(list, records.spend_since(core.store))
        return {
            "spend": [
                {"day": day, "channel": account.channel, "model": account.model, **asdict(spent)}
                for day, account, spent in rows
                if account.person == person
            ]
        }

    async def erase(person: str) -> None:
        await meter.pending.flush()
        await asyncio.to_thread(records.anonymise, core.store, person)

    def start(role: Role) -> None:
        core.models.usage_listeners.append(meter.count)
        if budget:
            core.models.permit = budget.permit

    return Feature(
        records=[
            RecordKind(
                buckets=(records.SPEND, records.MONTH_TOTALS, records.SENT_WARNINGS, records.RATES),
                holds="cost and tokens by day, person, channel and model",
                lasts=f"{records.KEPT_DAYS} days",
                export=export,
                erase=erase,
            )
        ],
        refuse=budget.refuse if budget else None,
        start=start,
        close=meter.pending.flush,
    )
