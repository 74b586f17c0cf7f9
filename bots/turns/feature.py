"""What a feature is given, and what it may declare. `bots/app.py` lists the features."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from aiohttp.web import RouteDef
from langchain_core.tools import BaseTool

from bots.agent.budget import Budget
from bots.agent.context import TurnContext
from bots.agent.middleware.layers import Stack
from bots.chat import Card, Message, Person, Place, PlaceChange, Platform
from bots.chat.commands import CommandHelp
from bots.findings import Finding
from bots.jobs.queue import JobQueue
from bots.jobs.scheduler import Handler
from bots.models.models import Models
from bots.rules import Rules
from bots.sessions.expiry import Expiry
from bots.sessions.inbox import Entry
from bots.sessions.journal import Attempt, Outcome
from bots.sessions.records import RecordKind, Records, SessionRecordKind
from bots.settings import Settings
from bots.storage import configured_index, configured_store
from bots.tools.toolbox import Reserved, Toolbox, ToolSource
from bots.turns.admin_notices import AdminNotices
from bots.turns.commands import Command
from bots.turns.recheck import Recheck
from memory.store import Transaction
from memory.store.guarded import GuardedStore

ReadinessCheck = Callable[[], Awaitable[bool]]


class Core:
    """The parts that features share."""

    def __init__(
        self, settings: Settings, platforms: Sequence[Platform] = (), store: GuardedStore | None = None
    ) -> None:
        self.settings = settings
        self.platforms = {platform.name: platform for platform in platforms}
        self.prefix = f"/{settings.bot_slash_command}"
        self.rules = Rules(settings)
        self.credentials = settings.credentials()  # Features add their own credentials to this list.
        self.store = store or configured_store(settings)
        self.index = configured_index(settings)  # Its embedding model loads on first use.
        self.jobs = JobQueue()
        self.admins = AdminNotices(settings, self.store, self.jobs, self.platforms, self.credentials)
        self.records = Records()
        self.expiry = Expiry(settings, self.records)
        self.recheck = Recheck(self.store, self.platforms)
        self.toolbox = Toolbox(self.rules)
        self.budget = Budget(settings)
        self.listeners: list[Listener] = []
        self.commands: Sequence[CommandHelp] = ()

    @cached_property
    def models(self) -> Models:
        return Models(self.settings)


class Listener:
    """Gets each platform event before it is acknowledged. The same event may come twice."""

    async def connected(self, platform: str) -> None:
        """The platform has connected, so earlier events may be missing."""

    async def heard(self, message: Message) -> None:
        """A message that is no command was sent or edited. It may be a sketch: see `chat.Intake`."""

    async def deleted(self, sessions: Sequence[str], message_id: str, sent_at: float) -> None: ...

    async def cleared(self, session: str, until: float) -> None: ...

    async def opted_out(self, person: str) -> None:
        """The person has turned memory off."""

    async def place_changed(self, change: PlaceChange) -> None: ...

    async def rated(self, platform: str, handle: str, person: str, rating: str, *, added: bool) -> None: ...


class Role(NamedTuple):
    """What this process does. A single process does both."""

    listens: bool  # It hears the platforms' events.
    works: bool  # It runs turns and other jobs.


@dataclass(frozen=True)
class Intercepted:
    """A feature has taken the message, so the core neither answers nor keeps it."""

    command: str | None = None  # This command is run instead of an answer.


@dataclass(frozen=True, kw_only=True)
class Feature:
    """Hooks run in the order of the list in `app.py`. One that takes a transaction may be run again."""

    records: Sequence[RecordKind | SessionRecordKind] = ()
    commands: Sequence[Command] = ()
    jobs: Mapping[str, Handler] = field(default_factory=dict)  # by the job's kind
    routes: Sequence[RouteDef] = ()
    readiness: Mapping[str, ReadinessCheck] = field(default_factory=dict)  # by the part's name in /readyz
    tools: Sequence[BaseTool | ToolSource | Reserved] = ()

    # These two run for each session that holds the message. `on_edit` also gets the old text, which is
    # None if it was not said to the bot, and empty if only the summary still had the message.
    on_edit: Callable[[Transaction, str, Message, str | None], object] | None = None
    on_delete: Callable[[Transaction, str, str], object] | None = None
    listener: Listener | None = None
    # This gets an OAuth callback URL that someone pasted. Nothing else sees that message or command.
    on_callback: Callable[[Place, Person, str], Awaitable[Card]] | None = None

    # The next hooks run during a turn, in this order. `intercept` sees each message that would be kept. Its
    # last argument says whether that message wants an answer.
    intercept: Callable[[Transaction, Message, bool], Intercepted | None] | None = None
    refuse: Callable[[Transaction, Entry], str | None] | None = None  # It returns a notice to send instead.
    prepare: Callable[[TurnContext], Awaitable[str]] | None = None  # It returns text to add to the message.
    # Middleware sees a model's step after the journal has recorded it, but a tool's result before that.
    middleware: Stack = ()
    on_tokens: Callable[[Transaction, TurnContext, int], object] | None = None
    finish: Callable[[TurnContext, Outcome], Awaitable[object]] | None = None  # It may change the outcome.
    card: Callable[[Attempt, Card], Card] | None = None  # It may change the card that the turn shows.
    on_commit: Callable[[Transaction, Attempt], object] | None = None

    # The next hooks run when a process starts, runs and stops.
    start: Callable[[Role], object] | None = None  # It may raise `SetupError`.
    run: Callable[[Role], Coroutine[Any, Any, object]] | None = None  # It is cancelled at shutdown.
    close: Callable[[], Awaitable[object]] | None = None
    check: Callable[[], Awaitable[list[Finding]]] | None = None  # `doctor` runs it on a scratch store.
    # `eval` runs this in place of `run`, with the places that it will ask in. It finishes indexing what can
    # be searched, and returns whether there is anything. It may raise `SetupError`.
    finish_indexing: Callable[[Sequence[Place]], Awaitable[bool]] | None = None
