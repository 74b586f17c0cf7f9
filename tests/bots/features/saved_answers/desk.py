"""A help desk that runs in this process, on a platform's double, with no documents and no channel search."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from bots.app import App, chat_platforms
from bots.settings import Settings
from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.end_to_end.world import is_turn

QUESTION, ANSWER = "How do I renew the VPN certificate?", "Run `vpnctl renew`, then restart the client."


def is_drafting(request):
    return "help desk's list of questions" in request.system


def script(request):
    """Drafts when asked to, cites the first hit if there is one, and otherwise hands over."""
    if is_drafting(request):
        return f"**Question:** {QUESTION}\n**Answer:** {ANSWER}"
    if "vpnctl" in request.last_user:
        return "Run vpnctl renew [1]"
    return "I have asked." if request.tool_results else call("hand_over", summary="The VPN.")


@asynccontextmanager
async def running(chat, model, **more):
    given = {name.lower(): value for name, value in (chat.env | model.env).items()}
    given |= {"bot_embedder": model.embedder, "bot_long_term_memory": False, "bot_rate_limit": 0}
    settings = Settings(**given, bot_data_dir=Path.cwd() / "data", **more)
    app = App(settings, chat_platforms(settings, None))
    async with AsyncExitStack() as stack:
        platform = app.platforms[chat.name]
        stack.callback(app.store.close)
        stack.push_async_callback(platform.close)
        await platform.open()
        app.scheduler.queues.append(chat.name)
        tasks = [asyncio.create_task(each) for each in (app.scheduler.serve(), platform.listen(app.intake))]
        stack.push_async_callback(app.scheduler.stop, 1)
        stack.push_async_callback(asyncio.wait, tasks)
        for task in tasks:
            stack.callback(task.cancel)
        await eventually(lambda: platform.is_connected and chat.connections, "a connection")
        yield app


def write_rules(text):
    Path("twiceshy.toml").write_text(text)


def held(app):
    return str([each for name in ("saved-answers", "answer-drafts") for each in app.store.dump(name)])


class Desk:
    """Ada and Ben ask, and Sam takes the hand-overs."""

    def __init__(self, chat, model):
        self.chat, self.model = chat, model

    async def set_up(self):
        chat, self.model.script = self.chat, script
        self.ada, self.ben = await chat.add_user("Ada"), await chat.add_user("Ben")
        self.sam = await chat.add_user("Sam", roles=["777"])
        self.channel, self.other = await chat.add_channel("help"), await chat.add_channel("general")
        self.staff = self.sam if chat.name == "slack" else chat.role("777")
        self.rules = (
            f'[channels.{self.channel.channel}]\nsearch_first = true\nhand_over_to = ["{self.staff}"]\n'
        )
        write_rules(self.rules)

    def offers(self, user):
        return [each for each in self.chat.whispered(user) if "Save as answer" in each.buttons]

    async def hand_over(self, question="my vpn certificate ran out, how do I renew it?"):
        self.asked = await self.chat.say(self.ada, self.channel, question, mention=True)
        return (await self.chat.finished(self.asked.room))[-1]

    async def answer(self, text="run vpnctl renew and restart the client"):
        """Sam answers in the thread, and presses Save as answer."""
        before = len(self.offers(self.sam))
        self.answered = await self.chat.say(self.sam, self.asked.room, text)
        await eventually(lambda: len(self.offers(self.sam)) > before, "the offer")
        return await self.chat.press(self.sam, self.offers(self.sam)[-1], "Save as answer")

    async def save(self):
        await self.hand_over()
        saved = await self.chat.press(self.sam, await self.answer(), "Save")
        assert saved.text.startswith("Saved."), saved.text
        return saved

    async def prompt_for(self, question, room=None):
        await self.chat.ask(self.ben, room or self.channel, question)
        return [each for each in self.model.requests if is_turn(each)][-1]
