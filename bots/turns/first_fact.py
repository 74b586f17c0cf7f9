"""Tells a person, once and in private, that the bot has begun to keep facts about them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from bots.chat import Button, Card, Platform, PlatformRefused
from bots.chat.markdown import as_text
from bots.sessions.due import Due, Job, queue_of
from bots.sessions.session import SESSIONS, SPOKE_IN
from bots.turns.scheduler import Lease
from memory.audience import Fact
from memory.facts import Facts
from memory.store import Transaction


@dataclass
class FirstFactNotice:
    facts: Facts
    due: Due
    platforms: Mapping[str, Platform]
    prefix: str

    def owe(self, tx: Transaction, fact: Fact) -> None:
        self.due.owe(tx, Job(queue_of(fact.session), "first-fact", f"{fact.owner} {fact.session}"))

    async def send(self, lease: Lease) -> None:
        owner, session_id = lease.job.subject.split(" ", 1)
        session, person, facts = await self.facts.store.atransact(
            lambda tx: (
                tx.get(SESSIONS, session_id),
                tx.get(SPOKE_IN.of(owner), session_id),
                [fact for fact in self.facts.from_session(tx, session_id) if fact.owner == owner],
            )
        )
        if not (session and person and facts):  # forgotten or erased meanwhile
            return
        fact = facts[-1]
        where = "only in our DM" if fact.in_dm else "only where you said it, and in our DM"
        card = Card(
            f"I have kept a fact about you, for the first time: {as_text(fact.text)}\nI use it {where}. "
            f"`{self.prefix} show` lists what I keep, and `{self.prefix} off` makes me stop.",
            (Button(f"Forget {fact.id}", f"forget {fact.id}", "danger"),),
        )
        with suppress(PlatformRefused):
            await self.platforms[session.place.platform].whisper(session.place, person, card)
