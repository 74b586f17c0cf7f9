"""Reminders and recurring tasks, and when each is next due."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bots.chat import Message, Person, Place
from bots.features.reminders.schedule import (
    Interval,
    cron_in_words,
    local_time,
    next_time,
    time_for_chat,
    zone_of,
)
from bots.i18n import speaking, tr
from bots.i18n.languages import ENGLISH
from bots.jobs.queue import JOBS, Job, JobQueue, queue_of
from bots.sessions.removals import is_removed
from memory.store import Bucket, Transaction


@dataclass
class Reminder:
    id: str
    # Its author owns the reminder, and its place gets the answer. Only URLs are kept of its text.
    made_by: Message
    task: str
    timezone: str
    next_at: float
    cron: str = ""
    top_level: bool = False  # If it is true, the answer goes to the channel and not to the thread.
    interval: Interval | None = None  # A reminder repeats by this or by `cron`.
    until: float | None = None
    ping: bool | None = None  # This says whether repeats mention the owner. If None, they do in a thread.
    last_run_at: float | None = None

    @property
    def repeats(self) -> bool:
        return bool(self.cron or self.interval)

    @property
    def is_digest(self) -> bool:
        """Whether its answers are posted by themselves, with no mention and no heading."""
        return self.repeats and (self.top_level if self.ping is None else not self.ping)

    def time_after(self, moment: float) -> float | None:
        """The next time that it fires, or None if it does not fire again."""
        at = next_time(self.cron, self.timezone, moment) if self.cron else None
        if self.interval:
            at = self.interval.next_time(zone_of(self.timezone), moment)
        return at if at and (self.until is None or at <= self.until) else None

    @property
    def job(self) -> Job:
        return Job(queue_of(self.made_by.place.session), "reminder", f"{self.made_by.author.key} {self.id}")

    @property
    def destination(self) -> Place:
        """The place to post in. The session stays the same, so that the task keeps its history."""
        return replace(self.made_by.place, thread="") if self.top_level else self.made_by.place

    def save(self, tx: Transaction, jobs: JobQueue) -> None:
        tx.put(REMINDERS.of(self.made_by.author.key), self.id, self)
        jobs.schedule(tx, self.job, self.next_at)

    def cancel(self, tx: Transaction, jobs: JobQueue) -> None:
        tx.delete(REMINDERS.of(self.made_by.author.key), self.id)
        jobs.cancel(tx, self.job)

    def when(self, write_time: Callable[[float, str], str] = time_for_chat) -> str:
        """Says when it is next due, how it repeats and when it ends."""
        due = write_time(self.next_at, self.timezone)
        if not self.repeats:
            return due
        if self.until is None:
            return tr("{repeat}; next {due}; no end", repeat=self.repeat_in_words(), due=due)
        end = write_time(self.until, self.timezone)
        return tr("{repeat}; next {due}; until {end}", repeat=self.repeat_in_words(), due=due, end=end)

    def when_in_english(self) -> str:
        """Says the same for the model or an export, with ISO dates."""
        with speaking(ENGLISH):
            return self.when(local_time)

    def repeat_in_words(self) -> str:
        return self.interval.in_words() if self.interval else cron_in_words(self.cron)


REMINDERS = Bucket("reminders", Reminder)  # Each person has their own bucket, keyed by id.


def visible_reminders(tx: Transaction, person: Person, place: Place) -> dict[str, Reminder]:
    """Returns the person's reminders: all of them in their DM, and elsewhere those of that audience."""
    return {
        key: reminder
        for key, reminder in tx.read(REMINDERS.of(person.key)).items()
        if place.kind == "dm" or reminder.made_by.place.audience == place.audience
        if not is_removed(tx, reminder.made_by.place)
    }


def reminders_in(tx: Transaction, place: Place) -> dict[str, Reminder]:
    """Returns everyone's reminders that were made in this place's audience."""
    jobs = (key.split(" ") for key in tx.read(JOBS.of(queue_of(place.session))))
    found = (tx.get(REMINDERS.of(job[1]), job[2]) for job in jobs if job[0] == "reminder")
    return {each.id: each for each in found if each and each.made_by.place.audience == place.audience}
