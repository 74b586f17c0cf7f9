import asyncio
import json
from pathlib import Path

import pytest

from tests.doubles import mcp_server
from tests.doubles.bot import Bot
from tests.doubles.model import ModelDouble, call
from tests.doubles.server import eventually
from tests.end_to_end.control import answer_with, approval_in, audited
from tests.end_to_end.remembering import Hold, stored
from tests.end_to_end.world import TOOLS, World, echo, said, using

ADMINS, FINANCE = "7001", "7002"


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bot")
    (folder / "mcp").mkdir()
    servers = {"down": {"command": str(folder / "absent")}, "notes": mcp_server.entry(folder / "mcp")}
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    tools = f"{TOOLS},{Path(__file__).with_name('control_tools.py')}"
    world = World(
        folder, BOT_MCP_CONFIG="mcp.json", BOT_TOOLS=tools, BOT_ADMINS=ADMINS, BOT_APPROVE_TOOLS="whoami"
    )
    world.staff = {  # before the start, since the bot keeps Slack's list of groups for a while
        (chat, role): await chat.add_user("Staff", roles=[role])
        for chat in (world.slack, world.discord)
        for role in (ADMINS, FINANCE)
    }
    world.discord.members_intent = True
    (folder / "twiceshy.toml").write_text(f'[tools."notes_*"]\nroles = ["T1", "{world.discord.guild}"]')
    async with world:
        await notes_connected(world, times=1)
        yield world


async def notes_connected(world, times):
    await eventually(lambda: world.bot.output.count("MCP server notes: connected") == times, "the MCP server")


async def requested(chat, user, channel, words="", text="go ahead"):
    sent = await chat.say(user, channel, text, mention=True)
    return await approval_in(chat, sent.room, words)


def deploying(label):
    return lambda request: (using(call("deploy", label=label)) if "go ahead" in said(request) else echo)(
        request
    )


async def test_only_the_asker_or_an_admin_decides_and_each_step_is_audited(world, chat, ada, ben, channel):
    world.model.script = deploying(label := f"secret-{ada}")
    admin = world.staff[chat, ADMINS]
    request = await requested(chat, ada, channel, f'"label": "{label}"')
    for button in ("Approve", "Deny"):
        assert "Only the person who asked" in (await chat.press(ben, request, button)).text
    assert world.runs(label) == 0
    assert (await chat.press(admin, request, "Approve")).text == "Approved."
    await answer_with(chat, request.room, "deployed")
    assert world.runs(label) == 1
    assert (await audited(world, admin, "approval:deploy", "approved")).endswith(request.room.thread)
    assert (await audited(world, ada, "tool:deploy", "ok")).endswith(request.room.thread)
    assert label not in world.bot.output and "go ahead" not in world.bot.output


async def test_named_approvers_replace_the_asker_and_the_admins(world, chat, ada, channel):
    world.model.script = using(call("refund", order="17"))
    request = await requested(chat, ada, channel)
    for user in (ada, world.staff[chat, ADMINS]):
        assert "Only this tool's approvers" in (await chat.press(user, request, "Approve")).text
    await chat.press(world.staff[chat, FINANCE], request, "Approve")
    await answer_with(chat, request.room, "refunded")


async def test_the_asker_can_withdraw(world, chat, ada, channel):
    world.model.script = using(call("refund", order="17"))
    assert (await chat.press(ada, await requested(chat, ada, channel), "Deny")).text == "Denied."


async def test_an_approver_decides_in_their_dm_on_a_request_that_the_asker_passed_on(world, chat, ada):
    world.model.script, approver = using(call("refund", order="4711")), world.staff[chat, FINANCE]
    dm = await chat.dm(ada)
    await chat.say(ada, dm, "a private matter")
    question = await eventually(
        lambda: next((each for each in chat.shown(dm) if "Ask them" in each.buttons), None)
    )
    assert not any("4711" in each.text for each in chat.whispered(approver))
    await chat.press(ada, question, "Ask them")
    request = await eventually(
        lambda: next((each for each in chat.whispered(approver) if "4711" in each.text), None)
    )
    assert "Ada needs your approval" in request.text and "private matter" not in request.text
    assert (await chat.press(approver, request, "Approve")).text == "Approved."
    await answer_with(chat, dm, "refunded")


async def test_a_request_in_a_dm_does_not_wait_for_approvers_whom_nobody_can_tell(world, chat, ada):
    world.model.script = using(call("write_off"))
    assert "ask in a channel" in (await chat.ask(ada, await chat.dm(ada), "write it off")).text


