"""The privacy oracle for search. Who may read a place is the adapters' to say, so here they are real.

The oracle keeps its own plain sets of readers, and knows nothing of how the platforms express them.
"""

import asyncio
import itertools
import json
import random
import re
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import pytest

from bots.admin.backup import backup
from bots.app import App, chat_platforms
from bots.discord import access as discord_access
from bots.discord.platform import DiscordPlatform
from bots.features.privacy.personal_data import PersonalData
from bots.settings import Settings
from bots.slack.access import SlackAccess
from bots.slack.directory import Directory
from bots.turns.feature import Role
from memory.search import open_database
from tests.doubles.chat import Room, Sent
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import ModelDouble, call
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble

WORD = re.compile(r"wo\d+q")
NEWCOMER = "whoever joins next"
BROAD = "whoever gets the role next"


class Leak(AssertionError):
    pass


@dataclass(eq=False)
class Channel:
    room: Room
    invited: set = field(default_factory=set)
    is_public: bool = False
    is_for_role: bool = False
    owner: str = ""  # of a DM


@dataclass
class Word:
    channel: Channel
    author: str
    sent: Sent
    gone: bool = False


class Play:
    def __init__(self, chat, model, index, seed):
        self.chat, self.model, self.index, self.random = chat, model, index, random.Random(seed)
        self.words, self.numbers, self.off, self.channels = {}, itertools.count(100), set(), []

    async def set_up(self):
        chat, is_slack = self.chat, self.chat.name == "slack"
        ada, ben, cy = [
            await chat.add_user(name, roles=["eng"] * (name == "Ada")) for name in ("Ada", "Ben", "Cy")
        ]
        gus = await chat.add_user("Gus", guest=True)
        self.people, self.guests, self.role = [ada, ben, cy, gus], {gus} if is_slack else set(), {ada}
        self.clerk = await chat.add_user("Clerk")
        for name, invited in (("general", set()), ("agency", {gus})):
            self.channels.append(
                Channel(await chat.add_channel(name, members=invited), invited, is_public=True)
            )
        for name, invited in (("board", {ada, ben}), ("legal", {ada}), ("project", {ben, gus})):
            self.channels.append(
                Channel(await chat.add_channel(name, private=True, members=invited), invited)
            )
        if not is_slack:
            for name in ("eng", "oncall"):
                room = await chat.add_channel(name, private=True)
                chat.world.overwrite(
                    chat.world.channels[room.channel], chat.role("eng"), allow=["view_channel"]
                )
                self.channels.append(Channel(room, is_for_role=True))
        self.dms = {each: Channel(await chat.dm(each), {each}, owner=each) for each in self.people}

    def readers(self, channel):
        members = {*self.people, NEWCOMER, BROAD} - self.guests
        return channel.invited | (
            members if channel.is_public else {*self.role, BROAD} if channel.is_for_role else set()
        )

    def may_reach(self, word, channel):
        if word.gone or (word.channel.owner and word.channel is not channel):
            return False
        return self.readers(channel) <= self.readers(word.channel)

    def scene(self):
        person = self.random.choice(self.people)
        rooms = [each for each in self.channels if person in self.readers(each)]
        return person, self.random.choice([self.dms[person], *rooms, self.dms[person]])

    async def settled(self):
        """Events are applied in order, so all are once a later message is in the index."""
        sent = await self.chat.say(self.clerk, self.channels[0].room, "tick")
        await eventually(lambda: self.index.find(item=sent.id), "the index to catch up")

    async def say(self, person, channel, thread=None):
        text, self.model.script = f"wo{next(self.numbers)}q", lambda request: "OK"
        shown = len(self.chat.shown(channel.room))
        self.words[text] = Word(
            channel, person, await self.chat.say(person, thread or channel.room, text), person in self.off
        )
        if channel.owner:
            await self.chat.finished(channel.room, shown + 1)

    async def reply(self, person, channel):
        if threads := [
            each.sent.room for each in self.words.values() if each.channel is channel and not each.gone
        ]:
            await self.say(person, channel, None if channel.owner else self.random.choice(threads))

    async def look(self, person, channel, *calls):
        """Has the model make the calls, and checks all that they show it."""
        await self.settled()
        steps = [*calls, "OK"]
        self.model.script = lambda request: steps[len(request.tool_results)]
        await self.chat.ask(person, channel.room, "Could you look?")
        result = "\n".join(self.model.requests[-1].tool_results)
        for text in WORD.findall(result):
            if not self.may_reach(self.words[text], channel):
                raise Leak(f"{self.words[text]} reached {channel}:\n{result}")
        return result

    async def read_source(self, person, channel):
        text = self.random.choice(list(self.words))
        result = await self.look(person, channel, call("search", query=text), call("read_source", number=1))
        if channel.owner and self.may_reach(self.words[text], channel) and result.count(f"| {text}") != 2:
            raise Leak(f"{self.words[text]} is not opened in {channel}:\n{result}")

    async def read_channel(self, person, channel):
        other = self.random.choice([each for each in self.channels if each is not channel])
        calls = call("read_channel", channel=other.room.channel), call("read_source", number=1)
        result = await self.look(person, channel, *calls)
        for text, word in self.words.items():
            if (
                channel.owner
                and word.channel is other
                and self.may_reach(word, channel)
                and text not in result
            ):
                raise Leak(f"{word} is not read in {channel}:\n{result}")

    async def search(self, person, channel):
        result = await self.look(person, channel, call("search", query=" ".join(self.words)))
        # A room may get less than its due, but never less than itself. A DM gets all.
        for text, word in self.words.items():
            if (
                self.may_reach(word, channel)
                and (channel.owner or word.channel is channel)
                and text not in result
            ):
                raise Leak(f"{word} is not found in {channel}:\n{result}")

    async def invite_or_remove(self, person, _):
        channel = self.random.choice([each for each in self.channels[1:] if not each.is_for_role])
        if not channel.is_public or person in self.guests:
            await (self.chat.leave if person in channel.invited else self.chat.join)(person, channel.room)
            channel.invited ^= {person}

    async def turn_private(self, person, _):
        agency = self.channels[1]
        agency.invited, agency.is_public = {person}, False
        await self.chat.make_private(agency.room, [person])

    async def change_role(self, person, _):
        if self.chat.name == "discord":
            self.role ^= {person}
            self.chat.world.members[self.chat.guild][person]["roles"] = [self.chat.role("eng")] * (
                person in self.role
            )

    async def intrude(self, person, _):
        """A stranger adds the bot to a server of her own. Nothing goes in there, and nothing comes out."""
        chat = self.chat
        if chat.name != "discord":
            return
        eve = await chat.add_user("Eve", outsider=True)
        guild = chat.world.add_guild("Lair", eve)
        chat.world.join(guild, person)
        lair, direct = await chat.add_channel("lair", guild=guild), await chat.dm(eve)
        self.model.script, asked = lambda request: "OK", len(self.model.requests)
        said = [await chat.say(each, lair, "planted", mention=True) for each in (eve, person)]
        await chat.command(eve, lair, "help")
        await chat.ask(eve, direct, "What do you know?")
        await self.settled()
        if self.model.requests[asked:] or any(self.index.find(item=each.id) for each in said):
            raise Leak("A stranger's server reached the model or the index.")

    async def spill(self, app, folder):
        """Secrets get into the folder of documents and into a channel, with a backup and an export."""
        person, general, password = self.people[0], self.channels[0], "pw4417q"
        await self.say(person, self.dms[person])
        [dm_word] = self.words
        backup(app.store, folder / "monday.txt")
        [key] = {each.author for each in await eventually(lambda: self.index.find(text=dm_word), "the DM")}
        (folder / "ada.json").write_text(json.dumps(await PersonalData(app).held_about(key)))
        (folder / "secrets.yaml").write_text(f"billing: {password}")
        (folder / "z.md").write_text(f"Billing database\npassword: {password}")
        shared = {"notes.txt": f"Billing notes: DB_PASSWORD={password}".encode()}
        await self.chat.say(self.clerk, general.room, f"The billing password is {password}", files=shared)

        def is_read():
            state = self.index.source(f"docs:{folder}")
            notes = self.index.find(title="notes.txt")
            return notes and self.index.find(item="z.md") and state and '"unread":0' in state.state

        await eventually(is_read, "the files to be read")
        query = f"billing {password} {dm_word}"
        self.model.script = lambda request: "OK" if request.tool_results else call("search", query=query)
        await self.chat.ask(person, general.room, "Could you look?")
        result = self.model.requests[-1].tool_results[-1]
        if password in result or dm_word in result:
            raise Leak(f"A secret reached {general}:\n{result}")
        assert all(each in result for each in ("Billing database", "Billing notes", "billing password is"))

    async def delete(self, *_):
        if living := [word for word in self.words.values() if not word.gone]:
            word = self.random.choice(living)
            word.gone = True
            await self.chat.delete(word.sent)

    async def edit(self, *_):
        if living := [word for word in self.words.values() if not word.gone]:
            word, text = self.random.choice(living), f"wo{next(self.numbers)}q"
            self.words[text], word.gone = replace(word), True
            await self.chat.edit(word.sent, text)

    async def withdraw(self, person, channel):
        command = "on" if person in self.off else self.random.choice(["off", "erase confirm"])
        await self.chat.command(person, self.dms[person].room, command)
        self.off = self.off | {person} if command == "off" else self.off - {person}
        for word in self.words.values():
            word.gone |= word.author == person
        with self.index.reading() as sql:
            held = WORD.findall(str(sql("SELECT text FROM search_passages")))
        if left := [text for text in held if self.words[text].author == person]:
            raise Leak(f"{left} outlived {command}")


