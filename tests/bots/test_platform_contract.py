"""What every chat adapter must do, through the Platform protocol and a ChatDouble alone.

A new platform adds a line to PLATFORMS. What only one platform does is tested in its own folder.
"""

import logging
import time
from base64 import b64encode
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest

from bots.app import chat_platforms
from bots.chat import Button, Card, File, PlatformRefused, PlatformUnavailable
from bots.chat.commands import CommandHelp
from bots.settings import Settings
from tests.doubles.discord import DiscordDouble
from tests.doubles.intake import AttentiveIntake, RecordingIntake, listen
from tests.doubles.proxy import Proxy
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble
from tests.doubles.stub_platform import catch_up

PLATFORMS = {"slack": SlackDouble, "discord": DiscordDouble}
STOP = [Button("Stop", "stop", "danger")]


@pytest.fixture(params=PLATFORMS)
async def chat(request, monkeypatch):
    monkeypatch.setattr("bots.discord.gateway.IDENTIFY_SECONDS", 0.02)
    monkeypatch.setattr("bots.discord.access.MAX_AGE_SECONDS", 0)
    async with PLATFORMS[request.param]() as double:
        yield double
    assert double.refusals == double.pings == []


@pytest.fixture
async def start(chat):
    """Open the platform, which listens if it is given an intake."""

    async def start(intake=None):
        [platform] = chat_platforms(Settings(**{name.lower(): each for name, each in chat.env.items()}), None)
        stack.push_async_callback(platform.close)
        await platform.open()
        names = "show", "pin", "facts", "export", "help"
        platform.configure([CommandHelp(name, "text", f"Runs {name}") for name in names], ())
        if intake:
            await listen(stack, platform, intake)
        return platform

    async with AsyncExitStack() as stack:
        yield start


@pytest.fixture
def intake():
    return RecordingIntake()


@pytest.fixture
async def listener(start, intake):
    return await start(intake)


@pytest.fixture
async def worker(start):
    """Has no live connection, and has seen no event."""
    return await start()


@pytest.fixture
async def ada(chat):
    return await chat.add_user("Ada", roles=["88"])


@pytest.fixture
async def channel(chat, ada):
    return await chat.add_channel("general")


@pytest.fixture
def hear(chat, listener, intake, ada):
    """Say something as Ada, and return the Sent and the Message that it becomes."""

    async def hear(room, text="hello", **options):
        sent = await chat.say(ada, room, text, **options)
        return sent, await intake.got(sent)

    return hear


def texts(messages):
    return [message.text for message in messages]


async def test_a_mention_and_its_follow_up_share_a_session(chat, intake, ada, channel, hear):
    sent, first = await hear(channel, "2+2 < 5 & more?", mention=True)
    _, second = await hear(sent.room)
    _, other = await hear(channel)
    assert intake.order[0] == "connected"
    assert (first.text, first.addressed, second.addressed) == ("2+2 < 5 & more?", True, False)
    assert first.place == second.place and first.place.session != other.place.session
    assert first.place.session.startswith(f"{chat.name}:{first.place.workspace}:")
    assert (first.place.audience, first.place.thread) == (other.place.audience, sent.id)
    author = first.author
    assert (author.id, author.name, author.standing, author.roles) == (ada, "Ada", "member", ("88",))
    assert first.sent_at == pytest.approx(time.time(), abs=120)


async def test_a_dm_is_one_session_and_an_audience_of_its_own(chat, ada, channel, hear):
    rooms = await chat.dm(ada), await chat.dm(ada), channel
    first, second, public = [(await hear(room))[1].place for room in rooms]
    assert first == second and (first.kind, first.thread) == ("dm", "")
    assert first.audience != public.audience


async def test_another_bots_card_is_spelled_out(chat, listener, intake, channel):
    alert = await intake.got(await chat.alert(channel, "Disk full", "db1 at 99%"))
    assert (alert.text, alert.author.standing) == ("Disk full\ndb1 at 99%", "bot")


async def test_the_bots_own_posts_and_edits_are_not_passed_on(listener, intake, channel, hear):
    sent, message = await hear(channel, "one")
    handle = await listener.writer.post(message, "answer", (), "k", None)
    await listener.writer.edit(message.place, handle, "better answer", ())
    await listener.writer.delete(message.place, handle)
    await hear(sent.room, "two")
    assert intake.order == ["connected", "one", "deleted", "two"]  # a moderator may have deleted it


