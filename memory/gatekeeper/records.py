"""What the gate stores. A record that holds someone's text names them, so that an erase finds it."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol, TypeVar

from memory.gatekeeper.calls import Call, audience, digest
from memory.gatekeeper.kinds import DAY, WEEK, Kind
from memory.scope import Scope
from memory.store import Bucket, Transaction

T = TypeVar("T")

Ruling = Literal["allow", "hold", "block"]

ID_LENGTH = 8
MAX_LOOKALIKES = 100
MAX_FLAGS = 64
MAX_DECISIONS = 10_000
ALL_TOOLS_FLAG, CURABLE_FLAG = "*", "?"  # These two flags stand for every tool, and for any curable failure.
LESSON_MARK = "+"


@dataclass
class CallText:
    """A call and its error as text, with who made the call and which audience may see it."""

    person: str
    audience: str
    call: str
    error: str = ""

    @classmethod
    def of(cls, call: Call, error: str = "") -> "CallText":
        return cls(call.scope.person, audience(call.scope), call.shown, call.clean(error))

    def is_for(self, scope: Scope | None) -> bool:
        """Whether the scope may see this text. A scope of None is the operator, who sees everything."""
        return scope is None or self.audience == audience(scope)


@dataclass
class Failure:
    """The latest failure of one call, or of a service."""

    key: str
    service_key: str
    tool: str
    kind: Kind
    at: float
    until: float  # The block ends at this time.
    expires: float
    workspace: str
    note: CallText | None
    streak: int = 1
    stated_until: float = 0  # The service itself asked callers to wait until this time.
    lasting: bool = False  # After the block, the same call is held until the record expires.
    probe_until: float = 0
    grants: dict[str, float] = field(default_factory=dict)  # These people may try anyway, each until a time.
    worked: CallText | None = None
    first_call: str = ""  # Only a service's failure has it. It is the `near_key` of the call that failed.
    whole_service: bool = False
    flags: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)  # For a service, these are the tools that failed.
    people: list[str] = field(default_factory=list)  # These are hashes of the first two people it hit.
    blocked_in: list[str] = field(default_factory=list)  # These other workspaces may list and lift it.

    def __post_init__(self) -> None:
        # Release 0.1 stored neither list.
        self.tools = self.tools or [self.tool]
        if not self.people and self.note:
            self.people = [digest(self.note.person)]

    @property
    def id(self) -> str:
        return self.key[:ID_LENGTH]

    def blocks(self, now: float) -> bool:
        return now < max(self.until, self.probe_until) and (self.whole_service or not self.first_call)


@dataclass
class Lookalike:
    """A failed call, stored under a key that similar calls share, so that they can find it."""

    until: float
    turn: str = ""
    person: str = ""
    words: dict[int, str] = field(default_factory=dict)


@dataclass
class TurnChanges:
    expires: float
    succeeded_at: float | None = None  # This is the time of the last success that may have changed something.
    failed_since: list[str] = field(default_factory=list)
    unfixed: dict[str, str] = field(default_factory=dict)  # It maps failed calls' keys to their tools.
    changed_at: float | None = None  # This is the time of the last success of a tool that says it writes.
    failed_since_change: list[str] = field(default_factory=list)
    any_success_at: float | None = None  # This is the time of the last success of any tool, even a read.
    failed_since_any_success: list[str] = field(default_factory=list)


@dataclass
class Decision:
    at: float
    tool: str
    ruling: Ruling  # An "allow" is logged only for a call that was compared by meaning.
    rule: str
    kind: Kind
    note: CallText | None
    similarity: float | None = None
    ran: bool = False
    succeeded: bool | None = None

    @property
    def expires(self) -> float:
        return self.at + 2 * WEEK


@dataclass
class PendingDecision:
    """A logged decision that waits for its caller to repeat the call, or for the call's outcome."""

    expires: float
    decision: str
    held: bool
    step: str


class Flag(NamedTuple):
    until: float
    failures: int


FLAGS = Bucket("gate/flags", dict[str, Flag])  # Keys are agents. A healthy call reads nothing else.
COUNTS = Bucket("gate/counts", int)  # It counts each agent's decisions.
# Each agent has its own copy of the buckets below.
FAILURES = Bucket("gate/failures", Failure)
LOOKALIKES = Bucket("gate/kin", dict[str, Lookalike])
SUCCESSES = Bucket("gate/successes", float)
TURNS = Bucket("gate/turns", TurnChanges)
PENDING = Bucket("gate/pending", PendingDecision)
DECISIONS = Bucket("gate/decisions", Decision)


