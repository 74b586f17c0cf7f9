"""The contract between the bot and a platform.

A `Platform` hands over three parts: a `Writer`, a `History` and an `Access`. It hands what it hears to an
`Intake`. Its methods wait out rate limits, and raise only `PlatformUnavailable` or `PlatformRefused`.
"""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from bots.chat.acceptance import Acceptance
from bots.chat.commands import CommandHelp
from bots.chat.messages import Attachment, Button, Card, File, Message, Person, Place

MAX_MENTIONS = 10


class PlatformUnavailable(Exception):
    """A temporary fault: a 5xx, a timeout, a dropped connection. The call may have gone through."""


class PlatformRefused(Exception):
    """Trying again will not help. The text names the cause and the fix, and chat shows it `translated`."""


@dataclass(frozen=True)
class PlaceInfo:
    """What a reader sees around a conversation. People wrote it, so it is outside text."""

    name: str = ""  # of the channel
    topic: str = ""
    title: str = ""  # of the thread or forum post
    tags: tuple[str, ...] = ()
    is_public: bool = False  # every member of the workspace may read it
    is_forum: bool = False  # the channel takes messages only inside its threads


@dataclass(frozen=True)
class HistoryPage:
    messages: list[Message]  # in any order
    cursor: str | None  # It fetches the next page, even after a restart. It is None on the last page.
    reached: float  # every top-level message after this time has now been returned


@dataclass(frozen=True)
class PlaceChange:
    """Something happened to a workspace, or to one of its channels or threads.

    "removed": it was deleted, or the bot was removed from it. An outage does not count.
    "restored": the bot was added to it, for the first time or again.
    "moved": the channel's id has changed to `new_channel`.
    """

    kind: Literal["removed", "restored", "moved"]
    platform: str
    workspace: str
    channel: str = ""
    thread: str = ""
    new_channel: str = ""
    is_invitation: bool = False  # Someone added the bot to this very channel, so it may introduce itself.


class Intake(Protocol):
    """Takes a platform's events. A method that raises has stored nothing: do not acknowledge the event.

    A sketch is a message made from its event alone. It may have ids in place of names, and it lacks the
    author's standing and roles. It saves look-ups for the many messages that do not concern the bot.
    """

    async def connected(self, platform: str) -> None:
        """A connection has begun, and events before it may be missing. Call it before passing any on."""

    async def take_if_bystander(self, sketch: Message) -> bool:
        """Take a message that no session needs. On False, complete it and call `receive` or `edited`."""

    async def receive(self, message: Message) -> None:
        """Take any message but the bot's own, in the order of its channel. Returns once it is stored."""

    async def edited(self, message: Message, *, missed: bool = False) -> None:
        """`missed` marks an edit that the bot found later, by reading the message again."""

    async def deleted(self, sessions: Sequence[str], message_id: str, sent_at: float) -> None:
        """A message was deleted. If it belongs to a session, it is one of these."""

    async def place_changed(self, change: PlaceChange) -> None: ...

    async def rated(
        self, platform: str, handle: str, person_key: str, rating: Literal["up", "down"], *, added: bool
    ) -> None:
        """A person added or took back 👍 or 👎. `handle` is what `post` returned, if the bot posted it."""

    async def command(self, place: Place, person: Person, text: str) -> Card:
        """Run the words after `/memory`, or a button's command. Show the answer to that person only."""

    async def home(self, dm: Place, person: Person, pressed: str = "") -> list[Card]:
        """Return the cards of a person's own page, after running the command of a button pressed there."""

    def language(self, place: Place, reader: Person | None = None) -> str:
        """The language for an adapter's own words. Pass `reader` if nobody else will see them."""


class Writer(Protocol):
    """Writes to the platform. Only the arguments decide who is notified; a mention in the text never does."""

    edit_interval: float  # seconds between two updates of a streaming reply

    def render(self, markdown: str) -> list[str]:
        """Convert the text to the platform's format, in parts that each fit one message."""

    def may_stream(self, place: Place) -> bool:
        """Whether the rate limits have room for an optional write, such as an update of a draft."""

    async def show_typing(self, to: Message) -> bool:
        """Show for some seconds that an answer is coming. Returns False where there is no such sign."""

    async def post(
        self,
        to: Message,
        part: str,
        buttons: Sequence[Button],
        key: str,
        tried_since: float | None,
        mentions: Sequence[str] = (),
    ) -> str:
        """Post a rendered part in `to.place`, and return a handle for `edit` and `delete`.

        `key` (at most 25 characters) names the part. With `tried_since`, an earlier post of it may
        have gone through after that time: that message is then updated, and no second one is made.
        The post notifies up to `MAX_MENTIONS` users or roles in `mentions`, but never a whole channel.
        """

    async def edit(self, place: Place, handle: str, part: str, buttons: Sequence[Button]) -> None: ...

    async def delete(self, place: Place, handle: str) -> None: ...

    async def upload(self, to: Message, file: File) -> None: ...

    async def whisper(self, place: Place, person: Person, card: Card) -> None:
        """Say something to one person only: in that place if the platform can, and otherwise by DM."""

    async def send_dm(self, person: Person, card: Card) -> None:
        """Send a DM that stays, and that notifies the person."""


