"""Everything that is held about one person: exporting it, and erasing it."""

import asyncio
import json
import time
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from bots import logs
from bots.chat import Button, Card, File
from bots.features.files.records import DOCUMENTS
from bots.features.reminders.records import REMINDERS
from bots.features.usage import records as usage
from bots.jobs.queue import UPKEEP, Job, JobQueue
from bots.memories import Memories
from bots.sessions import forgetting
from bots.sessions.inbox import INBOX
from bots.sessions.journal import ATTEMPTS, RETRY_OFFERS
from bots.sessions.session import ERASED, SESSIONS, SPOKE_IN, Session, sessions_of
from bots.turns.commands import Request
from memory.history import SUMMARIES, read_turns
from memory.store import StoreUnavailable, Transaction

SCRUB = Job(UPKEEP, "scrub", "all")
SCRUB_AFTER_CRASH = 60  # seconds; an erase that gets to its end does it at once
WHAT_STAYS = (
    "What stays: the messages in Slack or Discord themselves, the model provider's copy, backups, Redis's "
    "files (if it is used) until it rewrites them, and words repeated by other people or in answers to them."
)


@dataclass
class PersonalData:
    memories: Memories
    jobs: JobQueue
    prefix: str = "/memory"

    async def export(self, request: Request) -> Card:
        text = json.dumps(await self.held_about(request.person.key), ensure_ascii=False, indent=2)
        return Card(
            "Here is everything that I hold about you, as a file by DM.",
            file=File("twiceshy-export.json", text),
        )

    async def erase(self, request: Request) -> Card:
        if request.argument.lower() != "confirm":
            return Card(
                "This removes your facts, your messages with my answers to them, the summaries built "
                "on them, your files and your reminders, everywhere. It cannot be undone. "
                f"Confirm with the button, or with `{self.prefix} erase confirm`.",
                (Button("Erase everything", "erase confirm", "danger"),),
            )
        person = request.person.key
        return Card(
            await self.erase_person(person, by=person, where=request.place.session, at=request.missed_at)
        )

    async def held_about(self, person: str) -> dict[str, Any]:
        store, facts = self.memories.store, self.memories.facts

        def read(tx: Transaction) -> dict[str, Any]:
            return {
                "format": 1,
                "person": person,
                "profile": next((asdict(each) for each in tx.read(SPOKE_IN.of(person)).values()), None),
                "memory_is_off": facts.choices(tx, person).off_since is not None,
                "tokens_today": usage.tokens_today(tx, person),
                "facts": facts.export(tx, person),
                "reminders": [
                    {
                        "id": each.id,
                        "task": each.task,
                        "when": each.when(),
                        "session": each.made_by.place.session,
                    }
                    for each in tx.read(REMINDERS.of(person)).values()
                ],
            }

        sessions = await store.atransact(lambda tx: sessions_of(tx, person))
        return await store.atransact(read) | {
            "conversations": [
                await store.atransact(partial(_conversation, each, person)) for each in sessions
            ],
            "tool_calls": await asyncio.to_thread(self.memories.gate.export, person),
        }

    async def erase_person(self, person: str, *, by: str, where: str, at: float | None = None) -> str:
        """The marker comes first and the sessions next, so that nothing can write the words back."""
        store = self.memories.store
        await store.atransact(lambda tx: tx.put(ERASED, person, at or time.time()))
        while sessions := await store.atransact(lambda tx: list(tx.read(SPOKE_IN.of(person)))):
            for session in sessions:
                await store.atransact(partial(self._erase_in, session, person))
        await store.atransact(partial(self._erase_the_rest, person))
        await asyncio.to_thread(self.memories.gate.erase, person)
        logs.audit(by, where, f"erase:{person}", "done")

        whose = "your" if by == person else f"{person}'s"
        done = f"Erased: {whose} facts, messages, files and reminders, and the summaries built on them."
        # A rewrite pauses every turn, so it is not to be had by someone of whom nothing was stored.
        if by == person and not await store.atransact(lambda tx: self.jobs.is_scheduled(tx, SCRUB)):
            return f"{done} {WHAT_STAYS}"
        if await store.offload(store.scrub) or not store.is_embedded:
            await store.atransact(lambda tx: self.jobs.cancel(tx, SCRUB))
        else:
            await store.atransact(lambda tx: self.jobs.schedule(tx, SCRUB))
            done += (
                " Another program has my database open, so traces remain in its files until that one lets go."
            )
        return f"{done} {WHAT_STAYS}"

    async def scrub(self, lease: object) -> None:
        store = self.memories.store
        if not await store.offload(store.scrub) and store.is_embedded:
            raise StoreUnavailable("a reader of the database keeps erased text in its log")

    def _erase_in(self, session_id: str, person: str, tx: Transaction) -> None:
        if session := tx.get(SESSIONS, session_id):
            forgetting.erase(tx, self.jobs, session, person)
        tx.delete(SPOKE_IN.of(person), session_id)
        self.jobs.schedule(tx, SCRUB, time.time() + SCRUB_AFTER_CRASH)

    def _erase_the_rest(self, person: str, tx: Transaction) -> None:
        if self.memories.facts.erase(tx, person):
            self.jobs.schedule(tx, SCRUB, time.time() + SCRUB_AFTER_CRASH)
        usage.anonymise(tx, person)
        for reminder in tx.read(REMINDERS.of(person)).values():
            reminder.cancel(tx, self.jobs)
        for key, offer in tx.read(RETRY_OFFERS).items():
            if offer.to.author.key == person:
                tx.delete(RETRY_OFFERS, key)


def _conversation(session: Session, person: str, tx: Transaction) -> dict[str, Any]:
    # Even in a thread of their own, an answer, a summary or a tool call can hold others' words and facts.
    alone = session.place.kind == "dm" and session.people == {person}
    turns = [
        {
            "messages": [{"text": said.text, "at": said.at} for said in turn.said if said.person == person],
            **({"answer": turn.answer, "tool_details": turn.tool_details} if alone else {}),
        }
        for turn in read_turns(tx, session.id).values()
    ]
    summary, attempt = tx.get(SUMMARIES, session.id), tx.get(ATTEMPTS, session.id)
    waiting = [entry.said() for entry in tx.read(INBOX.of(session.id)).values()]
    return {
        "session": session.id,
        "is_dm": alone,
        "turns": [turn for turn in turns if turn["messages"]],
        "summary": summary.text if summary and alone else None,
        "waiting": [{"text": said.text, "at": said.at} for said in waiting if said.person == person],
        "scratchpad": [asdict(step) for step in attempt.steps] if attempt and alone else [],
        "files": [
            asdict(each) for each in tx.read(DOCUMENTS.of(session.id)).values() if each.person == person
        ],
    }
