"""Keeps a run from changing anything, and from using what is private. The live bot runs on beside it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, cast

from bots.agent.middleware.base import CallModel, Middleware, Request, Response, turn_of
from bots.chat import Intake, Message, Person, Place, Platform, PlatformRefused
from bots.chat.acceptance import Acceptance
from bots.chat.commands import CommandHelp
from bots.chat.platform import Access, History, Writer
from bots.features.mcp.accounts.records import LINKS, PERSONAL_BUCKETS
from bots.sessions.journal import StoredResult
from bots.settings import Settings
from bots.storage import configured_store
from memory.facts import buckets
from memory.store.guarded import GuardedStore
from memory.store.overlay import OverlayStore

# These hold sign-ins, and the facts that follow a person into other channels. The operator's shared sign-in
# is among them: if a run renewed its token, the bot would be left with one that no longer works.
HIDDEN_BUCKETS = [each.name for each in (*PERSONAL_BUCKETS, LINKS, buckets.all_shared())]
NOT_RUN_RESULT = "Not run: this is a test, in which nothing is changed. Do not call it again; answer now."
NO_WRITING_ERROR = "Nothing is posted during a test."
NO_DM_ERROR = "No DM is read during a test."


def isolated_store(settings: Settings) -> GuardedStore:
    """It has the bot's channel settings, saved answers and facts. What a run writes ends with the process."""
    return configured_store(settings, wrap=partial(OverlayStore, hidden=HIDDEN_BUCKETS))


class OnlyReadingTools(Middleware):
    """The model is told of every tool, as in a real turn. One runs only if it declares `read_only`."""

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        response, turn = await handler(request), turn_of(request)
        # The journal runs no call that already has a result.
        for call in [each for each in turn.claim.attempt.calls if not each.result]:
            declared = turn.tools[call.tool].metadata or {}
            if declared.get("read_only") is not True or declared.get("personal"):
                await turn.record_call(replace(call, result=StoredResult(NOT_RUN_RESULT)))
        return response


class ReadOnlyPlatform:
    """A platform that can look things up, but can neither listen nor write."""

    is_connected = False  # So search reads each hit's message again, as it does in a worker.

    def __init__(self, real: Platform) -> None:
        self._real = real
        self.name, self.keeps_history = real.name, real.keeps_history
        self.writer = cast(Writer, _NoWriter())
        self.history = cast(History, _ChannelHistory(real))

    @property
    def access(self) -> Access:
        return self._real.access

    @property
    def own_id(self) -> str:
        return self._real.own_id

    @property
    def owner(self) -> str:
        return self._real.owner

    def configure(self, commands: Sequence[CommandHelp], ids_in_rules: Collection[str]) -> None:
        self._real.configure(commands, ids_in_rules)

    def serve_only(self, acceptance: Acceptance) -> None:
        self._real.serve_only(acceptance)

    async def open(self) -> str:
        return await self._real.open()

    async def listen(self, intake: Intake) -> None:
        raise PlatformRefused("A test takes no events, since the bot would miss them.")

    async def close(self) -> None:
        await self._real.close()


class _NoWriter:
    def __getattr__(self, name: str) -> NoReturn:
        raise PlatformRefused(NO_WRITING_ERROR)


class _ChannelHistory:
    """The platform's history, without DMs."""

    def __init__(self, real: Platform) -> None:
        self._real = real
        self._messages: dict[tuple[Place, tuple[str, ...]], list[Message]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real.history, name)

    async def read_messages(
        self, place: Place, ids: Sequence[str], *, background: bool = False
    ) -> list[Message]:
        """Many cases find the same messages, and the bot needs the rate limit that they would use up."""
        if (key := (place, tuple(ids))) not in self._messages:
            self._messages[key] = await self._real.history.read_messages(place, ids, background=background)
        return self._messages[key]

    async def read_link(self, place: Place, person: Person, url: str) -> list[Message]:
        """The audience rule lets a private channel read a group DM that all its members are in."""
        messages = await self._real.history.read_link(place, person, url)
        channels = {each.channel for each in await self._real.history.channels()}
        if any(each.place.channel not in channels for each in messages):
            raise PlatformRefused(NO_DM_ERROR)
        return messages
