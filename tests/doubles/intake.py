"""An Intake that keeps what it is handed. It fails `failures` times, and waits while `gate` is clear."""

import asyncio

from bots.chat import Card
from tests.doubles.server import eventually


async def listen(stack, platform, intake, **waiting):
    """Have the platform listen until the stack is left, and return its task once it is connected."""

    async def stop():
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    task = asyncio.create_task(platform.listen(intake))
    stack.push_async_callback(stop)
    await eventually(lambda: task.result() if task.done() else platform.is_connected, **waiting)
    return task


class RecordingIntake:
    def __init__(self):
        self.received, self.edits, self.deletions, self.commands = [], [], [], []
        self.order = []  # a message's text, or another event's kind
        self.card = Card("Done.")
        self.failures = 0
        self.gate = asyncio.Event()
        self.gate.set()

    async def _store(self, log, entry, label):
        await self.gate.wait()
        if self.failures:
            self.failures -= 1
            raise OSError("the store is away")
        log.append(entry)
        self.order.append(label)

    async def connected(self, platform):
        await self._store([], platform, "connected")

    async def receive(self, message):
        await self._store(self.received, message, message.text)

    async def edited(self, message):
        await self._store(self.edits, message, "edited")

    async def deleted(self, sessions, message_id, sent_at):
        await self._store(self.deletions, (list(sessions), message_id, sent_at), "deleted")

    def language(self, place, reader=None):
        return "en"

    async def command(self, place, person, text):
        await self._store(self.commands, (place, person, text), "command")
        return self.card

    async def take_if_bystander(self, sketch):
        return False

    async def place_changed(self, change):
        pass

    async def rated(self, platform, handle, person_key, rating, *, added):
        pass

    async def got(self, sent):
        return await eventually(lambda: next((each for each in self.received if each.id == sent.id), None))


class AttentiveIntake(RecordingIntake):
    """Also keeps sketches, changes of places and ratings. Its bystanders do not address the bot."""

    def __init__(self):
        super().__init__()
        self.sketches = []  # what was overheard
        self.changes = []  # of places: ("removed", workspace, channel, thread), and so on
        self.ratings = []  # (handle, person's key, rating, added)

    async def take_if_bystander(self, sketch):
        if sketch.addressed or sketch.place.kind == "dm":
            return False
        await self._store(self.sketches, sketch, "overheard")
        return True

    async def place_changed(self, change):
        last = {"removed": [change.thread], "restored": [], "moved": [change.new_channel]}[change.kind]
        await self._store(self.changes, (change.kind, change.workspace, change.channel, *last), change.kind)

    async def rated(self, platform, handle, person_key, rating, *, added):
        await self._store(self.ratings, (handle, person_key, rating, added), "rated")
