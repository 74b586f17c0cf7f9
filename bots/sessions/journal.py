"""The stored state of a running turn. Its fence is a counter that lets only the latest runner write."""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar

from bots import clock, logs
from bots.chat import File, Message, Person
from bots.jobs.queue import JobQueue, Superseded
from bots.sessions.session import turn_job
from memory.store import Bucket, Store, StoreFull, StoreUnavailable, Transaction

R = TypeVar("R")

STORE_RETRY_SECONDS = 120

Decision = Literal["approved", "denied", "timed out"]


@dataclass
class StoredResult:
    text: str
    failed: bool = False
    # It may hold `files`, `gatekeeper`, `for_reply`, and `quotes` (the ids and authors of quoted messages).
    artifact: dict[str, Any] = field(default_factory=dict)
    condensed: str = ""  # If the text had to give way in the window, the model gets these notes instead.


@dataclass
class StoredCall:
    id: str
    tool: str
    arguments: dict[str, Any]
    decision: Decision | None = None
    started: bool = False
    result: StoredResult | None = None
    approvers_rule: tuple[str, ...] | None = None  # The rules named these approvers when they were asked.
    progress: str = ""  # The room sees these words for the call, once it has started.


@dataclass
class Step:
    text: str
    calls: list[StoredCall]
    echoed: dict[str, Any] = field(default_factory=dict)  # The provider needs these sent back unchanged.

    @property
    def is_finished(self) -> bool:
        return all(call.result for call in self.calls)

    def call(self, call_id: str | None) -> StoredCall:
        return next(call for call in self.calls if call.id == call_id)

    def update(self, changed: StoredCall) -> None:
        self.calls = [changed if call.id == changed.id else call for call in self.calls]


@dataclass
class Approval:
    id: str
    call: str
    approvers: tuple[str, ...]  # If it is empty, the asker and the admins may decide.
    until: float
    shown: bool = False
    kind: str = ""  # It is set for another kind of wait, such as a sign-in, whose feature shows the card.


@dataclass
class Outcome:
    """How a turn ends. It is stored before it is shown, so that a retry shows the same."""

    label: Literal["answered", "failed", "stopped", "refused", "set aside"]
    text: str  # The reply shows this text. If it is empty, the reply is deleted.
    answer: str = ""  # The history stores this text.
    keep: bool = True  # If false, the turn's messages stay out of the history.
    notes: str = ""  # `text` ends with these notes. They are shown even when the rest is sent as a file.
    tool_details: str = ""
    dropped_through: int = -1  # This is the number of the last turn that was trimmed from the history.
    files: list[File] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)  # The asker gets Try anyway for these blocks.
    mentions: list[str] = field(default_factory=list)  # The reply notifies the people with these ids.
    can_retry: bool = False  # The model was down for too long, so the reply offers Retry.


@dataclass
class Posted:
    handles: list[str] = field(default_factory=list)
    posts: int = 0  # This numbers the posts, so that a repeated post has the same key.
    posting_since: float | None = None  # A post was begun at this time, and may have gone through.
    uploads: list[int] = field(default_factory=list)  # These are the uploaded files' checksums.
    uploading_since: float | None = None  # an upload was begun then, and may have gone through
    notified_of: str = ""  # If the first message notifies people, this says of what.


@dataclass
class Attempt:
    id: str
    entries: list[str]  # These are the inbox keys of the turn's messages.
    to: Message  # The turn replies to this message, which is stored without its text.
    started_at: float
    fence: int = 0
    running: bool = False  # If this is still set when the next runner claims the turn, the last one crashed.
    crashes: int = 0
    steps: list[Step] = field(default_factory=list)
    approval: Approval | None = None  # The turn is parked until this is decided.
    outcome: Outcome | None = None
    posted: Posted = field(default_factory=Posted)
    last_write: str = ""
    is_scheduled: bool = False  # A reminder started the turn.
    waiting_since: float | None = None  # The turn first found the model down at this time.
    retry_at: float = 0  # The turn asks the model again at this time.
    asker_decided_at: float = 0  # The asker decided an approval at this time, so they were watching then.
    # These sentences confirm the turn's changes. They outlive the steps, which a stop removes.
    confirmations: list[str] = field(default_factory=list)
    # These are the keys of the entries that joined the running turn, each with the number of steps before it.
    steering: dict[str, int] = field(default_factory=dict)
    # This maps each source's digest to its citation number. A digest keeps no words that an erase would miss.
    citation_numbers: dict[str, int] = field(default_factory=dict)

    @property
    def calls(self) -> list[StoredCall]:
        return [call for step in self.steps for call in step.calls]

    def save(self, tx: Transaction) -> None:
        tx.put(ATTEMPTS, self.to.place.session, self)

    def conclude(self, outcome: Outcome) -> None:
        """The outcome has taken over the calls' files. A second copy would slow down every later commit."""
        self.outcome = outcome
        for call in self.calls:
            if call.result:
                call.result.artifact.pop("files", None)

    def may_be_stopped_by(self, person: Person, is_operator: bool) -> bool:
        return is_operator or self.to.author.standing == "bot" or self.to.author.key == person.key

    def restart(self, tx: Transaction, jobs: JobQueue) -> None:
        """Move the fence, so that the current runner can write no more, and schedule a new run."""
        self.fence += 1
        self.running = False
        self.save(tx)
        jobs.schedule(tx, turn_job(self.to.place.session))

    def end(self, tx: Transaction, jobs: JobQueue, outcome: Outcome) -> None:
        if self.approval:
            self.decide(tx, "denied", by="nobody")
        audit = partial(logs.audit, self.to.author.key, self.to.place.session)
        for call in self.calls:
            if call.started and not call.result:
                tx.on_commit(partial(audit, f"tool:{call.tool}", "stopped"))
        self.steps, self.outcome = [], outcome
        self.restart(tx, jobs)

    def decide(self, tx: Transaction, decision: Decision, *, by: str) -> None:
        assert self.approval
        call = self.steps[-1].call(self.approval.call)
        call.decision, self.approval = decision, None
        if by == self.to.author.key:
            self.asker_decided_at = clock.now()
        tx.on_commit(lambda: logs.audit(by, self.to.place.session, f"approval:{call.tool}", decision))


