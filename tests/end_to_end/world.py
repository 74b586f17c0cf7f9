"""A bot with its doubles, and the pieces that scripts for its model are made of."""

import re
from contextlib import AsyncExitStack
from pathlib import Path

from tests.doubles.bot import Bot
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import ModelDouble
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble

TOOLS = Path(__file__).with_name("operator_tools.py")
NOW = re.compile(r"^It is \w+ [\d-]+ [\d:]+, \S+\n", re.MULTILINE)
ADMINS = "777"  # a role
DEFAULTS = {"BOT_RATE_LIMIT": 0, "BOT_EXTRACT_AFTER_SECONDS": 3600, "BOT_TOOLS": TOOLS}


class World:
    def __init__(self, directory, *, args=(), **settings):
        self.directory = Path(directory)
        self.slack, self.discord, self.model = SlackDouble(), DiscordDouble(), ModelDouble()
        self._args, self._settings = args, DEFAULTS | settings

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            doubles = [
                await stack.enter_async_context(each) for each in (self.slack, self.discord, self.model)
            ]
            self.bot = await stack.enter_async_context(
                Bot(self.directory, *doubles, args=self._args, **self._settings)
            )
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *error):
        await self._stack.__aexit__(*error)

    def reset(self):
        self.model.script = lambda request: "OK"
        self.model.requests.clear()
        for double in (self.slack, self.discord, self.model):
            double.refusals.clear()

    def assert_nothing_was_malformed(self):
        assert self.slack.refusals + self.discord.refusals + self.model.refusals == []

    def runs(self, label):
        """How often a tool of operator_tools.py has run with this label."""
        log = self.directory / "runs.txt"
        return log.read_text().splitlines().count(label) if log.exists() else 0

    async def asked(self, words):
        """Wait for a turn's request whose user message has these words, and return it."""
        return await eventually(
            lambda: next(
                (each for each in self.model.requests if is_turn(each) and words in said(each)), None
            ),
            f"a request with {words!r}",
        )


def is_summary(request):
    return "running summary" in request.system


def is_turn(request):
    return bool(NOW.search(request.last_user))


def said(request):
    """The user message, without what the bot adds to it."""
    return NOW.split(request.last_user)[-1]


def echo(request):
    return f"re {said(request)}"


def using(*calls):
    """A script that makes one call a step, and then answers with the last result."""
    return lambda request: (
        calls[len(request.tool_results)]
        if len(request.tool_results) < len(calls)
        else request.tool_results[-1]
    )
