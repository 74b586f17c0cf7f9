"""A bot under measurement, with its own chat and model doubles. It reads /proc, so it needs Linux."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from tests.doubles.bot import Bot
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import ModelDouble, Reply
from tests.doubles.model_anthropic import AnthropicDouble
from tests.doubles.model_gemini import GeminiDouble
from tests.doubles.model_responses import ResponsesDouble
from tests.doubles.server import PATIENCE_SECONDS
from tests.doubles.slack import SlackDouble
from tests.doubles.slack.workspace import TEAM

APIS = {
    "chat": ModelDouble,
    "responses": ResponsesDouble,
    "anthropic": AnthropicDouble,
    "gemini": GeminiDouble,
}
QUESTION = "Could you tell me a little more about how the deploy went this morning?"
LONG_ANSWER = ["word "] * 39 + ["end"]
ONE_LINE = ["It went well from start to end"]
WIDE_LIMITS = {"BOT_RATE_LIMIT": 0, "BOT_DAILY_TOKENS": 10**12}  # One person takes thousands of turns here.


class Baseline(Bot):
    def _spawn(self, args, **streams):
        env = {name: str(value) for name, value in {**os.environ, **self.env}.items()}
        script = Path(__file__).with_name("baseline_bot.py")
        return subprocess.Popen([sys.executable, script], cwd=self.directory, env=env, **streams)


class Rig:
    def __init__(self, bot, model, slack, discord=None):
        self.bot, self.model, self.slack, self.discord = bot, model, slack, discord
        self.model_seconds, self.chunks = 0, LONG_ANSWER
        self.last_request_at = 0.0
        self.asked = 0
        model.script = self.answer
        model.optional_fields = {}  # Anthropic's would make the baseline's LangChain raise.

    def answer(self, request):
        self.last_request_at = time.perf_counter()
        del self.model.requests[:-300]
        return Reply(*[self.model_seconds] * bool(self.model_seconds), *self.chunks)

    async def move_to(self, chat):
        """From now on, talk as a new person in a new channel of that platform."""
        self.chat, self.user = chat, await chat.add_user("Ada")
        self.channel = await chat.add_channel(f"general-{self.asked}")

    async def turn(self, room=None, text=QUESTION, files=None):
        """Returns the thread, the seconds until the model was asked, and those until the answer stood."""
        before = len(self.chat.shown(room)) if room else 0
        self.asked += 1
        start = time.perf_counter()
        sent = await self.chat.say(
            self.user, room or self.channel, f"{self.asked}. {text}", mention=True, files=files
        )
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not (shown := self.chat.shown(sent.room)[before:]) or "Stop" in shown[-1].buttons:  # noqa: ASYNC110
                await asyncio.sleep(0.02 if self.model_seconds else 0.001)
        assert "".join(self.chunks[-2:]) in shown[-1].text, shown[-1].text
        return sent.room, self.last_request_at - start, time.perf_counter() - start

    async def conversations(self, count, turns, at_once=10):
        """Hold that many new conversations, and return their threads."""
        limit = asyncio.Semaphore(at_once)

        async def converse():
            room = None
            async with limit:
                for _ in range(turns):
                    room, _, _ = await self.turn(room)
            return room

        return await asyncio.gather(*(converse() for _ in range(count)))

    def cpu_seconds(self):
        """Of the bot and all its children, ended or not."""
        ticks = 0
        for pid in family(self.bot.pid):
            ticks += sum(map(int, _read(pid, "stat").rpartition(")")[2].split()[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def megabytes(self):
        """The bot's own resident memory."""
        return _resident_megabytes(self.bot.pid)

    def megabytes_with_children(self):
        return sum(map(_resident_megabytes, family(self.bot.pid)))


def family(pid):
    """A process and its descendants."""
    children = " ".join(
        _read(pid, f"task/{task.name}/children") for task in Path(f"/proc/{pid}").glob("task/*")
    )
    # Until it starts its own program, a new child only shares its parent's memory.
    started = [child for child in children.split() if _read(child, "cmdline") != _read(pid, "cmdline")]
    return [pid, *(each for child in started for each in family(child))]


def _resident_megabytes(pid):
    pages = sum(map(int, _read(pid, "statm").split()[1:2]))
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def _read(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:  # It has just ended.
        return ""


@asynccontextmanager
async def rig(kind=Bot, api="chat", with_discord=False, rules="", **settings):
    """`rules` is the text of twiceshy.toml, in which `{servers}` stands for the doubles' ids."""
    async with AsyncExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        kinds = [APIS[api], SlackDouble, *[DiscordDouble] * with_discord]
        doubles = [await stack.enter_async_context(each()) for each in kinds]
        made = Rig(kind(directory, *doubles, **WIDE_LIMITS | settings), *doubles)
        if rules:
            servers = [TEAM, *(made.discord.world.guilds if with_discord else ())]
            (made.bot.directory / "twiceshy.toml").write_text(rules.format(servers=servers))
        await made.move_to(made.slack)
        start = time.perf_counter()
        await made.bot.start()
        made.start_seconds = time.perf_counter() - start
        stack.callback(made.bot.kill)
        try:
            yield made
        except Exception as error:
            error.add_note(f"The bot's last output: {made.bot.output[-3000:]}")
            raise
