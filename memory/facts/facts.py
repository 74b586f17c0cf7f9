"""Stores and recalls facts. Each write takes a transaction, so callers can add checks of their own."""

import math
import random
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, NamedTuple

from memory.facts import buckets
from memory.facts.audience import Fact, may_see, may_use
from memory.facts.recall import Recall
from memory.facts.wording import survives_edit
from memory.index import Index
from memory.scope import Scope
from memory.secrets import holds_secret, redact
from memory.store import Bucket, Store, Transaction
from memory.store.damage import Damaged, repairs
from memory.words import normalise, one_line

MAX_CHARACTERS = 300
MAX_PER_PERSON = 500
MAX_PER_AUDIENCE = 1000  # The same limit applies to a workspace's pins.
MAX_SOURCES = 20
MAX_CLOSED_SPANS = 200
ID_PATTERN = r"[a-z][2-9][a-z2-9]{4}"  # The digit keeps an id from being a word.

Status = Literal[
    "kept", "known", "outdated", "empty", "too_long", "secret", "off", "person_full", "audience_full"
]

REFUSAL_TEXTS: dict[Status, str] = {
    "outdated": "A newer fact says otherwise.",
    "empty": "The fact is empty.",
    "too_long": f"A fact has at most {MAX_CHARACTERS} characters. Shorten it or split it.",
    "secret": "It looks like a password, key or token, and those are never kept.",
    "off": "This person has turned memory off.",
    "person_full": f"One person can have {MAX_PER_PERSON} facts. Forget some first.",
    "audience_full": f"One place can have {MAX_PER_AUDIENCE} facts. Forget some first.",
}


@dataclass(frozen=True)
class FactSource:
    """Who said something, and where. It comes from the message, never from the model."""

    scope: Scope
    name: str
    session: str = ""
    messages: dict[str, float] = field(default_factory=dict)  # These map message ids to times.


class AddResult(NamedTuple):
    status: Status
    fact: Fact | None = None  # It is set when the status is "kept" or "known".
    replaced: tuple[Fact, ...] = ()


@dataclass
class Choices:
    off_since: float | None = None
    told: bool = False  # They have had the notice that the bot keeps facts.
    # No facts are extracted from messages in these spans, each (session or "" for all, start, end).
    unmined: list[tuple[str, float, float]] = field(default_factory=list)
    on_since: float = 0  # They last turned memory on again at this time.

    @property
    def off_until(self) -> float:
        """When the person's memory was last off. It is infinite while it is still off."""
        # Release 0.1 stored no `on_since`, so the end of the last span with memory off stands in for it.
        # A span that starts at 0 comes from `forget`, not from turning memory off.
        spans = [end for where, start, end in self.unmined if start and not where]
        return max([self.on_since, *spans]) if self.off_since is None else math.inf

    def may_mine(self, session: str, at: float) -> bool:
        closed = any(where in ("", session) and start <= at <= end for where, start, end in self.unmined)
        return self.off_since is None and not closed


CHOICES = Bucket("fact-choices", Choices)  # Keys are people.


@repairs(CHOICES)
def _turn_memory_off(tx: Transaction, damaged: Damaged) -> None:
    """The person may have turned it off, and can turn it on again."""
    tx.put(CHOICES, damaged.key, Choices(off_since=damaged.found_at))


@repairs(buckets.FACTS, buckets.OWNERS, buckets.SESSIONS)
def _restore_from_a_copy(tx: Transaction, damaged: Damaged) -> None:
    """Without its owner's copy and its index entries, a fact would stay in use but could not be erased."""
    copies = (fact for _, key, fact in buckets.FACTS.scan(tx.store) if key == damaged.key)
    if fact := next(copies, None):
        buckets.put(tx, fact)
        return
    tx.delete(buckets.OWNERS, damaged.key)
    for session, key, _ in buckets.SESSIONS.scan(tx.store):
        if key == damaged.key:
            tx.delete(buckets.SESSIONS.of(session), key)