async def test_an_edit_is_no_new_message_and_a_deletion_names_its_session(chat, intake, channel, hear):
    top, _ = await hear(channel, "lunch?")
    sent, message = await hear(top.room, "ideas?")
    await chat.edit(sent, "any ideas?", mention=True)
    await eventually(lambda: intake.edits)
    await chat.delete(sent)
    [(sessions, deleted, sent_at)] = await eventually(lambda: intake.deletions)
    [edit] = set(intake.edits)
    assert edit == replace(message, text="any ideas?", addressed=True, edited_at=edit.edited_at)
    assert edit.edited_at > message.edited_at == 0
    assert (deleted, sent_at) == (sent.id, message.sent_at) and message.place.session in sessions
    assert texts(intake.received) == ["lunch?", "ideas?"]


async def test_it_reconnects_and_says_so_before_any_event(chat, listener, intake, channel, hear):
    await chat.drop_sockets()
    await eventually(lambda: intake.order.count("connected") == 2 and listener.is_connected)
    await hear(channel, "back")
    assert intake.order == ["connected", "connected", "back"]


async def test_neither_words_nor_tokens_are_logged_when_the_intake_fails(
    chat, intake, ada, channel, hear, caplog
):
    caplog.set_level(logging.DEBUG)
    intake.failures = 1
    await chat.say(ada, channel, "quince")
    await hear(channel, "next")
    tokens = [value for name, value in chat.env.items() if name.endswith("TOKEN")]
    assert any(record.levelno >= logging.WARNING for record in caplog.records)
    assert not any(word in caplog.text for word in ("quince", *tokens))


async def test_a_worker_posts_edits_uploads_and_deletes_in_the_thread(chat, worker, channel, hear):
    sent, message = await hear(channel, mention=True)
    assert await worker.writer.show_typing(message)
    handle = await worker.writer.post(message, "Th", STOP, "k", None)
    assert list(chat.shown(sent.room)[0].buttons) == ["Stop"]
    await worker.writer.edit(message.place, handle, "Three", ())
    await worker.writer.upload(message, File("answer.md", "né 履歴"))
    answer, upload = await chat.finished(sent.room, 2)
    assert (answer.versions, upload.files) == (["Th", "Three"], {"answer.md": "né 履歴".encode()})
    assert (chat.typing, chat.shown(channel)) == ([sent.room], [])
    for _ in range(2):
        await worker.writer.delete(message.place, handle)
    assert chat.shown(sent.room) == [upload]


@pytest.mark.parametrize("in_dm", [False, True])
@pytest.mark.parametrize("went_through", [False, True])
async def test_a_post_whose_outcome_is_unknown_is_made_once(
    chat, listener, worker, ada, channel, hear, in_dm, went_through
):
    sent, message = await hear(await chat.dm(ada) if in_dm else channel)
    began = time.time()
    await listener.writer.post(message, "first part", (), "turn:0", None)
    chat.fail("post", 503, after_effect=went_through)
    with pytest.raises(PlatformUnavailable):
        await listener.writer.post(message, "sec", STOP, "turn:1", None)
    handle = await worker.writer.post(message, "second", STOP, "turn:1", began)
    await worker.writer.edit(message.place, handle, "second part", ())
    assert texts(await chat.finished(sent.room)) == ["first part", "second part"]


async def test_rate_limits_are_waited_out(chat, worker, channel, hear):
    sent, message = await hear(channel)
    chat.fail("post", 429)
    chat.fail("edit", 429)
    began = time.monotonic()
    await worker.writer.edit(
        message.place, await worker.writer.post(message, "…", STOP, "k", None), "answer", ()
    )
    assert texts(chat.shown(sent.room)) == ["answer"]
    assert time.monotonic() - began >= 0.4


@pytest.mark.parametrize(("status", "cause"), [(403, "admin"), (404, "deleted|no longer exists")])
async def test_a_refusal_names_its_cause(chat, worker, channel, hear, status, cause):
    _, message = await hear(channel)
    chat.fail("post", status)
    with pytest.raises(PlatformRefused, match=cause):
        await worker.writer.post(message, "answer", (), "k", None)