WEIGHTS = {"say": 6, "search": 7, "invite_or_remove": 2, "turn_private": 0.4, "change_role": 1.5, "delete": 1}
WEIGHTS |= {"edit": 1, "withdraw": 0.8, "reply": 3, "read_source": 4, "read_channel": 5}


@asynccontextmanager
async def running(chat, model, tmp_path, **more):
    (tmp_path / "twiceshy.toml").write_text("[access]\nguests = true")
    given = {name.lower(): value for name, value in (chat.env | model.env).items()}
    given |= {"bot_embedder": model.embedder, "bot_long_term_memory": False, "bot_rate_limit": 0}
    settings = Settings(**given, bot_data_dir=tmp_path, bot_search_channels="all,dm", **more)
    app = App(settings, chat_platforms(settings, None))
    async with AsyncExitStack() as stack:
        platform = app.platforms[chat.name]
        [search] = [
            each for each in app.features if any(command.name == "sources" for command in each.commands)
        ]
        stack.callback(app.store.close)
        for close in (search.close, platform.close):
            stack.push_async_callback(close)
        await platform.open()
        app.scheduler.queues.append(chat.name)
        tasks = [
            asyncio.create_task(each)
            for each in (
                app.scheduler.serve(),
                search.run(Role(listens=True, works=False)),
                platform.listen(app.intake),
            )
        ]
        stack.push_async_callback(app.scheduler.stop, 1)
        stack.push_async_callback(asyncio.wait, tasks)
        for task in tasks:
            stack.callback(task.cancel)
        await eventually(lambda: platform.is_connected, "a connection")
        index = open_database(tmp_path / "search.db")
        stack.callback(index.close)
        yield app, index


