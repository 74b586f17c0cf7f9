"""Counts the requests of many turns that wait out an outage of the model, on the real command.

    python -m benchmarks.outage [--turns 300] [--seconds 60] [--limit 5] [--workers N] [--fallback]

After the outage, the model takes `--limit` requests a second. As with OpenAI, refused requests count against
that limit, so a bot that keeps asking never gets through. Exits with 1 if a turn goes unanswered.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from collections import Counter, deque
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from tests.doubles.bot import Bot
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import Failure, ModelDouble, Reply
from tests.doubles.redis_server import RedisServer
from tests.doubles.server import eventually

WINDOW_SECONDS = 5  # The limit is averaged over this long.
PATIENCE_SECONDS = 180


class Provider:
    def __init__(self, limit, retry_after):
        self.back_at, self.counts = float("inf"), Counter()
        self._limit, self._recent = limit, deque()
        self._headers = {"Retry-After": str(retry_after)} if retry_after else {}

    def __call__(self, request):
        now = time.monotonic()
        if now < self.back_at or request.body["model"] == "spare":
            self.counts["failed"] += 1
            return Failure(503)
        self._recent.append(now)
        while self._recent[0] < now - WINDOW_SECONDS:
            self._recent.popleft()
        if self._limit and len(self._recent) > self._limit * WINDOW_SECONDS:
            self.counts["rate limited"] += 1
            return Failure(429, "Slow down", headers=self._headers)
        self.counts["answered"] += 1
        return Reply("Here ", 0.5, "it is.")


async def run(options, directory):
    provider = Provider(options.limit, options.retry_after)
    async with AsyncExitStack() as stack:
        chat = await stack.enter_async_context(DiscordDouble())
        model = await stack.enter_async_context(ModelDouble(provider))
        model.models.append("spare")
        settings = {"BOT_EXTRACT_AFTER_SECONDS": 3600, "BOT_FALLBACK_MODEL": "spare" * options.fallback}
        if options.workers:
            settings |= stack.enter_context(RedisServer(directory)).env
        people = [await chat.add_user(f"Person {number}") for number in range(options.turns)]
        rooms = [await chat.dm(person) for person in people]
        for number, args in enumerate([(), *[("worker",)] * options.workers]):
            await stack.enter_async_context(Bot(directory / str(number), chat, model, args=args, **settings))
        provider.back_at = time.monotonic() + options.seconds
        for person, room in zip(people, rooms, strict=True):
            await chat.say(person, room, "Are you there?")

        def answered():
            return sum(any("Here it is." in each.text for each in chat.shown(room)) for room in rooms)

        await asyncio.sleep(provider.back_at - time.monotonic())
        with suppress(AssertionError, TimeoutError):
            await eventually(lambda: provider.counts["answered"] >= len(rooms), "answers", PATIENCE_SECONDS)
            await eventually(lambda: answered() == len(rooms))
        waited = time.monotonic() - provider.back_at
    print(f"{answered()} of {len(rooms)} turns answered, {waited:.0f} s after the outage")
    print(f"{provider.counts.total()} requests: {dict(provider.counts)}")
    return answered() == len(rooms)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--turns", type=int, default=300)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--limit", type=float, default=5, help="requests a second afterwards; 0 is no limit")
    parser.add_argument("--retry-after", type=int, default=0, help="send this header with each 429")
    parser.add_argument("--workers", type=int, default=0, help="add this many workers, on Redis")
    parser.add_argument("--fallback", action="store_true", help="add a fallback model that stays down")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not asyncio.run(run(parser.parse_args(), Path(scratch))))