async def test_a_hard_answer_is_accepted_whole_and_pings_nobody(chat, worker, ada, channel, hear):
    sent, message = await hear(channel)
    ending = "図書館&" * 2000 + "FIN"
    text = f"<!channel> @here @everyone <@{ada}> <@&88> [x](!everyone) " * 100 + "\n\n" + ending
    for number, part in enumerate(worker.writer.render(text)):
        await worker.writer.edit(
            message.place, await worker.writer.post(message, part, STOP, str(number), None), part, ()
        )
    assert "".join(texts(chat.shown(sent.room))).endswith(ending)


async def test_a_command_is_answered_privately(chat, listener, intake, ada, channel):
    shown = await chat.command(ada, channel, "pin a < b")
    [(place, person, text)] = intake.commands
    assert (place.channel, place.thread, person.name, text) == (channel.channel, "", "Ada", "pin a < b")
    assert (shown.text, shown.only_for, chat.shown(channel)) == ("Done.", ada, [])


async def test_a_failing_command_is_answered_without_its_error(chat, listener, intake, ada, channel):
    intake.failures = 1
    text = (await chat.command(ada, channel, "show")).text
    assert ("failed" in text or "did not work" in text) and "the store is away" not in text


async def test_a_long_card_arrives_whole_and_privately_with_its_buttons_last(
    chat, listener, intake, ada, channel
):
    lines = [f"fact {number} " + "x" * 80 for number in range(800)]
    intake.card = Card("\n".join(lines), (Button("More", "facts 2"),))
    await chat.command(ada, channel, "facts")
    await eventually(lambda: chat.whispered(ada)[-1].buttons)
    assert "\n".join(texts(chat.whispered(ada))).splitlines() == lines
    assert chat.shown(channel) == []


async def test_a_cards_file_goes_by_dm(chat, listener, intake, ada, channel):
    intake.card = Card("Sent by DM.", file=File("you.json", '{"é": 1}'))
    assert (await chat.command(ada, channel, "export")).files == {}
    assert [each.files for each in chat.shown(await chat.dm(ada))] == [{"you.json": '{"é": 1}'.encode()}]
    assert chat.shown(channel) == []


async def test_a_button_from_another_process_runs_as_whoever_pressed(chat, worker, intake, channel, hear):
    sent, message = await hear(channel)
    await worker.writer.post(message, "Run it?", [Button("Approve", "approve a:1")], "k", None)
    ben = await chat.add_user("Ben")
    assert (await chat.press(ben, chat.shown(sent.room)[0], "Approve")).only_for == ben
    [(place, person, text)] = intake.commands
    assert (place, person.id, text) == (message.place, ben, "approve a:1")


async def test_a_whisper_reaches_one_person(chat, worker, ada, channel, hear):
    sent, message = await hear(channel)
    await worker.writer.whisper(message.place, message.author, Card("Psst"))
    assert (texts(chat.whispered(ada)), chat.shown(channel), chat.shown(sent.room)) == (["Psst"], [], [])


async def test_a_worker_sees_people_and_places_as_the_listener_did(worker, channel, hear):
    _, message = await hear(channel)
    assert await worker.access.look_up(message.place, message.author) == (message.place, message.author)
    assert list(await worker.access.workspaces_of(message.author)) == [message.place.workspace]


async def test_a_session_has_its_first_and_newest_messages_without_the_bots(chat, worker, channel, hear):
    alert = await chat.alert(channel, "Disk full", "db1")
    said = [(await hear(alert.room, str(number)))[1] for number in range(5)]
    await worker.writer.post(said[0], "mine", (), "k", None)
    place = said[0].place
    assert texts(await worker.history.read_session(place, 0, 3)) == ["Disk full\ndb1", "3", "4"]
    assert texts(await worker.history.read_session(place, 0, 1)) == ["Disk full\ndb1"]
    assert await worker.history.read_session(place, said[2].sent_at, 50) == said[3:]
    assert await worker.history.read_session(place, said[-1].sent_at, 50) == []


async def test_missed_messages_are_read_as_they_would_have_been_heard(chat, worker, ada, channel, hear):
    dm = await chat.dm(ada)
    (old, in_thread), (_, in_dm) = await hear(channel, "old"), await hear(dm, "old")
    rooms = old.room, channel, dm, old.room
    heard = [(await hear(room, str(number)))[1] for number, room in enumerate(rooms)]
    missed = await catch_up(worker, in_dm.sent_at, [in_dm.place, in_thread.place])
    assert sorted(missed, key=lambda each: each.text) == heard
    assert texts(each for each in missed if each.place == in_thread.place) == ["0", "3"]