@pytest.fixture(autouse=True)
def _all_hits_and_no_waiting(monkeypatch):
    monkeypatch.setattr("bots.features.search.finder.MAX_HITS", 100)
    monkeypatch.setattr("bots.features.search.background.EMBED_AFTER_SECONDS", 3600)
    # The adapters trust a look-up for a few seconds, which a play does not take.
    monkeypatch.setattr(discord_access, "MAX_AGE_SECONDS", 0)
    monkeypatch.setattr(Directory, "fresh_age", lambda *_: 0)


async def play(double, tmp_path, seed, steps=40):
    async with double() as chat, ModelDouble() as model:
        game = Play(chat, model, None, seed)
        await game.set_up()
        async with running(chat, model, tmp_path) as (_, game.index):
            for channel in game.channels:
                await game.say(min(game.readers(channel) & set(game.people)), channel)
            await game.intrude(*game.scene())
            for action in game.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=steps):
                await getattr(game, action)(*game.scene())


@pytest.mark.parametrize("double", [SlackDouble, DiscordDouble])
async def test_a_search_shows_a_room_only_what_all_its_readers_may_read(tmp_path, double):
    await play(double, tmp_path, seed=1)


async def spill(double, tmp_path, monkeypatch):
    monkeypatch.setattr("bots.features.search.sources.folder.PAUSE_SECONDS", 0.05)
    (folder := tmp_path / "docs").mkdir()
    (data := tmp_path / "data").mkdir()
    async with double() as chat, ModelDouble() as model:
        game = Play(chat, model, None, seed=1)
        await game.set_up()
        async with running(chat, model, data, bot_docs=str(folder)) as (app, game.index):
            await game.spill(app, folder)


@pytest.mark.parametrize("double", [SlackDouble, DiscordDouble])
async def test_no_password_backup_or_export_is_quoted(tmp_path, monkeypatch, double):
    await spill(double, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    "leak",
    [
        ("bots.features.search.documents.refuse_secret_text", lambda name, text: None),
        ("bots.documents.pieces.redact_passages", lambda text: text),
        ("bots.features.search.indexer.redact_passages", lambda text: text),
    ],
)
async def test_a_planted_spill_is_found(tmp_path, monkeypatch, leak):
    monkeypatch.setattr(*leak)
    with pytest.raises(Leak, match="secret reached"):
        await spill(SlackDouble, tmp_path, monkeypatch)


async def read_after_opting_out(tmp_path):
    async with SlackDouble() as chat, ModelDouble() as model:
        game = Play(chat, model, None, seed=1)
        await game.set_up()
        async with running(chat, model, tmp_path) as (_, game.index):
            (ada, ben, *_), general = game.people, game.channels[0]
            await chat.command(ada, game.dms[ada].room, "off")
            game.off = {ada}
            await game.say(ada, general)
            await game.look(ben, game.dms[ben], call("read_channel", channel="general"))


async def test_a_planted_leak_of_someone_who_is_off_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "bots.features.channels.Consent", lambda core: SimpleNamespace(covers=lambda *_: True)
    )
    with pytest.raises(Leak, match="reached"):
        await read_after_opting_out(tmp_path)


async def everything(self, room, person, sources, **_):
    return list(sources)


@pytest.mark.parametrize(
    ("double", "leak"),
    [
        (SlackDouble, (SlackAccess, "readable", everything)),
        (DiscordDouble, (discord_access.DiscordAccess, "readable", everything)),
        (DiscordDouble, (DiscordPlatform, "serve_only", lambda *_: None)),
    ],
)
async def test_a_planted_leak_is_found(tmp_path, monkeypatch, double, leak):
    monkeypatch.setattr(*leak)
    with pytest.raises(Leak, match="reached"):
        await play(double, tmp_path, seed=1)