class Facts:
    def __init__(
        self,
        store: Store,
        index: Index,
        *,
        retention_days: float = 0,
        secrets: Iterable[str] = (),
        is_by_admin: Callable[[Transaction, FactSource], bool] = lambda tx, source: False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.store = store
        self.secrets = tuple(secrets)
        self.on_first_fact: Callable[[Transaction, Fact], None] = lambda tx, fact: None
        self.on_removal: Callable[[Transaction], None] = lambda tx: None
        self._is_by_admin = is_by_admin
        self._recall = Recall(store, index)
        self._retention = retention_days * 86_400
        self._clock = clock

    async def choose(self, scope: Scope, query: str) -> list[Fact]:
        """Pick the facts for a message's prompt. Without the embedder, they are ranked by words."""
        facts = await self.store.atransact(lambda tx: self.usable(tx, scope))
        return await self._recall.choose([fact for fact in facts if not fact.paused], scope, query)

    def usable(self, tx: Transaction, scope: Scope) -> list[Fact]:
        """The facts that may go into a prompt in this scope, newest first."""
        return [fact for fact in self._read(tx, buckets.for_scope(scope)) if may_use(fact, scope)]

    def visible(self, tx: Transaction, scope: Scope) -> list[Fact]:
        """The facts that the person may be shown in private, newest first."""
        facts = self._read(tx, [*buckets.for_scope(scope), buckets.own(scope.person)])
        return [fact for fact in facts if may_see(fact, scope)]

    def correctable(self, tx: Transaction, scope: Scope) -> list[Fact]:
        """The facts that a new one from this person, to this audience, may replace. The newest is first."""
        facts = self._read(tx, [buckets.own(scope.person)])
        return [fact for fact in facts if fact.place == scope.audience and not fact.pinned]

    def add(
        self,
        tx: Transaction,
        text: str,
        source: FactSource,
        *,
        replaces: Iterable[str] = (),
        pinned: bool = False,
    ) -> AddResult:
        """Store a fact, and remove those whose ids are in `replaces`. If it is refused, nothing changes."""
        scope, text = source.scope, one_line(text)
        if refusal := self._refusal_for(text):
            return AddResult(refusal)
        if not pinned and self.choices(tx, scope.person).off_since is not None:
            return AddResult("off")
        if pinned and not scope.workspace:
            raise ValueError("A pin needs a workspace.")
        at = max(source.messages.values(), default=self._clock())
        own = buckets.read_for_update(tx, buckets.own(scope.person))
        in_dm = scope.is_dm and not pinned
        target = buckets.pins(scope.workspace) if pinned else buckets.of_audience(scope.audience)
        in_audience = {} if in_dm else buckets.read_for_update(tx, target)
        peers = self._read(tx, [target]) if pinned else self.correctable(tx, scope)
        known = next((fact for fact in peers if normalise(fact.text) == normalise(text)), None)
        ids = set(replaces)
        old = tuple(fact for fact in peers if fact.id in ids and fact is not known)
        # Sessions are read for facts in any order, so a correction can arrive before what it corrects.
        if any(fact.at > at for fact in old):
            return AddResult("outdated")
        if not known and len(own) - len(old) >= MAX_PER_PERSON:
            return AddResult("person_full")
        if not known and len(in_audience) - len(old) >= MAX_PER_AUDIENCE:
            return AddResult("audience_full")
        for gone in self._remove(tx, [fact.id for fact in old]):
            if times := gone.messages.values():  # A pending extraction must not find the old fact again.
                self.leave_unmined(tx, gone.owner, gone.session, min(times), max(times))
        by_admin = self._is_by_admin(tx, source)
        if known:
            known = replace(known, by_admin=known.by_admin or by_admin)
            return AddResult("known", _renew_fact(tx, known, source, at), old)
        fact = Fact(
            id=_unused_id(tx),
            text=text,
            owner=scope.person,
            name=one_line(source.name)[:40],
            place=scope.audience,
            workspace=scope.workspace,
            in_dm=in_dm,
            at=at,
            session=source.session,
            messages=source.messages,
            pinned=pinned,
            by_admin=by_admin,
        )
        buckets.put(tx, fact)
        choices = self.choices(tx, scope.person)
        if not pinned and not choices.told:
            tx.put(CHOICES, scope.person, replace(choices, told=True))
            self.on_first_fact(tx, fact)
        return AddResult("kept", fact, old)

    def share(self, tx: Transaction, fact_id: str, person: str, workspace: str) -> Fact | None:
        """Let a fact be used throughout a workspace. Return None unless it is the person's own."""
        fact = buckets.get(tx, fact_id)
        if not fact or fact.owner != person or fact.pinned or not workspace:
            return None
        fact = replace(fact, shared_with=tuple(sorted({*fact.shared_with, workspace})))
        buckets.put(tx, fact)
        return fact

    def forget(self, tx: Transaction, ids: Iterable[str]) -> list[Fact]:
        """Remove facts. Their owners' earlier messages are no longer read, as they could restore them."""
        gone = self._remove(tx, ids)
        for owner in {fact.owner for fact in gone if not fact.pinned}:
            self.leave_unmined(tx, owner, "", 0, self._clock())
        return gone

    def from_session(self, tx: Transaction, session: str) -> list[Fact]:
        """Everyone's facts from a session, newest first. Check `may_see` before showing them."""
        facts = (buckets.get(tx, fact_id) for fact_id in tx.read(buckets.SESSIONS.of(session)))
        return sorted(filter(None, facts), key=lambda fact: -fact.at)

    def forget_message(self, tx: Transaction, session: str, message_id: str) -> list[Fact]:
        """Remove the facts that came from a deleted message."""
        return self._remove(tx, [f.id for f in self.from_session(tx, session) if message_id in f.messages])

    def revise_message(self, tx: Transaction, session: str, message_id: str, old: str, new: str) -> None:
        """Remove an edited message's facts. Those that cannot be extracted again survive a small edit."""
        for fact in self.from_session(tx, session):
            is_typo_fix = old and survives_edit(fact.text, old, new)
            if (at := fact.messages.get(message_id)) is not None and (
                self.choices(tx, fact.owner).may_mine(session, at) or not is_typo_fix
            ):
                buckets.remove(tx, fact.id)

    def erase(self, tx: Transaction, person: str) -> int:
        """Remove a person's facts and pins, and return how many. If their memory is off, it stays off."""
        gone = self._remove(tx, buckets.read_for_update(tx, buckets.own(person)))
        if (off_since := self.choices(tx, person).off_since) is None:
            tx.delete(CHOICES, person)
        else:
            tx.put(CHOICES, person, Choices(off_since))
        return len(gone)

    def export(self, tx: Transaction, person: str) -> list[dict[str, object]]:
        """A person's own facts and pins, fit for JSON, oldest first."""
        facts = sorted(tx.read(buckets.own(person)).values(), key=lambda fact: fact.at)
        return [{k: v for k, v in asdict(fact).items() if k not in ("vector", "embedder")} for fact in facts]

    async def expire(self, now: float) -> int:
        """Delete the facts that are past the retention, and return how many. Call it hourly."""

        def expire_some(tx: Transaction) -> int:
            ids = self.store.due(buckets.OWNERS.name, now - self._retention, 100)
            self._remove(tx, ids)
            return len(ids)

        total = 0
        while self._retention and (count := await self.store.atransact(expire_some)):
            total += count
        return total

    def choices(self, tx: Transaction, person: str) -> Choices:
        return tx.get(CHOICES, person) or Choices()

    def reset_notice(self, tx: Transaction, person: str) -> None:
        """Have the notice about a first fact sent again with the next fact, because it did not arrive."""
        if (choices := self.choices(tx, person)).told:
            tx.put(CHOICES, person, replace(choices, told=False))

    def set_off(self, tx: Transaction, person: str, off: bool) -> None:
        """Turn a person's memory off or on. While it is off, only their pins are stored or recalled."""
        since = self.choices(tx, person).off_since
        if off == (since is not None):
            return
        if since is not None:
            self.leave_unmined(tx, person, "", since, self._clock())
        choices = self.choices(tx, person)
        choices.off_since, choices.on_since = (self._clock(), 0) if off else (None, self._clock())
        tx.put(CHOICES, person, choices)
        for fact_id in buckets.read_for_update(tx, buckets.own(person)):
            if (fact := buckets.get(tx, fact_id)) and not fact.pinned:
                buckets.put(tx, replace(fact, paused=off))

    def leave_unmined(self, tx: Transaction, person: str, session: str, start: float, end: float) -> None:
        choices = self.choices(tx, person)
        choices.unmined = [*choices.unmined, (session, start, end)][-MAX_CLOSED_SPANS:]
        tx.put(CHOICES, person, choices)

    def _refusal_for(self, text: str) -> Status | None:
        if not normalise(text):
            return "empty"
        if len(text) > MAX_CHARACTERS:
            return "too_long"
        return "secret" if holds_secret(redact(text, self.secrets)) else None

    def _read(self, tx: Transaction, where: Sequence[buckets.FactBucket]) -> list[Fact]:
        facts = {key: fact for bucket in where for key, fact in tx.read(bucket).items()}
        oldest = self._clock() - self._retention if self._retention else float("-inf")
        return sorted((fact for fact in facts.values() if fact.at > oldest), key=lambda fact: -fact.at)

    def _remove(self, tx: Transaction, ids: Iterable[str]) -> list[Fact]:
        if gone := [fact for fact_id in ids if (fact := buckets.remove(tx, fact_id))]:
            self.on_removal(tx)
        return gone


def _renew_fact(tx: Transaction, fact: Fact, source: FactSource, at: float) -> Fact:
    """Note that a fact was said again. Its retention restarts, and deleting either message removes it."""
    repeats = source.messages if source.session == fact.session and len(fact.messages) < MAX_SOURCES else {}
    fact = replace(fact, at=max(fact.at, at), messages=fact.messages | repeats)
    buckets.put(tx, fact)
    return fact


def _unused_id(tx: Transaction) -> str:
    letters, digits = "abcdefghjkmnpqrstuvwxyz", "23456789"  # Look-alike characters are left out.
    while True:
        rest = "".join(random.choices(letters + digits, k=4))
        fact_id = random.choice(letters) + random.choice(digits) + rest
        if tx.get(buckets.OWNERS, fact_id) is None:
            return fact_id