@pytest.mark.parametrize("status", [403, 503])
async def test_one_unreadable_channel_does_not_stop_the_rest(chat, worker, ada, channel, status):
    await chat.say(ada, channel, "one")
    await chat.say(ada, await chat.add_channel("second"), "two")
    chat.fail("read", status)
    missed, found, errors = worker.history.missed, [], []
    for place in await missed.places(0, []):
        try:
            found += [message.text async for message in missed.read(place, 0)]
        except (PlatformRefused, PlatformUnavailable) as error:
            errors.append(error)
    assert found in (["one"], ["two"])  # The channel that is read first fails, and that differs by platform.
    assert [isinstance(each, PlatformUnavailable) for each in errors] == [status == 503]


async def test_a_channel_is_read_with_its_threads(chat, worker, channel, hear):
    first, message = await hear(channel, "a")
    await hear(channel, "b")
    await hear(first.room, "c")
    await hear(await chat.add_channel("other"), "elsewhere")
    assert texts(await worker.history.read_channel(message.place, 0, 50)) == ["a", "b", "c"]
    assert texts(await worker.history.read_channel(message.place, 0, 2)) == ["b", "c"]


async def test_a_link_brings_its_thread_only_if_everyone_present_may_read_it(
    chat, worker, ada, channel, hear
):
    _, asked = await hear(channel)
    parent, _ = await hear(await chat.add_channel("public"), "parent")
    reply, _ = await hear(parent.room, "reply")
    for sent in parent, reply:
        assert texts(await worker.history.read_link(asked.place, asked.author, chat.link(sent))) == [
            "parent",
            "reply",
        ]
    for room in await chat.add_channel("private", private=True), await chat.dm(ada):
        with pytest.raises(PlatformRefused, match="not everyone here"):
            await worker.history.read_link(asked.place, asked.author, chat.link((await hear(room))[0]))
    elsewhere = "https://example.com/" + chat.link(parent).split("/", 3)[3]
    with pytest.raises(PlatformRefused, match="not a link"):
        await worker.history.read_link(asked.place, asked.author, elsewhere)


async def test_a_file_is_downloaded_up_to_a_limit_whatever_size_it_claims(worker, channel, hear):
    _, message = await hear(channel, files={"a.txt": b"quince"})
    [file] = message.attachments
    assert (file.name, file.media_type, file.size) == ("a.txt", "text/plain", 6)
    assert await worker.history.download(message, file, 6) == b"quince"
    for claimed in file, replace(file, size=1):
        with pytest.raises(PlatformRefused, match="larger than"):
            await worker.history.download(message, claimed, 5)


@pytest.mark.parametrize("bypassed", [False, True])
async def test_every_connection_follows_the_proxy_settings(
    chat, start, intake, ada, channel, monkeypatch, bypassed
):
    async with Proxy(chat) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1" if bypassed else "")
        platform = await start(intake)
        message = await intake.got(await chat.say(ada, channel, "hi", files={"a.txt": b"a"}))
        await platform.history.download(message, message.attachments[0], 10)
        await platform.writer.post(message, "Hello.", (), "k", None)
        await platform.writer.upload(message, File("b.txt", "b"))
        await chat.command(ada, channel, "help")
    paths = {
        "slack": [b"/api/", b"/link", b"/files-pri/", b"/upload/", b"/respond/"],
        "discord": [
            b"/users/@me",
            b"/gateway?v=",
            b"/attachments/",
            b"/threads",
            b"/callback",
            b"/webhooks/",
        ],
    }[chat.name]
    assert [path for path in paths if path in proxy.seen] == ([] if bypassed else paths)


async def test_only_those_whom_code_names_are_notified_and_only_once(chat, worker, ada, channel, hear):
    ben, began = await chat.add_user("Ben"), time.time()
    sent, message = await hear(channel)
    [part] = worker.writer.render(f"Call the bank. {chat.mention(ben)} @everyone")
    for tried_since in None, began:
        await worker.writer.post(message, part, (), "k", tried_since, [ada])
    [shown] = chat.shown(sent.room)
    assert shown.pings == [ada] and shown.text.startswith(chat.mention(ada)) and "the bank" in shown.text
    chat.pings.clear()


