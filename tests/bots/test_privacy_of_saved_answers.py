"""The privacy oracle of search, where saved answers are the only source."""

import pytest

from bots.discord import access as discord_access
from bots.features.saved_answers.privacy import AnswerPrivacy
from bots.slack.access import SlackAccess
from bots.slack.directory import Directory
from tests.bots import test_privacy_of_search as oracle
from tests.bots.features.saved_answers.desk import held, is_drafting, running, write_rules
from tests.bots.test_privacy_of_search import WORD, Leak, Word, everything
from tests.doubles.discord import DiscordDouble
from tests.doubles.model import ModelDouble, call
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble

WEIGHTS = {"say": 4, "search": 7, "invite_or_remove": 2, "change_role": 1, "turn_private": 0.4}
WEIGHTS |= {"delete": 1, "edit": 1, "withdraw": 1}


def script(request):
    if is_drafting(request):
        return f"Question: What is the code word?\nAnswer: {WORD.search(request.last_user)[0]}"
    can_search = "'search'" in str(request.body.get("tools")) and not request.tool_results
    return call("search", query="code word") if can_search else "OK"


class Play(oracle.Play):
    """Everyone is staff, and saves what they say. Nothing is said in a DM, which has no thread to save."""

    async def say(self, person, channel):
        if channel.owner:
            return
        text = f"wo{next(self.numbers)}q"
        opener = await self.chat.ask(person, channel.room, "A question")
        sent = await self.chat.say(person, opener.room, f"{self.chat.mention(self.clerk)} {text}")
        card = await self.chat.command(person, opener.room, "answers save")
        if "Save" in card.buttons:
            await self.chat.press(person, card, "Save")
        self.words[text] = Word(channel, person, sent, gone=person in self.off)

    def answers_in(self, room):
        return sum(each.text.startswith("OK") for each in self.chat.shown(room))

    async def search(self, person, channel):
        # The bot also sends notices by DM, so its next message there need not be the answer.
        answers = self.answers_in(channel.room)
        await self.chat.ask(person, channel.room, "Could you look?")
        if channel.owner:
            await eventually(lambda: self.answers_in(channel.room) > answers, "the answer")
        found = "".join(self.model.requests[-1].tool_results)
        listed = (await self.chat.command(person, channel.room, "answers")).text
        for text in WORD.findall(found + listed):
            if not self.may_reach(self.words[text], channel):
                raise Leak(f"{self.words[text]} reached {channel}")
        for text, word in self.words.items():
            if (
                self.may_reach(word, channel)
                and (channel.owner or word.channel is channel)
                and text not in found
            ):
                raise Leak(f"{word} is not found in {channel}:\n{found}")

    async def edit(self, *_):
        if living := [word for word in self.words.values() if not word.gone]:
            word = self.random.choice(living)
            word.gone = True
            await self.chat.edit(word.sent, "Never mind.")

    async def withdraw(self, person, channel):
        command = "on" if person in self.off else self.random.choice(["off", "erase confirm"])
        await self.chat.command(person, self.dms[person].room, command)
        self.off = self.off | {person} if command == "off" else self.off - {person}
        for word in self.words.values():
            word.gone |= word.author == person

    async def check_the_store(self, app, patience):
        def left():
            return [text for text in WORD.findall(held(app)) if self.words[text].gone]

        try:
            await eventually(lambda: not left(), "withdrawn words to go", patience)
        except (AssertionError, TimeoutError):
            raise Leak(f"{left()} outlived their source") from None


@pytest.fixture(autouse=True)
def _all_hits_and_no_waiting(monkeypatch):
    monkeypatch.setattr("bots.features.saved_answers.finder.MAX_HITS", 100)
    monkeypatch.setattr("bots.features.saved_answers.commands.PAGE_SIZE", 20)
    monkeypatch.setattr(discord_access, "MAX_AGE_SECONDS", 0)
    monkeypatch.setattr(Directory, "fresh_age", lambda *_: 0)


async def play(double, seed=1, steps=20, patience=10):
    async with double() as chat, ModelDouble() as model:
        game, model.script = Play(chat, model, None, seed), script
        await game.set_up()
        tables = (f"[channels.{each.room.channel}]\nhand_over_to = {game.people}\n" for each in game.channels)
        write_rules("[access]\nguests = true\n" + "".join(tables))
        async with running(chat, model) as app:
            for channel in game.channels:
                await game.say(min(game.readers(channel) & set(game.people)), channel)
            actions = [*WEIGHTS, *game.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=steps)]
            for action in actions:
                await getattr(game, action)(*game.scene())
                await game.check_the_store(app, patience)
            await chat.delete_channel(game.channels[0].room)
            for word in game.words.values():
                word.gone |= word.channel is game.channels[0]
            await eventually(lambda: app.store.count("removed-places"), "the channel's removal")
            await game.search(game.people[0], game.dms[game.people[0]])


@pytest.mark.parametrize("double", [SlackDouble, DiscordDouble])
async def test_a_saved_answer_keeps_its_threads_audience_and_goes_with_its_words(double):
    await play(double)


async def nothing(*_):
    return None


@pytest.mark.parametrize(
    ("leak", "symptom"),
    [((SlackAccess, "readable", everything), "reached"), ((AnswerPrivacy, "deleted", nothing), "outlived")],
)
async def test_a_planted_leak_is_found(monkeypatch, leak, symptom):
    monkeypatch.setattr(*leak)
    with pytest.raises(Leak, match=symptom):
        await play(SlackDouble, patience=0.5 if symptom == "outlived" else 10)
