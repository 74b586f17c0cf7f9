"""What it costs and whether it helps: spend, the budget, ratings, open questions and the audit trail."""

import json

import pytest

from tests.doubles.model import Reply, call
from tests.doubles.server import eventually
from tests.end_to_end.probes import idle, store_of
from tests.end_to_end.world import ADMINS, using

PRICES = {"double-chat": {"input": 2, "output": 10, "cache_read": 0.2}}
SETTINGS = {"BOT_ADMINS": ADMINS, "BOT_MODEL_PRICES": json.dumps(PRICES), "BOT_MONTHLY_BUDGET": 10}


def costing(prompt, cached=0, completion=0):
    details = {"prompt_tokens_details": {"cached_tokens": cached}}
    return lambda request: Reply(
        "OK", usage={"prompt_tokens": prompt, "completion_tokens": completion, **details}
    )


async def report(world, *options):
    result = await world.bot.run("report", *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def open_questions(world):
    with store_of(world.bot) as store:
        return str(list(store.dump("open-questions/")))


async def test_only_public_questions_are_listed_and_they_go_with_their_message(
    world, admins, chat, ada, ben, channel
):
    private = await chat.add_channel("board", private=True, members=[ada, ben])
    secret = await chat.ask(ada, private, "the quince merger?")
    sent = await chat.say(ada, channel, "where is the walnut form?", mention=True)
    [answer] = await chat.finished(sent.room)
    await idle(world.bot)
    await chat.react(ada, answer, "👍")
    for shown in (secret, answer):
        await chat.react(ben, shown, "👎")
    await eventually(lambda: "walnut" in open_questions(world))
    assert "Only an admin" in (await chat.command(ada, channel, "report")).text
    text = (await chat.command(admins[chat.name], channel, "report")).text
    assert any("walnut" in line and "#general" in line for line in (await report(world)).splitlines())
    assert "👍 1, 👎 2" in text and "walnut" in text and "quince" not in text + open_questions(world)

    await chat.react(ben, answer, "👎", added=False)
    await eventually(lambda: "walnut" not in open_questions(world))
    await chat.react(ben, answer, "👎")
    await eventually(lambda: "walnut" in open_questions(world))
    await chat.delete(sent)
    await eventually(lambda: "walnut" not in open_questions(world))


async def test_the_report_has_spend_and_the_audit_trail_and_an_erase_takes_a_name(world):
    chat = world.slack
    grace, other = await chat.add_user("Grace Hopper"), await chat.add_user("Grace Kelly")
    channel = await chat.add_channel("navy")
    world.model.script = using(call("current_time"))
    await chat.ask(other, channel, "time?")
    world.model.script = costing(100_000, cached=50_000, completion=1000)
    await chat.ask(grace, channel, "hello")
    [row] = [
        each for each in json.loads(await report(world, "--json"))["people"] if each["name"] == "Grace Hopper"
    ]
    assert (row["cost"], row["cached_tokens"]) == (pytest.approx(0.12), 50_000)

    ambiguous = await world.bot.run("memory", "erase", "grace", "--yes")
    assert (
        ambiguous.returncode == 1 and "Grace Hopper" in ambiguous.stderr and "Grace Kelly" in ambiguous.stderr
    )
    assert "Found Grace Hopper" in (await world.bot.run("memory", "erase", "grace hopper", "--yes")).stdout
    tables = await report(world)
    assert "Hopper" not in tables and grace not in tables and "(erased)" in tables and "$0.12" in tables
    assert f"#navy slack:T1:{channel.channel}" in tables
    done = [
        (each["who"], each["what"]) for each in map(json.loads, (await report(world, "--audit")).splitlines())
    ]
    assert done[-2:] == [(f"slack:T1:{other}", "tool:current_time"), ("operator", f"erase:slack:T1:{grace}")]


async def test_admins_are_warned_at_four_fifths_of_the_budget_and_then_it_stops(world, admins):
    chat = world.slack
    ada, channel = await chat.add_user("Ada"), await chat.add_channel("general")
    world.model.script = costing(4_000_000)
    await chat.ask(ada, channel, "costly")
    await eventually(lambda: any("budget of $10.00" in each.text for each in chat.whispered(admins["slack"])))
    assert (await chat.ask(ada, channel, "again")).text == "OK"
    assert "budget" in (await chat.ask(ada, channel, "more")).text
    assert len(world.model.requests) == 2
