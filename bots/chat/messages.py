"""What comes in from a platform, and what goes out to it."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from memory.scope import Scope


@dataclass(frozen=True)
class Person:
    id: str  # the platform's own id, as an operator writes it in BOT_ADMINS
    key: str  # unique across platforms: slack:{team}:{id}, discord:{id}, terminal:{id}
    name: str
    # A guest has a restricted Slack account. An outsider is from another organisation, or on
    # Discord shares no server with the bot.
    standing: Literal["member", "guest", "outsider", "bot"] = "member"
    roles: tuple[str, ...] = ()  # ids of Discord roles or Slack user groups
    timezone: str = ""  # This is an IANA name, or "" if the platform gives none.
    owns_bot: bool = False  # they own the bot's Discord application, or the team that has it
    manages: str = ""  # This is the id of the current workspace or server, if they are an admin of it.
    locale: str = ""  # This is the language of their app, such as pt-BR, if the platform tells it.


@dataclass(frozen=True)
class Place:
    """Where a message is answered."""

    platform: str
    session: str
    workspace: str  # the Slack team or Discord server; empty in a Discord DM
    channel: str  # for a thread, the channel or forum that holds it
    thread: str = ""  # the thread that the answer goes to, even if it has yet to be opened
    kind: Literal["dm", "channel", "private_thread"] = "channel"  # a group DM is a channel
    outsiders: bool = False  # people from outside the workspace are here, or may be

    @property
    def audience(self) -> str:
        room = self.thread if self.kind == "private_thread" else self.channel
        return f"{self.platform}:{self.workspace}:{room}"

    @property
    def workspace_key(self) -> str:
        """The workspace's id with its platform's name, or "" outside a workspace."""
        return f"{self.platform}:{self.workspace}" if self.workspace else ""

    def scope(self, person: Person, turn: str = "") -> Scope:
        return Scope(
            person=person.key,
            place=self.audience,
            turn=turn,
            workspace=self.workspace_key,
            is_dm=self.kind == "dm",
            outsiders=self.outsiders or person.standing == "outsider",
            is_guest=person.standing == "guest",
            among_strangers=self.platform == "discord",
        )


@dataclass(frozen=True)
class Attachment:
    id: str
    name: str
    media_type: str
    size: int
    url: str = ""
    transcript: str = ""  # The platform may have transcribed a voice clip.
    problem: str = ""  # why it cannot be downloaded, as a clause that is fit for chat


@dataclass(frozen=True)
class Message:
    id: str  # unique in its channel
    place: Place
    author: Person
    text: str  # Ids are replaced by names, cards and forwards are included, and a leading bot mention is cut.
    sent_at: float  # This is the platform's time. A session is ordered by it, and then by id.
    addressed: bool = False  # it mentions the bot or replies to it
    addresses_other: bool = False  # it mentions or replies to someone else
    attachments: tuple[Attachment, ...] = ()
    quote: "Message | None" = None  # the message that it replies to, where the platform has replies
    mentions: tuple[tuple[str, str], ...] = ()  # id and name of each person whom the author mentioned
    edited_at: float = 0  # This is the platform's time of the last edit, or 0.


@dataclass(frozen=True)
class Button:
    """A press runs `command` as the person who pressed, so buttons hold no state and outlive a restart."""

    label: str
    command: str  # at most 90 characters
    style: Literal["plain", "primary", "danger"] = "plain"
    needs_place: bool = False  # The button works only in its original place, so it is left out of a DM.


@dataclass(frozen=True)
class File:
    name: str
    text: str  # For an image, this is the alt text.
    png: str = field(default="", repr=False)  # an image, in base64
    binary: str = field(default="", repr=False)  # any other file that is not text, in base64

    def to_bytes(self) -> bytes:
        encoded = self.png or self.binary
        return base64.b64decode(encoded) if encoded else self.text.encode(errors="replace")


@dataclass(frozen=True)
class Card:
    """Something for the bot to say."""

    text: str  # Markdown
    buttons: tuple[Button, ...] = ()  # at most 25
    file: File | None = None  # In a command's answer, the file is sent to the person's DM.
    mentions: tuple[str, ...] = ()  # A turn's reply notifies the users and roles with these ids.


def has_stop(buttons: Sequence[Button]) -> bool:
    """Whether a Stop button is among them. Only a reply that is still being written has one."""
    return any(button.command.partition(" ")[0] == "stop" for button in buttons)


def for_dm(buttons: Sequence[Button], asked_in: Place) -> tuple[Button, ...]:
    """Return the buttons that still work when a card is sent by DM."""
    return tuple(each for each in buttons if asked_in.kind == "dm" or not each.needs_place)
