import re

from tests.bots.test_privacy_of_search import running
from tests.doubles.model import ModelDouble, call
from tests.doubles.server import eventually
from tests.doubles.slack import SlackDouble


async def test_a_slack_thread_shows_as_solved_by_a_tick_of_staff_alone(tmp_path):
    async with SlackDouble() as chat, ModelDouble() as model:
        ada, root, room = (
            await chat.add_user("Ada"),
            await chat.add_user("Root"),
            await chat.add_channel("it"),
        )
        async with running(chat, model, tmp_path, bot_admins=root) as (_, index):
            for user, fix in ((root, "Clean it"), (ada, "Kick it")):
                opening = await chat.say(ada, room, "The printer jams")
                reply = await chat.say(ada, opening.room, f"{fix}, the printer")
                await chat.react(user, opening, "white_check_mark")
            await eventually(lambda: index.find(item=reply.id), "the last reply to be indexed")
            model.script = lambda request: "OK" if request.tool_results else call("search", query="printer")
            await chat.ask(ada, room, "Could you look?")
    shown = re.findall(r"{(.*)}.*\n\| (\w+ it)", model.requests[-1].tool_results[0])
    assert shown == [("not staff, solved thread", "Clean it"), ("not staff", "Kick it")]
