"""Many turns against a failing model, on an event loop whose clock skips every wait."""

import asyncio
import random
import selectors
from collections import Counter
from contextlib import suppress

import pytest

from bots.models import breaker
from bots.models.failures import Cause, ModelFailure
from bots.models.models import Models
from bots.models.reply import ModelReply
from bots.settings import Settings
from memory.scope import Scope


class SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []


@pytest.fixture
def simulate(monkeypatch):
    selector = SkippingSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    loop.set_debug(False)
    monkeypatch.setattr(breaker, "monotonic", loop.time)
    monkeypatch.setattr(breaker.log, "disabled", True)
    random.seed(1)
    yield loop.run_until_complete
    loop.close()


def now():
    return asyncio.get_running_loop().time()


class Provider:
    """It is down at first. Afterwards it takes `limit` requests in ten seconds, counting refused ones."""

    def __init__(self, back_at=60, limit=10**6, retry_after=0, hangs=0.1, spare_works=False):
        self.back_at, self.limit, self.retry_after, self.hangs = back_at, limit, retry_after, hangs
        self.spare_works = spare_works
        self.times, self.counts = [], Counter()

    async def __call__(self, model):
        name = model.endpoint.model
        self.counts[name] += 1
        if name == "spare" and self.spare_works:
            return ModelReply(content="Spare.")
        if name != "spare":
            self.times.append(now())
        if name == "spare" or now() < self.back_at:
            await asyncio.sleep(self.hangs)
            if self.hangs > 10:
                raise ModelFailure(Cause.TIMEOUT)
            raise ModelFailure(Cause.OUTAGE, 503, retry_after=self.retry_after)
        if sum(at > max(now() - 10, self.back_at) for at in self.times) > self.limit:
            raise ModelFailure(Cause.RATE_LIMIT, 429, retry_after=self.retry_after)
        await asyncio.sleep(5)
        return ModelReply(content="Hi.")


def new_models(**settings):
    return Models(Settings(bot_model="main", openai_api_key="unused", **settings))


async def turn(workers, request, number, arrives=0):
    """Ask as a waiting turn does, and return when the answer came."""
    await asyncio.sleep(arrives)
    while now() < 900:
        try:
            await random.choice(workers).call(request, Scope(person=str(number), turn=str(number)))
            return now()
        except ModelFailure as failure:
            assert failure.is_transient
            pause = min(max((now() - arrives) / 4, 1), 30) * random.uniform(0.8, 1.2)
            await asyncio.sleep(max(pause, failure.retry_after))
    return float("inf")


async def crowd(workers, request, count=300):
    return await asyncio.gather(*(turn(workers, request, number, number / 50) for number in range(count)))


@pytest.mark.parametrize(
    ("provider", "workers", "settings", "done_by"),
    [
        ({"limit": 10, "retry_after": 5}, 1, {}, 600),
        ({"limit": 50}, 3, {"bot_fallback_model": "spare"}, 180),
        ({"hangs": 120}, 1, {}, 200),
    ],
)
def test_a_crowd_waits_out_an_outage_with_few_requests(simulate, provider, workers, settings, done_by):
    provider = Provider(**provider)
    ends = simulate(crowd([new_models(**settings) for _ in range(workers)], provider))
    assert max(ends) < done_by and provider.counts.total() < 600


def test_everyone_heeds_retry_after(simulate):
    provider = Provider(retry_after=25)
    simulate(crowd([new_models()], provider, 30))
    assert [round(at) for at in provider.times if 1 < at < 60] == [25, 50]


def test_the_fallback_answers_at_once_while_the_main_model_is_only_probed(simulate):
    provider, models = Provider(spare_works=True), new_models(bot_fallback_model="spare")

    async def steady_traffic():
        return await asyncio.gather(*(turn([models], provider, number, number / 5) for number in range(600)))

    ends = simulate(steady_traffic())
    assert all(end - number / 5 < 1 for number, end in enumerate(ends[:300]))
    assert sum(at < 60 for at in provider.times) < 60 and sum(at > 100 for at in provider.times) == 99


@pytest.mark.parametrize(
    ("bad_turns", "cause"), [(2, Cause.OUTAGE), (20, Cause.OUTAGE), (20, Cause.REJECTED)]
)
def test_requests_that_always_fail_do_not_keep_a_good_one_out(simulate, bad_turns, cause):
    models = new_models()

    async def bad(model):
        raise ModelFailure(cause)

    async def keep_failing(number):
        while now() < 100:
            with suppress(ModelFailure):
                await models.call(bad, Scope(turn=f"bad {number}"))
            await asyncio.sleep(10)

    async def good():
        await asyncio.sleep(33)
        await models.call(Provider(back_at=0), Scope(turn="good"))
        return now() - 33 - 5

    delay, *_ = simulate(_together(good(), *map(keep_failing, range(bad_turns))))
    assert delay <= (4.5 if (bad_turns, cause) == (20, Cause.OUTAGE) else 0.001)


def test_background_work_shares_the_probe(simulate, monkeypatch):
    provider, models = Provider(back_at=900), new_models()
    monkeypatch.setattr(type(models.main), "answer", lambda model, prompt: provider(model))

    async def summarise(number):
        await asyncio.sleep(number / 10)
        with pytest.raises(ModelFailure, match="could not be reached"):
            await models.complete("Summarise.", f"Talk {number}")

    simulate(_together(*map(summarise, range(100))))
    assert provider.counts["main"] < 20


def test_a_blip_fails_no_call_though_the_probes_answer_is_long(simulate):
    provider, models = Provider(back_at=0.3), new_models()
    calls = (models.call(provider, Scope(turn=str(number))) for number in range(20))
    assert [reply.text for reply in simulate(_together(*calls))] == ["Hi."] * 20


async def _together(*work):
    return await asyncio.gather(*work)
