"""kill -9, SIGTERM, and what is said while the bot is away."""

import asyncio
import signal
import time
from datetime import UTC, datetime

from discord.utils import time_snowflake

from bots.sessions.gaps import WATCHES, Watch
from tests.doubles.model import Reply, call
from tests.doubles.server import eventually
from tests.end_to_end.probes import answered, cast, idle, store_of, texts
from tests.end_to_end.world import echo, said

SETTINGS = {"BOT_SHUTDOWN_SECONDS": 4}
DAY = 86_400


def dated(chat, at, nth=0):
    """The nth message of that millisecond."""
    if chat.name == "slack":
        return {"ts": f"{at + nth / 100_000:.6f}"}
    return {"id": str(time_snowflake(datetime.fromtimestamp(at, UTC)) + nth)}


async def test_a_kill_at_any_point_of_a_turn_ends_in_one_answer(world, chat, ada, channel, monkeypatch):
    back = asyncio.Event()
    tools = {"finished": "work", "unsafe": "block", "safe": "block_safely"}

    def script(request):
        point = said(request).removeprefix("Ada: ")
        if point in tools and not request.tool_results:
            return call(tools[point], label=f"{chat.name}-{point}")
        if point == "posted":
            return "All of it."
        return Reply("Begun ", back, *request.tool_results or ["and ended."])

    world.model.script = script
    rooms = {
        point: (await chat.say(ada, channel, point, mention=True)).room for point in ("streaming", *tools)
    }
    await eventually(lambda: all(world.runs(f"{chat.name}-{point}") for point in tools))
    await eventually(lambda: all("Begun" in texts(chat, rooms[each]) for each in ("streaming", "finished")))
    begun = {point: [shown.id for shown in chat.shown(room)] for point, room in rooms.items()}

    def kill_on_the_post(shown):
        if shown.text == "All of it." and not shown.buttons and not back.is_set():
            world.bot.kill()

    monkeypatch.setattr(chat, "on_shown", kill_on_the_post)
    rooms["posted"] = (await chat.say(ada, channel, "posted", mention=True)).room
    await eventually(lambda: world.bot.process.poll())
    back.set()
    (world.directory / f"{chat.name}-safe.go").touch()
    await world.bot.start()
    await idle(world.bot)

    [unknown] = texts(chat, rooms.pop("unsafe"))
    assert "outcome is unknown" in unknown
    assert {point: texts(chat, room) for point, room in rooms.items()} == {
        "streaming": ["Begun and ended."],
        "finished": ["Begun done"],
        "safe": ["Begun released"],
        "posted": ["All of it."],
    }
    for point in ("streaming", "finished"):
        assert [shown.id for shown in chat.shown(rooms[point])] == begun[point]
    assert [world.runs(f"{chat.name}-{point}") for point in tools] == [1, 1, 2]
    assert sum(said(request) == "Ada: posted" for request in world.model.requests) == 1


async def test_sigterm_stops_intake_lets_a_turn_finish_and_hands_the_rest_back(world):
    chat, holds = world.slack, {"Ada: quick": asyncio.Event(), "Ada: slow": asyncio.Event()}
    world.model.script = lambda request: Reply("re ", holds.get(said(request), 0), said(request))
    ada, channel = await cast(chat)
    quick, slow = [await chat.say(ada, channel, word, mention=True) for word in ("quick", "slow")]
    await eventually(lambda: chat.shown(quick.room) and chat.shown(slow.room))

    world.bot.process.send_signal(signal.SIGTERM)
    await eventually(lambda: not chat.connections and not world.discord.connections)
    late = await chat.say(ada, channel, "late", mention=True)
    holds["Ada: quick"].set()
    await eventually(lambda: world.bot.process.poll() is not None)
    assert world.bot.process.returncode == 0
    assert [answered(chat, each.room) for each in (quick, slow, late)] == [["quick"], [], []]

    holds["Ada: slow"].set()
    await world.bot.start()
    await idle(world.bot)
    assert [texts(chat, each.room) for each in (slow, late)] == [["re Ada: slow"], ["re Ada: late"]]


async def test_catch_up_answers_in_order_within_its_age_and_nothing_from_before_the_first_start(world):
    world.model.script = echo
    world.bot.kill()
    await world.slack.drop_sockets()  # what it sends down a dead socket, Slack sends again as live
    chats = {chat: await cast(chat) for chat in (world.slack, world.discord)}
    ancient = {chat: await chat.say(*chats[chat], "ancient", mention=True) for chat in chats}
    await world.bot.restart(kill=True, BOT_DATA_DIR=world.directory / "first-start")
    rooms = {}
    for chat, (ada, channel) in chats.items():
        rooms[chat] = [(await chat.ask(ada, room, "one")).room for room in (channel, await chat.dm(ada))]
    await world.slack.drop_sockets()
    await eventually(lambda: world.bot.output.rpartition("Ready")[2].count("caught up on slack"))
    await idle(world.bot)
    assert [chat.shown(ancient[chat].room) for chat in chats] == [[], []]

    await world.bot.stop()
    now, aged = time.time(), {}
    for chat, (ada, channel) in chats.items():
        # As if it had been away for three days.
        with store_of(world.bot) as store:
            store.transact(lambda tx, name=chat.name: tx.put(WATCHES, name, Watch(0, now - 3 * DAY)))
        holiday = await chat.add_channel("holiday")
        for days in (1.1, 0.9):
            aged[chat, days] = await chat.say(
                ada, holiday, "aged", mention=True, **dated(chat, now - days * DAY)
            )
        opened = (await chat.say(ada, channel, "one", mention=True, **dated(chat, now))).room
        for nth, word in enumerate(("two", "three"), start=1):
            await chat.say(ada, opened, word, **dated(chat, now, nth))
            for room in rooms[chat]:
                await chat.say(ada, room, word)
        rooms[chat].append(opened)
        await chat.say(ada, channel, "not for the bot")
    # Catch-up is held up, so that the live messages come first.
    world.slack.fail("users.conversations", 429, retry_after=1)
    world.discord.fail("read", 429, retry_after=1)
    await world.bot.start()
    for chat, (ada, _) in chats.items():
        for room in rooms[chat]:
            await chat.say(ada, room, "live")
    await eventually(lambda: all("live" in answered(chat, room) for chat in chats for room in rooms[chat]))
    await idle(world.bot)
    for chat in chats:
        assert [answered(chat, room) for room in rooms[chat]] == [["one", "two", "three", "live"]] * 3
    assert not any("not for the bot" in request.text for request in world.model.requests)
    assert [answered(chat, sent.room) for (chat, _), sent in aged.items()] == [[], ["aged"]] * 2