class HasExpiry(Protocol):
    @property
    def expires(self) -> float: ...


Expiring = TypeVar("Expiring", bound=HasExpiry)


def service_flag(service: str) -> str:
    return "@" + digest(service)[:ID_LENGTH]  # It is hashed, since the host may come from someone's message.


class GateRecords:
    """One agent's records at one moment, inside a transaction."""

    def __init__(self, tx: Transaction, agent: str, now: float) -> None:
        self.tx, self.agent, self.now = tx, agent, now

    def get(self, bucket: Bucket[Expiring], key: str) -> Expiring | None:
        record = self.tx.get(bucket.of(self.agent), key) if key else None
        return record if record and self.now < record.expires else None

    def put(self, bucket: Bucket[Expiring], key: str, record: Expiring) -> None:
        self.tx.put(bucket.of(self.agent), key, record, expires=record.expires)

    def delete(self, bucket: Bucket[T], key: str) -> None:
        self.tx.delete(bucket.of(self.agent), key)

    def all(self, bucket: Bucket[Expiring]) -> list[Expiring]:
        return [each for each in self.tx.read(bucket.of(self.agent)).values() if self.now < each.expires]

    def failure_by_short_id(self, id: str) -> Failure | None:
        id = id.strip().lower()
        keys = self.tx.store.read(FAILURES.of(self.agent).name)
        return self.get(FAILURES, next((key for key in keys if key[:ID_LENGTH] == id), ""))

    def add_failure(self, failure: Failure, names: list[str]) -> None:
        """Store a failure, and flag the tools or services in `names`, so their calls get a full check."""
        self.clear_failure(failure.key)
        flags = self.flags()
        for name in names:
            has_room = sum(not each.startswith(LESSON_MARK) for each in flags) < MAX_FLAGS
            name = name if name in flags or has_room else ALL_TOOLS_FLAG
            until, failures = flags.get(name, (0, 0))
            flags[name] = Flag(max(until, failure.expires), failures + 1)
            failure.flags.append(name)
        self.put_flagged_tools(flags)
        self.put(FAILURES, failure.key, failure)

    def clear_failure(self, key: str) -> None:
        if failure := self.get(FAILURES, key):
            flags = self.flags()
            for name in failure.flags:
                until, failures = flags.pop(name, (0, 0))
                if failures > 1:
                    flags[name] = Flag(until, failures - 1)
            self.put_flagged_tools(flags)
            self.delete(FAILURES, key)

    def flags(self) -> dict[str, Flag]:
        flags = self.tx.get(FLAGS, self.agent) or {}
        return {name: flag for name, flag in flags.items() if self.now < flag.until}

    def put_flagged_tools(self, flags: dict[str, Flag]) -> None:
        if flags:
            self.tx.put(FLAGS, self.agent, flags, expires=max(flag.until for flag in flags.values()))
        else:
            self.tx.delete(FLAGS, self.agent)

    def similar_calls(self, group: str) -> dict[str, Lookalike]:
        members = self.tx.get(LOOKALIKES.of(self.agent), group) or {}
        return {key: similar for key, similar in members.items() if self.now < similar.until}

    def add_similar(self, group: str, key: str, similar: Lookalike) -> None:
        others = [member for member in self.similar_calls(group).items() if member[0] != key]
        members = dict([*others, (key, similar)][-MAX_LOOKALIKES:])
        self.tx.put(
            LOOKALIKES.of(self.agent), group, members, expires=max(each.until for each in members.values())
        )

    def succeeded_at(self, key: str) -> float | None:
        return self.tx.get(SUCCESSES.of(self.agent), key)

    def add_success(self, key: str) -> None:
        self.tx.put(SUCCESSES.of(self.agent), key, self.now, expires=self.now + WEEK)

    def turn(self, key: str) -> TurnChanges:
        return replace(self.get(TURNS, key) or TurnChanges(0), expires=self.now + DAY)

    def log(self, decision: Decision) -> str:
        number = (self.tx.get(COUNTS, self.agent) or 0) + 1
        self.tx.put(COUNTS, self.agent, number, expires=decision.expires)
        self.put(DECISIONS, f"{number:012}", decision)
        if number > MAX_DECISIONS:
            self.delete(DECISIONS, f"{number - MAX_DECISIONS:012}")
        return f"{number:012}"
