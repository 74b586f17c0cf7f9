"""What a person is told of a block. The caller puts it into words, in that person's language."""

from dataclasses import dataclass

from memory.gatekeeper.records import Failure
from memory.scope import Scope


@dataclass(frozen=True)
class BlockNotice:
    tool: str
    failure_class: str
    failed_at: float
    until: float
    is_same_call: bool  # Otherwise it was another call to that service that failed.
    is_stated: bool  # The service itself asked callers to wait.
    error: str  # It is empty outside the audience of the call that failed.


def notice(tool: str, failure: Failure, scope: Scope, now: float) -> BlockNotice:
    error = failure.note.error if failure.note and failure.note.is_for(scope) else ""
    is_stated = now < failure.stated_until
    return BlockNotice(
        tool, failure.kind.value, failure.at, failure.until, not failure.first_call, is_stated, error or ""
    )
