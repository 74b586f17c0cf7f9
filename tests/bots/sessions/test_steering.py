"""Whatever the order of messages, steps, crashes and deletions, the model gets each message once."""

import random
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bots import clock
from bots.agent import transcript
from bots.chat import Message
from bots.jobs.queue import Superseded
from bots.sessions.gaps import WATCHES, Gap, Watch
from bots.sessions.inbox import INBOX
from bots.sessions.journal import ATTEMPTS, Claim, Step, StoredCall, StoredResult
from bots.sessions.steering import can_be_steered, take_steering
from bots.turns.catch_up import _mark_gap_read
from bots.turns.lifecycle import TurnLifecycle
from memory.history import read_turns
from memory.speakers import Speakers
from tests.bots.wired_app import ADA, BEN, begin, channel, finish


class Conversation:
    """Plays the runner's part, against the real intake, lifecycle and store."""

    def __init__(self, app, place):
        self.app, self.place = app, place
        self.sent, self.asked, self.answers = [], set(), []
        self.claim, self.read = None, []

    async def say(self, author, **fields):
        text, fields = f"m{len(self.sent)}", {"addressed": True} | fields
        message = Message(f"{self.place.channel}-{text}", self.place, author, text, clock.now(), **fields)
        self.sent.append(message)
        if message.addressed:
            self.asked.add(text)
        await self.app.intake.receive(message)
        return message

    def start(self):
        """Begin a turn, or take over the one that a crash has left."""
        begun = begin(self.app, self.place)
        self.claim, self.read = begun and Claim(self.app.store, begun.attempt), []
        return begun

    async def ask_model(self):
        if can_be_steered(self.claim.attempt):
            await self.claim.update(take_steering)
        begun = self.app.store.transact(lambda tx: TurnLifecycle(self.app, []).read_again(tx, self.claim))
        turn = SimpleNamespace(entries=begun.entries, claim=self.claim, speakers=Speakers(), timezone="UTC")
        texts, _ = transcript.user_texts(turn, self.app.budget)
        steps = transcript.scratchpad_messages(begun.attempt.steps, texts)
        self.read = re.findall(r"\bm\d+", " ".join([texts[0], *(each.text for each in steps)]))
        return begun

    async def step(self, **fields):
        await self.ask_model()
        call = StoredCall("c", "work", {}, result=StoredResult("done"), **fields)
        await self.claim.update(lambda tx, attempt: attempt.steps.append(Step("", [call])))

    async def answer(self, meanwhile=None):
        begun = await self.ask_model()
        if meanwhile:
            await self.say(meanwhile)
        self.answers.append(self.read)
        await finish(self.app, begun)
        self.claim = None

    def waiting(self):
        return self.app.store.transact(lambda tx: tx.read(INBOX.of(self.place.session)))


@pytest.fixture
def app(start_app):
    return start_app(bot_rate_limit=0, bot_long_term_memory=False)


async def test_each_message_is_answered_once_in_a_turn_of_its_own_author(app):
    joined = 0
    for seed in range(25):
        rng, chat = random.Random(seed), Conversation(app, channel(str(seed)))
        await chat.say(ADA)
        for _ in range(30):
            action = rng.choice(["ada", "ada", "ben", "aside", "repeat", "step", "step", "crash", "answer"])
            if action in ("ada", "ben"):
                await chat.say(ADA if action == "ada" else BEN)
            elif action == "aside":
                await chat.say(ADA, addressed=False, addresses_other=True)
            elif action == "repeat" and chat.asked:
                await app.intake.receive(rng.choice([each for each in chat.sent if each.addressed]))
            elif not (chat.claim or chat.start()):
                continue
            elif action == "step":
                await chat.step()
            elif action == "answer":
                await chat.answer(meanwhile=rng.choice([None, ADA]))
            elif action == "crash":
                await chat.ask_model()
                await chat.claim.update(lambda tx, attempt: setattr(attempt, "running", False))
                dead, before = chat.claim, chat.read
                chat.start()
                with pytest.raises(Superseded):
                    await dead.update(take_steering)
                await chat.ask_model()
                assert chat.read == before
            if chat.claim:
                joined += len(chat.claim.attempt.steering)
                assert all(chat.waiting()[key].wants_answer for key in chat.claim.attempt.steering)
        while chat.claim or chat.start():
            await chat.answer()

        answers = [[text for text in read if text in chat.asked] for read in chat.answers]
        assert sorted(text for read in answers for text in read) == sorted(chat.asked), seed
        author = {each.text: each.author for each in chat.sent}
        assert all(len({author[text] for text in read}) == 1 for read in answers), seed
        turns = app.store.transact(lambda tx, chat=chat: read_turns(tx, chat.place.session)).values()
        assert [[said.text for said in turn.said if said.to_bot] for turn in turns] == answers, seed
    assert joined > 25


@pytest.fixture
async def running(app):
    chat = Conversation(app, channel())
    await chat.say(ADA)
    chat.start()
    await chat.step()
    return chat


async def test_a_reply_brings_the_message_that_it_quotes(running):
    quoted = Message("old", running.place, BEN, "m99", clock.now() - 60)
    await running.say(ADA, quote=quoted)
    await running.answer()
    assert running.answers == [["m0", "m99", "m1"]]


async def test_a_message_that_comes_with_other_rights_waits_and_so_do_later_ones(running):
    await running.say(replace(ADA, roles=("7",)))
    await running.say(ADA)
    await running.answer()
    assert running.answers == [["m0"]]


async def test_a_message_does_not_join_while_earlier_ones_may_have_been_missed(app, running):
    await running.say(ADA)
    gap = Gap(since=0, until=clock.now())
    app.store.transact(lambda tx: tx.put(WATCHES, "discord", Watch(0, gap.until, gap)))
    await running.step()
    assert running.read == ["m0"]
    app.store.transact(lambda tx: _mark_gap_read(tx, running.place.session, gap, []))
    await running.answer()
    assert running.answers == [["m0", "m1"]]


async def test_after_a_denial_a_message_gets_a_turn_in_which_it_can_be_approved(running):
    await running.step(decision="denied")
    await running.say(ADA)
    await running.answer()
    assert running.answers == [["m0"]]


async def test_an_edit_of_an_added_message_reaches_the_history(app, running):
    added = await running.say(ADA)
    await running.step()
    await app.intake.edited(replace(added, text="m77", edited_at=clock.now()))
    await running.answer()
    [turn] = app.store.transact(lambda tx: read_turns(tx, running.place.session)).values()
    assert [said.text for said in turn.said] == ["m0", "m77"]
    assert not running.waiting()


async def test_deleting_an_added_message_stops_the_turn_that_has_read_it(app, running):
    added = await running.say(ADA)
    await running.step()
    await app.intake.deleted([running.place.session], added.id, added.sent_at)
    attempt = app.store.transact(lambda tx: tx.get(ATTEMPTS, running.place.session))
    assert (attempt.outcome.label, attempt.steps) == ("stopped", [])
    assert [running.waiting()[key].message.text for key in attempt.entries] == ["m0"]
