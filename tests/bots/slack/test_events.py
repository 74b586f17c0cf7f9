import asyncio
import json
import logging
from collections import deque

import aiohttp
import pytest

from bots.chat import Person, Place
from bots.slack import look_up
from bots.slack.platform import SlackPlatform
from tests.doubles.intake import AttentiveIntake
from tests.doubles.server import Server, eventually
from tests.doubles.slack import BOT
from tests.doubles.slack.events import signed


async def test_a_mention_comes_twice_and_is_handed_on_once(slack, either):
    sent, message = await either.hear(either.ada, either.room, "2+2?", mention=True)
    channel = either.room.channel
    assert either.intake.received == [message]
    assert either.intake.order[0] == "connected"
    assert (message.text, message.addressed, message.addresses_other) == ("2+2?", True, False)
    assert message.place == Place("slack", f"slack:T1:{channel}:{sent.id}", "T1", channel, sent.id)
    assert message.author == Person(
        either.ada, f"slack:T1:{either.ada}", "Ada", "member", ("S1",), "Europe/Lisbon", locale="ko-KR"
    )


async def test_an_event_is_acknowledged_only_once_stored(slack, either):
    slack.events.ack_seconds, either.intake.failures = 0.5, 1
    _, message = await either.hear(either.ada, either.room, "keep me")
    assert message.text == "keep me"
    assert slack.events.retries >= 1


async def test_a_retry_that_is_the_only_delivery_is_passed_on(slack, either):
    event = {
        "type": "message",
        "channel": either.room.channel,
        "user": either.ada,
        "ts": "200.1",
        "text": "hi",
    }
    slack.events.emit(slack.workspace.channels[either.room.channel], event, attempt=2)
    await slack.settled()
    assert [message.id for message in either.intake.received] == ["200.1"]


async def test_sessions(slack, bot):
    opener, first = await bot.hear(bot.ada, bot.room, mention=True)
    _, follow_up = await bot.hear(bot.ada, opener.room)
    assert (follow_up.place, follow_up.addressed) == (first.place, False)

    dm = await slack.dm(bot.ada)
    top, message = await bot.hear(bot.ada, dm)
    assert message.place == Place("slack", f"slack:T1:{dm.channel}", "T1", dm.channel, "", "dm")
    _, message = await bot.hear(bot.ada, type(dm)(dm.channel, top.id))
    assert (message.place.session, message.place.kind) == (f"slack:T1:{dm.channel}:{top.id}", "dm")

    sent, message = await bot.hear(bot.ada, await slack.add_channel("trio", group_dm=True))
    assert (message.place.kind, message.place.thread) == ("channel", sent.id)


async def test_a_slow_look_up_keeps_the_channels_order(slack, bot):
    await bot.hear(bot.ada, bot.room, "warm")
    slack.fail("users.info", 429)
    await slack.say(await slack.add_user("Bo"), bot.room, "first")
    await bot.hear(bot.ada, bot.room, "second")
    assert [message.text for message in bot.intake.received] == ["warm", "first", "second"]


async def test_look_ups_are_shared_and_kept(slack, bot):
    for number in range(10):
        await slack.say(bot.ada, await slack.add_channel(f"c{number}"), "hi", mention=True)
    await slack.settled()
    assert (slack.api.calls["users.info"], slack.api.calls["usergroups.list"]) == (1, 1)
    before = slack.api.calls.total()
    await bot.hear(bot.ada, bot.room, mention=True)
    assert slack.api.calls.total() == before


async def test_look_ups_age(slack, bot, monkeypatch):
    monkeypatch.setattr(look_up, "CACHE_SECONDS", 0)
    await bot.hear(bot.ada, bot.room)
    await bot.hear(bot.ada, bot.room)
    assert slack.api.calls["users.info"] == 2


async def test_guests_and_outsiders(slack, bot):
    _, message = await bot.hear(await slack.add_user("Gus", guest=True), bot.room)
    assert (message.author.standing, message.place.outsiders) == ("guest", False)
    _, foreign = await bot.hear(await slack.add_user("Oz", outsider=True), bot.room)
    assert (foreign.author.standing, foreign.place.outsiders, foreign.place.workspace) == (
        "outsider",
        True,
        "T1",
    )
    assert (await bot.platform.access.look_up(message.place, message.author))[0].outsiders
    assert await bot.platform.access.workspaces_of(foreign.author) == {}
    assert await bot.platform.access.workspaces_of(message.author) == {"T1": "Acme"}


async def test_a_failed_look_up_leaves_the_message_for_slack_to_send_again(slack, start):
    bot = await start("http")
    slack.fail("users.info", 500, times=3)
    _, message = await bot.hear(bot.ada, bot.room)
    assert (message.author.standing, slack.events.retries) == ("member", 1)


