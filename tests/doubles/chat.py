"""What a person can do and see on either platform, so that one test runs on both."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from tests.doubles.server import Server, eventually


@dataclass(frozen=True)
class Room:
    channel: str
    thread: str = ""


@dataclass(frozen=True)
class Sent:
    id: str
    posted_in: Room
    room: Room  # where its answer belongs: for a top-level channel message, the thread under it


@dataclass
class Shown:
    """One of the bot's messages, as it stands now."""

    id: str
    room: Room
    text: str
    buttons: dict[str, str] = field(default_factory=dict)  # label: the platform's id for it
    files: dict[str, bytes] = field(default_factory=dict)
    versions: list[str] = field(default_factory=list)  # every text it has had, this one last
    only_for: str = ""  # the one user who sees an ephemeral message
    pings: list[str] = field(default_factory=list)  # ids that it notified when new; an edit notifies nobody
    alt_texts: dict[str, str] = field(default_factory=dict)  # by file name


class ChatDouble(Server, ABC):
    name: str
    refusals: list[str]  # requests that the real service would call malformed; a sound bot causes none
    typing: list[Room]  # where the bot has shown that it is working

    def on_shown(self, shown):
        """Replace it to act when a post or an edit has taken effect, before the bot hears so."""
        return

    @property
    @abstractmethod
    def env(self):
        """The settings that point the bot here."""

    @property
    @abstractmethod
    def connections(self):
        """How many sockets are open and ready for events."""

    @abstractmethod
    async def add_user(self, name, *, timezone="UTC", roles=(), outsider=False, guest=False, locale=""):
        """Return a new user's id. `locale` is their app's; by default, it has none that the bot speaks."""

    @abstractmethod
    async def add_channel(self, name, *, private=False, members=(), topic=""):
        """Return the Room of a new channel that the bot is in. A private one is for `members`, if given."""

    @abstractmethod
    async def join(self, user, room): ...

    @abstractmethod
    async def leave(self, user, room): ...

    @abstractmethod
    async def make_private(self, room, members): ...

    @abstractmethod
    async def delete_channel(self, room): ...

    @abstractmethod
    async def delete_thread(self, room): ...

    @abstractmethod
    async def remove_bot(self, room): ...

    @abstractmethod
    async def react(self, user, shown, emoji, added=True):
        """Add 👍 or 👎 to one of the bot's messages, or take it back."""

    @abstractmethod
    def mention(self, user):
        """The markup that mentions the user in a text."""

    @abstractmethod
    async def dm(self, user):
        """Return the Room of the user's DM with the bot."""

    @abstractmethod
    async def say(self, user, room, text, *, mention=False, files=None, at=None):
        """Post as a person, with `files` as {name: bytes}.

        Only history has it if no bot is online, or if it is said `at` a past time.
        """

    @abstractmethod
    async def alert(self, room, title, detail):
        """Post another bot's card, which has no plain text, and return a Sent."""

    @abstractmethod
    async def edit(self, sent, text, *, mention=False): ...

    @abstractmethod
    async def delete(self, sent): ...

    @abstractmethod
    async def redeliver(self, sent): ...

    @abstractmethod
    def link(self, sent):
        """The URL that "Copy link" gives."""

    @abstractmethod
    async def command(self, user, room, text):
        """Run `/memory TEXT` (typed, in a Slack thread), and return the private Shown."""

    @abstractmethod
    async def press(self, user, shown, label):
        """Press a button, and return the Shown that only this user gets."""

    @abstractmethod
    def shown(self, room):
        """The bot's messages that everyone in the room sees, in order."""

    @abstractmethod
    def whispered(self, user):
        """The bot's ephemeral messages to the user, and its messages in their DM, in order."""

    @abstractmethod
    async def drop_sockets(self):
        """Cut every connection, so that none can be resumed."""

    @abstractmethod
    def fail(self, action, status, *, times=1, after_effect=False, retry_after=0.2):
        """Answer the next "post", "edit" or "read" with 429, a 5xx, 403 (no permission) or 404 (gone).

        With `after_effect` the request takes effect first, as when only the response is lost.
        """

    async def finished(self, room, count=1):
        """Wait for `count` messages in the room, none of them still being written, and return them."""

        def settled():
            shown = self.shown(room)
            return len(shown) >= count and not any("Stop" in each.buttons for each in shown) and shown

        return await eventually(settled, f"{count} finished messages in {room}")

    async def ask(self, user, room, text, **options):
        """Mention the bot, wait for its answer, and return the answer's last Shown."""
        before = len(self.shown(room))
        sent = await self.say(user, room, text, mention=True, **options)
        return (await self.finished(sent.room, before + 1 if sent.room == room else 1))[-1]
