"""How far a source of documents has been read. It is stored in the index, where every process can see it."""

from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer, PlainValidator

from bots.i18n import Phrase, phrase


def _stored(value: object) -> object:
    if isinstance(value, Phrase):
        return [value.sentence, {name: _stored(each) for name, each in value.values.items()}]
    return value if isinstance(value, int | float) else str(value)


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        sentence, values = value
        return phrase(sentence, **{name: _restored(each) for name, each in values.items()})
    return value


# This is a clause for chat. It is stored with its placeholders, so that each reader gets their own language.
Reason = Annotated[str, PlainValidator(_restored), PlainSerializer(_stored)]


class SourceState(BaseModel):
    files: int = 0
    unread: int = 0  # This many of the files are still to be read.
    is_reading: bool = False
    refreshed_at: float = 0  # This is when the last whole pass ended. A folder does not note it.
    away: Reason = ""  # This says why the last pass failed.
    vanished: int = 0  # This many items are kept though the source no longer has them.
    needs_credentials: bool = False  # Some of what the index holds was read with credentials.
    checkpoint: str = ""  # This is the `Scan.checkpoint` of the last finished pass.
    problems: dict[str, Reason] = {}  # The source reports these again in each pass.
    gaps: dict[str, list[Reason]] = {}  # These items could not be parsed, or only in part.
    skipped: dict[str, Reason] = {}  # This maps an item to the kind of secrets that it holds.

    @property
    def troubles(self) -> dict[str, list[str]]:
        return {item: [reason] for item, reason in self.problems.items()} | self.gaps

    @property
    def is_missing(self) -> bool:
        """Whether the source is away before anything of it was read."""
        return bool(self.away) and not self.files