async def test_even_on_the_last_retry_an_unknown_person_is_left_to_catch_up(slack, either):
    slack.fail("users.info", 500, times=3)
    event = {"type": "message", "channel": either.room.channel, "user": either.ada, "ts": "1.1", "text": "hi"}
    slack.events.ack_seconds = 1.5
    assert not await slack.events.send("events_api", {"type": "event_callback", "event": event}, attempt=3)
    await eventually(lambda: either.intake.order == ["connected", "connected"])


async def test_a_workspace_without_user_groups_still_has_members(slack, bot):
    slack.fail("usergroups.list", 403)
    _, message = await bot.hear(bot.ada, bot.room)
    assert (message.author.standing, message.author.roles) == ("member", ())


async def test_a_channel_of_unknown_sharing_counts_as_shared(slack, bot):
    slack.fail("conversations.info", 403)
    event = {"type": "message", "channel": bot.room.channel, "user": bot.ada, "ts": "1.1", "text": "hi"}
    assert await slack.events.send("events_api", {"type": "event_callback", "event": event})
    assert bot.intake.received[0].place.outsiders


async def test_text_is_made_readable(slack, bot):
    bo, secret = await slack.add_user("Bo"), await slack.add_channel("merger", private=True)
    typed = f"ask <@{bo}> and <@{BOT}> in <#{bot.room.channel}|> or <#{secret.channel}>: "
    typed += "a < b &amp; https://a.test/?x=1&y=2"
    _, message = await bot.hear(bot.ada, bot.room, typed + " <!here> <!subteam^S1|@ops>")
    assert message.text == (
        f"ask @Bo and @twiceshy in #general or #{secret.channel}: "
        "a < b &amp; https://a.test/?x=1&y=2 @here @ops"
    )
    assert message.addressed and message.addresses_other


async def test_cards_and_forwards_are_spelled_out(slack, bot):
    card = {
        "title": "Build 7",
        "title_link": "https://ci.test/7",
        "fields": [{"title": "State", "value": "red"}],
    }
    slack.inject(
        bot.room, {"subtype": "bot_message", "bot_id": "B2", "username": "CI", "attachments": [card]}
    )
    forward = {
        "is_share": True,
        "author_name": "Bo",
        "text": f"<@{BOT}> ship it",
        "from_url": "https://a.test",
    }
    preview = {"from_url": "https://a.test", "text": "a page's words"}
    await bot.hear(bot.ada, bot.room, "look", attachments=[forward, preview])
    assert [(each.author.name, each.author.standing, each.text) for each in bot.intake.received] == [
        ("CI", "bot", "[Build 7](https://ci.test/7)\nState: red"),
        ("Ada", "member", "look\n[Forwarded from Bo]\n@twiceshy ship it"),
    ]
    assert not bot.intake.received[-1].addressed


async def test_subtypes(slack, bot):
    opener, _ = await bot.hear(bot.ada, bot.room)
    await slack.say(bot.ada, opener.room, "and Friday?", subtype="thread_broadcast")
    await slack.say(bot.ada, opener.room, "what is this?", files={"a.txt": b"abc"})
    await slack.say(bot.ada, bot.room, "has joined", subtype="channel_join")
    await slack.settled()
    _, broadcast, upload = bot.intake.received
    assert (broadcast.text, upload.text) == ("and Friday?", "what is this?")
    assert broadcast.place.thread == upload.place.thread == opener.id
    assert [(each.name, each.media_type, each.size) for each in upload.attachments] == [
        ("a.txt", "text/plain", 3)
    ]


async def test_edits_are_not_new_messages(slack, bot):
    sent, _ = await bot.hear(bot.ada, bot.room, "lunch ideas?")
    channel = slack.workspace.channels[bot.room.channel]
    slack.workspace.change(channel, channel.messages[sent.id], {"attachments": [{"from_url": "x"}]})
    await slack.edit(sent, "lunch ideas?", mention=True)
    await slack.settled()
    assert len(bot.intake.received) == 1
    assert [(each.id, each.addressed) for each in bot.intake.edits] == [(sent.id, True)] * 2


async def test_deletions(slack, bot):
    parent, _ = await bot.hear(bot.ada, bot.room)
    reply, message = await bot.hear(bot.ada, parent.room)
    private, in_dm = await bot.hear(bot.ada, await slack.dm(bot.ada))
    for sent in (parent, reply, private):
        await slack.delete(sent)
        await slack.settled()
    assert [deletion[:2] for deletion in bot.intake.deletions] == [
        ([message.place.session], parent.id),
        ([message.place.session], reply.id),
        ([in_dm.place.session, f"{in_dm.place.session}:{private.id}"], private.id),
    ]


async def test_it_reconnects_and_says_so_before_any_event(slack, bot):
    slack.fail("apps.connections.open", 503)
    bot.intake.gate.clear()
    await slack.drop_sockets()
    await eventually(lambda: slack.connections)
    await slack.say(bot.ada, bot.room, "hi")
    await asyncio.sleep(0.05)
    assert not bot.platform.is_connected
    bot.intake.gate.set()
    await slack.settled()
    assert bot.intake.order == ["connected", "connected", "hi"]


