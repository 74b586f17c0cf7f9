import json
import re
from contextlib import closing

import pytest

from memory.store import open_store
from tests.doubles.mcp_oauth import OAuthServer
from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.end_to_end.control import answer_with, approval_in
from tests.end_to_end.world import World, using

KEY = "a key that is long enough"


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bot")
    async with OAuthServer() as mail, OAuthServer(lists_to_anyone=True) as wiki:
        servers = {"mail": {"url": mail.url}, "wiki": {"url": wiki.url}}
        (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        settings = {"BOT_MCP_CONFIG": "mcp.json", "BOT_ENCRYPTION_KEY": KEY, "BOT_KEEP_TOOL_DETAILS": "true"}
        async with World(folder, **settings) as world:
            world.mail, world.wiki = mail, wiki
            yield world


def using_mail(tool="mail_inbox", **arguments):
    """As a model would: it signs in if the tool is not there yet."""

    def script(request):
        called = [each["name"] for each in request.calls]
        if tool not in request.tool_names and not called:
            return call("mail_sign_in")
        is_next = tool in request.tool_names and tool not in called
        return call(tool, **arguments) if is_next else request.tool_results[-1]

    return script


def links(chat, user):
    texts = (each.text.replace("&amp;", "&") for each in chat.whispered(user))
    return [link for text in texts for link in re.findall(r"http://[^\s<>|]+/authorize[^\s<>|]+", text)[:1]]


async def link_for(chat, user, number=1):
    return (await eventually(lambda: links(chat, user)[number - 1 :], "a link"))[0]


async def card_with(chat, room, button):
    return await eventually(lambda: next((s for s in chat.shown(room) if button in s.buttons), None), button)


async def connect(world, chat, user, name, *, then_ask=True):
    dm = await chat.dm(user)
    await chat.command(user, dm, "accounts connect Mail")
    address = await world.mail.sign_in(await link_for(chat, user), name)
    assert "is connected" in (await chat.command(user, dm, f"accounts {address}")).text
    return dm


def stored(world):
    with closing(open_store(world.bot.data_dir, key=KEY)) as store:
        return list(store.dump())


def assert_no_secret_got_out(world, chat, *rooms):
    elsewhere = [r for r in stored(world) if not r.bucket.startswith("oauth/")]
    shown = [each.versions for room in rooms for each in chat.shown(room)]
    seen = f"{world.bot.output}{[r.body for r in world.model.requests]}{elsewhere}{shown}"
    on_disk = b"".join(file.read_bytes() for file in world.bot.data_dir.iterdir() if file.is_file())
    assert [
        secret for secret in world.mail.provider.secrets if secret in seen or secret.encode() in on_disk
    ] == []


async def test_a_turn_waits_for_sign_in_and_consent_and_serves_only_its_asker(world, chat, ada, ben, channel):
    world.model.script = using_mail()
    room = (await chat.say(ada, channel, "what is in my inbox?", mention=True)).room
    address = await world.mail.sign_in(await link_for(chat, ada), f"ada-{ada}")
    await card_with(chat, room, "Skip")
    assert not links(chat, ben) and "authorize" not in str(chat.shown(room))

    await chat.say(ada, await chat.dm(ada), f"here it is: {address}")
    consent = await card_with(chat, room, "Allow")
    assert "Only the account's owner" in (await chat.press(ben, consent, "Allow")).text
    assert ("inbox", f"ada-{ada}") not in world.mail.runs
    await chat.press(ada, consent, "Allow")
    await answer_with(chat, room, f"The mail of ada-{ada}")
    assert f"The mail of ada-{ada}" in (await chat.ask(ada, channel, "and now?")).text

    world.model.script = lambda request: request.tool_results[-1] if request.calls else call("mail_inbox")
    assert "no such tool" in (await chat.ask(ben, room, "read it again")).text
    assert world.mail.runs.count(("inbox", f"ada-{ada}")) == 2

    world.model.script = using_mail()
    other = (await chat.say(ada, await chat.add_channel("other"), "and here?", mention=True)).room
    await chat.press(ada, await card_with(chat, other, "Allow"), "Deny")
    await answer_with(chat, other, "Not run")
    assert world.mail.runs.count(("inbox", f"ada-{ada}")) == 2
    assert_no_secret_got_out(world, chat, room)


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
class TestOnOnePlatform:
    async def test_a_forwarded_link_connects_nobody(self, world, chat, ada, ben, channel):
        await chat.command(ada, channel, "accounts connect mail")
        address = await world.mail.sign_in(await link_for(chat, ada), "ben")
        sent = await chat.say(ben, channel, address)
        await eventually(lambda: "not from a link that I sent you" in str(chat.whispered(ben)))
        assert "Ask for a new link" in (await chat.command(ada, channel, f"accounts {address}")).text
        for user in (ada, ben):
            assert "no account" in (await chat.command(user, channel, "accounts")).text
        await chat.ask(ada, sent.room, "what is this thread about?")
        assert_no_secret_got_out(world, chat, sent.room)

    async def test_a_long_result_and_its_image_serve_only_their_asker(self, world, chat, ada, ben, channel):
        await connect(world, chat, ada, "hoarder")
        script = using_mail("mail_archive")
        world.model.script = lambda request: "Seen." if request.images else script(request)
        room = (await chat.say(ada, channel, "my archive?", mention=True)).room
        await chat.press(ada, await card_with(chat, room, "Allow"), "Allow")
        await answer_with(chat, room, "Seen.")
        name = re.search(r"mail_archive-\w+\.txt", world.model.requests[-1].tool_results[-1])[0]

        search = call("read_file", name=name, search="code")
        steps = [search, call("mail_send", text="hi"), "Read."]  # the approval has the turn resumed
        world.model.script = lambda request: steps[len(request.calls)]
        await chat.say(ada, room, "and the code?", mention=True)
        await chat.press(ada, await approval_in(chat, room), "Approve")
        await answer_with(chat, room, "Read.")
        assert "7731" in world.model.requests[-1].tool_results[0]

        world.model.requests.clear()
        world.model.script = using(
            search, call("run_python", code=f"print(open('/data/{name}').read()[-30:])")
        )
        await chat.ask(ben, room, "and the code?")
        assert len(world.model.requests[-1].tool_results) == 2
        assert not [r for r in world.model.requests if r.images or "7731" in r.text or "hoarder" in r.text]
        assert "7731" not in str((await chat.command(ben, room, "show")).text)

    async def test_a_write_runs_once_after_its_approval_and_a_new_sign_in(self, world, chat, ada):
        dm = await connect(world, chat, ada, "writer")
        world.model.script = using_mail("mail_send", text="hi")
        await chat.say(ada, dm, "send it")
        request = await approval_in(chat, dm)
        world.mail.provider.void("writer", world.mail.provider.access, world.mail.provider.refresh)
        await chat.press(ada, request, "Approve")
        address = await world.mail.sign_in(await link_for(chat, ada, 2), "writer")
        await chat.say(ada, dm, f"!memory accounts {address}")
        await answer_with(chat, dm, "Sent as writer.")
        assert world.mail.runs.count(("send", "writer")) == 1

    async def test_consent_is_no_approval(self, world, chat, ada, channel):
        await connect(world, chat, ada, "hasty")
        world.model.script = using_mail("mail_send", text="hi")
        room = (await chat.say(ada, channel, "send it", mention=True)).room
        consent = await card_with(chat, room, "Allow")
        (attempt,) = [r.value for r in stored(world) if r.bucket == "attempts" and room.thread in r.key]
        answer = await chat.command(ada, room, f"approve {json.loads(attempt)['approval']['id']}")
        assert "Approved" not in answer.text
        await chat.press(ada, consent, "Allow")
        await chat.press(ada, await approval_in(chat, room), "Deny")
        await answer_with(chat, room, "Not run")
        assert ("send", "hasty") not in world.mail.runs

    async def test_a_server_that_lists_its_tools_to_anyone_asks_at_the_call(self, world, chat, ada):
        world.model.script, dm = using_mail("wiki_inbox"), await chat.dm(ada)
        await chat.say(ada, dm, "look")
        await chat.say(ada, dm, await world.wiki.sign_in(await link_for(chat, ada), "reader"))
        await answer_with(chat, dm, "The mail of reader")

    async def test_a_skipped_sign_in_is_not_asked_for_again(self, world, chat, ada):
        world.model.script = lambda request: "Gave up." if len(request.calls) == 2 else call("mail_sign_in")
        await chat.say(ada, dm := await chat.dm(ada), "look")
        await chat.press(ada, await card_with(chat, dm, "Skip"), "Skip")
        await answer_with(chat, dm, "Gave up.")
        assert len(links(chat, ada)) == 1

    async def test_one_persons_failures_block_nobody_else(self, world, chat, ada, ben):
        dms = await connect(world, chat, ada, "locked"), await connect(world, chat, ben, "fine")
        world.model.script = using_mail()
        for _ in range(3):
            assert "suspended" in (await chat.ask(ada, dms[0], "look")).text
        assert world.mail.runs.count(("inbox", "locked")) < 3
        assert "The mail of fine" in (await chat.ask(ben, dms[1], "look")).text
        assert_no_secret_got_out(world, chat, *dms)

    async def test_slacks_home_tab_lists_an_account_and_disconnects_it(self, world, chat, ada):
        await connect(world, chat, ada, ada)
        assert "mail, since" in (await chat.open_home(ada)).text
        home = await chat.press_in_home(ada, "Disconnect mail")
        assert home.text.startswith("Disconnected from mail") and "no account" in home.text
        assert ada not in [held.subject for held in world.mail.provider.access.values()]

    @pytest.mark.parametrize("command", ["accounts disconnect mail", "erase confirm"])
    async def test_leaving_revokes_and_removes_the_tokens(self, world, chat, ada, command):
        dm = await connect(world, chat, ada, ada)
        assert "mail, since" in (await chat.command(ada, dm, "accounts")).text
        (token,) = [t for t, held in world.mail.provider.access.items() if held.subject == ada]
        assert token in str(stored(world))
        await chat.command(ada, dm, command)
        assert token not in str(stored(world)) and token not in world.mail.provider.access
        assert "no account" in (await chat.command(ada, dm, "accounts")).text
