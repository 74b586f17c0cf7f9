"""A model with a simple mind, and ways to look at what a bot holds."""

import asyncio
import itertools
import re
from contextlib import closing

from memory.store import open_store
from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.end_to_end.world import is_summary, is_turn, said

_numbers = itertools.count(100)


def word(stem):
    """One that nobody else says."""
    return f"{stem}{next(_numbers)}q"


def is_extraction(request):
    return "pick out facts" in request.system


def mind(request):
    """It takes "I …" for a fact, obeys "remember …" and "forget …", and repeats what it is told."""
    if is_extraction(request):
        found = re.findall(r"(?m)^\[(\d+)\] (I .*)", request.last_user)
        return "\n".join(f"FACT {number}: {text}" for number, text in found) or "NONE"
    if is_summary(request):
        return "They spoke of " + " ".join(dict.fromkeys(re.findall(r"[a-z]+\d+q", request.last_user)))
    if request.tool_results:
        return request.tool_results[-1]
    text = said(request).splitlines()[-1].partition(": ")[2]
    tool, _, fact = text.partition(" ")
    return call(tool, fact=fact) if tool in ("remember", "forget") else f"re {text[:40]}"


class Hold:
    """Makes the model sit on some requests until `release`."""

    def __init__(self, world, wanted):
        self.held, self._released = [], asyncio.Event()
        self.release = self._released.set
        otherwise = world.model.script

        async def script(request):
            if wanted(request):
                self.held.append(request)
                await self._released.wait()
            answer = otherwise(request)
            return await answer if asyncio.iscoroutine(answer) else answer

        world.model.script = script

    async def reached(self, count=1):
        await eventually(lambda: len(self.held) >= count, "the held request")


async def ask(chat, user, room, text, **options):
    """Like `chat.ask`, but the notice of a first fact, which can land in a DM, is no answer."""

    def answers(where):
        return [each for each in chat.shown(where) if "for the first time" not in each.text]

    before = len(answers(room))
    sent = await chat.say(user, room, text, mention=True, **options)
    start = before if sent.room == room else 0
    return await eventually(
        lambda: next((each for each in answers(sent.room)[start:] if "Stop" not in each.buttons), None), text
    )


async def prompt(world, chat, user, room, text="what do you know?", **options):
    """Ask, and return all that the model was given."""
    text += f" {word('ask')}"
    await ask(chat, user, room, text, **options)
    return next(each for each in world.model.requests if is_turn(each) and text in said(each)).text


async def told(chat, user, words):
    return await eventually(
        lambda: next((each for each in chat.whispered(user) if words in each.text), None), repr(words)
    )


def stored(world, prefix=""):
    with closing(open_store(world.bot.data_dir)) as store:
        return "\n".join(f"{record.bucket} {record.key} {record.value}" for record in store.dump(prefix))


async def at_rest(world):
    """Wait until no turn, summary, extraction or notice is owed."""
    owed = re.compile(r"(?m)^\S+ (turn|summary|extraction|first-fact) ")
    await eventually(lambda: not owed.search(stored(world, "due/")), "all work to be done")


def on_disk(world, *words):
    data = b"".join(path.read_bytes() for path in world.bot.data_dir.rglob("*") if path.is_file())
    return [each for each in words if each.encode() in data]


async def fill(chat, user, room, until):
    """Talk until old turns are pushed out of the history."""
    for _ in range(20):
        if until():
            return
        await ask(chat, user, room, "some more talk " * 14)
    await eventually(until, "the history to overflow")