async def test_a_typed_yes_leaves_the_request_open(world, chat, ada, channel):
    world.model.script = using(call("refund", order="17"))
    request = await requested(chat, ada, channel)
    assert chat is world.slack or list(request.pings) == [FINANCE]  # no Slack group has such an id
    for yes in ("Yes, please!", "ok, go for it 👍"):
        await chat.say(ada, request.room, yes)
    await eventually(lambda: sum("still open" in each.text for each in chat.whispered(ada)) == 2)
    assert (await chat.press(world.staff[chat, FINANCE], request, "Approve")).text == "Approved."


async def test_a_no_that_comes_before_the_request_denies_it(world, chat, ada, channel):
    world.model.script = deploying(ada)
    thinking = Hold(world, lambda request: True)
    thread = (await chat.say(ada, channel, "go ahead", mention=True)).room
    await thinking.reached()
    await chat.say(ada, thread, "wait, no")
    await eventually(lambda: "wait, no" in stored(world, "inbox"))
    thinking.release()
    await answer_with(chat, thread, "re Ada: wait, no")
    assert "was denied" in chat.shown(thread)[0].text


async def test_a_mistyped_mcp_tool_stops_the_start(world):
    async with ModelDouble() as model:
        bot = Bot(world.directory, model, BOT_MCP_CONFIG="mcp.json", BOT_APPROVE_TOOLS="notes_flakey")
        result = await bot.run("chat", stdin="hello\n")
    assert result.returncode == 1 and 'did you mean "notes_flaky"' in result.stderr


async def test_a_double_click_runs_the_tool_once(world, chat, ada, channel):
    release = asyncio.Event()
    world.model.script = lambda r: [release, "Done."] if r.tool_results else call("deploy", label=ada)
    request = await requested(chat, ada, channel)
    await asyncio.gather(chat.press(ada, request, "Approve"), chat.press(ada, request, "Approve"))
    await eventually(lambda: len(chat.whispered(ada)) == 2, "an answer to each click")
    release.set()
    await answer_with(chat, request.room, "Done.")
    assert sorted(each.text[:9] for each in chat.whispered(ada)) == ["Approved.", "That requ"]
    assert world.runs(ada) == 1


async def test_one_denial_holds_for_the_turn(world, chat, ada, channel):
    world.model.script = using(call("deploy", label=ada), call("deploy", label=f"{ada} again"))
    request = await requested(chat, ada, channel)
    await chat.press(ada, request, "Deny")
    await answer_with(chat, request.room, "was denied")
    assert len(world.model.requests[-1].tool_results) == 2
    assert world.runs(ada) == world.runs(f"{ada} again") == 0
    await audited(world, ada, "approval:deploy", "denied")


async def test_no_tool_of_the_step_starts_before_every_decision(world, chat, ada, channel):
    step = [call("work", label=ada), call("deploy", label=f"{ada}a"), call("whoami")]
    world.model.script = lambda r: " ".join(r.tool_results) if r.tool_results else step
    request = await requested(chat, ada, channel, "deploy")
    await chat.press(ada, request, "Approve")
    request = await approval_in(chat, request.room, "whoami")
    assert world.runs(ada) == world.runs(f"{ada}a") == 0
    await chat.press(ada, request, "Approve")
    await answer_with(chat, request.room, f"done deployed {ada}")


async def test_a_tools_own_rule_sees_the_arguments_and_fails_closed(world, chat, ada, channel):
    world.model.script = using(call("pay", amount=5))
    assert (await chat.ask(ada, channel, "pay")).text == "paid\n\n☑️ Ran `pay`."
    for arguments in ({"amount": 500}, {}):
        world.model.script = using(call("pay", **arguments))
        assert "pay" in (await requested(chat, ada, channel)).text


async def test_the_askers_next_message_denies_and_is_answered(world, chat, ada, channel):
    world.model.script = deploying(ada)
    thread = (await requested(chat, ada, channel)).room
    await chat.say(ada, thread, "wait")
    await answer_with(chat, thread, "re Ada: wait")
    assert "was denied" in chat.shown(thread)[0].text and not chat.shown(thread)[0].buttons
    assert world.runs(ada) == 0


async def test_an_unaddressed_message_denies_too_unless_it_is_for_someone_else(
    world, chat, ada, ben, channel
):
    world.model.script = deploying(ada)
    thread = (await requested(chat, ada, channel)).room
    await chat.say(ben, thread, "looks risky")
    await chat.say(ada, thread, f"<@{ben}> what do you think?")
    await chat.command(ada, thread, "usage")
    assert "Approve" in chat.shown(thread)[0].buttons
    await chat.say(ada, thread, "no, leave it")
    await answer_with(chat, thread, "was denied")


