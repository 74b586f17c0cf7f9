"""Leases, fences and gaps, on both real stores."""

import asyncio
import time

import pytest

from bots.chat import Message, Person, Place
from bots.rules import Rules
from bots.sessions.due import OWED, Due, Job, Owed, save
from bots.sessions.gaps import WATCHES, Gap, Watch
from bots.sessions.journal import ATTEMPTS, Claim, Step, Superseded
from bots.sessions.session import turn_job
from bots.settings import Settings
from bots.turns import scheduler
from bots.turns.ledger import Ledger, Suspect, Unread
from bots.turns.reception import Reception
from bots.turns.scheduler import Lease, Scheduler
from memory.store import StoreUnavailable
from tests.doubles.server import eventually

JOB = Job("slack", "turn", "one")
PLACE = Place("slack", "slack:T:C:100.1", "T", "C", "100.1")


@pytest.fixture
def begin(store):
    """Claims the turn of a waiting message, as a new runner would."""
    settings, lease = Settings(), Lease(turn_job(PLACE.session), "runner")
    message = Message("100.1", PLACE, Person("U", "slack:T:U", "Ada"), "hello", 100.1, addressed=True)
    store.transact(lambda tx: Reception(settings, Rules(settings), Due()).take(tx, message))
    store.transact(lambda tx: save(tx, lease.job, Owed(0, lease.holder)))
    return lambda alone=False: store.transact(
        lambda tx: Ledger(settings, Due()).begin(tx, lease, alone=alone)
    )


async def test_a_job_that_outlasts_its_lease_is_still_run_by_one_at_a_time(store, monkeypatch):
    monkeypatch.setattr(scheduler, "LEASE_SECONDS", 1)
    due, events, finish = Due(), [], asyncio.Event()

    async def handle(lease):
        events.append("begin")
        await finish.wait()
        events.append("end")

    first, second = (Scheduler(store, due, ["slack"], {"turn": handle}) for _ in range(2))
    store.transact(lambda tx: due.owe(tx, JOB))
    first.start(JOB)
    await eventually(lambda: events)
    first_end = store.transact(lambda tx: tx.get(OWED.of("slack"), JOB.key)).at
    await eventually(lambda: time.time() > first_end and not store.due("due/slack", time.time() + 0.8, 1))
    store.transact(lambda tx: due.owe(tx, JOB))
    second.start(JOB)
    await eventually(lambda: not second.load)
    assert events == ["begin"]

    loop = asyncio.get_running_loop()
    due.wake = lambda job: loop.call_soon_threadsafe(second.start, job)
    finish.set()
    await second.settle("slack")
    assert events == ["begin", "end"] * 2


async def test_a_runner_whose_turn_was_claimed_again_can_neither_write_nor_commit(store, begin):
    stale = Claim(store, begin().attempt)
    begin()
    with pytest.raises(Superseded):
        await stale.update(lambda tx, attempt: attempt.steps.append(Step("", [])))
    with pytest.raises(Superseded):
        store.transact(lambda tx: Ledger(Settings(), Due()).commit(tx, stale))


async def test_a_journal_write_whose_answer_was_lost_is_applied_once(store, begin, monkeypatch):
    claim, commit = Claim(store, begin().attempt), store.commit

    def lose_the_answer(*arguments):
        commit(*arguments)
        monkeypatch.setattr(store, "commit", commit)
        raise StoreUnavailable("connection reset")

    monkeypatch.setattr(store, "commit", lose_the_answer)
    await claim.update(lambda tx, attempt: attempt.steps.append(Step("", [])))
    assert len(store.transact(lambda tx: tx.get(ATTEMPTS, PLACE.session)).steps) == 1


def test_a_turn_that_crashed_twice_gains_no_crash_until_it_runs_alone(begin):
    assert [begin().attempt.crashes for _ in range(2)] == [0, 1]
    for _ in range(5):
        with pytest.raises(Suspect):
            begin()
    assert [begin(alone=True).attempt.outcome for _ in range(4)] == [None] * 4
    assert begin().attempt.outcome.label == "set aside"


def test_a_session_that_catch_up_began_is_read_again_even_if_catch_up_is_over(store, begin):
    store.transact(lambda tx: tx.put(WATCHES, "slack", Watch(0, 200, Gap(50, 200, is_read=True))))
    assert isinstance(begin(), Unread)
