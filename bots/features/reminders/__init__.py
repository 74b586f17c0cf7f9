"""Reminders and recurring tasks."""

from dataclasses import replace
from functools import partial

from bots.agent.context import check_still_running
from bots.features.reminders.commands import reminders_command
from bots.features.reminders.firing import ReminderFiring
from bots.features.reminders.records import REMINDERS
from bots.features.reminders.tools import CALL_RECEIPTS, schedule_tools
from bots.i18n import translatable
from bots.sessions.records import RecordKind, Relocation, bookkeeping, in_transaction
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature
from memory.store import Transaction


def feature(core: Core) -> Feature:
    store, jobs = core.store, core.jobs

    def erase(tx: Transaction, person: str) -> int:
        reminders = tx.read(REMINDERS.of(person)).values()
        for reminder in reminders:
            reminder.cancel(tx, jobs)
        return len(reminders)

    def move(where: Relocation, owner: str, key: str, tx: Transaction) -> None:
        reminder = tx.get(REMINDERS.of(owner), key)
        if reminder and (place := where(reminder.made_by.place)) != reminder.made_by.place:
            reminder.cancel(tx, jobs)
            if place:
                replace(reminder, made_by=replace(reminder.made_by, place=place)).save(tx, jobs)

    def relocate(where: Relocation) -> None:
        for owner, key, _ in list(REMINDERS.scan(store)):
            store.transact(partial(move, where, owner, key))

    firing = ReminderFiring(store, jobs, core.rules, core.platforms, core.settings.bot_rate_limit)
    return Feature(
        records=[
            RecordKind(
                buckets=(REMINDERS,),
                holds="reminders and recurring tasks",
                lasts="until it has fired or is cancelled",
                export=in_transaction(store, _export),
                erase=in_transaction(store, erase),
                relocate=relocate,
            ),
            bookkeeping(CALL_RECEIPTS, holds="which calls of `schedule` have run", lasts="a week"),
        ],
        commands=[
            Command(
                "reminders",
                partial(reminders_command, core),
                translatable("Your reminders and recurring tasks; you can add: cancel ID"),
                "action",
                ("cancel",),
                who="anyone",
                on_home=True,
            )
        ],
        jobs={"reminder": firing.fire},
        tools=schedule_tools(store, jobs, check_still_running),
    )


def _export(tx: Transaction, person: str) -> dict[str, object]:
    return {
        "reminders": [
            {
                "id": each.id,
                "task": each.task,
                "when": each.when_in_english(),
                "session": each.made_by.place.session,
            }
            for each in tx.read(REMINDERS.of(person)).values()
        ]
    }
