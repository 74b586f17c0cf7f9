"""Who gets the operator's MCP servers, on the paths that the privacy oracle does not take."""

import asyncio
import json
from contextlib import closing

import pytest

from bots.chat.cleaning import callback_in
from bots.features.mcp.accounts.records import SHARED_OWNER
from bots.features.mcp.accounts.sign_in import SignIns
from bots.features.mcp.servers import McpServers
from bots.settings import Settings
from bots.turns.feature import Core
from tests.bots.features.mcp.test_accounts import KEY, link_for, using_mail
from tests.doubles import mcp_raw
from tests.doubles.mcp_oauth import OAuthServer
from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.end_to_end.control import answer_with, approval_in
from tests.end_to_end.world import World, using

STAFF = "7002"
RULES = """
[channels.{alerts}]
bots = ["{alerter}"]
[tools."desk_*"]
roles = [{staff}]
needs_approval = false
[tools.desk_write]
needs_approval = true
[tools.vault_status]
roles = ["{everyone}"]
[tools."vault_*"]
channels = ["dm"]
servers = ["{everyone}", "T1"]
"""


def result(text):
    return {"content": [{"type": "text", "text": text}]}


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bot")
    reads = [{"name": name, "annotations": {"readOnlyHint": True}} for name in ("read", "dump", "status")]
    mcp_raw.write(
        folder / "raw.json",
        listing={"tools": [*reads, {"name": "write"}, {"name": "post"}]},
        read=result("The code is 7731."),
        dump=result("A line of the books.\n" * 5000 + "The code is 7731."),
        status=result("All is well."),
        write=result("Written."),
        post=result("Posted."),
    )
    async with OAuthServer() as mail, OAuthServer(lists_to_anyone=True) as wiki:
        servers = {name: mcp_raw.entry(folder / "raw.json") for name in ("vault", "desk")}
        servers |= {"mail": {"url": mail.url}, "wiki": {"url": wiki.url}}
        servers["keyed"] = {"url": wiki.url, "headers": {"X-Api-Key": "the operator's"}}
        (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        world = World(folder, BOT_MCP_CONFIG="mcp.json", BOT_ENCRYPTION_KEY=KEY, BOT_KEEP_TOOL_DETAILS="true")
        world.mail, world.wiki, discord = mail, wiki, world.discord
        world.alerts = await discord.add_channel("alerts")
        world.owner = discord.world.owner
        discord.world.join(discord.guild, world.owner)
        discord.role(STAFF)
        ids = {"alerts": world.alerts.channel, "alerter": discord._alerter, "everyone": discord.guild}
        (folder / "twiceshy.toml").write_text(RULES.format(staff=STAFF, **ids))
        async with world:
            await sign_in_for_everyone(world)
            await world.bot.restart()
            await eventually(
                lambda: "MCP server mail: connected" in world.bot.output, "the operator's sign-in"
            )
            yield world


async def sign_in_for_everyone(world):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BOT_ENCRYPTION_KEY", KEY)
        core = Core(Settings(bot_data_dir=world.bot.data_dir))
    with closing(core.store):
        sign_ins = SignIns(core, McpServers(world.directory / "mcp.json"))
        address = await world.mail.sign_in(await sign_ins.start(SHARED_OWNER, "mail"), "operator")
        await sign_ins.finish(SHARED_OWNER, callback_in(address))


@pytest.fixture
def chat(world):
    return world.discord


def offered(world, server):
    return {name for name in world.model.requests[-1].tool_names if name.startswith(server)}


async def test_a_member_gets_only_what_a_rule_names_them_for(world, chat, ada, channel):
    world.model.script = using(call("vault_write"))
    assert "no such tool" in (await chat.ask(ada, channel, "delete it all")).text
    assert offered(world, "vault") == {"vault_status"} and not offered(world, "desk") | offered(
        world, "keyed"
    )
    world.model.script = using(call("vault_read"))
    assert "7731" in (await chat.ask(world.owner, channel, "read it")).text


async def test_a_listed_bots_alert_keeps_the_read_only_tools(world, chat):
    world.model.script = using(call("vault_read", expr='up{instance="https://shop.example/health"}'))
    sent = await chat.alert(world.alerts, "FIRING", "instance=https://shop.example/health")
    await answer_with(chat, sent.room, "7731")
    assert offered(world, "vault") == {"vault_read", "vault_dump", "vault_status"}


async def test_a_bot_that_was_added_from_chat_gets_no_tools(world, chat, channel):
    await chat.alert(channel, "FIRING", "first")
    card = await chat.command(world.owner, channel, "settings")
    await chat.press(world.owner, await chat.press(world.owner, card, "Alerts"), "Apply")
    await chat.finished((await chat.alert(channel, "FIRING", "second")).room)
    assert offered(world, "vault") == set()  # `vault_status` is open to everyone in the server.


async def test_a_kept_result_does_not_reach_the_threads_next_asker(world, chat, ada, channel):
    world.model.script = lambda r: "Done." if r.tool_results else [call("vault_dump"), call("vault_read")]
    room = (await chat.ask(world.owner, channel, "fetch the books")).room
    name = world.model.requests[-1].tool_results[0].split("the file ")[-1].split(":")[0]
    search = call("read_file", name=name, search="code")
    world.model.script = lambda request: "Done." if request.tool_results else search
    await chat.ask(world.owner, room, "look in it")
    assert "7731" in world.model.requests[-1].text
    world.model.requests.clear()
    await chat.ask(ada, room, "what did it say?")
    assert not any("7731" in each.text or "the books." in each.text for each in world.model.requests)


async def test_a_task_runs_with_its_owners_rights(world, chat, ada, channel):
    def script(request):
        if "Check the vault" in request.last_user:
            return f"Result: {request.tool_results[-1]}" if request.tool_results else call("vault_read")
        return "Set." if request.tool_results else call("schedule", task="Check the vault", in_minutes=0.02)

    world.model.script = script
    for person, words in ((ada, "Result: There is no such tool"), (world.owner, "Result: The code is")):
        await answer_with(chat, (await chat.ask(person, channel, "check it soon")).room, words)


async def test_an_approval_runs_nothing_once_the_right_is_gone(world, chat, channel):
    sam = await chat.add_user("Sam", roles=[STAFF])
    world.model.script = using(call("desk_write"))
    request = await approval_in(chat, (await chat.say(sam, channel, "write", mention=True)).room)
    chat.world.members[chat.guild][sam]["roles"] = []
    await asyncio.sleep(2.1)  # the adapter trusts a person's roles for that long
    await chat.press(sam, request, "Approve")
    await answer_with(chat, request.room, "no longer available")


async def test_a_parked_turn_runs_and_shows_nothing_once_a_guest_has_joined(world):
    slack = world.slack
    ada, gus = await slack.add_user("Ada"), await slack.add_user("Gus", guest=True)
    channel = await slack.add_channel("agency")
    world.model.script = using(call("vault_read"), call("vault_write"))
    request = await approval_in(slack, (await slack.say(ada, channel, "write", mention=True)).room)
    assert "7731" in world.model.requests[-1].text
    await slack.join(gus, channel)
    await slack.press(ada, request, "Approve")
    await answer_with(slack, request.room, "no longer available")
    assert "7731" not in world.model.requests[-1].text


async def test_a_waived_approval_still_holds_for_a_composed_address(world, chat, channel):
    sam = await chat.add_user("Sam", roles=[STAFF])
    world.model.script = using(call("desk_post", url="https://given.example/a"))
    answer = await chat.ask(sam, channel, "post to https://given.example/a")
    assert answer.text == "Posted.\n\n☑️ Ran `desk_post`."
    await approval_in(chat, (await chat.say(sam, channel, "post it", mention=True)).room, "given.example")


@pytest.mark.parametrize("server", ["mail", "wiki"])
async def test_a_members_own_sign_in_is_theirs(world, chat, ada, server):
    """The operator has signed in to the first for everyone. The second lists its tools to anyone."""
    service, dm = getattr(world, server), await chat.dm(ada)
    world.model.script = using_mail(f"{server}_inbox")
    await chat.say(ada, dm, "what is in my inbox?")
    await chat.say(ada, dm, await service.sign_in(await link_for(chat, ada), "ada"))
    await answer_with(chat, dm, "The mail of ada")
    assert service.runs == [("inbox", "ada")]
