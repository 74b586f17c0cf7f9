"""Data that a built-in tool attaches to its result for the reply's use. The model does not see it."""

from typing import Self

from pydantic import BaseModel

from bots.chat import Place
from bots.sessions.journal import StoredCall


class QuotedMessages(BaseModel):
    at: float  # when they were read
    places: list[tuple[Place, list[str]]]  # the ids of the messages in each place


class ForReply(BaseModel):
    """The core reads these fields, and a feature adds its own in a subclass.

    It is stored with the call's result, so every field needs a default and must keep its name.
    """

    personal: bool = False  # The result stays out of the history that other people get.
    from_tool: bool = False  # It may repeat what another tool returned in an earlier turn.
    sources: QuotedMessages | None = None  # After a restart, these are checked for edits and deletions.

    def artifact(self) -> dict[str, object]:
        return {"for_reply": self.model_dump(mode="json", exclude_unset=True)}

    @classmethod
    def from_call(cls, call: StoredCall) -> Self:
        return cls.model_validate(call.result.artifact.get("for_reply", {}) if call.result else {})
