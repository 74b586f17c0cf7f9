"""Tells a person, once and in private, that the bot has begun to keep facts about them."""

from collections.abc import Mapping
from dataclasses import dataclass

from bots.chat import Button, Card, Person, Place, Platform, PlatformRefused
from bots.chat.markdown import as_text
from bots.i18n import speaking, tr
from bots.jobs.queue import Job, JobQueue, queue_of
from bots.jobs.scheduler import Lease
from bots.rules import Rules
from bots.sessions.session import SESSIONS, SPOKE_IN
from memory.facts import buckets
from memory.facts.audience import Fact
from memory.facts.facts import Facts
from memory.store import Transaction


@dataclass
class FirstFactNotice:
    facts: Facts
    jobs: JobQueue
    platforms: Mapping[str, Platform]
    rules: Rules
    prefix: str

    def schedule(self, tx: Transaction, fact: Fact) -> None:
        self.jobs.schedule(tx, Job(queue_of(fact.session), "first-fact", fact.owner))

    async def send(self, lease: Lease) -> None:
        owner = lease.job.subject
        if found := await self.facts.store.atransact(lambda tx: self._oldest_fact(tx, owner)):
            try:
                await self._send_notice(*found)
            except PlatformRefused:  # Their DMs may be closed, for example.
                await self.facts.store.atransact(lambda tx: self.facts.reset_notice(tx, owner))

    def _oldest_fact(self, tx: Transaction, owner: str) -> tuple[Place, Person, Fact] | None:
        """Finds their oldest remaining fact, since the first may have been changed or removed meanwhile."""
        own = buckets.read_for_update(tx, buckets.own(owner))
        for fact in sorted(own.values(), key=lambda fact: fact.at):
            session, person = tx.get(SESSIONS, fact.session), tx.get(SPOKE_IN.of(owner), fact.session)
            if session and person:
                return session.place, person, fact
        self.facts.reset_notice(tx, owner)
        return None

    async def _send_notice(self, place: Place, person: Person, fact: Fact) -> None:
        with speaking(self.rules.private_language(place, person)):
            await self.platforms[place.platform].writer.whisper(place, person, self._card(fact))

    def _card(self, fact: Fact) -> Card:
        kept = tr("I have kept a fact about you, for the first time: {fact}", fact=as_text(fact.text))
        where = (
            tr("I use it only in our DM.")
            if fact.in_dm
            else tr("I use it only where you said it, and in our DM.")
        )
        choices = tr(
            "`{prefix} show` lists what I keep, and `{prefix} off` makes me stop.", prefix=self.prefix
        )
        button = Button(tr("Forget {id}", id=fact.id), f"forget {fact.id}", "danger")
        return Card(f"{kept}\n{where} {choices}", (button,))