async def test_a_mentioned_person_can_be_found_and_sent_a_dm(chat, worker, intake, channel, hear):
    ben = await chat.add_user("Ben")
    _, message = await hear(channel, f"tell {chat.mention(ben)}", mention=True)
    assert message.mentions == ((ben, "Ben"),)
    [person] = await worker.access.people(message.place, [ben, ben])
    await worker.writer.send_dm(person, Card("Run it?", (Button("Approve", "approve 1"),)))
    [shown] = chat.shown(await chat.dm(ben))
    await chat.press(ben, shown, "Approve")
    assert [(place.kind, who.id, text) for place, who, text in intake.commands] == [("dm", ben, "approve 1")]


async def test_people_are_found_by_their_whole_name_or_else_their_first(chat, worker, channel, hear):
    ivy, ivy_lee, jo_li, jo_wu = [await chat.add_user(name) for name in ("Ivy", "Ivy Lee", "Jo Li", "Jo Wu")]
    _, message = await hear(channel)
    found = [set(await worker.access.named(message.place, name)) for name in ("ivy", "IVY LEE", "Jo", "Iv")]
    assert found == [{ivy}, {ivy_lee}, {jo_li, jo_wu}, set()]


async def test_an_image_carries_its_alt_text(chat, worker, channel, hear):
    sent, message = await hear(channel)
    await worker.writer.upload(
        message, File("sales.png", "Sales by month. " * 100, b64encode(b"\x89PNG\xff").decode())
    )
    [shown] = chat.shown(sent.room)
    assert shown.files == {"sales.png": b"\x89PNG\xff"}
    assert shown.alt_texts["sales.png"].startswith("Sales by month.")


async def test_a_description_follows_its_channel(chat, listener, ada, hear):
    channel = await chat.add_channel("ops", topic="Pumps & valves")
    _, message = await hear(channel)
    info = await listener.access.describe(message.place)
    assert (info.name, info.topic, info.is_public) == ("ops", "Pumps & valves", True)
    await chat.make_private(channel, [ada])
    await hear(channel)
    assert not (await listener.access.describe(message.place)).is_public
    assert not (await listener.access.describe((await hear(await chat.dm(ada)))[1].place)).is_public


@pytest.fixture
def readable(chat, listener, worker, intake):
    """Which of the channels may be quoted where the user speaks. The listener and a worker must agree."""

    async def readable(user, room, places):
        asked = await intake.got(await chat.say(user, room, "well?"))
        found = await worker.access.readable(asked.place, asked.author, places)
        assert await listener.access.readable(asked.place, asked.author, places) == found
        return found

    return readable


async def test_a_private_channel_is_readable_there_and_in_its_members_dms(chat, ada, channel, hear, readable):
    ben = await chat.add_user("Ben")
    private = await chat.add_channel("merger", private=True, members=[ada])
    places = public, secret, _ = [
        (await hear(room))[1].place for room in (channel, private, await chat.dm(ada))
    ]
    assert await readable(ada, await chat.dm(ada), places) == places
    assert await readable(ada, private, places) == [public, secret]
    assert await readable(ada, channel, places) == [public]
    assert await readable(ben, await chat.dm(ben), places) == [public]
    await chat.leave(ada, private)
    assert secret not in await readable(ada, await chat.dm(ada), places)


@pytest.mark.parametrize("change", ["make_private", "delete_channel", "remove_bot"])
async def test_a_changed_channel_stops_being_readable(chat, ada, channel, hear, readable, change):
    if chat.name == "slack":
        chat.use_first_manifest()
    source = await chat.add_channel("plans")
    places = [(await hear(source))[1].place]
    assert await readable(ada, channel, places) == places
    await getattr(chat, change)(source, *[[await chat.add_user("Ben")]] * (change == "make_private"))
    assert await readable(ada, channel, places) == await readable(ada, await chat.dm(ada), places) == []


async def test_a_room_without_guests_has_only_members(worker, channel, hear):
    _, message = await hear(channel)
    assert await worker.access.has_only_members(message.place, message.author)