class MissedMessages(Protocol):
    """Reads what was said while the bot was away, place by place, so that the bot can record its progress.

    All its requests are made in the background.
    """

    async def places(self, since: float, joined: Sequence[Place]) -> list[Place]:
        """List every place that may have news, the most recently active first. No two share a `session`.

        `joined` has the sessions that the bot is in, in the same order.
        """

    def read(self, place: Place, since: float) -> AsyncIterator[Message]:
        """Yield sketches of others' messages after `since`, each session's in order. One may come twice."""

    async def complete(self, sketch: Message) -> Message:
        """Look up what the sketch left out."""


class History(Protocol):
    """Reads what was said. A background request stays below the rate limits, and gives way to all others."""

    @property
    def missed(self) -> MissedMessages: ...

    async def channels(self) -> list[Place]:
        """List every channel and forum that the bot can read, in all workspaces. DMs are left out."""

    async def read_session(
        self, place: Place, since: float, limit: int, *, with_own: bool = False
    ) -> list[Message]:
        """Read a session's messages after `since`, oldest first. Past `limit`, keep the first and the newest.

        Without `with_own`, the bot's own messages are left out, except one that a thread was opened under.
        """

    async def read_channel(self, place: Place, since: float, limit: int) -> list[Message]:
        """Read the newest messages of the place's audience, with their public threads, oldest first."""

    async def read_history(
        self,
        place: Place,
        since: float,
        cursor: str = "",
        *,
        background: bool = False,
        with_own: bool = False,
    ) -> HistoryPage:
        """Read one page of the place's audience and its public threads, going back in time to `since`.

        The bot's own messages are left out, unless `with_own` is set.
        """

    async def read_messages(
        self, place: Place, ids: Sequence[str], *, background: bool = False
    ) -> list[Message]:
        """Read these messages of the place's thread or top level again. Deleted ones are left out."""

    async def read_link(self, place: Place, person: Person, url: str) -> list[Message]:
        """Read a linked message with its thread. It is refused unless `Access.readable` allows it."""

    async def download(self, message: Message, attachment: Attachment, max_bytes: int) -> bytes: ...

    def link_to(self, place: Place, message_id: str) -> str: ...


class Access(Protocol):
    """Says who is where, and who may read what, as it stands now. In doubt, the answer is no."""

    async def readable(self, room: Place, person: Person, sources: Sequence[Place]) -> list[Place]:
        """Return the sources that may be quoted in `room`, where `person` asks.

        A room gets itself, and what all of its readers may read. A DM gets what its owner may read.
        Nobody gets a place that is gone, or that the bot has left.
        """

    async def has_only_members(self, room: Place, person: Person) -> bool:
        """Whether no guest or outsider can read the room, where `person` asks."""

    async def is_present(self, place: Place, person: Person) -> bool:
        """Whether the place and its thread still exist, and the person is still there."""

    async def look_up(self, place: Place, person: Person) -> tuple[Place, Person]:
        """Return the place and the person as they stand now."""

    async def people(self, place: Place, ids: Sequence[str]) -> list[Person]:
        """Find the people with these user ids or roles in the place's workspace, if the platform tells."""

    async def named(self, place: Place, name: str) -> list[str]:
        """Return the ids of the workspace's people who go by this name, or else have it as a first name.

        An empty name gives some of its people, if the platform lists them.
        """

    async def roles(self, place: Place) -> dict[str, str]:
        """Return the roles or user groups of the place's workspace, as id to name. @everyone is left out."""

    async def workspaces_of(self, person: Person) -> dict[str, str]:
        """Return the workspaces or servers that the person shares with the bot, as id to name."""

    async def describe(self, place: Place) -> PlaceInfo:
        """Every turn asks this, so answer from a cache that the platform's events keep up to date."""

    async def ticked_by(self, place: Place) -> list[str]:
        """Return the ids of those who have put ✅ on the thread, where that is how one is marked solved."""

    async def removed_among(self, places: Sequence[Place]) -> list[Place]:
        """Return the places whose channel or workspace is gone, or has removed the bot. A DM is never one.

        This finds what happened while the bot was down. It runs in the background, and an outage raises.
        A place with no channel stands for its workspace, and a Discord thread's id can stand as a channel.
        """


@runtime_checkable  # Pydantic needs this for any tool that takes the turn's context.
class Platform(Protocol):
    """Use the parts, `own_id` and `owner` only after `open`. Only `listen` needs a live connection."""

    name: str
    keeps_history: bool  # False in the terminal, where nothing that was said can be read again

    @property
    def writer(self) -> Writer: ...

    @property
    def history(self) -> History: ...

    @property
    def access(self) -> Access: ...

    @property
    def is_connected(self) -> bool:
        """Whether events are arriving."""

    @property
    def own_id(self) -> str:
        """The bot's user id. It stays the same when its token is renewed."""

    @property
    def owner(self) -> str:
        """The user id of whoever owns the bot's application, or "" if the platform does not tell."""

    def configure(self, commands: Sequence[CommandHelp], ids_in_rules: Collection[str]) -> None:
        """Before `open`, take the subcommands to list for users, and the only role ids worth looking up."""

    def serve_only(self, acceptance: Acceptance) -> None:
        """Called before `open`. A workspace that is not accepted gives no events, places or members."""

    async def open(self) -> str:
        """Check the credentials, and say who the bot is there."""

    async def listen(self, intake: Intake) -> None:
        """Pass events on until cancelled, reconnecting as needed."""

    async def close(self) -> None: ...
