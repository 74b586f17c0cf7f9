"""The terminal as a platform. It is one person's DM with the bot, and it keeps no history."""

import asyncio
import getpass
import os
import re
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from concurrent.futures import Future
from typing import NoReturn

from prompt_toolkit import PromptSession
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.keys import Keys
from prompt_toolkit.patch_stdout import patch_stdout

from bots.chat import Attachment, Intake, Message, Person, Place, PlatformRefused
from bots.chat.acceptance import Acceptance
from bots.chat.commands import CommandHelp
from bots.chat.platform import PlaceInfo
from bots.terminal.writing import TerminalWriter

Settled = Callable[[], Awaitable[object]]

WORKSPACE = "local"
NO_CHANNEL_ERROR = "The terminal has no channel to read. Ask in Slack or Discord."
COMMAND_PREFIX = re.compile(r"/memory(?:\s+|$)|/(?=(?:help|clear|reset)$)", re.IGNORECASE)


class TerminalPlatform:
    name = "terminal"
    owner = own_id = ""
    is_connected = True
    keeps_history = False

    def __init__(self, session_name: str) -> None:
        self.place = Place("terminal", f"terminal:{session_name}", WORKSPACE, "chat", kind="dm")
        self.person = Person("local", "terminal:local", _login_name())
        self._prompt: PromptSession[str] | None = None
        if sys.stdin.isatty() and sys.stdout.isatty():
            self._prompt = PromptSession("> ")
        self.writer = TerminalWriter(is_interactive=self._prompt is not None)
        self.history, self.access = TerminalHistory(), TerminalAccess()

    async def converse(self, intake: Intake, settled: Settled) -> None:
        """Chat until the input ends or the person leaves. `settled` returns when no turn is left to run."""
        sent_ns = 0
        lines = _typed_lines(self._prompt) if self._prompt else _piped_lines()
        while await self._wait_for_turn(intake, settled):
            line = await anext(lines, "/quit")
            if line.lower() == "/quit":
                return
            if command := COMMAND_PREFIX.match(line):
                self.writer.show_card(await intake.command(self.place, self.person, line[command.end() :]))
            else:
                sent_ns = max(time.time_ns(), sent_ns + 1000)
                message = Message(str(sent_ns), self.place, self.person, line, sent_ns / 1e9, addressed=True)
                await intake.receive(message)

    async def _wait_for_turn(self, intake: Intake, settled: Settled) -> bool:
        """Wait for the turn. One Ctrl-C stops it; after a second, this gives up and returns False."""
        if not self._prompt:
            await settled()
            return True
        keyboard = self._prompt.input
        wakeups: asyncio.Queue[object] = asyncio.Queue()

        def read_keys() -> None:
            for press in keyboard.read_keys():
                if press.key == Keys.ControlC:
                    wakeups.put_nowait(press)
                else:
                    store_typeahead(keyboard, [press])

        turn = asyncio.ensure_future(settled())
        turn.add_done_callback(wakeups.put_nowait)
        try:
            # In raw mode, typing does not echo into the answer, and Ctrl-C is no signal to child processes.
            with keyboard.raw_mode(), keyboard.attach(read_keys), self.writer.showing_drafts():
                if await wakeups.get() is not turn:
                    # The reply itself says that it stopped.
                    await intake.command(self.place, self.person, "stop")
                    if await wakeups.get() is not turn:
                        return False
            turn.result()
            return True
        finally:
            turn.cancel()

    def configure(self, commands: Sequence[CommandHelp], ids_in_rules: Collection[str]) -> None:
        """A terminal lists no commands, and has no roles."""

    def serve_only(self, acceptance: Acceptance) -> None:
        """A terminal has no workspaces."""

    async def open(self) -> str:
        return self.place.session

    async def listen(self, intake: Intake) -> None:
        raise PlatformRefused("The terminal takes its messages through `converse`.")

    async def close(self) -> None:
        pass


class TerminalAccess:
    async def readable(self, room: Place, person: Person, sources: Sequence[Place]) -> list[Place]:
        return [each for each in sources if each.session == room.session]

    async def is_present(self, place: Place, person: Person) -> bool:
        return True

    async def has_only_members(self, room: Place, person: Person) -> bool:
        return True

    async def look_up(self, place: Place, person: Person) -> tuple[Place, Person]:
        return place, person

    async def workspaces_of(self, person: Person) -> dict[str, str]:
        return {WORKSPACE: "the terminal"}

    async def people(self, place: Place, ids: Sequence[str]) -> list[Person]:
        return []

    async def named(self, place: Place, name: str) -> list[str]:
        return []

    async def roles(self, place: Place) -> dict[str, str]:
        return {}

    async def describe(self, place: Place) -> PlaceInfo:
        return PlaceInfo()

    async def ticked_by(self, place: Place) -> list[str]:
        return []

    async def removed_among(self, places: Sequence[Place]) -> list[Place]:
        return []


class NothingMissed:
    async def places(self, since: float, joined: Sequence[Place]) -> list[Place]:
        return []

    def read(self, place: Place, since: float) -> AsyncIterator[Message]:
        raise PlatformRefused(NO_CHANNEL_ERROR)

    async def complete(self, sketch: Message) -> Message:
        return sketch


class TerminalHistory:
    missed = NothingMissed()

    async def channels(self) -> list[Place]:
        return []

    async def read_session(self, place: Place, since: float, limit: int, **_: bool) -> list[Message]:
        return []

    async def read_channel(self, *_: object, **__: object) -> NoReturn:
        # An empty list would mean that the messages have been deleted.
        raise PlatformRefused(NO_CHANNEL_ERROR)

    read_history = read_messages = read_channel

    async def read_link(self, place: Place, person: Person, url: str) -> list[Message]:
        raise PlatformRefused("Links to messages cannot be read from the terminal. Ask in Slack or Discord.")

    async def download(self, message: Message, attachment: Attachment, max_bytes: int) -> bytes:
        raise PlatformRefused("The terminal has no attachments. Paste the text instead.")

    def link_to(self, place: Place, message_id: str) -> str:
        return ""


async def _typed_lines(prompt: PromptSession[str]) -> AsyncIterator[str]:
    while True:
        try:
            with patch_stdout(raw=True):  # a reminder appears above the line being typed
                line = await prompt.prompt_async(handle_sigint=False, set_exception_handler=False)
        except EOFError:
            return
        except KeyboardInterrupt:
            if not prompt.default_buffer.text:
                return
            line = ""  # a half-typed line is only discarded
        if line.strip():
            yield line.strip()


async def _piped_lines() -> AsyncIterator[str]:
    stdin = os.fdopen(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)

    def read(result: Future[str]) -> None:
        result.set_running_or_notify_cancel()
        try:
            result.set_result(next(filter(None, map(str.strip, stdin)), ""))
        except OSError as error:
            result.set_exception(error)

    while True:
        result: Future[str] = Future()
        # The thread is a daemon, because a pool thread blocked on a pipe would keep the process alive.
        threading.Thread(target=read, args=[result], daemon=True).start()
        if not (line := await asyncio.wrap_future(result)):
            return
        yield line


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "user"
