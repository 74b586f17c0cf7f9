import asyncio

from bots.slack import socket_mode
from tests.doubles.server import eventually


async def test_a_renewed_socket_leaves_no_gap_and_needs_no_catch_up(slack, bot, caplog):
    slack.fail("apps.connections.open", 429, retry_after=0.3)
    renewal = asyncio.create_task(slack.events.renew(60))
    await eventually(lambda: slack.api.rate_limited)
    assert (await slack.command(bot.ada, bot.room, "show")).text == "Done."
    await eventually(lambda: slack.connections == 2)
    renewal.cancel()
    await next(iter(slack.events.sockets)).close()
    await bot.hear(bot.ada, bot.room, "after")
    assert bot.intake.order == ["connected", "command", "after"]
    assert "second copy" not in caplog.text


async def test_too_many_sockets_are_named_and_waited_for(slack, bot, caplog, monkeypatch):
    monkeypatch.setattr(socket_mode, "REJECTED_PAUSE", 0.1)
    slack.events.other_connections = 10
    await slack.drop_sockets()
    await eventually(lambda: caplog.text.count("too_many_websockets") >= 3)
    pauses = [record.args[0] for record in caplog.records if "too_many_websockets" in record.getMessage()]
    assert pauses[:3] == [0.1, 0.2, 0.4]
    assert "second copy of the bot" in caplog.text
    slack.events.other_connections = 0
    await eventually(lambda: slack.connections and bot.platform.is_connected)
