import asyncio
from itertools import pairwise
from types import SimpleNamespace

import pytest

from bots.chat import Button, PlatformUnavailable
from bots.slack import limits
from tests.doubles.server import eventually

STOP = [Button("Stop", "stop")]


async def test_there_is_no_typing_sign_outside_threads(slack, bot):
    _, message = await bot.hear(bot.ada, await slack.dm(bot.ada))
    assert not await bot.platform.show_typing(message)


async def test_a_connection_cut_after_a_post_is_not_retried_blindly(slack, bot, monkeypatch):
    sent, message = await bot.hear(bot.ada, bot.room)
    run = slack.api._run

    def run_and_cut(method, request, args):
        request.transport.abort()
        return run(method, request, args)

    monkeypatch.setattr(slack.api, "_run", run_and_cut)
    with pytest.raises(PlatformUnavailable):
        await bot.platform.post(message, "once", (), "k", None)
    assert len(slack.shown(sent.room)) == 1


async def test_a_rate_limit_stops_streaming_while_it_lasts(slack, bot):
    sent, message = await bot.hear(bot.ada, bot.room)
    slack.fail("post", 429, retry_after=0.5)
    posting = asyncio.create_task(bot.platform.post(message, "answer", (), "k", None))
    await eventually(lambda: bot.platform._api.pacer.limited_for(f"chat.postMessage {bot.room.channel}"))
    assert not bot.platform.may_stream(message.place)
    await posting
    assert bot.platform.may_stream(message.place)
    assert [each.text for each in slack.shown(sent.room)] == ["answer"]


async def test_many_greedy_streams_leave_room_for_every_final_write(slack, bot):
    sents = [await slack.say(bot.ada, await slack.add_channel(f"c{number}"), "go") for number in range(60)]
    await slack.settled()
    slack.api.rate_limits = True

    async def answer(message):
        handle = None
        for _ in range(10):
            if not bot.platform.may_stream(message.place):
                continue
            await asyncio.sleep(0)  # the other replies ask before this one writes
            if handle:
                await bot.platform.edit(message.place, handle, "more", STOP)
            else:
                handle = await bot.platform.post(message, "some", STOP, message.id, None)
        if handle:
            await bot.platform.edit(message.place, handle, "all", ())
        else:
            await bot.platform.post(message, "all", (), message.id, None)

    await asyncio.gather(*map(answer, bot.intake.received))
    assert [[each.text for each in slack.shown(sent.room)] for sent in sents] == [["all"]] * 60
    assert slack.api.calls["chat.update"] > 0 and not slack.api.rate_limited


def test_an_endless_stream_stays_under_the_limit_and_never_stalls(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: clock.now))
    budget, edits = limits.Limits(), []
    for _ in range(1800):
        clock.now += 0.1
        if budget.may_stream("C1"):
            budget.editing(True)
            budget.owe_edit("m", True)
            edits.append(clock.now)
    assert max(sum(start <= at < start + 60 for at in edits) for start in edits) <= 49
    assert max(later - earlier for earlier, later in pairwise(edits)) < 2
    for _ in range(9):
        budget.posting("C1", False)
    budget.owe_edit("m", False)
    clock.now += 1
    assert (budget.may_stream("C1"), budget.may_stream("C2")) == (False, True)
