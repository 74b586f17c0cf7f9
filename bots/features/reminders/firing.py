"""Turns a reminder that is due into a turn, with its owner's rights as they stand now."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from bots.chat import Message, Platform, PlatformRefused
from bots.features.reminders.records import REMINDERS, next_time
from bots.jobs.queue import JobQueue
from bots.jobs.scheduler import Lease
from bots.rules import Rules
from bots.sessions import inbox, rate_limit
from memory.store import Store, Transaction

log = logging.getLogger(__name__)

PUT_OFF_SECONDS = 20


@dataclass
class ReminderFiring:
    store: Store
    jobs: JobQueue
    rules: Rules
    platforms: Mapping[str, Platform]
    per_minute: int  # of one person's; 0 for no limit

    async def fire(self, lease: Lease) -> None:
        owner, reminder_id = lease.job.subject.split(" ")
        reminder = await self.store.atransact(lambda tx: tx.get(REMINDERS.of(owner), reminder_id))
        if reminder is None:
            return
        message = await self._as_it_stands(reminder.made_by)

        def fire(tx: Transaction) -> None:
            lease.verify(tx)
            if tx.get(REMINDERS.of(owner), reminder_id) != reminder:  # cancelled or fired meanwhile
                return
            if reminder.next_at > time.time():  # a runner died between firing it and letting go
                self.jobs.schedule(tx, lease.job, reminder.next_at)
                return
            # Counted apart from the owner's messages, which their tasks would otherwise crowd out.
            if (
                message
                and self.per_minute
                and not rate_limit.within_rate(tx, f"{owner} tasks", time.time(), self.per_minute)
            ):
                self.jobs.schedule(tx, lease.job, time.time() + PUT_OFF_SECONDS)
                return
            waiting = tx.read(inbox.INBOX.of(reminder.made_by.place.session)).values()
            if message and not any((e.task, e.message.id) == (reminder.task, message.id) for e in waiting):
                inbox.ask(tx, self.jobs, inbox.Entry(message, True, reminder.task))
            # From now, so that the times missed in an outage fire once between them.
            if reminder.cron and (at := next_time(reminder.cron, reminder.timezone, time.time())):
                replace(reminder, next_at=at).save(tx, self.jobs)
            else:
                reminder.cancel(tx, self.jobs)

        await self.store.atransact(fire)

    async def _as_it_stands(self, message: Message) -> Message | None:
        try:
            place, person = await self.platforms[message.place.platform].look_up(
                message.place, message.author
            )
        except PlatformRefused as refusal:
            log.warning("skipped a reminder of %s: %s", message.author.key, refusal)
            return None
        if not (self.rules.admits(person, place) and self.rules.may_call("schedule", person, place)):
            log.warning(
                "skipped a reminder of %s, who may no longer use the bot or schedule there", person.key
            )
            return None
        return replace(message, place=place, author=person)
