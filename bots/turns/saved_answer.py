"""What search needs of saved answers. They are two features, so `bots/app.py` hands one to the other."""

from typing import NamedTuple, Protocol

from bots.chat import Person, Place, Platform


class FoundAnswer(NamedTuple):
    place: Place  # This is the thread that it was saved from.
    question: str
    answer: str
    at: float
    is_same_question: bool  # If not, it is only on a related subject.
    messages: tuple[str, ...]  # These are the ids of the messages that it rests on.
    people: tuple[str, ...]


class SavedAnswers(Protocol):
    async def exist_for(self, room: Place) -> bool:
        """Whether the room's workspace has any. It costs one read of the store."""

    async def find(self, platform: Platform, room: Place, person: Person, query: str) -> list[FoundAnswer]:
        """The best few that everyone in the room may read. It may raise a platform's error, or time out."""
