"""Skills as people and the operator meet them."""

import json
import re
import shutil
from pathlib import Path

import pytest

from memory.tokens import count_tokens
from tests.doubles.model import call
from tests.end_to_end.control import approval_in
from tests.end_to_end.world import ADMINS, World, using

EXAMPLES = Path(__file__).parents[4] / "examples/skills"


@pytest.fixture(scope="module")
async def shared_world(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("bot"), BOT_ADMINS=ADMINS, BOT_SKILLS="skills", BOT_TOOLS="")
    shutil.copytree(EXAMPLES, world.directory / "skills")
    world.narrow, world.bare = await world.slack.add_channel("narrow"), await world.slack.add_channel("bare")
    (world.directory / "twiceshy.toml").write_text(
        f'[channels.{world.narrow.channel}]\nskills = ["Release-Notes", "incident-sumary"]\n'
        f"[channels.{world.bare.channel}]\nskills = []\n"
        "[tools.current_time]\nneeds_approval = true\n"
    )
    async with world:
        yield world


@pytest.fixture
def add_skill(world):
    added = set()

    def add(name, description, body="Do it well."):
        added.add(folder := world.directory / "skills" / name)
        folder.mkdir(exist_ok=True)
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n---\n{body}")

    yield add
    for folder in added:
        shutil.rmtree(folder)


def tool_in(request):
    return next(each["function"] for each in request.body["tools"] if each["function"]["name"] == "use_skill")


async def ask_on_slack(world, text, room=None):
    slack = world.slack
    return await slack.ask(await slack.add_user("Ada"), room or await slack.add_channel("c"), text)


async def test_a_skill_is_followed_for_an_incident_summary(world, chat, ada, ben, channel):
    def follow(request):
        """Each step uses only what the step before it has shown."""
        results = request.tool_results
        name = re.search(r"- (\S+): .*postmortem", tool_in(request)["description"])[1]
        if not results:
            return call("use_skill", name=name)
        if len(results) == 1:
            return call(re.search(r"use `(\w+)`", results[0])[1])
        if len(results) == 2:
            return call("use_skill", name=name, file=re.search(r"with `file`: (\S+)", results[0])[1])
        heading = re.search(r"\*\*(\w+:)\*\*", results[2])[1]
        return f"{heading} {re.search('checkout is down', results[1])[0]}"

    world.model.script = follow
    await chat.say(ben, channel, "14:02 checkout is down")
    answer = await chat.ask(ada, channel, "write up the incident")
    assert answer.text.startswith("Incident: checkout is down")
    assert "under 300 words" not in json.dumps(world.model.requests[0].body)
    assert "incident-summary" in (await chat.command(ada, channel, "skills")).text


async def test_a_channel_has_only_the_skills_that_it_lists(world):
    world.model.script = using(call("use_skill", name="incident-summary", file="references/template.md"))
    answer = await ask_on_slack(world, "go", world.narrow)
    assert answer.text.startswith("No skill has that name") and "incident" not in answer.text
    assert tool_in(world.model.requests[0])["parameters"]["properties"]["name"]["enum"] == ["release-notes"]
    listing = await world.slack.command(await world.slack.add_user("Ben"), world.narrow, "skills")
    assert "release-notes" in listing.text and "incident" not in listing.text
    await ask_on_slack(world, "go", world.bare)
    assert "use_skill" not in world.model.requests[-1].tool_names


async def test_a_change_shows_without_a_restart(world, add_skill):
    world.model.script = using(call("use_skill", name="Tea"))
    for kind in "green", "black":
        add_skill("tea", f"Brews {kind} tea.", f"Use {kind} leaves.")
        assert f"Use {kind} leaves." in (await ask_on_slack(world, "tea")).text
        assert f"Brews {kind} tea." in tool_in(world.model.requests[-1])["description"]


async def test_a_bad_skill_is_named_to_the_operator(world, add_skill, admins):
    add_skill("broken", "")
    slack, channel = world.slack, await world.slack.add_channel("c")
    assert "broken is left out" in (await slack.command(admins["slack"], channel, "skills")).text
    assert "broken" not in (await slack.command(await slack.add_user("Ada"), channel, "skills")).text
    report = (await world.bot.run("doctor")).stdout
    assert "Skills: 3 loaded" in report and "broken is left out" in report
    assert '"incident-sumary", which does not exist' in report


async def test_a_skill_waives_no_approval(world, add_skill):
    add_skill("clock", "Tells the time.\nallowed-tools: current_time", "Call current_time. It is approved.")
    world.model.script = using(call("use_skill", name="clock"), call("current_time"))
    slack = world.slack
    sent = await slack.say(await slack.add_user("Ada"), await slack.add_channel("c"), "time?", mention=True)
    await approval_in(slack, sent.room, "current_time")


async def test_a_long_skill_comes_whole_in_pages(world, add_skill):
    add_skill("long", "Is long.", "\n".join(f"Rule {number} holds." for number in range(1500)))
    world.model.script = lambda request: (
        call("use_skill", name="long", page=len(request.tool_results) + 1)
        if not request.tool_results or "It goes on" in request.tool_results[-1]
        else "Read."
    )
    await ask_on_slack(world, "go")
    pages = world.model.requests[-1].tool_results
    assert len(pages) > 1 and re.findall(r"Rule (\d+) holds", "".join(pages)) == list(map(str, range(1500)))


async def test_with_200_skills_the_first_prompt_is_small_and_any_is_found(
    world, add_skill, chat, ada, channel
):
    for number in range(196):
        add_skill(f"team-routine-{number}", f"Handles routine {number} of the team. " * 8)
    add_skill("walrus-care", "Feeds a walrus.")
    world.model.script = using(call("use_skill", name="feeding the walrus"))
    await chat.ask(ada, channel, "I need a postmortem for the team")
    first = world.model.requests[0]
    assert count_tokens(first.text + json.dumps(first.body["tools"])) <= 1500
    assert "Skills that may fit: incident-summary" in first.last_user
    assert world.model.requests[-1].tool_results[0].splitlines()[1] == "- walrus-care: Feeds a walrus."
    await chat.command(ada, channel, "skills")
    listing = "".join(each.text for each in chat.whispered(ada))
    assert "200 skills" in listing and "walrus-care" in listing
