"""Slack's Home tab, on the real command."""

import re

import pytest

from bots.features.reminders.tools import MAX_REMINDERS
from tests.doubles.model import call
from tests.doubles.server import eventually
from tests.end_to_end.world import ADMINS

SETTINGS = {"BOT_ADMINS": ADMINS}


@pytest.fixture
def chat(world):
    yield world.slack
    assert world.slack.pings == []


async def have(world, user, *calls):
    """Has the model make these calls, in one step, in the user's DM."""
    world.model.script = lambda request: "Done." if request.tool_results else list(calls)
    await world.slack.ask(user, await world.slack.dm(user), "please")


def button(home, verb):
    return next(label for label in home.buttons if label.startswith(verb))


async def test_it_shows_a_persons_own_things_and_its_buttons_work(world, chat, ada, ben):
    await have(world, ada, call("remember", fact="Ada keeps bees"))
    await have(world, ada, call("schedule", task="feed the cat", in_minutes=600))
    home = await chat.open_home(ada)
    assert home.text.startswith("*Things to ask*") and "keeps bees" in home.text and "the cat" in home.text
    assert not re.search("bees|the cat", (await chat.open_home(ben)).text)

    home = await chat.press_in_home(ada, button(home, "Share"))
    assert home.text.startswith("Shared: Ada keeps bees") and ", shared)" in home.text
    home = await chat.press_in_home(ada, button(home, "Cancel"))
    assert home.text.startswith("Cancelled.") and "the cat" not in home.text
    home = await chat.press_in_home(ada, button(home, "Forget"))
    assert home.text.startswith("Forgotten: Ada keeps bees") and home.buttons == {}
    assert "bees" not in (await chat.open_home(ada)).text


async def test_only_an_admin_gets_the_report(chat, ada, admins):
    assert "*Spend*" in (await chat.open_home(admins["slack"])).text
    assert not re.search("Spend|Only an admin", (await chat.open_home(ada)).text)


async def test_many_items_fit_and_stay_text(world, chat, ada):
    words = "<!channel> @here *bold* [a](http://a.test) " + "&" * 150
    for start in range(0, MAX_REMINDERS, 5):
        tasks = [f"{number} {words}" for number in range(start, start + 5)]
        await have(world, ada, *(call("schedule", task=task, in_minutes=600) for task in tasks))
    animals = ["bees", "cats", "dogs", "eels", "frogs", "goats", "hens", "ibexes", "jays", "koalas"]
    for some in animals[:5], animals[5:]:
        await have(world, ada, *(call("remember", fact=f"Ada keeps {each}") for each in some))

    first = await chat.open_home(ada)
    assert first.text.count("&" * 150) == MAX_REMINDERS and "<http://a.test|a>" not in first.text
    assert sum(label.startswith("Cancel") for label in first.buttons) == MAX_REMINDERS
    second = await chat.press_in_home(ada, "Next page")
    assert second.text.startswith("*Things to ask*") and "page 2 of 2" in second.text
    assert sorted(re.findall(r"Ada keeps (\w+)", first.text + second.text)) == animals


async def test_an_app_without_the_tab_works_as_before(world, chat, ada, monkeypatch):
    monkeypatch.setattr(chat.api, "has_home_tab", False)
    before = chat.api.calls["views.publish"]
    chat.open_tab(ada, "messages")
    chat.open_tab(ada, "home")
    await eventually(lambda: "views.publish (not_enabled)" in world.bot.output)
    assert (await chat.ask(ada, await chat.dm(ada), "hello")).text == "OK"
    assert chat.api.calls["views.publish"] == before + 1