async def test_anothers_message_waits_and_the_askers_other_threads_do_not(world, chat, ada, ben, channel):
    world.model.script = deploying(ada)
    request = await requested(chat, ada, channel)
    await chat.say(ben, request.room, "me next", mention=True)
    assert (await chat.ask(ada, channel, "elsewhere")).text == "re Ada: elsewhere"
    await chat.press(ada, request, "Approve")
    await answer_with(chat, request.room, "me next")
    assert [each.text for each in chat.shown(request.room)] == ["deployed", "re Ben: me next"]


def arguments_in(text):
    return json.loads(text[text.index("{") : text.rindex("}") + 1])


async def test_the_arguments_shown_are_exact(world, chat, ada, channel):
    label = f"``` <!channel> @everyone <@{ada}> *a* _b_ &amp; \u202e\u200b 鷺\n[a](https://a.example)"
    world.model.script = deploying(label)
    chat.pings.clear()  # of other tests' approvers
    request = await requested(chat, ada, channel)
    assert arguments_in(request.text) == {"label": label}
    assert chat.pings == []


async def test_long_arguments_arrive_whole_each_time_and_with_buttons(world, chat, ada, channel):
    labels = [" ".join(f"{word}{n}" for n in range(5000)) for word in (f"{chat.name}a", f"{chat.name}b")]
    world.model.script = using(*(call("deploy", label=label) for label in labels))
    thread = (await chat.say(ada, channel, "go ahead", mention=True)).room

    def uploaded():
        files = [file for each in chat.shown(thread) for file in each.files.values()]
        return [arguments_in(file.decode())["label"] for file in files]

    async def approved():
        """The file comes first, while the earlier request's buttons may still stand."""
        return (await chat.press(ada, await approval_in(chat, thread), "Approve")).text == "Approved."

    for count in (1, 2):
        await eventually(lambda count=count: uploaded() == labels[:count], "the arguments as a file")
        await eventually(approved, "the request to be approved")
    await answer_with(chat, thread, "deployed")
    assert [world.runs(label) for label in labels] == [1, 1]


async def test_the_same_call_again_needs_its_own_approval(world, chat, ada, channel):
    world.model.script = using(*[call("deploy", label=ada)] * 2)
    request = await requested(chat, ada, channel)
    await chat.press(ada, request, "Approve")

    async def denied():
        return (await chat.press(ada, await approval_in(chat, request.room), "Deny")).text == "Denied."

    await eventually(denied, "a second request")
    await answer_with(chat, request.room, "was denied")
    assert world.runs(ada) == 1


async def test_a_failed_mcp_tool_is_blocked_in_another_thread(world, chat, ada, ben, channel):
    world.model.script = using(call("notes_flaky", item="heron"))
    await chat.ask(ada, channel, "look it up")
    assert "⛔ Blocked" in (await chat.ask(ben, channel, "look it up")).text
    assert (world.directory / "mcp/runs.txt").read_text() == "heron\n"
    await audited(world, ben, "tool:notes_flaky", "block")


def noting(request):
    """The server's rate limit holds its other tools once. The repeat needs no second approval."""
    last = (request.tool_results or ["This call was not made"])[-1]
    return call("notes_add_note", text=said(request).split()[-1]) if "was not made" in last else last


async def test_an_mcp_write_is_approved_after_a_restart_and_a_request_times_out(world):
    notes, waiting = world.directory / "mcp/notes.txt", []
    for chat in (world.slack, world.discord):
        ada, channel = await chat.add_user("Ada"), await chat.add_channel("notes")
        world.model.script = using(call("notes_flaky", item="heron"))
        await chat.ask(ada, channel, "hit the server's rate limit")
        world.model.script = noting
        waiting.append(
            (chat, ada, channel, await requested(chat, ada, channel, chat.name, f"note {chat.name}"))
        )
    await world.bot.restart(kill=True, BOT_APPROVAL_SECONDS=0.5)
    await notes_connected(world, times=2)
    assert not notes.exists()

    for chat, ada, _, request in waiting:
        await chat.press(ada, request, "Approve")
        await answer_with(chat, request.room, "Noted.")
    late = [(chat, await chat.say(ada, channel, "again", mention=True)) for chat, ada, channel, _ in waiting]
    for chat, sent in late:
        await answer_with(chat, sent.room, "timed out")
    await audited(world, "", "tool:notes_add_note", "hold")
    await audited(world, "nobody", "approval:notes_add_note", "timed out")
    assert notes.read_text() == "slack\ndiscord\n"