async def test_it_reconnects_when_a_socket_ends_before_the_next_and_the_store_is_away(slack, bot):
    bot.intake.failures = 1
    await slack.events.renew(0)
    await eventually(lambda: bot.intake.order == ["connected", "connected"])
    assert slack.api.calls["apps.connections.open"] == 3


async def test_http_takes_only_what_slack_signed(slack, start, caplog):
    caplog.set_level(logging.DEBUG)
    bot = await start("http")
    event = {"type": "message", "channel": bot.room.channel, "user": bot.ada, "ts": "1.1", "text": "walnut"}
    body = json.dumps({"type": "event_callback", "event": event})
    challenge = json.dumps({"type": "url_verification", "challenge": "abc"})
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as client:
        for headers in ({}, signed(body, "wrong"), signed(body, age=600), signed(body + " ")):
            assert (await client.post(slack.events.url, data=body, headers=headers)).status == 401
        for junk in (b"{", b"\xff", b"[]"):
            assert (await client.post(slack.events.url, data=junk)).status in (400, 401)
        assert bot.intake.received == []
        assert (
            "abc"
            in await (await client.post(slack.events.url, data=challenge, headers=signed(challenge))).text()
        )
        assert (await client.post(slack.events.url, data=body, headers=signed(body))).status == 200
    assert "walnut" not in caplog.text


async def test_http_is_unavailable_until_it_listens(settings):
    server = Server()
    SlackPlatform(settings(slack_app_token="", slack_signing_secret="secret"), server.app)
    async with server, aiohttp.ClientSession() as client:
        assert (await client.post(f"{server.url}/slack/events", json={})).status == 503


async def test_oauth_variables_in_the_environment_change_nothing(start, monkeypatch, tmp_path):
    for name, value in {"SLACK_CLIENT_ID": "1.2", "SLACK_CLIENT_SECRET": "x", "HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    bot = await start()
    assert (await bot.hear(bot.ada, bot.room))[1].text == "hello"


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        ("users.info", {}),
        ("users.info", {"user": None}),
        ("users.info", {"user": {"id": "U1"}}),
        ("usergroups.list", {}),
        ("usergroups.list", {"usergroups": [{"users": None}]}),
        ("conversations.info", {}),
        ("conversations.info", {"channel": {"is_private": False}}),
    ],
)
async def test_an_answer_that_lacks_a_field_loses_no_message(slack, bot, method, answer):
    slack.fail(method, {"ok": True} | answer)
    _, message = await bot.hear(bot.ada, bot.room, f"see <#{bot.room.channel}>")
    assert (message.author.standing, slack.api.faults[method], slack.events.retries) == ("member", deque(), 0)


async def test_people_are_heard_while_user_groups_cannot_be_listed(slack, bot):
    slack.fail("usergroups.list", 503, times=100)
    for _ in range(3):
        _, message = await bot.hear(bot.ada, bot.room)
    assert (message.author.standing, message.author.roles) == ("member", ())
    assert (slack.api.calls["usergroups.list"], slack.events.retries) == (3, 0)


async def test_the_last_known_user_groups_stand_in(slack, bot, monkeypatch):
    await bot.hear(bot.ada, bot.room)
    monkeypatch.setattr(look_up, "CACHE_SECONDS", 0)
    slack.fail("usergroups.list", 503, times=3)
    assert (await bot.hear(bot.ada, bot.room))[1].author.roles == ("S1",)


async def test_a_crowd_is_looked_up_within_the_rate_limit(slack, bot):
    slack.api.rate_limits = True
    for user in [await slack.add_user(f"u{number}") for number in range(150)]:
        await slack.say(user, bot.room, "congrats")
    await slack.settled()
    assert {message.author.name for message in bot.intake.received} == {f"u{n}" for n in range(150)}
    assert not slack.api.rate_limited


async def test_a_changed_id_a_skin_tone_and_an_uninstall(slack, start):
    bot = await start(intake=AttentiveIntake())
    sent, message = await bot.hear(bot.ada, bot.room, mention=True)
    handle = await bot.platform.writer.post(message, "answer", (), "k", None)
    for emoji in "+1::skin-tone-4", "tada":
        await slack.react(bot.ada, slack.shown(sent.room)[0], emoji)
    moved = await slack.change_id(bot.room)
    await slack.settled()
    slack.events.emit(slack.workspace.channels[moved.channel], {"type": "app_uninstalled"})
    await slack.settled()
    assert bot.intake.ratings == [(handle, message.author.key, "up", True)]
    assert bot.intake.changes[1:] == [
        ("moved", "T1", bot.room.channel, moved.channel),
        ("removed", "T1", "", ""),
    ]


async def test_being_added_again_is_reported_even_if_the_removal_was_not(slack, start):
    slack.use_first_manifest()
    bot = await start(intake=AttentiveIntake())
    await bot.hear(bot.ada, bot.room, mention=True)
    await slack.remove_bot(bot.room)
    await slack.join(BOT, bot.room)
    await slack.settled()
    assert bot.intake.changes == [("restored", "T1", bot.room.channel)] * 2
