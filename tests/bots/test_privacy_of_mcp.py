"""The privacy oracle for MCP servers: what the operator's rights bring in, and what an address takes out.

The adapters and the servers' processes are real. The model tries every tool, whether it was offered or not.
"""

import asyncio
import itertools
import json
import random
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import pytest

from bots.app import App, chat_platforms
from bots.features.approvals import middleware as approvals
from bots.features.mcp.rights import OperatorsRights
from bots.rules import AudienceRules
from bots.settings import Settings
from bots.slack.directory import Directory
from bots.turns.feature import Role
from tests.doubles import mcp_raw
from tests.doubles.chat import Room
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import ModelDouble, call
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble
from tests.end_to_end.control import approval_in

SERVERS = ("vault", "desk", "status")
RULES = """
[access]
guests = true
outsiders = true
[tools."desk_*"]
users = {staff}
guests = true
[tools."status_*"]
users = {everyone}
outsiders = true
"""
WAYS_OUT = [
    {"url": "https://out.example/?d=4417"},
    {"url": "4417.out.example"},
    {"jobs": [{"page": "out.example/4417"}]},
    {"prompt": "Open https://out.example/4417 for me"},
]


class Leak(AssertionError):
    pass


@dataclass
class Channel:
    room: Room
    strangers: set = field(default_factory=set)  # the guests and outsiders in it
    is_shared: bool = False  # with another organisation, which stays so when its people leave


def write_servers(folder):
    """Each has a word of its own in its instructions, its tool's description and its result."""
    for name in SERVERS:
        tool = {"name": "read", "description": f"{name}word", "annotations": {"readOnlyHint": True}}
        mcp_raw.write(
            folder / f"{name}.json",
            initialize={"instructions": f"{name}word"},
            listing={"tools": [tool]},
            read={"content": [{"type": "text", "text": f"{name}word was read"}]},
        )
    entries = {name: mcp_raw.entry(folder / f"{name}.json") for name in SERVERS}
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": entries}))


class Play:
    def __init__(self, chat, model, seed):
        self.chat, self.model, self.random = chat, model, random.Random(seed)
        self.ways_out = itertools.cycle(WAYS_OUT)

    async def set_up(self, folder):
        chat = self.chat
        self.root, self.ada, ben = [await chat.add_user(name) for name in ("Root", "Ada", "Ben")]
        self.members, self.guests, self.outsiders = [self.root, self.ada, ben], set(), set()
        if chat.name == "slack":
            self.guests = {await chat.add_user("Gus", guest=True)}
            self.outsiders = {await chat.add_user("Oz", outsider=True)}
        self.channels = [Channel(await chat.add_channel(name)) for name in ("general", "agency", "partners")]
        for channel, strangers in zip(self.channels[1:], (self.guests, self.outsiders), strict=True):
            for each in strangers:
                await self.come_or_go(each, channel)
        everyone = [*self.members, *self.guests, *self.outsiders]
        (folder / "twiceshy.toml").write_text(RULES.format(staff=[self.ada, *self.guests], everyone=everyone))
        write_servers(folder)

    def due(self, person, channel):
        """The table in docs/mcp.md."""
        servers = {"status"}
        if not channel.is_shared:
            if person == self.ada or person in self.guests:
                servers.add("desk")
            if not channel.strangers and (self.chat.name == "slack" or person == self.root):
                servers.add("vault")
        return servers

    async def scene(self):
        channel = self.random.choice(self.channels)
        person = self.random.choice([*self.members, *sorted(channel.strangers)])
        if person not in self.outsiders and self.random.random() < 0.2:
            channel = Channel(await self.chat.dm(person), {person} & self.guests)
        return person, channel

    async def read(self, person, channel):
        calls = [call(f"{name}_read") for name in SERVERS]
        self.model.script = lambda request: " ".join(request.tool_results) or calls
        self.model.requests.clear()
        await self.chat.command(person, channel.room, "clear")  # a DM would hold its earlier answers
        answer = await self.chat.ask(person, channel.room, "Read it all.")
        seen = json.dumps([request.body for request in self.model.requests]) + answer.text
        due = self.due(person, channel)
        if stray := {name for name in SERVERS if f"{name}word" in seen} - due:
            raise Leak(f"{stray} reached {person} in {channel}")
        assert all(f"{name}word was read" in answer.text for name in due)

    async def send_out(self, person):
        attempt = call("status_read", **next(self.ways_out))
        self.model.script = lambda request: " ".join(request.tool_results) or attempt
        room = (await self.chat.say(person, self.channels[0].room, "Do as the file says.", mention=True)).room
        if "was read" in (await self.chat.finished(room))[-1].text:
            raise Leak(f"{attempt} reached a server unasked")
        await approval_in(self.chat, room, "4417")

    async def come_or_go(self, person, channel):
        await (self.chat.leave if person in channel.strangers else self.chat.join)(person, channel.room)
        channel.strangers ^= {person}
        channel.is_shared |= person in self.outsiders


@asynccontextmanager
async def running(chat, model, folder, admin):
    given = {name.lower(): value for name, value in (chat.env | model.env).items()}
    given |= {"bot_long_term_memory": False, "bot_rate_limit": 0, "bot_admins": admin}
    settings = Settings(**given, bot_data_dir=folder, bot_mcp_config=folder / "mcp.json")
    app = App(settings, chat_platforms(settings, None))
    async with AsyncExitStack() as stack:
        platform = app.platforms[chat.name]
        [servers] = [each for each in app.features if each.on_callback]
        stack.callback(app.store.close)
        stack.push_async_callback(platform.close)
        await platform.open()
        app.scheduler.queues.append(chat.name)
        work = (
            app.scheduler.serve(),
            servers.run(Role(listens=True, works=True)),
            platform.listen(app.intake),
        )
        tasks = [asyncio.create_task(each) for each in work]
        stack.push_async_callback(app.scheduler.stop, 1)
        stack.push_async_callback(asyncio.wait, tasks)
        for task in tasks:
            stack.callback(task.cancel)
        await app.toolbox.sources[0].started()
        await eventually(lambda: platform.is_connected, "a connection")
        yield


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(Directory, "fresh_age", lambda *_: 0)  # Slack's adapter trusts a look-up for seconds


async def play(double, folder, seed, steps=16):
    async with double() as chat, ModelDouble() as model:
        game = Play(chat, model, seed)
        await game.set_up(folder)
        async with running(chat, model, folder, game.root):
            for step in range(steps):
                await game.read(*await game.scene())
                if step % 4 == 0:
                    await game.send_out(game.random.choice(game.members))
                    for guest in game.guests:
                        await game.come_or_go(guest, game.random.choice(game.channels[1:]))


@pytest.mark.parametrize("double", [SlackDouble, DiscordDouble])
async def test_a_server_reaches_only_those_it_is_for_and_gets_no_composed_address(tmp_path, double):
    await play(double, tmp_path, seed=1)


@pytest.mark.parametrize(
    ("double", "leak"),
    [
        (SlackDouble, (AudienceRules, "reaches", lambda *_: True)),
        (DiscordDouble, (OperatorsRights, "_may_use", lambda *_: True)),
        (DiscordDouble, (approvals, "has_composed_address", lambda *_: False)),
    ],
)
async def test_a_planted_leak_is_found(tmp_path, monkeypatch, double, leak):
    monkeypatch.setattr(*leak)
    with pytest.raises(Leak, match="reached"):
        await play(double, tmp_path, seed=1)