ATTEMPTS = Bucket("attempts", Attempt)  # Keys are sessions.


class Parked(Exception):
    """The turn stops here, and goes on from its journal once the approval is decided."""


class Claim:
    """One runner's hold on an attempt."""

    def __init__(self, store: Store, attempt: Attempt) -> None:
        self.store = store
        self.attempt = attempt  # This is the last written state, plus the deferred changes.
        self.session = attempt.to.place.session
        self._writing = asyncio.Lock()
        self._deferred: list[Callable[[Attempt], object]] = []
        self._deferred_writes: list[Callable[[Transaction, Attempt], object]] = []

    def verify(self, tx: Transaction) -> Attempt:
        stored = tx.get(ATTEMPTS, self.session)
        if stored is None or (stored.id, stored.fence) != (self.attempt.id, self.attempt.fence):
            raise Superseded
        return stored

    def is_taken(self, tx: Transaction) -> bool:
        """Whether the fence has moved. A deleted attempt does not count: this runner may have ended it."""
        stored = tx.get(ATTEMPTS, self.session)
        return stored is not None and (stored.id, stored.fence) != (self.attempt.id, self.attempt.fence)

    async def check(self) -> None:
        """Raise `Superseded` if the claim is lost, and store deferred changes. Call it before posting."""
        await (self.update(lambda tx, attempt: None) if self._deferred else self.transact(self.verify))

    async def sync(self) -> None:
        """Flush the store to disk. Call it before an act that must not be repeated after a power cut."""
        if self.store.is_embedded:
            await asyncio.to_thread(self.store.sync)

    def update_and_save_later(self, change: Callable[[Attempt], object]) -> None:
        """Apply a change now, and store it with the next commit. The change must be safe to repeat."""
        change(self.attempt)
        self._deferred.append(change)

    def defer_write(self, write: Callable[[Transaction, Attempt], object]) -> None:
        """Defer a write to another record. It gets the stored attempt, so it can tell if it already ran."""
        self._deferred_writes.append(write)

    def flush_into(self, tx: Transaction) -> Attempt:
        """Make the deferred writes in the claim's last commit, and return the attempt with its changes."""
        attempt = self.verify(tx)
        for write in self._deferred_writes:
            write(tx, attempt)
        return self._with_deferred(attempt)

    def _with_deferred(self, attempt: Attempt) -> Attempt:
        for change in self._deferred:
            change(attempt)
        return attempt

    async def update(self, change: Callable[[Transaction, Attempt], object]) -> None:
        name = secrets.token_hex(4)

        def write(tx: Transaction) -> Attempt:
            attempt = self.verify(tx)
            if attempt.last_write != name:  # If they match, an earlier try has already been stored.
                attempt.last_write = name
                for deferred_write in writes:
                    deferred_write(tx, attempt)
                for deferred_change in changes:
                    deferred_change(attempt)
                change(tx, attempt)
                attempt.save(tx)
            return attempt

        # Parallel tool calls write one at a time, so that `self.attempt` is always the latest.
        async with self._writing:
            changes, writes = list(self._deferred), list(self._deferred_writes)
            written = await self.transact(write)
            del self._deferred[: len(changes)], self._deferred_writes[: len(writes)]
            self.attempt = self._with_deferred(written)

    async def transact(self, work: Callable[[Transaction], R], *, waits_for_room: bool = True) -> R:
        """Run a transaction, retrying through a short outage. Giving up could lose a tool's result."""
        give_up_at = time.monotonic() + STORE_RETRY_SECONDS
        while True:
            try:
                return await self.store.atransact(work)
            except StoreUnavailable as error:
                if time.monotonic() > give_up_at or (isinstance(error, StoreFull) and not waits_for_room):
                    raise
                await asyncio.sleep(0.5)
