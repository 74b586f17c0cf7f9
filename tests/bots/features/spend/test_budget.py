"""The budget, when it is changed within a month, and what it covers."""

import time
from contextlib import closing

import pytest
from pydantic import ValidationError

from bots.app import App
from bots.features import spend
from bots.features.spend.meter import SPENT, Meter
from bots.jobs.queue import JOBS, UPKEEP
from bots.models.reply import Usage
from bots.sessions.session import extraction_job
from bots.settings import Settings
from bots.turns.feature import Core

PRICES = {"small": {"input": 1, "output": 1}}


@pytest.fixture
def settings(tmp_path):
    given = {"bot_data_dir": tmp_path, "bot_model": "small", "bot_model_prices": PRICES}
    return lambda budget, **more: Settings(**given, openai_api_key="key", bot_monthly_budget=budget, **more)


async def use(core, dollars):
    meter = Meter(core)
    await meter.count(Usage("small", input=round(dollars * 1_000_000)), None)
    await meter.pending.flush()


async def test_a_budget_that_is_set_or_lowered_late_warns_once(settings, caplog):
    for budget, dollars in (0, 8.6), (10, 0.1), (10, 0.1):
        with closing((core := Core(settings(budget))).store):
            await use(core, dollars)
    assert caplog.messages == ["80% of BOT_MONTHLY_BUDGET is used"]
    with closing((core := Core(settings(5))).store):
        assert [core.store.transact(lambda tx: Meter(core).refuse(tx, None)) for _ in range(2)] == [SPENT] * 2
    assert caplog.messages[1:] == ["100% of BOT_MONTHLY_BUDGET is used"]


async def test_reading_for_facts_waits_while_the_budget_is_spent(settings):
    app, job = App(settings(5), []), extraction_job("slack:T:C")
    with closing(app.store):
        await use(app, 6)
        app.store.transact(lambda tx: app.jobs.schedule(tx, job))
        app.scheduler.start(job)
        await app.scheduler.stop(5)
        assert app.store.transact(lambda tx: tx.get(JOBS.of(UPKEEP), job.key)).at > time.time() + 60


async def test_doctor_names_a_channels_model_that_has_no_price(settings, tmp_path):
    (rules := tmp_path / "rules.toml").write_text('[channels.C1]\nmodel = "our-own"')
    with closing((core := Core(settings(5, bot_config=rules))).store):
        [finding] = await spend.feature(core, Meter(core)).check()
    assert "our-own is not known" in finding.text


@pytest.mark.parametrize("given", ['{"m": {"Input": 1, "output": 1}}', '{"m": 3}', "{m}", "[]"])
def test_wrong_prices_are_answered_with_their_form(given):
    with pytest.raises(ValidationError, match='"input": 1, "output": 4'):
        Settings(bot_model_prices=given)
