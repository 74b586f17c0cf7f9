"""What the bot costs: spend, the budget and the audit trail."""

import json

import pytest

from tests.doubles.model import Reply, call
from tests.doubles.server import eventually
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
    failed = await world.bot.run("report", "--html", "missing/report.html")
    assert failed.returncode and "Cannot write missing/report.html: No such file" in failed.stderr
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
