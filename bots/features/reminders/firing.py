"""Starts a turn for a reminder that is due, with the permissions that its owner has now."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from bots import clock
from bots.chat import Card, Message, Platform, PlatformRefused
from bots.chat.markdown import as_text
from bots.features.reminders.records import REMINDERS, Reminder
from bots.features.reminders.schedule import local_time
from bots.i18n import speaking, tr, translatable
from bots.jobs.queue import JobQueue
from bots.jobs.scheduler import Lease
from bots.rules import Rules
from bots.sessions import inbox, rate_limit
from bots.sessions.identity import belongs_to_another
from bots.sessions.removals import learn_former_ids
from memory.store import Store, Transaction

log = logging.getLogger(__name__)

POSTPONE_SECONDS = 20
WRONG_BOT_RETRY_SECONDS = 600
LAST_RUN_NOTE = "Its previous run was on {time}. If it reports on what is new, cover the time since then."
CANCELLED_NOTICE = translatable(
    "⏰ I have stopped this reminder, because its thread or channel is gone, or you have left it: {task}\n"
    "Ask me to set it again wherever you want it."
)


@dataclass
class ReminderFiring:
    store: Store
    jobs: JobQueue
    rules: Rules
    platforms: Mapping[str, Platform]
    per_minute: int  # The limit is for one person's reminders, and 0 means none.

    async def fire(self, lease: Lease) -> None:
        owner, reminder_id = lease.job.subject.split(" ")
        reminder = await self.store.atransact(lambda tx: tx.get(REMINDERS.of(owner), reminder_id))
        if reminder is None:
            return
        await self.store.atransact(learn_former_ids)
        message = await self._message_if_allowed(reminder)
        access = self.platforms[reminder.destination.platform].access
        if not await access.is_present(reminder.destination, reminder.made_by.author):
            await self._cancel_undeliverable(reminder, lease)
            return

        def fire(tx: Transaction) -> None:
            lease.verify(tx)
            if tx.get(REMINDERS.of(owner), reminder_id) != reminder:  # It was cancelled or fired meanwhile.
                return
            if reminder.next_at > clock.now():  # A runner fired it, and died before finishing the job.
                self.jobs.schedule(tx, lease.job, reminder.next_at)
                return
            # Tasks have a rate limit of their own, or they would use up that of their owner's messages.
            limit = self.per_minute
            if message and limit and not rate_limit.within_rate(tx, f"{owner} tasks", clock.now(), limit):
                self.jobs.schedule(tx, lease.job, clock.now() + POSTPONE_SECONDS)
                return
            last_run_at = reminder.last_run_at
            waiting = tx.read(inbox.INBOX.of(reminder.made_by.place.session)).values()
            if message and not any((e.task, e.message.id) == (reminder.task, message.id) for e in waiting):
                entry = inbox.Entry(
                    message, True, reminder.task, is_recurring=reminder.repeats, is_digest=reminder.is_digest
                )
                if last_run_at:  # Without this, Monday's digest would cover one day and miss Friday.
                    entry.instruction = LAST_RUN_NOTE.format(time=local_time(last_run_at, reminder.timezone))
                inbox.start_follow_up(tx, self.jobs, entry)
                last_run_at = clock.now()
            # The next time counts from now, so that all the times missed in an outage fire only once.
            if at := reminder.time_after(clock.now()):
                replace(reminder, next_at=at, last_run_at=last_run_at).save(tx, self.jobs)
            else:
                reminder.cancel(tx, self.jobs)

        await self.store.atransact(fire)

    async def _cancel_undeliverable(self, reminder: Reminder, lease: Lease) -> None:
        """Cancels a reminder whose place is gone or whose owner has left it, and sends them its text."""
        place, owner = reminder.destination, reminder.made_by.author
        platform = self.platforms[place.platform]
        if await self.store.atransact(lambda tx: belongs_to_another(tx, place.platform, platform.own_id)):
            # The token is another bot's, so the place may still exist for the right one.
            later = clock.now() + WRONG_BOT_RETRY_SECONDS
            await self.store.atransact(lambda tx: self.jobs.schedule(tx, lease.job, later))
            return
        with suppress(PlatformRefused), speaking(self.rules.private_language(place, owner)):
            await platform.writer.send_dm(owner, Card(tr(CANCELLED_NOTICE, task=as_text(reminder.task))))
        await self.store.atransact(lambda tx: reminder.cancel(tx, self.jobs))
        log.info("stopped a reminder of %s, whose place is gone or who has left it", owner.key)

    async def _message_if_allowed(self, reminder: Reminder) -> Message | None:
        message = reminder.made_by
        access = self.platforms[message.place.platform].access
        try:
            place, person = await access.look_up(reminder.destination, message.author)
        except PlatformRefused as refusal:
            log.warning("skipped a reminder of %s: %s", message.author.key, refusal)
            return None
        if not (self.rules.admits(person, place) and self.rules.may_call("schedule", person, place)):
            log.warning(
                "skipped a reminder of %s, who may no longer use the bot or schedule there", person.key
            )
            return None
        # A top-level post is not a reply, so it gets no message id.
        return replace(message, id="" if reminder.top_level else message.id, place=place, author=person)