@pytest.mark.parametrize("change", ["leave", "delete_thread", "delete_channel", "remove_bot"])
async def test_presence_ends_with_the_person_the_thread_or_the_channel(chat, worker, ada, hear, change):
    channel = await chat.add_channel("ops", private=True, members=[ada])
    sent, message = await hear(channel)
    await worker.writer.post(message, "I will.", (), "k", None)
    assert await worker.access.is_present(message.place, message.author)
    await getattr(chat, change)(
        *{"leave": (ada, channel), "delete_thread": (sent.room,)}.get(change, (channel,))
    )
    assert not await worker.access.is_present(message.place, message.author)
    is_removed = change in ("delete_channel", "remove_bot")
    assert await worker.access.removed_among([message.place]) == [message.place] * is_removed


async def test_history_is_read_in_pages_that_another_process_can_go_on_with(chat, start, ada, channel):
    now = time.time()
    await chat.say(ada, await chat.dm(ada), "private")
    await chat.say(ada, channel, "too old", at=now - 9000)
    tops = [await chat.say(ada, channel, str(number), at=now - 5000 + number) for number in range(230)]
    reply = await chat.say(ada, tops[3].room, "reply", at=now - 1000)
    platforms = [await start(), await start()]
    [place] = [each for each in await platforms[0].history.channels() if each.channel == channel.channel]
    cursor, found = "", []
    while cursor is not None:
        platforms.reverse()
        page = await platforms[0].history.read_history(place, now - 6000, cursor, background=True)
        cursor, found = page.cursor, found + page.messages
        assert {str(n) for n in range(230) if now - 5000 + n > page.reached + 0.01} <= set(texts(found))
    assert sorted(texts(found)) == sorted(["reply", *map(str, range(230))])
    by_id = {message.id: message for message in found}
    for sent in tops[0], reply:
        assert platforms[0].history.link_to(by_id[sent.id].place, sent.id) == chat.link(sent)


async def test_messages_are_read_as_they_stand_now(chat, worker, channel, hear):
    top, first = await hear(channel, "top")
    (edited, _), (deleted, _) = await hear(top.room, "old"), await hear(top.room, "gone")
    await chat.edit(edited, "new")
    await chat.delete(deleted)
    found = await worker.history.read_messages(first.place, [top.id, edited.id, deleted.id])
    assert sorted(texts(found)) == ["new", "top"]
    [alone] = await worker.history.read_messages(first.place, [top.id])
    assert (alone.text, alone.place, alone.author.key) == ("top", first.place, first.author.key)


async def test_catch_up_goes_place_by_place(chat, worker, ada, channel, hear):
    dm = await chat.dm(ada)
    (old, in_thread), (_, in_dm) = await hear(channel, "old"), await hear(dm, "old")
    rooms = old.room, channel, old.room, dm
    heard = [(await hear(room, str(number)))[1] for number, room in enumerate(rooms)]
    places = await worker.history.missed.places(in_dm.sent_at, [in_dm.place, in_thread.place])
    assert in_dm.place.session in [place.session for place in places[:3]]
    assert len({place.session for place in places}) == len(places)
    sketches = [each for place in places async for each in worker.history.missed.read(place, in_dm.sent_at)]
    assert {await worker.history.missed.complete(sketch) for sketch in sketches} == set(heard)


async def test_an_attentive_intake_hears_of_bystanders_ratings_and_removals(chat, start, ada, channel):
    platform = await start(intake := AttentiveIntake())
    await chat.say(await chat.add_user("Ben"), channel, "congrats")
    sent = await chat.say(ada, channel, "well?", mention=True)
    message = await intake.got(sent)
    assert (texts(intake.sketches), set(texts(intake.received))) == (["congrats"], {"well?"})
    handle = await platform.writer.post(message, "Yes.", (), "k", None)
    for count, (emoji, added) in enumerate([("👍", True), ("👍", False), ("👎", True)], start=1):
        await chat.react(ada, chat.shown(sent.room)[0], emoji, added)
        await eventually(lambda count=count: len(intake.ratings) == count)
    key = message.author.key
    assert intake.ratings == [
        (handle, key, "up", True),
        (handle, key, "up", False),
        (handle, key, "down", True),
    ]
    await chat.delete_channel(channel)
    await eventually(lambda: ("removed", message.place.workspace, channel.channel, "") in intake.changes)
