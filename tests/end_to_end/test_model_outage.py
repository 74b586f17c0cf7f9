"""An outage of the model delays an answer, and does not lose it."""

from dataclasses import replace

import pytest

from bots.sessions.inbox import INBOX
from bots.sessions.journal import ATTEMPTS
from tests.bots.features.reminders.test_reminders import reminders_of, set_one
from tests.doubles.model import Failure, call
from tests.doubles.server import eventually
from tests.end_to_end.control import answer_with, approval_in
from tests.end_to_end.probes import answered, cast, idle, store_of, texts
from tests.end_to_end.world import ADMINS, echo, said

SETTINGS = {"BOT_ADMINS": ADMINS}
DOWN = Failure(503, headers={"Retry-After": "0.01"})


async def waiting(chat, room):
    return await eventually(
        lambda: next((each for each in chat.shown(room) if "keep trying" in each.text), None)
    )


def has_waited(world, seconds):
    """Moves the waiting turn into the past."""

    def age(tx):
        [(session, attempt)] = tx.read(ATTEMPTS).items()
        attempt = tx.get(ATTEMPTS, session)
        replace(attempt, waiting_since=attempt.waiting_since and attempt.waiting_since - seconds).save(tx)
        for key, entry in tx.read(INBOX.of(session)).items():
            tx.put(INBOX.of(session), key, replace(entry, arrived_at=entry.arrived_at - seconds))

    with store_of(world.bot) as store:
        store.transact(age)


async def test_a_short_outage_keeps_the_order_and_runs_no_tool_twice(world, chat, ada, ben, channel):
    label = f"outage-{chat.name}"
    world.model.script = lambda request: DOWN if request.tool_results else call("work", label=label)
    thread = (await chat.say(ada, channel, "one", mention=True)).room
    await waiting(chat, thread)
    await chat.say(ben, thread, "two", mention=True)
    world.model.script = echo
    await answer_with(chat, thread, "two")
    assert texts(chat, thread) == ["re Ada: one", "re Ben: two"] and world.runs(label) == 1
    await idle(world.bot)


async def test_a_late_answer_is_a_new_post_that_mentions_the_asker(world, chat, ada, channel):
    world.model.script = lambda request: DOWN
    thread = (await chat.say(ada, channel, "one", mention=True)).room
    notice = await waiting(chat, thread)
    world.model.script = echo
    has_waited(world, 61)
    await idle(world.bot)
    [answer] = chat.shown(thread)
    assert answer.id != notice.id and list(answer.pings) == [ada] and answered(chat, thread) == ["one"]


@pytest.mark.parametrize("decides", ["asker", "admin"])
async def test_an_answer_that_someone_elses_approval_held_up_mentions_the_asker(world, admins, decides):
    chat = world.slack
    ada, channel = await cast(chat)
    world.model.script = lambda request: "Done." if request.tool_results else call("deploy", label=ada)
    request = await approval_in(chat, (await chat.say(ada, channel, "deploy", mention=True)).room)
    has_waited(world, 61)
    await chat.press(ada if decides == "asker" else admins["slack"], request, "Approve")
    assert list((await answer_with(chat, request.room, "Done.")).pings) == [ada] * (decides == "admin")
    await idle(world.bot)


async def test_after_a_quarter_of_an_hour_the_asker_can_retry(world, chat, ada, ben, channel):
    world.model.script = lambda request: DOWN
    thread = (await chat.say(ada, channel, "the quince question", mention=True)).room
    await waiting(chat, thread)
    has_waited(world, 900)
    await idle(world.bot)
    [notice] = chat.shown(thread)
    world.model.script = lambda request: f"Back: {'quince' in request.text}"
    assert "Only the person" in (await chat.press(ben, notice, "Retry")).text
    await chat.press(ada, notice, "Retry")
    await answer_with(chat, thread, "Back: True")
    assert "has been used" in (await chat.press(ada, notice, "Retry")).text
    assert "Answer it now" in said(world.model.requests[-1])
    await idle(world.bot)
    with store_of(world.bot) as store:
        assert "Answer it now" not in str(list(store.dump()))


async def test_a_task_at_the_top_level_can_be_retried_there(world, chat, ada, channel):
    await set_one(world, chat, ada, channel, task="the digest", cron="0 9 * * *", top_level=True)
    world.model.script = lambda request: Failure(503, headers={"Retry-After": "3600"})
    reminders_of(world, chat, ada, overdue=True)
    [notice] = await chat.finished(channel)
    await idle(world.bot)
    world.model.script = lambda request: "Here it is."
    assert (await chat.press(ada, notice, "Retry")).text == "Trying again."
    await answer_with(chat, channel, "Here it is.")
    await idle(world.bot)


async def test_a_waiting_turn_can_be_stopped(world, chat, ada, channel):
    world.model.script = lambda request: DOWN
    thread = (await chat.say(ada, channel, "one", mention=True)).room
    await waiting(chat, thread)
    await chat.say(ada, thread, "Cancel, please.")
    await answer_with(chat, thread, "Stopped")
    await idle(world.bot)
