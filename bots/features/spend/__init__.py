"""What the model costs in money, and the monthly budget."""

import asyncio
from dataclasses import asdict

from bots.features.spend import records
from bots.features.spend.meter import Meter
from bots.findings import Finding
from bots.models.reply import Usage
from bots.sessions.records import RecordKind
from bots.turns.feature import Core, Feature

NO_PRICE = "The price of {model} is not known, so its calls count as free. Give it in BOT_MODEL_PRICES."


def feature(core: Core, meter: Meter) -> Feature:
    settings = core.settings

    async def export(person: str) -> dict[str, object]:
        await meter.pending.flush()
        rows = await asyncio.to_thread(list, records.since(core.store))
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

    async def check() -> list[Finding]:
        models = sorted({settings.bot_model, settings.bot_fallback_model, *core.rules.named_models()} - {""})
        unknown = [model for model in models if meter.prices.cost(Usage(model)) is None]
        return [Finding("FAIL", "Budget", NO_PRICE.format(model=model)) for model in unknown]

    return Feature(
        records=[
            RecordKind(
                buckets=(records.SPEND, records.MONTHS, records.WARNED),
                holds="cost and tokens by day, person, channel and model",
                lasts=f"{records.KEPT_DAYS} days",
                export=export,
                erase=erase,
            )
        ],
        jobs={"budget-warning": meter.warn_admins},
        refuse=meter.refuse if settings.bot_monthly_budget else None,
        start=lambda listens, works: core.models.usage_listeners.append(meter.count),
        close=meter.pending.flush,
        check=check if settings.bot_monthly_budget else None,
    )
