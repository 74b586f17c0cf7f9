"""The budget: what it covers, what it does without a price, and a change within a month."""

import asyncio
from contextlib import closing, contextmanager

import pytest
from pydantic import ValidationError

from bots.app import App
from bots.features.spend.budget import BUDGET_SPENT_REPLY, UNPRICED_REPLY
from bots.features.spend.check import check_budget
from bots.features.spend.meter import Meter
from bots.features.spend.records import used_this_month
from bots.findings import Doubt
from bots.models.endpoint import main_endpoint
from bots.models.failures import ModelFailure
from bots.models.reply import Usage
from bots.settings import Settings, SetupError
from bots.turns.feature import Core, Role
from tests.bots.models.conftest import _close_connections  # noqa: F401
from tests.doubles.model import Failure, ModelDouble, Reply

PRICES = {"small": {"input": 1, "output": 1}}


@pytest.fixture
async def model():
    async with ModelDouble(key=None, model="small") as double:
        double.models.append("auto")
        yield double


@pytest.fixture
def settings(tmp_path, model):
    given = {"bot_data_dir": tmp_path, "bot_model": "small", "bot_model_prices": PRICES}
    given["openai_base_url"] = f"{model.url}/v1"
    return lambda budget, **more: Settings(**given | more, bot_monthly_budget=budget)


@contextmanager
def started(settings):
    app = App(settings, [])
    with closing(app.store):
        [spend] = [each for each in app.features if each.refuse and each.close]
        spend.start(Role(listens=False, works=True))
        yield app


async def ask(app):
    try:
        return await app.models.complete("Be brief.", "hi")
    except ModelFailure as failure:
        return str(failure)


async def use(settings, dollars):
    with closing((core := Core(settings)).store):
        meter = Meter(core)
        await meter.count(Usage("small", input=round(dollars * 1_000_000)), None)
        await meter.pending.flush()


async def test_a_budget_that_is_set_or_lowered_late_warns_once(settings, caplog):
    for budget, dollars in (0, 8.6), (10, 0.1), (10, 0.1):
        await use(settings(budget), dollars)
    assert caplog.messages == ["80% of BOT_MONTHLY_BUDGET is used"]
    with started(settings(5)) as app:
        assert [await ask(app), await ask(app)] == [BUDGET_SPENT_REPLY] * 2
    assert caplog.messages[1:] == ["100% of BOT_MONTHLY_BUDGET is used"]


@pytest.mark.parametrize(("budget", "answered"), [(1, 2), (5, 7), (100, 24)])
async def test_a_burst_passes_the_budget_by_one_call_at_most(settings, model, budget, answered):
    model.script = lambda request: Reply(0.02, "OK", usage={"cost": 0.75})
    with started(settings(budget, bot_model="auto")) as app:
        answers = await asyncio.gather(*(ask(app) for _ in range(24)))
        assert (answers.count("OK"), answers.count(BUDGET_SPENT_REPLY)) == (answered, 24 - answered)
        assert app.store.transact(used_this_month) == 0.75 * answered


async def test_calls_run_side_by_side_while_the_budget_has_room(settings, model):
    everyone = asyncio.Barrier(10)

    async def together(request):
        await everyone.wait()
        return "OK"

    model.script = together
    with started(settings(20)) as app:
        assert await asyncio.gather(*(ask(app) for _ in range(10))) == ["OK"] * 10


async def test_a_model_with_no_price_answers_once_until_it_is_given_one(settings, caplog):
    for expected in (["OK", UNPRICED_REPLY], [UNPRICED_REPLY, UNPRICED_REPLY]):
        with started(settings(5, bot_model="auto")) as app:
            assert [await ask(app), await ask(app)] == expected
    assert caplog.text.count('BOT_MODEL_PRICES={"auto"') == 1
    with started(settings(5, bot_model="auto", bot_model_prices={"auto": PRICES["small"]})) as app:
        assert await ask(app) == "OK"


async def test_a_fallback_with_no_price_does_not_stop_the_main_model(settings, model):
    down = Failure(503, headers={"Retry-After": "60"})
    model.script = lambda request: down if request.body["model"] == "small" else "Spare."
    with started(settings(5, bot_fallback_model="auto")) as app:
        assert await ask(app) == "Spare." and "server failed" in await ask(app)
        model.script = lambda request: "OK"
        assert await ask(app) == "OK"


async def test_an_answer_without_its_usual_price_counts_at_the_last_rate(settings, model):
    usages = iter([{"prompt_tokens": 99, "cost": 1}, {"prompt_tokens": 199}])
    model.script = lambda request: Reply("OK", usage=next(usages))
    with started(settings(3, bot_model="auto")) as app:
        assert [await ask(app) for _ in range(3)] == ["OK", "OK", BUDGET_SPENT_REPLY]


async def test_the_built_in_model_is_never_declined(settings):
    await use(settings(5), 6)
    local = settings(5, bot_model_api="local", bot_model="tiny")
    with closing((core := Core(local)).store):
        meter = Meter(core)
        for _ in range(2):
            async with meter.budget.permit(main_endpoint(local)):
                await meter.count(Usage("tiny", input=1_000_000), None)
        assert core.store.transact(used_this_month) == 6


async def test_doctor_says_how_much_is_used(settings):
    await use(settings(0), 9)
    assert await check_budget(settings(100)) == "$9.00 of this month's $100.00 is used"
    with pytest.raises(Doubt):
        await check_budget(settings(10))
    with pytest.raises(SetupError, match="declines every turn"):
        await check_budget(settings(9))


async def test_doctor_names_a_channels_model_unless_its_answer_has_a_price(settings, model, tmp_path):
    (rules := tmp_path / "rules.toml").write_text('[channels.C1]\nmodel = "auto"')
    with pytest.raises(SetupError, match="`auto` is not known"):
        await check_budget(settings(5, bot_config=rules))
    model.script = lambda request: Reply("OK", model="small")
    assert "is used" in await check_budget(settings(5, bot_config=rules))


@pytest.mark.parametrize("given", ['{"m": {"Input": 1, "output": 1}}', '{"m": 3}', "{m}", "[]"])
def test_wrong_prices_are_answered_with_their_form(given):
    with pytest.raises(ValidationError, match='"input": 1, "output": 4'):
        Settings(bot_model_prices=given)
