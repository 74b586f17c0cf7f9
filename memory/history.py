"""A session's history: whole turns, and a running summary of those that no longer fit."""

from dataclasses import dataclass, field

from memory.store import Bucket


@dataclass
class Said:
    id: str  # the message's
    person: str
    name: str
    text: str
    at: float
    to_bot: bool = True  # False for what the bot only overheard or read
    by_bot: bool = False  # another bot's post, or a task that came due

    def __str__(self) -> str:
        # Indented, a message's later lines cannot pass for another speaker's.
        return (
            f"{self.name}: {self.text}" if self.to_bot else f"{self.name}: " + self.text.replace("\n", "\n  ")
        )


@dataclass
class Turn:
    said: list[Said]
    answer: str  # empty if the turn failed or was stopped
    at: float
    tool_details: str = ""
    dropped: bool = False  # trimmed, and waiting to be summarised
    summarised: bool = False
    mined: bool = False  # read for facts, or not to be read


@dataclass
class Summary:
    text: str = ""
    # Whose words it rests on, and from when, so that an erase, a deletion or an expiry can find it.
    people: set[str] = field(default_factory=set)
    since: float = 0
    until: float = 0


TURNS = Bucket("history", Turn)  # of a session, by number
SUMMARIES = Bucket("summaries", Summary)  # by session
