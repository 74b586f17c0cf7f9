"""A bot under measurement, with its own Slack and model doubles. It reads /proc, so it needs Linux."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from tests.doubles.bot import Bot
from tests.doubles.model import ModelDouble, Reply
from tests.doubles.slack import SlackDouble

QUESTION = "Could you tell me a little more about how the deploy went this morning?"
LONG_ANSWER = ["word "] * 39 + ["end"]
ONE_LINE = ["It went well from start to end"]


class Baseline(Bot):
    def _spawn(self, args, **streams):
        env = {name: str(value) for name, value in {**os.environ, **self.env}.items()}
        script = Path(__file__).with_name("baseline_bot.py")
        return subprocess.Popen([sys.executable, script], cwd=self.directory, env=env, **streams)


class Rig:
    def __init__(self, slack, model, bot):
        self.slack, self.model, self.bot = slack, model, bot
        self.model_seconds, self.chunks = 0, LONG_ANSWER
        self.last_request_at = 0.0
        self.asked = 0
        model.script = self._answer

    def _answer(self, request):
        self.last_request_at = time.perf_counter()
        del self.model.requests[:-300]
        return Reply(*[self.model_seconds] * bool(self.model_seconds), *self.chunks)

    async def turn(self, room=None):
        """Returns the thread, the seconds until the model was asked, and those until the answer stood."""
        before = len(self.slack.shown(room)) if room else 0
        self.asked += 1
        start = time.perf_counter()
        sent = await self.slack.say(
            self.user, room or self.channel, f"{self.asked}. {QUESTION}", mention=True
        )
        async with asyncio.timeout(300):
            while not ((shown := self.slack.shown(sent.room)[before:]) and not shown[-1].buttons):  # noqa: ASYNC110
                await asyncio.sleep(0.02 if self.model_seconds else 0.001)
        assert shown[-1].text.endswith("end"), shown[-1].text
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
        fields = Path(f"/proc/{self.bot.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self):
        return (
            int(Path(f"/proc/{self.bot.pid}/statm").read_text().split()[1])
            * os.sysconf("SC_PAGE_SIZE")
            / 2**20
        )


@asynccontextmanager
async def rig(kind=Bot, **settings):
    async with AsyncExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        slack, model = [await stack.enter_async_context(each) for each in (SlackDouble(), ModelDouble())]
        made = Rig(slack, model, kind(directory, slack, model, BOT_RATE_LIMIT=0, **settings))
        made.user, made.channel = await slack.add_user("Ada"), await slack.add_channel("general")
        start = time.perf_counter()
        await made.bot.start()
        made.start_seconds = time.perf_counter() - start
        stack.callback(made.bot.kill)
        yield made
