"""Exports and erases everything that is stored about one person."""

import asyncio
import json
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bots import clock, logs
from bots.chat import Button, Card, File
from bots.features.privacy.damaged import unread_warning
from bots.i18n import tr, translatable
from bots.jobs.queue import UPKEEP, Job
from bots.jobs.scheduler import Lease
from bots.sessions.session import ERASED, SPOKE_IN
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory.facts import buckets
from memory.store import Bucket, StoreUnavailable, Transaction
from memory.store.damage import DAMAGED

SCRUB_JOB = Job(UPKEEP, "scrub", "all")
SCRUB_AFTER_SECONDS = 60  # This only matters after a crash, since an erase that finishes scrubs at once.
RESUME_AFTER_SECONDS = 5
WHAT_STAYS_NOTE = translatable(
    "What stays: the messages in Slack or Discord themselves, the model provider's copy, backups, Redis's "
    "files (if it is used) until it rewrites them, and words repeated by other people or in answers to them."
)


@dataclass
class EraseProgress:
    """The progress of an erase. No part is repeated, so a resumed erase spares what was said since."""

    by: str
    where: str
    done: set[str] = field(default_factory=set)  # Each kind of record is named by its first bucket.


ERASES_IN_PROGRESS = Bucket("erasing", EraseProgress)  # The keys are people.


def erase_job(person: str) -> Job:
    return Job(UPKEEP, "erase", person)


@dataclass
class PersonalData:
    core: Core

    async def export(self, request: Request) -> Card:
        core, person = self.core, request.person.key
        for session in await core.store.atransact(lambda tx: tx.read(SPOKE_IN.of(person))):
            await core.recheck.sync_session(session)
        facts = await core.store.atransact(lambda tx: tx.read(buckets.own(person)))
        await core.recheck.verify_facts(list(facts.values()), is_urgent=False)
        text = json.dumps(await self.held_about(person), ensure_ascii=False, indent=2)
        return Card(
            tr("Here is everything that I hold about you, as a file by DM."),
            file=File("twiceshy-export.json", text),
        )

    async def erase(self, request: Request) -> Card:
        if request.argument.lower() != "confirm":
            return Card(
                tr(
                    "This removes your facts, your messages with my answers to them, the summaries built "
                    "on them, your files and your reminders, everywhere. It cannot be undone. "
                    "Confirm with the button, or with `{prefix} erase confirm`.",
                    prefix=self.core.prefix,
                ),
                (Button(tr("Erase everything"), "erase confirm", "danger"),),
            )
        person = request.person.key
        answer = await self.erase_person(person, by=person, where=request.place.session, at=request.missed_at)
        return Card(answer)

    async def held_about(self, person: str) -> dict[str, Any]:
        held: dict[str, Any] = {"format": 1, "person": person}
        for kind in self.core.records.kinds:
            if kind.export:
                held |= await kind.export(person)
        return held

    async def erase_person(self, person: str, *, by: str, where: str, at: float | None = None) -> str:
        """The erase is recorded first and sessions go next, so that no turn can write the words back."""
        store, jobs = self.core.store, self.core.jobs

        def begin(tx: Transaction) -> bool:
            # An erase that was typed while the bot was down may be older than the last one.
            tx.put(ERASED, person, max(at or clock.now(), tx.get(ERASED, person) or 0))
            tx.put(ERASES_IN_PROGRESS, person, EraseProgress(by, where))
            jobs.schedule(tx, erase_job(person), clock.now() + RESUME_AFTER_SECONDS)
            was_interrupted = jobs.is_scheduled(tx, SCRUB_JOB)
            jobs.schedule(tx, SCRUB_JOB, clock.now() + SCRUB_AFTER_SECONDS)
            return was_interrupted

        found = [await store.atransact(begin), await self._erase_the_rest(person)]
        await store.atransact(lambda tx: jobs.cancel(tx, erase_job(person)))

        if by == person:
            done = tr("Erased: your facts, messages, files and reminders, and the summaries built on them.")
        else:  # Only the operator's command line erases someone else.
            done = (
                f"Erased: {person}'s facts, messages, files and reminders, and the summaries built on them."
            )
        # A scrub rewrites the database, so a person with no stored data cannot trigger one.
        needs_scrub = by != person or any(found)
        if not needs_scrub or await asyncio.to_thread(store.scrub) or not store.is_embedded:
            await store.atransact(lambda tx: jobs.cancel(tx, SCRUB_JOB))
        else:
            await store.atransact(lambda tx: jobs.schedule(tx, SCRUB_JOB))
            done += " " + tr(
                "Another program has my database open, so traces remain in its files until that one lets go."
            )
        if unread := await store.offload(lambda: store.count(DAMAGED.name)):
            done += f" {unread_warning(unread)}"
        return f"{done} {tr(WHAT_STAYS_NOTE)}"

    async def resume(self, lease: Lease) -> None:
        """Finishes an erase that a crash or an outage interrupted."""
        await self._erase_the_rest(lease.job.subject)
        await self.core.store.atransact(lambda tx: self.core.jobs.schedule(tx, SCRUB_JOB))

    async def _erase_the_rest(self, person: str) -> bool:
        """Erases the kinds of record that are not done yet, and returns whether anything was removed."""
        store = self.core.store

        def note_done(part: str, tx: Transaction) -> None:
            if erasing := tx.get(ERASES_IN_PROGRESS, person):
                erasing.done.add(part)
                tx.put(ERASES_IN_PROGRESS, person, erasing)

        def finish(tx: Transaction) -> None:
            if erasing := tx.get(ERASES_IN_PROGRESS, person):
                tx.delete(ERASES_IN_PROGRESS, person)
                tx.on_commit(partial(logs.audit, erasing.by, erasing.where, f"erase:{person}", "done"))

        found = False
        if erasing := await store.atransact(lambda tx: tx.get(ERASES_IN_PROGRESS, person)):
            for kind in self.core.records.kinds:
                part = kind.buckets[0].name if kind.buckets else kind.holds
                if kind.erase and part not in erasing.done:
                    found |= bool(await kind.erase(person))
                    await store.atransact(partial(note_done, part))
            await store.atransact(finish)
        return found

    async def scrub(self, lease: object) -> None:
        store = self.core.store
        if not await asyncio.to_thread(store.scrub) and store.is_embedded:
            raise StoreUnavailable("a reader of the database keeps erased text in its log")
